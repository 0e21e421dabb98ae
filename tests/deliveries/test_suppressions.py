import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from capture.core.models import AuditEntry
from deliveries.models import Delivery, Suppression
from deliveries.queue.suppressing import suppress
from deliveries.transports.kinds.sms import callback_url
from deliveries.transports.outcomes import SuppressionCause
from failures.alerts import publish_alerts
from tests.deliveries.conftest import ADDRESS, NUMBER
from tests.support import sms_provider
from tests.support.api import Api, error_of, refusal_of
from tests.support.working import at_once, claim, work

LIST = "/api/suppressions"
MASK = "a***@example.com"


def entries(api, **query):
    return api.get(LIST, **query)["results"]


def add(api, recipient=ADDRESS, expect=201):
    return api.post(LIST, {"recipient": recipient}, expect=expect)


def test_a_dead_mailbox_gets_nothing_until_its_entry_is_removed(api, wire, later):
    line = wire("mail")
    line.server.replies["RCPT"] = "550 5.1.1 No such user"
    failed, cancelled = line.send(), line.send()
    assert [(each["status"], each["attempt_count"]) for each in (failed, cancelled)] == [
        ("failed", 1),
        ("cancelled", 0),
    ]
    assert cancelled["reason"] == "Its recipient is on the suppression list. The mailbox does not exist."
    retry = f"/api/deliveries/{failed['id']}/retry"
    assert refusal_of(api.post(retry, expect=409)) == "suppressed"
    job = api.post("/api/failed/resubmit", {"endpoints": [line.endpoint["id"]]})
    assert api.get(f"/api/jobs/{job['id']}")["refused"] == {"suppressed": 1}

    [entry] = entries(api, q="Ada.Lovelace@Example.com")
    assert (entry["recipient"], entry["cause"], entry["channel"]) == (MASK, "no_mailbox", None)
    api.delete(f"{LIST}/{entry['id']}")
    line.server.replies.clear()
    api.post(retry)
    work()
    assert len(line.server.mails) == 1
    added, removed = AuditEntry.objects.filter(action__endswith="_suppression").order_by("pk")
    assert (added.action, added.user, removed.action, removed.user) == (
        "create_suppression", "", "delete_suppression", "admin"
    )  # fmt: skip
    assert failed["id"] in added.detail
    assert MASK in removed.detail


@pytest.mark.parametrize(
    ("step", "reply", "is_dead"),
    [
        (
            "RCPT",
            "550 5.1.1 <spam@example.com>: Recipient address rejected: User unknown in relay recipient table",
            True,
        ),
        ("RCPT", "550 5.1.10 RESOLVER.ADR.RecipientNotFound", True),
        ("RCPT", "550 No Such User Here", True),
        ("RCPT", "450 4.1.1 User unknown", False),
        ("RCPT", "550 Requested action not taken: mailbox unavailable", False),
        ("RCPT", "550 5.7.1 Unknown user", False),
        ("RCPT", "550 5.1.1 Blocked by policy", False),
        ("RCPT", "550 5.1.0 <capture@example.com>: Sender address rejected: User unknown", False),
        ("RCPT", "552 5.2.2 Mailbox full", False),
        ("RCPT", "550 5.4.5 Daily sending quota exceeded", False),
        ("RCPT", "550 5.1.2 No such domain", False),
        ("MAIL", "550 5.1.1 No such user", False),
    ],
)
def test_only_a_mailbox_that_does_not_exist_is_suppressed(api, wire, step, reply, is_dead):
    line = wire("mail")
    line.server.replies[step] = reply
    assert line.send()["attempt_count"] == 1
    assert len(entries(api)) == is_dead


@pytest.mark.parametrize(("code", "causes"), [(21610, ["unsubscribed"]), (21211, ["invalid_number"]), (21408, [])])
def test_what_twilio_refuses(api, wire, receiver, code, causes):
    wire("sms", receiver(sms_provider.twilio_error(400, code))).send()
    assert [entry["cause"] for entry in entries(api, q=NUMBER)] == causes


@pytest.mark.parametrize(("code", "count"), [("21610", 1), ("30005", 0)])
def test_what_twilio_reports_later(api, wire, code, count):
    sent = wire("sms").send()
    url = callback_url(sent["id"])
    form = {"MessageSid": Delivery.objects.get().provider_id, "MessageStatus": "failed", "ErrorCode": code}
    signed = {"X-Twilio-Signature": sms_provider.twilio_signature(url, form)}
    assert [Client().post(url, form, headers=signed).status_code for _ in range(2)] == [204, 204]
    assert len(entries(api)) == count


def test_it_holds_for_what_is_waiting_and_frees_the_session(api, wire):
    line = wire("mail", members=[ADDRESS, "bo@example.com"])
    api.publish_many([1, 2], session_id="order-1")
    add(api)
    work()
    assert [mail.recipients for mail in line.server.mails] == [["bo@example.com"]] * 2
    assert len(api.ids("/api/deliveries", status="cancelled")) == 2


