"""Making waiting deliveries due early, after an outage or a repair."""

from datetime import datetime
from functools import partial

from django.db import transaction
from django.db.models import Case, QuerySet, When
from django.utils import timezone

from deliveries.models import Allowance, Channel, Delivery, Lane, Pace, Priority
from deliveries.queue.transitions.rows import BATCH
from deliveries.queue.waits import slow_downs
from deliveries.queue.waking import wake_drains


def retry_now(channels: QuerySet[Channel], *, with_connections: bool = True) -> int:
    """Make these channels' retries due now, and end their slow-downs and paces. Returns how many became due."""
    now = timezone.now()
    count = _lift_paces(channels, now) + _bring_forward(channels, now)
    for lane in Lane.objects.filter(channel__in=channels, slowed_until__gt=now).order_by("pk"):
        Lane.objects.filter(pk=lane.pk).update(slowed_until=None)
    if with_connections:
        Allowance.objects.filter(pk__in=channels.values("connection"), slowed_until__gt=now).update(slowed_until=None)
    Allowance.allow_login(channels.values("connection"))
    wake_drains()
    return count


def start_afresh(channels: QuerySet[Channel]) -> None:
    """For channels that now lead elsewhere. Retries that the old receiver had asked to put off become due."""
    if slowed := list(slow_downs(channels)):
        transaction.on_commit(partial(_bring_forward, Channel.objects.filter(pk__in=slowed), timezone.now()))
    Lane.reset(channels)


def end_delays(retries: QuerySet[Delivery], now: datetime) -> int:
    """Make these retries due, and leave slow-downs and paces in force. Returns how many became due."""
    # One that fails again meanwhile is not brought forward a second time.
    count = _update_in_batches(retries.filter(next_attempt_at__gt=now, updated_at__lte=now), next_attempt_at=now)
    wake_drains()
    return count


def _bring_forward(channels: QuerySet[Channel], now: datetime) -> int:
    return end_delays(Delivery.objects.awaiting_retry(channels, now), now)


def _lift_paces(channels: QuerySet[Channel], now: datetime) -> int:
    """Returns how many waited only for a job's rate. They keep their pace's id, so the job can still cancel them."""
    rated = list(Pace.objects.exclude(rate_per_second=None).values_list("pk", flat=True))
    paced = Delivery.objects.filter(
        channel__in=channels, pace__in=rated, completed_at=None, priority__gte=Priority.PACED
    )
    unpaced = Case(When(priority=Priority.PACED_TEST, then=Priority.TEST.value), default=Priority.LIVE.value)
    count = paced.filter(next_attempt_at__lte=now).count()
    _update_in_batches(paced, priority=unpaced)
    return count


def _update_in_batches(deliveries: QuerySet[Delivery], **columns: object) -> int:
    """Skips locked rows. The new values must take a row out of `deliveries`, or this would never end."""
    count = 0
    while True:
        with transaction.atomic():
            locked = deliveries.select_for_update(no_key=True, skip_locked=True, of=("self",))
            ids = list(locked.values_list("pk", flat=True)[:BATCH])
            count += Delivery.objects.filter(pk__in=ids).update(**columns)
        if len(ids) < BATCH:
            return count
