"""The real Postfix, which refuses a sender or a relay only once it hears the recipient."""

from contextlib import ExitStack

import pytest

from tests.support.postfix import postfix
from tests.support.receivers import wait_until
from tests.support.working import work

OUTSIDER = "ada@example.org"

pytestmark = pytest.mark.needs("postfix", "root")


@pytest.fixture
def behind_postfix(wire, mailbox):
    """Gives a channel, whose server is the mailbox that Postfix passes mail to, and the connection's settings."""
    with ExitStack() as stack:

        def start(member, **parameters):
            server = mailbox()
            settings = stack.enter_context(postfix(server, **parameters))
            return wire("mail", server, connection=settings, members=[member]), settings

        yield start


@pytest.fixture
def try_out(logged_in, operator, live):
    admin, path = logged_in(operator), "/admin/deliveries/connection/add/"
    return lambda settings: admin.post(path, settings | {"environment": live.pk, "_try": ""}).text


def test_a_mail_passes_through(behind_postfix, try_out):
    line, settings = behind_postfix(OUTSIDER, mynetworks="127.0.0.1/32")
    assert "settings below work. The mail server accepts the sender, and mail for other domains." in try_out(settings)
    text = "Linie 3 steht 🚨\n.\n.. " + "lang " * 300 + "Ende"
    assert line.send({"subject": "Überhitzt", "text": text})["reason"] == "The mail server took it (SMTP 250 2.0.0)."
    wait_until(lambda: line.server.mails)
    [mail] = line.server.mails
    assert (mail.recipients, mail.parsed["Subject"], mail.body()) == ([OUTSIDER], "Überhitzt", text)


def test_a_refused_sender_is_named_and_the_mail_goes_once_that_is_mended(api, behind_postfix, try_out, later):
    rule = "check_sender_access inline:{capture@example.com=REJECT}"
    line, settings = behind_postfix(OUTSIDER, mynetworks="127.0.0.1/32", smtpd_sender_restrictions=rule)
    said = "from address (SMTP 554 5.7.1): use one that this account may send from."
    page, delivery = try_out(settings), line.send()
    assert "do not work" in page
    assert said in page
    assert delivery["status"] == "pending"
    assert said in api.get(line.path)["failing_because"]
    api.patch(f"/api/connections/{line.channel['connection']}", {"from_address": "alerts@example.com"})
    later(minutes=2)
    work()
    wait_until(lambda: line.server.mails)
    assert line.server.mails[0].parsed["Message-ID"] == delivery["provider_id"]


@pytest.mark.parametrize(
    ("rule", "status", "takes_its_own"),
    [
        ("defer_unauth_destination", "454 4.7.1", True),
        ("reject_unauth_destination", "554 5.7.1", True),
        ("reject", "554 5.7.1", False),
    ],
)
def test_a_refused_relay_is_named_and_retried(api, behind_postfix, try_out, rule, status, takes_its_own):
    line, settings = behind_postfix(OUTSIDER, smtpd_relay_restrictions=f"permit_mynetworks, {rule}")
    said = f"(SMTP {status}): {'unless it bars this recipient, ' * (rule == 'reject')}it does not relay for Capture"
    page = try_out(settings)
    assert "do not work" in page
    assert said in page
    assert ("members in that domain may be reached" in page) == takes_its_own
    assert line.send()["status"] == "pending"
    assert said in api.get(line.path)["failing_because"]


def test_an_unknown_mailbox_ends_its_delivery_and_does_not_fail_the_test(behind_postfix, try_out):
    known = "inline:{ada@example.com=OK}"
    line, settings = behind_postfix("bo@example.com", mynetworks="127.0.0.1/32", relay_recipient_maps=known)
    assert "settings below work" in try_out(settings)
    delivery = line.send()
    assert delivery["status"] == "failed"
    assert delivery["reason"] == "The mail server refused the recipient (SMTP 550 5.1.1): no such mailbox."
