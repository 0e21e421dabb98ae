import pytest

from capture.core.actors import CAPTURE
from capture.core.models import AuditEntry
from deliveries.endpoints.roles import set_role
from deliveries.models import CalledOff, Delivery, Endpoint
from deliveries.queue import transitions
from deliveries.queue.transitions import rows
from deliveries.transports.outcomes import Outcome, Verdict
from failures.models import FailureEvent
from messages_app import cancellations
from tests.support.api import refusal_of
from tests.support.receivers import in_turn
from tests.support.screens import see, submit
from tests.support.working import claim, recover, send, work


@pytest.fixture
def cancel(api):
    return lambda message: api.post(f"/api/messages/{message['id']}/cancel", expect=200)


def test_all_that_was_not_sent_is_cancelled_and_its_session_goes_on(api, receiver, cancel, later, monkeypatch):
    monkeypatch.setattr(rows, "BATCH", 1)
    hooks = [receiver(in_turn(answer, 204)) for answer in (204, 503, 410)]
    api.endpoint(*(hook.url for hook in hooks), retry_delays=[60])
    first, _ = api.publish_many([1, 2], session_id="s")
    work()
    assert cancel(first) == cancel(first) == first | {"status": "succeeded"}
    later(minutes=2)
    work()
    assert [hook.payloads for hook in hooks] == [[1, 2]] * 3
    details = api.get(f"/api/messages/{first['id']}")
    assert sorted(each["status"] for each in details["deliveries"]) == ["cancelled", "cancelled", "succeeded"]
    assert details["cancelled_at"]
    assert [event.resolved_by for event in FailureEvent.objects.all()] == ["admin"]


@pytest.mark.parametrize(
    ("answer", "status"), [(204, "succeeded"), (503, "cancelled"), (429, "cancelled"), (410, "cancelled")]
)
def test_a_send_in_flight_finishes_and_is_not_retried(api, receiver, cancel, answer, status):
    api.endpoint(receiver(answer).url, retry_delays=[60])
    message = api.publish()
    claimed = claim()
    assert cancel(message)["status"] == "pending"
    send(claimed)
    assert (api.status(message), len(api.delivery(message)["attempts"])) == (status, 1)


def test_a_send_whose_worker_died_is_not_taken_up(api, receiver, cancel):
    api.endpoint(receiver().url)
    message = api.publish()
    claim()
    cancel(message)
    recover(Delivery.objects.get().leased_by)
    assert (api.status(message), api.delivery(message)["reason"]) == ("cancelled", CalledOff.CANCELLED.label)


def test_a_message_that_has_gone_out_stays_as_it_is(api, receiver, cancel):
    api.endpoint(receiver().url)
    message = api.publish()
    work()
    assert cancel(message)["status"] == "succeeded"
    assert api.get(f"/api/messages/{message['id']}")["cancelled_at"] is None


def test_one_that_matched_nothing_can_no_longer_be_routed(api, receiver, cancel):
    cancel(message := api.publish())
    api.endpoint(receiver().url)
    assert refusal_of(api.post(f"/api/messages/{message['id']}/route", expect=409)) == "message_cancelled"


def test_it_takes_a_developer_and_is_audited(api, receiver, logged_in, user_with):
    endpoint = api.endpoint(receiver().url)
    path = f"/messages/{api.publish()['id']}"
    contributor, developer = logged_in(user_with("contributor", endpoint)), logged_in(user_with("developer"))
    assert "Cancel message" not in see(contributor, path).buttons
    submit(contributor, f"{path}/cancel", 403)
    page = see(developer, path).press("Cancel message")
    assert ("Cancelled" in page.facts, "Cancel message" in page.buttons) == (True, False)
    assert "Nothing was left to cancel." in submit(developer, f"{path}/cancel").text
    entries = AuditEntry.objects.filter(action="cancel").order_by("pk")
    assert [entry.denied for entry in entries] == [True, False, False]
    assert "Billing" in entries[1].detail


def test_the_admin_cancels_those_that_are_selected(api, receiver, logged_in, operator):
    api.endpoint(receiver().url)
    messages = api.publish_many([1, 2, 3])
    ids = [message["id"] for message in messages[:2]]
    page = submit(logged_in(operator), "/admin/messages_app/message/", action="cancel", _selected_action=ids)
    assert "Cancelled 2 messages." in page.text
    assert [api.status(message) for message in messages] == ["cancelled", "cancelled", "pending"]


def test_the_filter_finds_the_same_messages_before_and_after_their_deliveries_are_sorted(
    api, receiver, cancel, monkeypatch
):
    monkeypatch.setattr(cancellations, "BATCH", 2)
    picky = api.endpoint({"kind": "webhook", "url": receiver().url, "filter": "false"})
    api.endpoint(receiver().url)
    bounced, arrived = api.publish_many([1, 2])
    work()
    waiting, unsent = api.publish_many([3, 4])
    cancel(unsent)

    def check(*wanted):
        for _ in range(2):
            assert api.ids("/api/messages", status="cancelled") == [each["id"] for each in wanted]
            cancellations.sort_new()

    check(unsent)
    marks = dict(Delivery.objects.filter(endpoint=picky["id"]).values_list("message", "was_outlived"))
    assert [marks[each["id"]] for each in (bounced, arrived, waiting, unsent)] == [True, True, True, False]
    accepted = Delivery.objects.get(message=bounced["id"], status="succeeded")
    transitions.fail_after_acceptance(accepted.pk, "", Outcome(Verdict.PERMANENT, "It bounced."))
    check(unsent)
    cancel(bounced)
    cancel(waiting)
    check(unsent, waiting, bounced)


def test_a_reader_finds_a_message_as_cancelled_though_it_arrived_at_another_endpoint(api, api_as, receiver, cancel):
    theirs = api.endpoint(receiver().url, paused=True)
    api.endpoint(receiver().url)
    message, reader = api.publish(), api_as()
    set_role(CAPTURE, reader.user, Endpoint.objects.get(pk=theirs["id"]), "reader")
    work()
    cancel(message)
    cancellations.sort_new()
    assert [each.ids("/api/messages", status="cancelled") for each in (api, reader)] == [[], [message["id"]]]
