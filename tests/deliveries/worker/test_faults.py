"""Lost leases, and faults in Capture's own code."""

from dataclasses import replace

import pytest
from cryptography.fernet import Fernet
from django.db import InternalError, OperationalError, ProgrammingError, connection

from capture.core.db import encryption
from deliveries.models import Delivery
from deliveries.queue import transitions
from deliveries.queue.signals import failed_changed
from deliveries.transports.kinds import KINDS
from deliveries.worker import recovery
from deliveries.worker.claiming import Claimer
from deliveries.worker.recording import record
from deliveries.worker.senders import Senders, attempt
from messages_app import summaries
from tests.support.receivers import in_turn
from tests.support.working import claim, recover, send, work


def test_a_lease_lasts_while_it_is_renewed(api, receiver, later):
    api.endpoint(receiver().url)
    kept, dropped = api.publish_many([1, 2])
    claim()
    for _ in range(3):
        later(seconds=9)
        transitions.renew_leases(kept["deliveries"])
        recover()
    assert (api.status(kept), api.status(dropped)) == ("in_flight", "pending")


def test_a_dead_worker_s_attempt_is_on_record_and_uses_none_of_the_schedule(api, receiver, later):
    api.endpoint(receiver(in_turn(500, 204)).url, retry_delays=[0])
    message = api.publish()
    claim()
    later(seconds=21)
    recover()
    work()
    attempts = api.delivery(message)["attempts"]
    assert [attempt["status_code"] for attempt in attempts] == [None, 500, 204]
    assert "may have arrived" in attempts[0]["reason"]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("is_taken_over", [False, True])
def test_an_outage_between_claim_and_send_uses_no_attempt_and_undoes_no_later_claim(
    api, receiver, later, is_taken_over
):
    api.endpoint(receiver().url)
    message, claimer, senders, outage = api.publish(), Claimer(), Senders(4, lambda: None), []

    def away_from_the_load_on(execute, sql, *arguments):
        if outage or "revision" in sql:
            outage.append(sql)
            raise OperationalError
        return execute(sql, *arguments)

    with connection.execute_wrapper(away_from_the_load_on), pytest.raises(OperationalError):
        claimer.claim(senders)
    assert api.delivery(message)["status"] == "in_flight"
    if is_taken_over:
        later(seconds=30)
        recover()
        others = claim()
        assert claimer.claim(senders) == []
        send(others)
    else:
        claimer.expect_new_work()
        send(claimer.claim(senders))
    assert (api.delivery(message)["status"], api.delivery(message)["attempt_count"]) == ("succeeded", 1 + is_taken_over)


def test_a_worker_that_lost_its_lease_cannot_overwrite_a_newer_outcome(api, receiver, later):
    api.endpoint(receiver(in_turn(410, 204)).url)
    message = api.publish()
    stale = claim()
    later(seconds=21)
    recover()
    current = claim()
    send(stale)
    assert api.status(message) == "in_flight"
    send(current)
    assert api.status(message) == "succeeded"


def test_a_delivery_that_raises_while_it_is_sent_fails_alone(api, receiver, monkeypatch, caplog):
    def send_or_raise(request, real=KINDS["webhook"].send):
        if request.event.payload == "2":
            raise KeyError(request.channel.settings["url"])
        return real(request)

    monkeypatch.setitem(KINDS, "webhook", replace(KINDS["webhook"], send=send_or_raise))
    hook = receiver()
    api.endpoint(hook.url)
    messages = api.publish_many([1, 2, 3])
    work()
    assert [api.status(message) for message in messages] == ["succeeded", "failed", "succeeded"]
    assert "A fault in Capture (KeyError)" in api.delivery(messages[1])["reason"]
    assert "send_or_raise" in caplog.text
    assert hook.url not in caplog.text


def test_a_delivery_that_raises_while_it_is_recorded_fails_alone(api, receiver):
    api.endpoint(receiver().url)
    api.endpoint(receiver(500).url)
    api.publish()
    claimed = sorted(claim(), key=lambda pair: pair[0].endpoint_id)
    claimed[1][0].endpoint.retry_delays = ["unusable"]
    send(claimed)
    assert [api.get(f"/api/deliveries/{each.pk}")["status"] for each, _ in claimed] == ["succeeded", "failed"]


