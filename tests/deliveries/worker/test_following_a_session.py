"""A drain with one session to send records each outcome and claims the next delivery in one transaction."""

from dataclasses import replace

import pytest

from deliveries.models import Delivery
from deliveries.worker.claiming import Claimer
from deliveries.worker.recording import record
from deliveries.worker.senders import Senders, attempt

pytestmark = pytest.mark.django_db(transaction=True)


def first_attempt(api, url, **endpoint):
    api.endpoint(url, **endpoint)
    for number in range(3):
        api.publish(number, session_id="s")
    claimer, senders = Claimer(), Senders(4, lambda: None)
    [claimed] = claimer.claim(senders)
    senders.held.append(claimed[0])
    return claimer, senders, attempt(*claimed)


def statuses():
    return list(Delivery.objects.order_by("pk").values_list("status", flat=True))


def test_the_next_in_the_session_is_claimed(api, receiver):
    claimer, senders, report = first_attempt(api, receiver().url)
    [(_, request)] = claimer.record_and_claim_next(report, senders)
    assert (request.event.payload, statuses()) == ("1", ["succeeded", "in_flight", "deferred"])


def test_a_failure_holds_the_session(api, receiver):
    claimer, senders, report = first_attempt(api, receiver(500).url)
    assert claimer.record_and_claim_next(report, senders) == []
    assert statuses() == ["pending", "deferred", "deferred"]


def test_a_channel_under_a_shared_limit_waits_for_its_turn(api, receiver):
    claimer, senders, report = first_attempt(api, receiver().url, rate_per_second=1000)
    assert claimer.record_and_claim_next(report, senders) is None
    assert statuses() == ["in_flight", "deferred", "deferred"]


def test_an_outcome_that_cannot_be_stored_is_left_to_the_usual_recording(api, receiver):
    claimer, senders, report = first_attempt(api, receiver().url)
    broken = replace(report, outcome=replace(report.outcome, provider_id="\ud800"))
    assert claimer.record_and_claim_next(broken, senders) is None
    assert statuses() == ["in_flight", "deferred", "deferred"]
    assert (record([broken]), statuses()) == ([], ["succeeded", "pending", "deferred"])
