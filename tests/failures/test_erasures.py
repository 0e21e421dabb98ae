import json
from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from capture.core.models import AuditEntry, PortalLink, keyed_digest
from deliveries.models import Addressee, Attachment, Delivery, Member, Period, Suppression
from deliveries.queue import transitions
from deliveries.queue.suppressing import suppress
from deliveries.transports.kind import ProviderReport
from deliveries.transports.outcomes import SuppressionCause
from failures import erasing, jobs
from failures.models import Erasure, FailureEvent, Job
from messages_app import sensitive, summaries
from messages_app.models import Message, SealedPayload
from tests.support.api import Api, error_of, refusal_of
from tests.support.mailbox import Mailbox
from tests.support.portal import link_for
from tests.support.receivers import Answer
from tests.support.sms_provider import twilio, twilio_settings
from tests.support.working import at_once, claim, send, work
from tests.test_leaks import everything_stored

EVE, FAY = "eve@example.com", "fay@example.org"


@pytest.fixture
def mailbox():
    with closing(Mailbox()) as mailbox:
        yield mailbox


def mail(api, mailbox, *members, **fields):
    via = api.post("/api/connections", mailbox.settings, expect=201)["id"]
    audience = {"members": list(members)} if members else {"audience": "message"}
    return {"kind": "mail", "connection": via, **audience, **fields}


def go_on(api, job):
    """As the worker would."""
    jobs.work(job["id"], Job.objects.get(pk=job["id"]).run)
    return api.get(f"/api/jobs/{job['id']}")


def erase(api, **who):
    job = go_on(api, api.post("/api/erasures", who))
    assert (job["action"], job["status"], job["done"]) == ("erase", "done", job["total"])
    return job


def holding(*texts):
    return {table for table, rows in everything_stored() if any(text in rows for text in texts)}


def traces_of_eve():
    return holding("eve@", "e***@example.com", keyed_digest(EVE))


def statuses(message):
    return list(Delivery.objects.filter(message=message["id"]).order_by("pk").values_list("status", flat=True))


def payload_of(api, message, expect=200):
    return api.get(f"/api/messages/{message['id']}/payload", expect=expect)


@pytest.mark.parametrize("spelling", [EVE, " Eve <EVE@Example.com> ", "mailto:eve@example.com"])
def test_a_member_leaves_no_trace_and_the_others_are_untouched(api, mailbox, spelling):
    api.endpoint(mail(api, mailbox, EVE, FAY))
    sent = api.publish({"text": "Sent"})
    work()
    waiting = api.publish({"text": "Waiting"})
    assert erase(api, recipient=spelling)["total"] == 2
    later = api.publish({"text": "Later"})
    work()

    assert [sorted(statuses(each)) for each in (sent, waiting, later)] == [
        ["succeeded", "succeeded"],
        ["cancelled", "succeeded"],
        ["succeeded"],
    ]
    assert payload_of(api, sent) == {"text": "Sent"}
    assert traces_of_eve() == set()
    assert Erasure.objects.get().person == {}
    assert AuditEntry.objects.filter(action="create_erasure").count() == 1
    assert len(api.ids("/api/deliveries", q=FAY)) == 3
    gone = Delivery.objects.get(message=sent["id"], recipient="(erased)")
    assert refusal_of(api.post(f"/api/deliveries/{gone.pk}/replay", expect=409)) == "person_erased"


def test_a_number_is_found_in_its_national_form(api, receiver):
    via = api.post("/api/connections", twilio_settings(receiver(twilio)), expect=201)["id"]
    api.endpoint({"kind": "sms", "connection": via, "members": ["+12025550143", "+12025550177"]})
    erase(api, recipient="(202) 555-0143")
    assert [member.address for member in Member.objects.all()] == ["+12025550177"]


def test_a_late_word_from_the_provider_does_not_bring_its_id_back(api, receiver):
    via = api.post("/api/connections", twilio_settings(receiver(twilio)), expect=201)["id"]
    api.endpoint({"kind": "sms", "connection": via, "members": ["+12025550143"]})
    api.publish({"text": "Hello"})
    work()
    provider_id = Delivery.objects.get().provider_id
    erase(api, recipient="+12025550143")
    transitions.take_report(Delivery.objects.get(), ProviderReport(provider_id, True, "Delivered."))
    assert Delivery.objects.get().confirmed_at
    assert holding(provider_id) == set()


