"""Reading bounces and complaints from the real Dovecot."""

import socket
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest
import trustme

from capture.core.models import keyed_digest
from deliveries.models import Inbox, Suppression, TakenReport
from deliveries.transports.kinds.mail import reports
from deliveries.transports.outbound import imap, sockets
from deliveries.worker import inboxes
from deliveries.worker.recording import record
from deliveries.worker.senders import attempt
from failures.alerts import publish_alerts
from messages_app.models import Message
from tests.deliveries.conftest import ADDRESS
from tests.failures.test_erasures import erase
from tests.support.admin import Page, save, url
from tests.support.dovecot import PASSWORD, USERNAME, dovecot
from tests.support.mail_reports import bounce, complaint
from tests.support.oauth_provider import Provider
from tests.support.receivers import free_port
from tests.support.working import at_once, claim, work

pytestmark = pytest.mark.needs("dovecot", "root")

LETTER = b"From: bo@example.org\r\nSubject: Lunch?\r\n\r\nAt noon.\r\n"


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def running(authority):
    with dovecot(authority.issue_cert("127.0.0.1")) as server:
        yield server


@pytest.fixture
def inbox(running):
    with running.client() as client:
        if client.select()[1] != [b"0"]:
            client.store("1:*", "+FLAGS", r"\Deleted")
            client.expunge()
    return running


@pytest.fixture
def line(wire, inbox):
    return wire("mail", connection=inbox.settings)


@pytest.fixture
def fetch(later, api):
    """Runs the task a minute later, and returns the connection."""

    def run(minutes=1):
        later(minutes=minutes)
        inboxes.fetch_reports()
        return api.get("/api/connections")["results"][0]

    return run


@pytest.fixture
def now_of(api):
    return lambda delivery: api.get(f"/api/deliveries/{delivery['id']}")


@pytest.fixture
def try_out(logged_in, operator):
    def post(line):
        admin, path = logged_in(operator), url("connection", "change", line.channel["connection"])
        return admin.post(path, Page(admin.get(path)).values | {"_try": ""}).text

    return post


def test_a_hard_bounce_fails_its_delivery_alone_and_suppresses_the_address(line, inbox, fetch, now_of):
    bounced, other = line.send(), line.send()
    inbox.add(bounce(line.server.mails[0]))
    assert fetch()["reports_read_at"]
    assert (now_of(bounced)["status"], now_of(other)["status"]) == ("failed", "succeeded")
    assert now_of(bounced)["reason"] == "The mail bounced (5.1.1): no such mailbox."
    assert Suppression.objects.get().cause == "no_mailbox"


def test_a_complaint_suppresses_the_address_and_fails_nothing(line, inbox, fetch, now_of):
    delivery = line.send()
    inbox.add(complaint(line.server.mails[0]))
    fetch()
    assert (now_of(delivery)["status"], Suppression.objects.get().cause) == ("succeeded", "complaint")


@pytest.mark.parametrize("to", [None, ADDRESS])
def test_after_an_erasure_only_a_complaint_counts_and_leaves_a_digest(api, line, inbox, fetch, now_of, to):
    delivery = line.send()
    [mail] = line.server.mails
    erase(api, recipient=ADDRESS)
    erased = now_of(delivery)
    inbox.add(bounce(mail), complaint(mail, to="bo@example.com"))
    fetch()
    assert not Suppression.objects.exists()
    inbox.add(complaint(mail, to=to))
    fetch()
    assert (now_of(delivery), Suppression.objects.get().recipient) == (erased, "")
    api.patch(line.path, {"members": [ADDRESS]})
    assert line.send()["status"] == "cancelled"


def test_a_mail_that_cannot_be_fetched_is_passed_over_after_some_tries(line, inbox, fetch, now_of, caplog):
    deliveries = [line.send() for _ in range(2)]
    first, second = line.server.mails
    inbox.add(bounce(first), bounce(first, action="delayed"), bounce(second))
    [stored] = [path for path in inbox.folder.glob("home/mail/*/*") if b"Action: delayed" in path.read_bytes()]
    stored.chmod(0)
    faults = [bool(fetch(minutes=15)["reports_failing_because"]) for _ in range(imap.MAX_FAILURES + 2)]
    assert (faults[0], faults[-1]) == (True, False)
    assert [now_of(each)["status"] for each in deliveries] == ["failed", "failed"]
    assert caplog.text.count("passed over") == 1


