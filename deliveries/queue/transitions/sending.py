"""Into `in_flight` and out of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from capture.core.db import bulk
from deliveries.models import Attempt, CalledOff, Delivery, FailureKind, Screening, Status
from deliveries.queue import schedule
from deliveries.queue.signals import failed_changed
from deliveries.queue.suppressing import suppress
from deliveries.queue.transitions import attempts, calling_off, rows, sessions
from deliveries.queue.transitions.receipts import apply_early_receipts
from deliveries.queue.transitions.removal import NO_CONNECTION, removed_destinations, without_connection
from deliveries.queue.transitions.rows import BATCH
from deliveries.queue.transitions.waiting import DROPPED
from deliveries.queue.waking import wake_drains
from deliveries.transports.outcomes import Blame, Cause, Outcome, Verdict

LEASE = timedelta(seconds=20)
AFTER_SHORTAGE = timedelta(seconds=2)
ABANDONED = "The worker stopped during this attempt, so it may have arrived{billed}."

_FAILURE_KINDS = {
    Verdict.TRY_AGAIN: FailureKind.FAILED,
    Verdict.PERMANENT: FailureKind.DEAD_LETTERED,
    Verdict.UNSUPPORTED: FailureKind.UNSUPPORTED,
}
_KEPT_UNLESS_CHANGED = ("id", "screening", "attempt_count", "delays_used", "slowed_since", "segments")
_new_attempt = bulk.blank(Attempt)
_LEASE_ENDS = Delivery.objects.values_list("pk", "leased_until")
_FREE_LEASE_ENDS = _LEASE_ENDS.select_for_update(no_key=True, skip_locked=True)
_LEASES = (
    Delivery.objects.select_for_update(no_key=True)
    .order_by("pk")
    .values_list("pk", "status", "attempt_count", "leased_by", "called_off")
)


@dataclass(frozen=True)
class Report:
    """An attempt's outcome, on its way to being recorded. The delivery is as it was claimed."""

    delivery: Delivery
    outcome: Outcome
    started_at: datetime
    duration_ms: int


def start(ids: Sequence[str], holder: int) -> None:
    """Lease pending deliveries that the caller has locked."""
    now = timezone.now()
    lease = rows.columns_for(Status.IN_FLIGHT, now) | {"leased_until": now + LEASE, "leased_by": holder}
    if ids:
        bulk.update_all(Delivery, ids, lease)


@transaction.atomic
def put_back(holder: int, sending: Sequence[str]) -> None:
    """Undo `start`, for the deliveries that a drain leased but is not `sending`."""
    leased = Delivery.objects.filter(leased_until__isnull=False, leased_by=holder).exclude(pk__in=sending)
    strays = list(leased.select_for_update(no_key=True).order_by("pk"))
    rows.move(rows.ids_of(strays), Status.PENDING)
    calling_off.end_marked(strays)


def renew_leases(ids: Sequence[str]) -> None:
    now = timezone.now()

    def ageing(leases: QuerySet[Any, Any], among: Sequence[str]) -> list[str]:
        return [pk for pk, end in bulk.values_among(leases, among) if end and end < now + LEASE * 0.75]

    if ids and (found := ageing(_LEASE_ENDS, ids)):
        with transaction.atomic():
            bulk.update_all(Delivery, ageing(_FREE_LEASE_ENDS, found), {"leased_until": now + LEASE})


@transaction.atomic
def neglected_leases(ending_before: datetime) -> set[str]:
    """The deliveries whose leases are running out, though no lock keeps their holders from renewing them."""
    ending = Delivery.objects.filter(leased_until__lt=ending_before)
    return set(ending.select_for_update(no_key=True, skip_locked=True).values_list("pk", flat=True))


def recover_abandoned(dead_holders: Collection[int], neglected: Collection[str]) -> int:
    """Queue again what dead drains held, and the neglected deliveries whose leases have run out.

    That is not the receiver's fault, so it uses none of the retry schedule.
    """
    expired = Q(leased_until__lt=timezone.now(), pk__in=neglected)
    abandoned = Delivery.objects.filter(expired | Q(leased_by__in=dead_holders), leased_until__isnull=False)
    if not abandoned.exists():
        return 0
    with transaction.atomic():
        locked = abandoned.select_for_update(of=["self"], no_key=True, skip_locked=True).select_related("channel")
        deliveries = list(locked[:BATCH])
        abandoned_attempts = [
            Attempt(
                delivery=delivery,
                at=delivery.updated_at,
                succeeded=False,
                reason=ABANDONED.format(billed=" and been billed" if delivery.channel.transport.billed_by else ""),
            )
            for delivery in deliveries
        ]
        attempts.store(list(zip(deliveries, abandoned_attempts, strict=True)))
        for attempt in abandoned_attempts:
            # Due since it first was, so that it does not wait behind the whole backlog a second time.
            changes = {"next_attempt_at": Coalesce("send_at", "created_at"), "attempt_count": F("attempt_count") + 1}
            rows.move([attempt.delivery_id], Status.PENDING, reason=attempt.reason, **changes)
        calling_off.end_marked(deliveries)
        wake_drains()
    apply_early_receipts(deliveries)
    return len(deliveries)


