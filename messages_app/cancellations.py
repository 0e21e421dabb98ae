"""Marks the cancelled deliveries whose message arrived elsewhere, so that the filter for cancelled messages skips them.

Filters and throttles make many of those. A mark is never taken back. If the delivery that succeeded bounces and is
cancelled in the end, the filter finds the message through that one.
"""

import time
from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction
from django.db.models import Count, Q
from django.utils import timezone
from django_q.tasks import async_task

from capture.core.tasks import TASK_SECONDS
from deliveries.models import Delivery, Status
from deliveries.models.deliveries import UNSORTED

BATCH = 500
# How long a message's other deliveries are waited for, which bounds how many are looked at again on each run.
PATIENCE = timedelta(hours=1)


def sort_new(after: str = "") -> None:
    """The scheduled task."""
    ends_at = time.monotonic() + TASK_SECONDS
    for reached in sort(after):
        if time.monotonic() > ends_at:
            async_task(sort_new, reached)
            return


def sort(after: str = "") -> Iterator[str]:
    """Each step yields the id that it reached."""
    unsorted = Delivery.objects.filter(UNSORTED).order_by("pk").values_list("pk", "message", "completed_at")
    while rows := list(unsorted.filter(pk__gt=after)[:BATCH]):
        by_message = Delivery.objects.filter(message__in={row[1] for row in rows}).values_list("message")
        counted = by_message.annotate(
            succeeded=Count("pk", filter=Q(status=Status.SUCCEEDED)), waiting=Count("pk", filter=Q(completed_at=None))
        )
        arrived = {message_id for message_id, succeeded, _ in counted if succeeded}
        awaited = {message_id for message_id, _, waiting in counted if waiting}
        overdue = timezone.now() - PATIENCE
        _mark([pk for pk, message_id, _ in rows if message_id in arrived], sibling_succeeded=True)
        unsent = [pk for pk, message_id, at in rows if message_id not in awaited or (at and at < overdue)]
        _mark(unsent, sibling_succeeded=False)
        after = rows[-1][0]
        yield after


def _mark(ids: list[str], *, sibling_succeeded: bool) -> None:
    """Only those that have no mark yet. One that is locked is left for the next run."""
    if ids:
        with transaction.atomic():
            rows = Delivery.objects.filter(pk__in=ids, sibling_succeeded=None)
            free = rows.select_for_update(no_key=True, skip_locked=True).values_list("pk", flat=True)
            Delivery.objects.filter(pk__in=list(free)).update(sibling_succeeded=sibling_succeeded)