def test_each_environment_has_its_own_list(api, wire, operator, live):
    other = Api(operator, live.project.environments.get(name="test"))
    entry = add(other)
    assert wire("mail").send()["status"] == "succeeded"
    assert entries(api) == []
    api.delete(f"{LIST}/{entry['id']}", expect=404)


def test_an_entry_without_its_address_still_holds(api, wire, logged_in, operator):
    add(api)
    Suppression.objects.update(recipient="")
    assert wire("mail").send()["status"] == "cancelled"
    assert [entry["recipient"] for entry in entries(api, q=ADDRESS)] == [None]
    assert "No longer stored" in logged_in(operator).get("/suppressions").text


def test_adding_by_hand_takes_any_spelling_once(api, wire):
    wire("sms", connection={"default_region": "US"})
    mail, number = add(api, " Ada <ADA.Lovelace@example.com>, "), add(api, "(202) 555-0143")
    assert (add(api, ADDRESS, 200), add(api, NUMBER, 200)) == (mail, number)
    assert (mail["cause"], mail["created_by"]) == ("manual", "admin")
    assert entries(api, q=MASK) == [mail]
    assert entries(api, q="example") == []
    assert "lovelace" not in str(api.get("/api/audit")).lower()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ada", "one whole mail address"),
        ("ada@example", "not a mail address"),
        (MASK, "is masked"),
        ("a@example.com, b@example.com", "one whole mail address"),
        ("a@example.com Bo <b@example.com>", "looks like a list"),
        ("+12025550143 +12025550144", "looks like a list"),
        ("ada+1@example", "not a mail address"),
        ("202 555 0143", "country code"),
    ],
)
def test_what_is_not_one_address_is_refused(api, text, cause):
    error = error_of(add(api, text, 400))
    assert error["attr"] == "recipient"
    assert cause in error["detail"]


def test_a_webhook_does_not_ask_the_list(api, wire):
    wire("webhook")
    api.publish()
    with CaptureQueriesContext(connection) as queries:
        work()
    assert Delivery.objects.get().status == "succeeded"
    assert "deliveries_delivery" in str(queries.captured_queries)
    assert "suppression" not in str(queries.captured_queries)


def test_a_suppressed_member_is_flagged_and_announced_once(api, wire, receiver, logged_in, user_with):
    pager = receiver()
    api.endpoint(pager.url, name="Pager", event_types=["capture.*"])
    line = wire("mail", members=[ADDRESS, "bo@example.com", "cy@example.com"])
    reader, path = logged_in(user_with("reader", line.endpoint)), f"/endpoints/{line.endpoint['id']}"

    def alerts():
        publish_alerts()
        work()
        return [request.json["count"] for request in pager.received]

    assert alerts() == []
    assert "suppressed member" not in reader.get(path).text
    entry = add(api)
    add(api, "bo@example.com")
    add(api, "di@example.com")
    assert alerts() == alerts() == [2]
    assert pager.received[0].headers["capture-event-type"] == "capture.member.suppressed"
    assert "2 suppressed members" in reader.get(path).text

    api.patch(line.path, {"members": [ADDRESS, "di@example.com"]})
    assert alerts() == [2, 1]
    api.delete(f"{LIST}/{entry['id']}")
    add(api)
    assert alerts() == [2, 1, 1]


def test_a_delivery_s_page_names_only_the_channels_that_the_viewer_may_read(api, wire, logged_in, user_with, operator):
    line = wire("mail")
    wire("mail", connection={"name": "Other"}, endpoint={"name": "Payroll", "event_types": ["pay.*"]})
    path = f"/deliveries/{line.send()['id']}"
    reader = logged_in(user_with("reader", line.endpoint))
    assert "is not suppressed" in reader.get(path).text
    add(api)
    limited, whole = reader.get(path).text, logged_in(operator).get(path).text
    for page in (limited, whole):
        assert "<strong>Suppressed</strong>" in page
        assert "Billing · Mail" in page
    assert ("Payroll" in limited, "/remove" in limited) == (False, False)
    assert ("Payroll" in whole, "/remove" in whole) == (True, True)
    assert ["Only a Developer can remove this entry" in page for page in (limited, whole)] == [True, False]


def test_only_a_developer_sees_the_page_s_list_or_adds_to_it(api, logged_in, user_with, live):
    add(api)
    viewer, form = logged_in(user_with("viewer")), {"environment": live.pk, "recipient": NUMBER}
    assert MASK not in viewer.get("/suppressions").text
    assert viewer.post("/suppressions/new", form).status_code == 403
    assert logged_in(user_with("developer")).post("/suppressions/new", form).status_code == 302
    assert len(entries(api)) == 2


@pytest.mark.django_db(transaction=True)
def test_two_workers_that_learn_the_same_make_one_entry(api, wire):
    wire("mail")
    api.publish()
    [(delivery, _)] = claim()
    at_once(*[lambda: suppress(delivery, SuppressionCause.COMPLAINT)] * 2)
    assert len(entries(api)) == AuditEntry.objects.filter(action="create_suppression").count() == 1