@transaction.atomic(savepoint=False)
def finish(reports: Sequence[Report]) -> list[Report]:
    """Record outcomes. Returns those that were recorded, which leaves out any whose lease was lost."""
    reports, called_off = _still_leased(reports)
    retrying = [report.delivery for report in reports if report.outcome.verdict == Verdict.TRY_AGAIN]
    removed = (removed_destinations(retrying) if retrying else {}) | called_off
    cut_off = without_connection(retrying) if retrying else set()
    now = timezone.now()
    records, leaving, passed, failures = [], [], [], {}
    for report in reports:
        delivery = report.delivery
        outcome = NO_CONNECTION if delivery.pk in cut_off else report.outcome
        record = {name: getattr(delivery, name) for name in _KEPT_UNLESS_CHANGED}
        record |= _decide(delivery, outcome, removed.get(delivery.pk), now)
        records.append(record)
        if record["status"] == Status.FAILED:
            failures[delivery.pk] = outcome
        if record["status"] in (Status.SUCCEEDED, Status.CANCELLED) or outcome.verdict == Verdict.UNSUPPORTED:
            leaving.append(delivery)
        if record["screening"] == Screening.PASSED != delivery.screening:
            passed.append(delivery)

    bulk.update(Delivery, records)
    attempts.store([(report.delivery, _attempt(report)) for report in reports if report.outcome.is_an_attempt])
    sessions.leave(leaving, wake=False)  # This drain looks at these channels next, or its successor at a poll.
    if failures:
        failed_changed.send(Delivery, failures=failures)
    calling_off.supersede_once_screened(passed)
    apply_early_receipts([report.delivery for report in reports])
    _suppress_recipients(reports)
    return reports


def _suppress_recipients(reports: Sequence[Report]) -> None:
    """In one order, so that two drains cannot each wait for an entry that the other has just made."""
    causes = [(report.delivery, report.outcome.suppresses) for report in reports if report.outcome.suppresses]
    for delivery, cause in sorted(causes, key=lambda pair: (pair[0].recipient_digest, pair[0].environment_id)):
        suppress(delivery, cause)


def _still_leased(reports: Sequence[Report]) -> tuple[list[Report], dict[str, str]]:
    """Those reports, and the reason for each delivery that has been called off, by its id."""
    deliveries = [report.delivery for report in reports]
    rows.lock_lines(deliveries)
    found = bulk.values_among(_LEASES, rows.ids_of(deliveries))
    current = {pk: (count, holder) for pk, status, count, holder, _ in found if status == Status.IN_FLIGHT}
    called_off = {pk: CalledOff(why).label for pk, *_, why in found if why}
    kept = [r for r in reports if current.get(r.delivery.pk) == (r.delivery.attempt_count, r.delivery.leased_by)]
    return kept, called_off


def _decide(delivery: Delivery, outcome: Outcome, removal: str | None, now: datetime) -> dict[str, Any]:
    """The next status, and the columns that change with it."""
    changes: dict[str, Any] = {"reason": outcome.reason, "provider_id": outcome.provider_id or delivery.provider_id}

    def becomes(status: Status, **columns: Any) -> dict[str, Any]:
        return rows.columns_for(status, now) | changes | columns

    if outcome.verdict == Verdict.CANCELLED:
        screening = Screening.DROPPED if outcome.reason == DROPPED else delivery.screening
        return becomes(Status.CANCELLED, screening=screening)
    if outcome.blame == Blame.CAPTURE:
        waiting = becomes(Status.PENDING, next_attempt_at=now + AFTER_SHORTAGE)
        return becomes(Status.CANCELLED, reason=removal) if removal else waiting
    changes["attempt_count"] = delivery.attempt_count + 1
    if delivery.screening == Screening.UNDECIDED and outcome.cause not in (Cause.TRANSFORMATION, Cause.INTERNAL):
        changes["screening"] = Screening.PASSED
    if outcome.verdict == Verdict.DELIVERED:
        return becomes(Status.SUCCEEDED, segments=outcome.segments or delivery.segments)
    if removal:
        return becomes(Status.CANCELLED, reason=removal)
    if outcome.blame == Blame.NOBODY and delivery.delays:
        since = changes["slowed_since"] = delivery.slowed_since or now
        if now - since < schedule.FREE_SLOW_DOWNS:
            due_at = now + schedule.slow_down_wait(now - since, outcome.retry_after)
            return becomes(Status.PENDING, next_attempt_at=due_at)
    if outcome.verdict == Verdict.TRY_AGAIN:
        waits_for_quota = outcome.is_over_quota and delivery.endpoint.retry_delays is None
        delays = [*delivery.delays, *(schedule.QUOTA_DELAYS if waits_for_quota else ())]
        wait = schedule.next_wait(delays, delivery.delays_used, outcome.retry_after)
        if wait is not None:
            return becomes(Status.PENDING, delays_used=delivery.delays_used + 1, next_attempt_at=now + wait)
    return becomes(Status.FAILED, failure_kind=_FAILURE_KINDS[outcome.verdict])


def _attempt(report: Report) -> Attempt:
    return _new_attempt(
        delivery_id=report.delivery.pk,
        at=report.started_at,
        succeeded=report.outcome.verdict == Verdict.DELIVERED,
        status_code=report.outcome.status_code,
        reason=report.outcome.reason,
        duration_ms=report.duration_ms,
    )
