"""Entering the queue, and leaving it without being sent."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from capture.core.db import bulk
from deliveries.models import (
    WAITING,
    CalledOff,
    Delivery,
    Screening,
    Status,
    with_status,
)
from deliveries.queue.transitions import calling_off, rows, sessions
from deliveries.queue.transitions.rows import BATCH
from deliveries.queue.waking import wake_drains

DROPPED = "The channel's filter dropped it."
WITHDRAWN = "Its backfill was cancelled. Another one can still send it."
EXPIRED = "The message expired before it could be sent."


@transaction.atomic(savepoint=False)
def enqueue(
    deliveries: Iterable[Delivery],
    *,
    in_sessions: Iterable[Delivery] | None = None,
    superseding: Collection[str] = (),
    are_late: bool = False,
) -> None:
    """Store new deliveries, which are given in the order that their messages were accepted.

    For a large fan-out, give `in_sessions`: a second iterable of just those that have a session. `deliveries` is
    then read a batch at a time. They supersede older deliveries only if `superseding` has the digests of their keys.
    With `are_late`, their messages are old, and newer deliveries supersede them instead.
    """
    if in_sessions is None:
        in_sessions = deliveries = list(deliveries)
    # All at once, because locks that were taken batch by batch could deadlock.
    joining = (delivery for delivery in in_sessions if delivery.screening != Screening.DROPPED)
    if superseding:
        calling_off.lock_for_superseding(superseding, joining)
    else:
        rows.lock_lines(joining)
    rest, any_queued = iter(deliveries), False
    while batch := list(islice(rest, BATCH)):
        if superseding:
            calling_off.supersede(batch, are_late=are_late)
        any_queued |= _store(batch)
    if any_queued:
        wake_drains()


def _store(deliveries: Sequence[Delivery]) -> bool:
    """Returns whether any is to be sent."""
    queued = [each for each in deliveries if each.screening != Screening.DROPPED and not each.called_off]
    deferred = sessions.join(queued)
    now = timezone.now()
    for delivery in deliveries:
        if delivery.screening == Screening.DROPPED:
            status, delivery.reason = Status.CANCELLED, DROPPED
        elif delivery.called_off:
            status, delivery.reason = Status.CANCELLED, CalledOff(delivery.called_off).label
        else:
            status = Status.DEFERRED if delivery.pk in deferred else Status.PENDING
        vars(delivery).update(rows.columns_for(status, now))
        if delivery.send_at and status == Status.PENDING:
            delivery.next_attempt_at = delivery.send_at
    bulk.insert(deliveries)
    return bool(queued)


def cancel(deliveries: QuerySet[Delivery], reason: str) -> None:
    """Cancel those that are waiting, a batch at a time. One in flight finishes its attempt."""
    while _cancel_batch(deliveries, reason):
        pass


def cancel_expired() -> bool:
    """Cancel one batch. Returns whether there may be more."""
    expired = Delivery.objects.filter(expires_at__lte=timezone.now(), completed_at=None).order_by("expires_at")
    return _cancel_batch(expired, EXPIRED)


def _cancel_batch(deliveries: QuerySet[Delivery], reason: str) -> bool:
    if found := list(deliveries.filter(with_status(*WAITING))[:BATCH]):
        with transaction.atomic():
            waiting = [delivery for delivery in rows.lock(found) if delivery.status in WAITING]
            rows.move(rows.ids_of(waiting), Status.CANCELLED, reason=reason)
            sessions.leave(waiting)
    return len(found) == BATCH