def test_a_suppression_stays_as_a_digest(api, mailbox):
    api.endpoint(mail(api, mailbox, EVE))
    api.publish()
    work()
    suppress(Delivery.objects.get(), SuppressionCause.COMPLAINT)
    erase(api, recipient=EVE)
    assert Suppression.objects.get().recipient_digest == keyed_digest(EVE)
    assert traces_of_eve() == {"deliveries_suppression"}
    assert holding("e***@") == set()


def test_a_throttle_forgets_them_and_their_summaries(api, mailbox):
    api.endpoint(mail(api, mailbox, EVE, throttle={"max": 0, "per_seconds": 600}))
    api.publish({"title": "One"})
    work()
    Period.objects.update(ends_at=timezone.now())
    summaries.sum_up_more()
    api.publish({"title": "Two"})
    work()
    erase(api, recipient=EVE)
    assert traces_of_eve() == set()
    assert Message.objects.get(event_type__startswith="capture.").erased_at


@pytest.mark.parametrize("who", [{"recipient": EVE}, {"customer_id": "acme"}])
@pytest.mark.parametrize("is_sent", [True, False])
def test_no_summary_keeps_what_it_quoted_and_one_for_others_still_goes_out(api, mailbox, receiver, who, is_sent):
    hook, throttle = receiver(), {"max": 0, "per_seconds": 600, "key": "payload.title"}
    api.endpoint(mail(api, mailbox, throttle=throttle), {"kind": "webhook", "url": hook.url, "throttle": throttle})
    api.publish({"title": "private"}, to=[f"Eve <{EVE}>"], customer_id="acme")
    api.publish({"title": "For Fay"}, to=[FAY])
    work()
    Period.objects.update(ends_at=timezone.now())
    summaries.sum_up_more()
    if is_sent:
        work()
    erase(api, **who)
    assert holding("private") | traces_of_eve() == set()
    work()
    sensitive.sweep()
    assert (len(hook.received), len(mailbox.mails), SealedPayload.objects.count()) == (2, 1 + is_sent, 0)
    assert Message.objects.filter(payload__contains="For Fay").count() == 3


def test_what_a_digest_holds_for_the_others_reaches_them_before_it_is_erased(api, mailbox):
    api.endpoint(mail(api, mailbox, throttle={"max": 0, "per_seconds": 600}))
    api.publish({"title": "For both"}, to=[EVE, FAY])
    api.publish({"title": "Unrelated"}, to=["gus@example.org"])
    work()
    job = go_on(api, api.post("/api/erasures", {"recipient": EVE}))
    summaries.sum_up_more()
    assert go_on(api, job)["status"] == "done"
    work()
    sensitive.sweep()
    [digest] = mailbox.mails
    assert digest.recipients == [FAY]
    assert b"1 x For both" in digest.raw
    assert holding("For both") | traces_of_eve() == set()
    assert (SealedPayload.objects.count(), Period.objects.count()) == (0, 1)


def test_a_customer_loses_every_payload_and_sessions_move_on(api, receiver, logged_in):
    hook = receiver(lambda request: Answer(500, request.body) if b"private" in request.body else Answer(204))
    api.endpoint(hook.url, retry_delays=[], record_error_detail=True, event_types=["invoice.*"])
    theirs = {"payload": {"text": "private"}, "customer_id": "acme"}
    failed = api.publish(**theirs, session_id="s", tags=["INV-1", "private@example.com"], idempotency_key="k")
    behind = api.publish("other", customer_id="acme2", session_id="s")
    scheduled = api.publish(**theirs, send_at=(timezone.now() + timedelta(days=1)).isoformat())
    unrouted = api.publish(**theirs, event_type="other.thing")
    work()
    assert "private" in FailureEvent.objects.get().error

    assert erase(api, customer_id="acme")["total"] == 3
    work()
    assert [statuses(each) for each in (failed, behind, scheduled)] == [["failed"], ["succeeded"], ["cancelled"]]
    assert holding("private") == set()
    assert refusal_of(payload_of(api, failed, 410)) == "payload_erased"
    assert api.get(f"/api/messages/{failed['id']}")["tags"] == ["INV-1"]
    assert "has been erased" in logged_in(api.user).get(f"/messages/{failed['id']}").text
    assert refusal_of(api.act("retry", failed, expect=409)) == "person_erased"
    assert refusal_of(api.post(f"/api/messages/{unrouted['id']}/route", expect=409)) == "payload_erased"
    assert api.publish(**theirs, session_id="s", idempotency_key="k")["id"] == failed["id"]
    assert erase(api, customer_id="acme")["total"] == 0