def test_other_mail_changes_nothing_is_left_as_it_was_and_is_read_once(line, inbox, fetch, now_of, monkeypatch):
    delivery, downloaded = line.send(), []
    [mail] = line.server.mails
    away = b"Auto-Submitted: auto-replied\r\nSubject: Away\r\n\r\n" + mail.raw
    others = [bounce(mail, action="delayed"), bounce(mail, to="bo@example.com"), complaint(mail, to="bo@example.com")]
    inbox.add(LETTER, away, *others)
    flags, read = inbox.flags(), reports.read
    monkeypatch.setattr(reports, "read", lambda raw, sender: downloaded.append(raw) or read(raw, sender))
    fetch()
    fetch()
    assert (downloaded, now_of(delivery), Suppression.objects.count()) == (others, delivery, 0)
    assert inbox.flags() == flags
    assert all(rb"\Recent" in each and rb"\Seen" not in each for each in flags)


def test_a_report_that_is_read_again_does_not_undo_a_retry(api, line, inbox, fetch, now_of):
    delivery = line.send()
    report = bounce(line.server.mails[0])
    inbox.add(report)
    fetch()
    Suppression.objects.all().delete()
    api.post(f"/api/deliveries/{delivery['id']}/retry")
    work()
    inbox.add(b"Received: by another way\r\n" + report)
    Inbox.objects.update(position="another-numbering:99999")
    fetch()
    assert (now_of(delivery)["status"], Suppression.objects.count()) == ("succeeded", 0)
    inbox.add(bounce(line.server.mails[1]))
    fetch()
    assert now_of(delivery)["status"] == "failed"


def test_a_bounce_that_comes_before_the_send_is_recorded(api, line, inbox, fetch):
    message = api.publish()
    outcome = attempt(*claim()[0])
    inbox.add(bounce(line.server.mails[0]))
    fetch(minutes=0)
    record([outcome])
    assert (api.status(message), Suppression.objects.count()) == ("failed", 1)


@pytest.mark.django_db(transaction=True)
def test_several_workers_read_a_report_once(line, inbox, now_of, monkeypatch):
    delivery, downloaded, read = line.send(), [], reports.read
    inbox.add(bounce(line.server.mails[0]))
    monkeypatch.setattr(reports, "read", lambda raw, sender: downloaded.append(raw) or read(raw, sender))
    at_once(*[inboxes.fetch_reports] * 4)
    assert (len(downloaded), TakenReport.objects.count(), now_of(delivery)["status"]) == (1, 1, "failed")


def test_a_backlog_is_read_in_turns_and_old_mail_is_passed_over(line, inbox, fetch, now_of, monkeypatch):
    old, large, queued = line.send(), line.send({"text": "long " * 150_000}), []
    monkeypatch.setattr(imap, "MAILS_AT_A_TIME", 3)
    monkeypatch.setattr(inboxes, "async_task", queued.append)
    inbox.add(bounce(line.server.mails[0]), at=time.time() - 30 * 86_400)
    inbox.add(*[LETTER] * 4, bounce(line.server.mails[1]))
    fetch()
    assert now_of(large)["status"] == "succeeded"
    queued.pop()()
    assert (now_of(old)["status"], now_of(large)["status"], queued) == ("succeeded", "failed", [])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"imap_password": "wrong"}, "refused the login"),
        ({"imap_folder": "Rückläufer"}, "would not open the folder"),
        ({"imap_security": "starttls"}, "not signed by a trusted authority"),
        ({"imap_security": "tls"}, "may not speak TLS"),
    ],
)
def test_a_broken_mailbox_shows_until_it_is_mended(
    api, wire, inbox, fetch, try_out, logged_in, operator, settings, cause
):
    line = wire("mail", connection=inbox.settings | settings)
    assert cause in fetch()["reports_failing_because"]
    assert cause in logged_in(operator).get(url("connection")).text
    assert "settings below do not work. The mailbox for bounces cannot be read." in try_out(line)
    assert line.send()["status"] == "succeeded"
    api.patch(f"/api/connections/{line.channel['connection']}", inbox.settings | {"imap_folder": ""})
    mended = fetch(minutes=0)
    assert (mended["reports_failing_because"], bool(mended["reports_read_at"])) == (None, True)
    assert "The mailbox for bounces can be read." in try_out(line)


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_broken_mailbox_pages_someone_until_it_is_mended(api, wire, inbox, fetch, is_removed):
    line = wire("mail", connection=inbox.settings | {"imap_port": free_port()})
    pager, connection = wire("pagerduty", endpoint={"event_types": ["capture.*"]}), line.channel["connection"]

    def events_after(minutes):
        fetch(minutes)
        publish_alerts()
        work()
        return [(event["event_action"], event["dedup_key"]) for event in pager.server.payloads]

    assert events_after(1) == events_after(10) == []
    assert events_after(10) == events_after(20) == [("trigger", connection)]
    assert "cannot read its bounces" in pager.last_read()
    removal = {"imap_host": "", "imap_username": "", "imap_password": ""}
    api.patch(f"/api/connections/{connection}", removal if is_removed else inbox.settings)
    assert events_after(1) == events_after(20) == [("trigger", connection), ("resolve", connection)]


