"""Someone else's transaction holds a lock and does not end."""

import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
from django.db import InternalError, OperationalError, connection, connections, transaction
from django.utils import timezone

from capture.core.db.limits import DRAIN, USUAL, time_limits
from deliveries.models import Allowance, Delivery, Lane
from deliveries.queue.transitions import rows
from deliveries.worker import recovery
from deliveries.worker.claiming import Claimer
from deliveries.worker.recording import record
from deliveries.worker.senders import Senders, attempt
from tests.deliveries.worker.test_following_a_session import first_attempt, statuses
from tests.support.working import claim, work

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock for everything"),
]


@contextmanager
def held(take_lock):
    taken, release = threading.Event(), threading.Event()

    def hold():
        with closing(connections["default"]), transaction.atomic():
            take_lock()
            taken.set()
            release.wait(60)

    (holder := threading.Thread(target=hold)).start()
    try:
        assert taken.wait(60)
        with time_limits(DRAIN):
            yield
    finally:
        release.set()
        holder.join()


LOCKS = {
    "lane": lambda delivery: Lane.objects.filter(pk=delivery.channel_id).update(window=4),
    "allowance": lambda delivery: Allowance.objects.filter(pk=delivery.endpoint_id).update(slowed_until=None),
    "delivery": lambda delivery: Delivery.objects.filter(pk=delivery.pk).update(reason=""),
    "session": lambda delivery: rows.lock_lines([delivery]),
}


@pytest.fixture
def two(api, receiver):
    hook = receiver()
    for name in ("held", "free"):
        api.endpoint(hook.url, event_types=[name], rate_per_second=1000)
        api.publish(event_type=name)
    work()
    messages = [api.publish(event_type="held", session_id="s"), api.publish(event_type="free")]
    return [Delivery.objects.get(pk=message["deliveries"][0]) for message in messages]


@pytest.mark.parametrize("lock", ["lane", "allowance", "delivery"])
def test_a_claim_goes_round_it(two, lock):
    claimer, senders = Claimer(), Senders(4, lambda: None)
    with held(lambda: LOCKS[lock](two[0])):
        claimed = claimer.claim(senders) or claimer.claim(senders)
    assert [delivery for delivery, _ in claimed] == two[1:]
    assert [delivery for delivery, _ in claim()] == two[:1]


@pytest.mark.parametrize("lock", ["lane", "delivery", "session"])
def test_only_its_own_outcome_waits_for_it(two, lock):
    reports = [attempt(*each) for each in claim()]
    with held(lambda: LOCKS[lock](two[0])):
        waiting = record(reports)
    assert [Delivery.objects.get(pk=each.pk).status for each in two] == ["in_flight", "succeeded"]
    assert ([report.delivery for report in waiting], record(waiting)) == (two[:1], [])
    assert Delivery.objects.get(pk=two[0].pk).status == "succeeded"


@pytest.mark.parametrize("lock", ["lane", "delivery", "session"])
def test_following_a_session_gives_way_to_it(api, receiver, lock):
    claimer, senders, report = first_attempt(api, receiver().url)
    with held(lambda: LOCKS[lock](report.delivery)):
        assert claimer.record_and_claim_next(report, senders) is None
    assert statuses() == ["in_flight", "deferred", "deferred"]


def test_a_lease_that_a_lock_kept_from_being_renewed_is_left_to_its_holder(two, monkeypatch):
    claimer, clock = Claimer(), SimpleNamespace(monotonic=lambda: 0)
    reports = [attempt(*each) for each in claimer.claim(Senders(4, lambda: None))]
    Delivery.objects.filter(status="in_flight").update(leased_until=timezone.now())
    monkeypatch.setattr(recovery, "time", clock)
    watching = recovery.Recovery(claimer.number)
    with held(lambda: LOCKS["delivery"](two[0])):
        watching.take_up_abandoned()
    clock.monotonic = lambda: recovery.AMNESTY_SECONDS
    watching.take_up_abandoned()
    record(reports)
    assert [Delivery.objects.get(pk=each.pk).status for each in two] == ["succeeded", "pending"]


def test_a_statement_and_an_idle_transaction_have_limits():
    with time_limits(replace(USUAL, statement=0.1, idle_transaction=0.1)):
        with pytest.raises(OperationalError, match="statement timeout"):
            connection.cursor().execute("SELECT pg_sleep(60)")
        with pytest.raises((InternalError, OperationalError)), transaction.atomic():  # noqa: PT012
            Lane.objects.count()
            threading.Event().wait(0.5)
            Lane.objects.count()
    with connection.cursor() as cursor:
        cursor.execute("SHOW statement_timeout")
        assert cursor.fetchone() == ("25s",)