@pytest.mark.parametrize("who", ["recipient", "customer_id"])
def test_an_address_that_serves_as_an_id_goes_too(api, receiver, who):
    api.endpoint(receiver(500).url, retry_delays=[])
    api.publish(customer_id="Eve@example.com", session_id=EVE, idempotency_key=f"welcome-{EVE}", supersedes_key=EVE)
    work()
    erase(api, **{who: EVE})
    assert holding("ve@example") == set()


@pytest.mark.parametrize(("reply", "end"), [(None, "succeeded"), ("451 4.3.0 Later", "cancelled")])
def test_it_waits_for_a_send_in_flight_which_is_not_tried_again(api, mailbox, later, reply, end):
    api.endpoint(mail(api, mailbox, EVE))
    if reply:
        mailbox.replies["RCPT"] = reply
    message = api.publish()
    claimed = claim()
    job = api.post("/api/erasures", {"recipient": EVE})
    assert go_on(api, job)["status"] == "running"
    assert api.post("/api/erasures", {"recipient": EVE.upper()})["id"] == job["id"]
    assert refusal_of(api.post(f"/api/jobs/{job['id']}/cancel", expect=409)) == "not_cancellable"
    send(claimed)
    later(seconds=6)
    jobs.resume_stalled()
    assert Job.objects.get().run == 1
    assert go_on(api, job)["status"] == "done"
    assert statuses(message) == [end]
    assert traces_of_eve() == set()


def test_it_goes_a_batch_at_a_time_and_no_batch_costs_more(api, mailbox, monkeypatch):
    monkeypatch.setattr(erasing, "DELIVERIES", 3)
    monkeypatch.setattr(erasing, "MESSAGES", 2)
    api.endpoint(mail(api, mailbox, EVE, FAY))
    api.publish_many(["private"] * 21, customer_id=EVE)
    job, costs, has_more = api.post("/api/erasures", {"recipient": EVE}), [], True
    while has_more:
        with CaptureQueriesContext(connection) as queries:
            has_more = jobs.step(job["id"], 0)
        costs.append(len(queries))
    assert len(costs) < 50
    assert max(costs) < 50
    assert holding("private") | traces_of_eve() == set()
    assert set(Delivery.objects.values_list("status", flat=True)) == {"cancelled"}


def test_a_key_reaches_only_its_own_environment(api, operator, live, mailbox):
    trial = Api(operator, live.project.environments.get(name="test"))
    for each in (api, trial):
        each.endpoint(mail(each, mailbox, EVE))
        each.publish(customer_id=EVE)
    job = erase(api, recipient=EVE)
    assert [len(each.ids("/api/deliveries", q=EVE)) for each in (api, trial)] == [0, 1]
    assert Member.objects.get().channel.environment_id == trial.environment.pk
    trial.get(f"/api/jobs/{job['id']}", expect=404)


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"recipient": ""},
        {"customer_id": " "},
        {"recipient": EVE, "customer_id": "acme"},
        {"recipient": "e***@example.com"},
        {"recipient": "eve at example"},
        {"recipient": f"{EVE}, {FAY}"},
        {"email": EVE},
    ],
)
def test_what_names_no_one_person_is_refused(api, body):
    assert error_of(api.post("/api/erasures", body, expect=400))["detail"]
    assert not Job.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_two_at_once_erase_everything_and_neither_fails(api, mailbox):
    if connection.vendor != "postgresql":
        pytest.skip("On SQLite a transaction holds the whole database.")
    api.endpoint(mail(api, mailbox, EVE))
    api.publish_many(range(20), customer_id=EVE, session_id="s")
    started = at_once(*[lambda: api.post("/api/erasures", {"recipient": EVE})] * 2)
    assert {go_on(api, job)["status"] for job in started} == {"done"}
    assert "eve@" not in json.dumps(api.get("/api/audit"))
    assert traces_of_eve() == set()