def test_a_mailbox_that_stays_broken_is_tried_less_often(wire, inbox, fetch):
    wire("mail", connection=inbox.settings | {"imap_port": free_port()})
    turns = {(fetch()["reports_failing_because"], Inbox.objects.get().due_at) for _ in range(60)}
    assert 6 <= len(turns) <= 10


def test_the_mailbox_goes_through_the_address_guard(line, fetch, settings):
    settings.CAPTURE_ALLOWED_NETWORKS = []
    assert "CAPTURE_ALLOWED_NETWORKS" in fetch()["reports_failing_because"]


def test_a_silent_server_is_given_up(wire, inbox, fetch, monkeypatch):
    monkeypatch.setattr(inboxes, "FETCH_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        wire("mail", connection=inbox.settings | {"imap_port": silent.getsockname()[1]})
        assert "No answer within 0.2 s" in fetch()["reports_failing_because"]


@pytest.mark.parametrize(
    ("greeting", "cause"),
    [
        (b"220 ESMTP\r\n", "did not answer in IMAP"),
        (b"* OK\r\n* 1 FETCH {99999999999}\r\n", "too long"),
        (b"", "hung up"),
    ],
)
def test_a_server_that_is_no_imap_server(wire, inbox, receiver, fetch, greeting, cause):
    server = receiver()
    server.finish_request = lambda connection, _: (connection.sendall(greeting), greeting and connection.recv(99))
    wire("mail", connection=inbox.settings | {"imap_port": server.server_port})
    assert cause in fetch()["reports_failing_because"]


@pytest.mark.parametrize("security", ["tls", "starttls"])
def test_the_sending_login_is_used_over_tls(wire, mailbox, inbox, authority, settings, fetch, security):
    where = {"imap_host": "127.0.0.1", "imap_port": inbox.tls_port if security == "tls" else inbox.port}
    wire("mail", connection=where | {"imap_security": security, "username": USERNAME, "password": PASSWORD})
    with ExitStack() as stack:
        settings.CAPTURE_CA_BUNDLE = stack.enter_context(authority.cert_pem.tempfile())
        sockets.tls_context.cache_clear()
        stack.callback(sockets.tls_context.cache_clear)
        assert fetch()["reports_read_at"]


@pytest.mark.django_db(transaction=True)
def test_the_same_oauth_login_is_used_and_renewed_on_a_refusal(wire, receiver, fetch, live):
    provider = Provider(receiver)
    with dovecot(introspection_url=receiver(provider.introspect).url) as server:
        login = provider.settings | {"username": USERNAME, "imap_username": "", "imap_password": ""}
        wire("mail", connection=server.settings | login)
        assert (fetch()["reports_failing_because"], len(provider.forms)) == (None, 1)
        provider.valid.clear()
        assert (fetch()["reports_failing_because"], len(provider.forms)) == (None, 2)


def test_a_mailbox_needs_a_login(api, mailbox):
    errors = api.post("/api/connections", mailbox().settings | {"imap_host": "localhost"}, expect=400)["errors"]
    assert [each["attr"] for each in errors] == ["imap_username", "imap_password"]


def test_the_admin_switches_it_off_and_keeps_the_sending_login(wire, inbox, logged_in, operator, fetch):
    line = wire("mail", connection=inbox.settings | {"username": ADDRESS, "password": "sending"})
    fetch()
    path = url("connection", "change", line.channel["connection"])
    save(logged_in(operator), path, {"imap_host": "", "clear_secrets_read_bounces": "on", "password": "sending"})
    assert fetch()["reports_read_at"] is None
    names = Page(logged_in(operator).get(path)).names
    assert {name for name in names if name.startswith("clear")} == {"clear_secrets"}


def test_a_complaint_counts_after_its_message_is_gone_but_only_in_its_environment(live, line, inbox, fetch):
    delivery = line.send()
    [mail] = line.server.mails
    Message.objects.all().delete()
    elsewhere = reports.reference_to(delivery["id"], keyed_digest(ADDRESS), live.pk + 1)
    inbox.add(bounce(mail), complaint(replace(mail, raw=f"X-Capture-Ref: {elsewhere}\r\n\r\n".encode())))
    fetch()
    assert not Suppression.objects.exists()
    inbox.add(complaint(mail))
    fetch()
    assert line.send()["status"] == "cancelled"
