"""The worker's memory and threads."""

import threading

import pytest

from deliveries.models import Lane
from deliveries.worker import memory
from deliveries.worker.claiming import Claimer
from deliveries.worker.recording import record
from deliveries.worker.senders import Senders
from tests.support.receivers import wait_until
from tests.support.working import claim, send, work

LARGE = "x" * 99_998


@pytest.fixture
def senders(monkeypatch):
    """With room for three large payloads that channels share, and six in all."""
    monkeypatch.setattr(memory, "SHARED_BUDGET", 300_000)
    monkeypatch.setattr(memory, "WHOLE_BUDGET", 600_000)
    return Senders(128, lambda: None)


def hold(senders):
    claimed = Claimer().claim(senders)
    senders.held += [delivery for delivery, _ in claimed]
    return claimed


def test_a_large_payload_is_loaded_once_and_only_so_much_is_in_flight(api, receiver, senders):
    hook = receiver()
    for _ in range(10):
        api.endpoint(hook.url)
    api.publish(LARGE)
    claimed = hold(senders)
    assert (len(claimed), len({id(request.event.payload) for _, request in claimed}), hold(senders)) == (6, 1, [])
    send(claimed)
    work()
    assert hook.payloads == [LARGE] * 10


def test_one_channel_s_large_payloads_leave_room_for_the_others(api, receiver, senders):
    url = receiver().url
    for name in ("hanging", "large", "small"):
        api.endpoint(url, event_types=[name])
    Lane.objects.update(window=32)
    api.publish_many([LARGE] * 10, "hanging")
    assert len(hold(senders)) == 3
    api.publish_many([LARGE] * 2, "large")
    api.publish_many(range(20), "small")
    assert sorted(request.event.event_type for _, request in hold(senders)) == ["large", *["small"] * 20]


def test_small_payloads_have_a_bound_too_which_leaves_each_channel_one(api, receiver, senders, monkeypatch):
    monkeypatch.setattr(memory, "SMALL_BUDGET", 50_000)
    url = receiver().url
    for name in ("hanging", "healthy"):
        api.endpoint(url, event_types=[name])
    Lane.objects.update(window=32)
    api.publish_many(["x" * 10_000] * 20, "hanging")
    assert len(hold(senders)) == 5
    api.publish_many(range(3), "healthy")
    assert [request.event.event_type for _, request in hold(senders)] == ["healthy"]


def test_a_thread_that_cannot_start_uses_no_attempt_and_sends_no_copy_later(api, receiver, senders, wait):
    hook = receiver()
    api.endpoint(hook.url, retry_delays=[])
    message = api.publish(1)
    usual = threading.stack_size(2**62)  # More than any machine can map.
    try:
        senders.submit(claim())
    finally:
        threading.stack_size(usual)
    record(senders.finished())
    assert (api.status(message), api.delivery(message)["attempt_count"]) == ("pending", 0)

    wait(2)
    senders.submit(claim())
    record(wait_until(senders.finished))
    assert (api.status(message), hook.payloads) == ("succeeded", [1])