RECEIPT = [{"filename": "private.pdf", "content": "cHJpdmF0ZQ=="}]


def test_a_message_to_them_alone_is_erased_and_stops_on_every_channel(api, mailbox, receiver):
    hook = receiver()
    api.endpoint(mail(api, mailbox), hook.url)
    sent = api.publish("private", to=[f"Eve <{EVE}>"], attachments=RECEIPT)
    kept = api.publish("Dear Fay", to=[FAY], attachments=RECEIPT)
    work()
    waiting = api.publish("private", to=[EVE], sensitive=True)
    unrouted = api.publish("private", "unheard.of", to=["+12025550143"], customer_id=EVE)
    erase(api, recipient=EVE)
    work()

    assert (statuses(sent), statuses(waiting)) == (["succeeded"] * 2, ["cancelled"] * 2)
    assert holding("private") | traces_of_eve() == set()
    for message in (sent, waiting, unrouted):
        shown = api.get(f"/api/messages/{message['id']}")
        assert (shown["to"], shown["attachments"], shown["person_erased"]) == ([], [], True)
    api.get(f"/api/messages/{sent['id']}/attachments/1", expect=410)
    assert payload_of(api, kept) == "Dear Fay"
    assert {each.message_id for model in (Attachment, Addressee) for each in model.objects.all()} == {kept["id"]}
    assert not SealedPayload.objects.exists()


@pytest.mark.parametrize("is_sensitive", [False, True])
def test_the_others_whom_a_message_named_still_get_it(api, mailbox, is_sensitive):
    api.endpoint(mail(api, mailbox))
    fields = {"to": [EVE, FAY], "attachments": RECEIPT, "sensitive": is_sensitive}
    sent = api.publish("private", **fields)
    work()
    waiting = api.publish("private", **fields)
    erase(api, recipient=EVE)
    assert holding("private") | traces_of_eve() == set()
    assert refusal_of(payload_of(api, sent, 410)) == "payload_erased"
    assert refusal_of(payload_of(api, waiting, 409)) == "payload_withheld"
    api.get(f"/api/messages/{waiting['id']}/attachments/1", expect=409)

    work()
    sensitive.sweep()
    assert sorted(statuses(waiting)) == ["cancelled", "succeeded"]
    last = mailbox.mails[-1]
    assert (last.parsed["To"], last.body().strip()) == (FAY, "private")
    assert [part.get_content() for part in last.parsed.iter_attachments()] == [b"private"]
    assert SealedPayload.objects.count() == Attachment.objects.count() == 0
    assert len(api.ids("/api/deliveries", q=FAY)) == 2


def test_a_customer_takes_along_whom_their_messages_named_but_no_member(api, mailbox):
    api.endpoint(mail(api, mailbox), mail(api, mailbox, FAY))
    api.publish(to=[EVE], customer_id="acme")
    work()
    erase(api, customer_id="acme")
    assert traces_of_eve() == set()
    assert len(api.ids("/api/deliveries", q=FAY)) == 1


def test_a_number_that_could_be_two_people_is_refused(api, receiver):
    for region in ("US", "IN"):
        api.post("/api/connections", twilio_settings(receiver(twilio)) | {"default_region": region}, expect=201)
    api.publish(to=["+12025550143", "+912025550143"])
    assert "country code" in error_of(api.post("/api/erasures", {"recipient": "202 555 0143"}, expect=400))["detail"]
    erase(api, recipient="+1 202 555 0143")
    assert Addressee.objects.get().address == "+912025550143"


@pytest.mark.parametrize("who", [{"recipient": EVE}, {"customer_id": EVE}])
def test_portal_links_go_when_the_customer_id_is_the_erased_address(api, live, who):
    for customer_id in (EVE, "Eve@Example.com", FAY):
        link_for(live, customer_id)
    erase(api, **who)
    assert list(PortalLink.objects.values_list("customer_id", flat=True)) == [FAY]
