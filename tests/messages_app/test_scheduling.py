from datetime import datetime, timedelta
from datetime import timezone as zone

import pytest
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capture.console.health import SiteHealth
from deliveries.models import Delivery, Turn
from deliveries.queue import transitions
from failures import tally_sources
from tests.support.api import error_of, refusal_of
from tests.support.receivers import in_turn
from tests.support.screens import see
from tests.support.working import claim, recover, send, work


def after(**span):
    return (timezone.now() + timedelta(**span)).isoformat()


@pytest.fixture
def hook(api, receiver):
    hook = receiver()
    hook.path = f"/api/endpoints/{api.endpoint(hook.url)['id']}"
    return hook


@pytest.mark.parametrize("session", [None, "s"])
def test_nothing_sends_it_early(api, hook, later, session):
    api.publish("now", session_id=session)
    api.publish("later", session_id=session, send_at=after(hours=1))
    work()
    api.request("POST", f"{hook.path}/send-waiting")
    api.patch(hook.path, {"paused": True})
    api.patch(hook.path, {"paused": False})
    later(minutes=59)
    work()
    assert hook.payloads == ["now"]
    later(minutes=1)
    work()
    assert hook.payloads == ["now", "later"]


def test_routing_by_hand_keeps_the_time(api, receiver):
    message = api.publish(send_at=after(hours=1))
    api.endpoint(receiver().url)
    assert api.post(f"/api/messages/{message['id']}/route")["status"] == "pending"
    assert claim() == []


@pytest.mark.parametrize("time", ["2020-01-01T00:00:00Z", " 2020-01-01t00:00:00z", "2020-01-01 02:00:00.5+02:00", None])
def test_a_past_time_means_now(api, hook, time):
    api.publish(1, send_at=time, expires_in=60)
    assert timezone.now() - SiteHealth().oldest_due_at() < timedelta(minutes=1)
    work()
    assert hook.payloads == [1]


@pytest.mark.parametrize("time", ["2020-01-01T00:00:00", "2020-01-01", "tomorrow", "", 1800000000, "2020-13-01T00:00Z"])
def test_a_time_needs_its_zone(api, time):
    error = error_of(api.post("/api/messages", {"event_type": "a", "payload": 1, "send_at": time}, expect=400))
    assert (error["attr"], "with its zone" in error["detail"]) == ("send_at", True)


def test_a_time_is_within_reach(api):
    api.publish(send_at=after(days=30))
    for time in (after(days=30, minutes=1), "9999-12-31T23:59:59-12:00", "0001-01-01T00:00:00+12:00"):
        error = error_of(api.post("/api/messages", {"event_type": "a", "payload": 1, "send_at": time}, expect=400))
        assert error["attr"] == "send_at"


def test_expiry_counts_from_the_time(api, hook, later):
    message = api.publish(send_at=after(hours=1), expires_in=60)
    for seconds, status in [(3630, "pending"), (31, "cancelled")]:
        later(seconds=seconds)
        transitions.cancel_expired()
        assert api.status(message) == status


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(steps=st.lists(st.tuples(st.lists(st.integers(0, 4), min_size=1, max_size=3), st.booleans()), max_size=6))
def test_a_session_goes_in_the_order_of_becoming_due(api, hook, time_machine, steps):
    """Each minute, a batch is published with these delays, and a worker runs or does not."""
    hook.received.clear()
    start, published = timezone.now(), []
    for minute, (delays, has_worker) in enumerate([*steps, *[([0], True)] * 5]):
        time_machine.move_to(start + timedelta(minutes=minute), tick=False)
        batch = [[minute + delay, len(published) + n] for n, delay in enumerate(delays)]
        published += batch
        messages = [
            {"event_type": "a", "payload": payload, "session_id": "s", "send_at": after(minutes=delay)}
            for payload, delay in zip(batch, delays, strict=True)
        ]
        api.post("/api/messages/batch", {"messages": messages})
        if has_worker:
            work()
            assert hook.payloads == sorted(each for each in published if each[0] <= minute)
    assert not Turn.objects.exists()


def test_repairing_an_earlier_failure_does_not_send_it_early(api, receiver, later):
    hook = receiver(in_turn(410, 204))
    api.endpoint(hook.url)
    api.publish("later", session_id="s", send_at=after(hours=1))
    failed = api.publish("now", session_id="s")
    work()
    assert not transitions.blocked_by(Delivery.objects.filter(status="failed")).exists()
    api.act("retry", failed)
    work()
    assert hook.payloads == ["now", "now"]
    later(hours=1)
    work()
    assert hook.payloads[2:] == ["later"]


def test_a_newer_message_with_its_key_reschedules_it(api, hook, later):
    for hours in (1, 2):
        api.publish(hours, supersedes_key="reminder", send_at=after(hours=hours))
    later(hours=2)
    work()
    assert hook.payloads == [2]


def test_the_wait_is_neither_a_backlog_nor_a_slow_delivery(api, hook, later):
    api.publish_many([1, 2], session_id="s", send_at=after(days=1))
    health = SiteHealth()
    assert (health.oldest_due_at(), {count.value for count in health.queue().values()}) == (None, {0})
    later(days=1)
    claim()
    recover(Delivery.objects.get(status="in_flight").leased_by)
    assert timezone.now() - health.oldest_due_at() < timedelta(minutes=1)
    send(claim())
    source = tally_sources.SOURCES["attempts"]
    counts = {name: count for _, _, name, count in source.changes(source.read(10))}
    [took] = [int(name[1:]) for name in counts if name[0] == tally_sources.DELIVERY and name[1].isdigit()]
    assert tally_sources.BIN_GROWTH**took < 60_000


def test_its_pages_say_what_it_waits_for(api, hook, logged_in, operator):
    for message in api.publish_many([1, 2], session_id="s", send_at=after(days=1)):
        page = see(client := logged_in(operator), f"/messages/{message['id']}")
        assert f"Waiting for its scheduled time, until {page.facts['Scheduled for']}" in page.text
        assert "its scheduled time" in see(client, f"/deliveries/{message['deliveries'][0]}").text


def test_a_repeat_has_to_mean_the_same_time_and_key(api, later):
    def repeat(key, expect=202, **fields):
        return api.post("/api/messages", {"event_type": "a", "payload": 1, "idempotency_key": key} | fields, expect)

    time, now = after(hours=1), repeat("now", send_at=after())["id"]
    booked = repeat("booked", send_at=time)["id"]
    assert refusal_of(repeat("now", 409, send_at=time)) == "idempotency_conflict"
    assert "send_at" in error_of(repeat("booked", 409))["detail"]
    assert "send_at" in error_of(repeat("booked", 409, send_at=after(hours=2)))["detail"]
    assert "supersedes_key" in error_of(repeat("now", 409, supersedes_key="k"))["detail"]
    later(hours=2)
    elsewhere = datetime.fromisoformat(time).astimezone(zone(timedelta(hours=9))).isoformat()
    assert repeat("booked", send_at=elsewhere)["id"] == booked
    assert repeat("now", send_at=after())["id"] == repeat("now")["id"] == now
