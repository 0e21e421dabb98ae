"""A bounce that the real Postfix writes, from the real Dovecot to the Failed page, by the worker's own schedule."""

import re
from contextlib import closing

import pytest

from tests.support.dovecot import dovecot
from tests.support.mailbox import Mailbox
from tests.support.postfix import postfix
from tests.support.receivers import wait_until
from tests.support.screens import text_of
from tests.system.test_demo import log_in

GONE = "gone@example.com"

pytestmark = pytest.mark.needs("dovecot", "postfix", "root")


class WithoutOneMailbox(Mailbox):
    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address == GONE:
            return "550 5.1.1 No such user"
        return await super().handle_RCPT(server, session, envelope, address, options)


def test_a_bounce_reaches_the_failed_page_and_the_suppression_list(install):
    capture = install().with_tables()
    [password] = re.findall(r"Password: (\S+)", capture.command("setup").stdout)
    capture.key = capture.command("createkey", "admin").stdout.strip()
    new_message_id = "regexp:{{/^Message-ID: <dlv_/ REPLACE Message-ID: <replaced@postfix.test>}}"
    with (
        closing(WithoutOneMailbox()) as far_end,
        postfix(far_end, header_checks=new_message_id) as relay,
        dovecot() as inbox,
    ):
        capture.start("run")
        connection = capture.post("/api/connections", relay | inbox.settings)
        channel = {"kind": "mail", "connection": connection["id"], "members": [GONE, "here@example.com"]}
        capture.post("/api/endpoints", {"name": "Receipts", "channels": [channel], "event_types": ["invoice.*"]})
        capture.publish([{"text": "Paid"}])
        wait_until(lambda: len(capture.deliveries("succeeded")) == len(far_end.mails) == 2)
        [bounce] = [mail.raw for mail in far_end.mails if mail.recipients == ["capture@example.com"]]
        assert b"<replaced@postfix.test>" in bounce
        inbox.add(bounce)
        [failed] = wait_until(lambda: capture.deliveries("failed"), 150)

    assert failed["recipient"] == "g***@example.com"
    assert len(capture.deliveries("succeeded")) == 1
    page = text_of(log_in(capture, "admin", password).get(f"{capture.origin}/failed").text)
    assert "The mail bounced (5.1.1): no such mailbox." in page
    [entry] = capture.get("/api/suppressions", q=GONE)["results"]
    assert entry["cause"] == "no_mailbox"
    capture.publish([{"text": "Paid again"}])
    wait_until(lambda: capture.deliveries("cancelled"))
    assert GONE not in capture.log.read_text()