@pytest.mark.parametrize("error", [InternalError, ProgrammingError, MemoryError])
def test_a_fault_of_the_surroundings_fails_no_delivery(api, receiver, error):
    def refuse(execute, sql, *arguments):
        if "deliveries_lane" in sql:
            raise error
        return execute(sql, *arguments)

    api.endpoint(receiver().url)
    message = api.publish()
    reports = [attempt(*each) for each in claim()]
    with connection.execute_wrapper(refuse), pytest.raises(error):
        record(reports)
    record(reports)
    assert (api.status(message), api.delivery(message)["attempt_count"]) == ("succeeded", 1)


def test_what_was_delivered_stays_so_when_the_provider_s_words_cannot_be_stored(api, receiver):
    api.endpoint(receiver().url)
    message = api.publish()
    [report] = [attempt(*each) for each in claim()]
    record([replace(report, outcome=replace(report.outcome, segments=2**70))])
    assert api.status(message) == "succeeded"


def test_a_dead_drain_s_deliveries_are_taken_up_before_their_leases_end(api, receiver, monkeypatch):
    api.endpoint(receiver().url)
    claimers, messages = [Claimer(), Claimer()], []
    for claimer in claimers:
        messages.append(api.publish())
        claimer.claim(Senders(4, lambda: None))
    watching = recovery.Recovery(claimers[0].number)
    watching.take_up_abandoned()
    assert [api.status(message) for message in messages] == ["in_flight", "in_flight"]
    monkeypatch.setattr(recovery, "AMNESTY_SECONDS", 0)
    watching.take_up_abandoned()
    assert [api.delivery(message)["status"] for message in messages] == ["in_flight", "pending"]


def test_a_failure_that_cannot_be_recorded_at_all_does_not_lose_the_other_outcomes(api, receiver):
    def refuse(**kwargs):
        raise RuntimeError

    api.endpoint(receiver(lambda request: request.json).url)
    messages = api.publish_many([204, 410, 204])
    failed_changed.connect(refuse)
    try:
        work()
    finally:
        failed_changed.disconnect(refuse)
    assert [api.status(message) for message in messages] == ["succeeded", "in_flight", "succeeded"]


def test_a_delivery_whose_secret_is_damaged_fails_alone(api, receiver, later):
    hook = receiver()
    damaged, _ = api.endpoint(hook.url, retry_delays=[1]), api.endpoint(hook.url)
    api.publish(1)
    with connection.cursor() as cursor:
        cursor.execute("UPDATE deliveries_endpoint SET secret = 'damaged' WHERE id = %s", [damaged["id"]])
    for _ in range(2):
        work()
        later(seconds=2)
    delivery = Delivery.objects.get(endpoint=damaged["id"])
    assert (delivery.status, delivery.attempt_count, hook.payloads) == ("failed", 2, [1])
    assert "cannot open a secret" in delivery.reason


def test_a_throttled_endpoint_whose_secret_is_damaged_fails_alone(api, wire, wait):
    throttle = {"max": 1, "per_seconds": 5}
    damaged = wire("webhook", throttle=throttle, endpoint={"retry_delays": []})
    healthy = wire("webhook", throttle=throttle)
    api.publish_many([1, 1])
    with connection.cursor() as cursor:
        cursor.execute("UPDATE deliveries_endpoint SET secret = 'damaged' WHERE id = %s", [damaged.endpoint["id"]])
    work()
    wait(6)
    summaries.sum_up_more()
    work()
    first, summary = healthy.server.payloads
    assert (first, summary["count"]) == (1, 1)
    statuses = Delivery.objects.filter(endpoint=damaged.endpoint["id"]).values_list("status", flat=True)
    assert sorted(statuses) == ["cancelled", "failed", "failed"]


def test_a_worker_that_has_yet_to_read_a_new_key_uses_no_attempt(api, receiver, settings):
    api.endpoint(receiver().url, retry_delays=[])
    message = api.publish()
    settings.CAPTURE_ENCRYPTION_KEYS = [Fernet.generate_key().decode()]
    encryption.cipher.cache_clear()
    encryption.cipher()
    settings.CAPTURE_ENCRYPTION_KEYS = []
    work()
    assert api.status(message) == "succeeded"


def test_a_worker_with_the_wrong_encryption_key_fails_nothing(api, receiver, settings):
    api.endpoint(receiver().url)
    message = api.publish()
    settings.CAPTURE_ENCRYPTION_KEYS = [Fernet.generate_key().decode()]
    encryption.cipher.cache_clear()
    with pytest.raises(encryption.EncryptionKeyError):
        work()
    settings.CAPTURE_ENCRYPTION_KEYS = []
    work()
    assert api.status(message) == "succeeded"
