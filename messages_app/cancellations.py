"""Marks the cancelled deliveries whose message went on, so that the filter for cancelled messages can skip them.

Filters and throttles make many of those. A mark is never taken back: if the message's other deliveries are cancelled in
the end, the filter finds it through the last of them.
"""

import time

from django.db import transaction
from django_q.tasks import async_task

from capture.core.tasks import TASK_SECONDS
from deliveries.models import Delivery
from deliveries.models.states import UNSORTED
from messages_app.models import MessageStatus
from messages_app.statuses import statuses_of

BATCH = 500


def sort_new() -> None:
    """The scheduled task."""
    ends_at = time.monotonic() + TASK_SECONDS
    while sort_a_batch():
        if time.monotonic() > ends_at:
            async_task(sort_new)
            return


@transaction.atomic
def sort_a_batch() -> bool:
    """Returns whether there is more. One that is locked is left for the next run."""
    unsorted = Delivery.objects.filter(UNSORTED).select_for_update(no_key=True, skip_locked=True)
    messages = dict(unsorted.order_by("pk").values_list("pk", "message")[:BATCH])
    statuses = statuses_of(messages.values(), Delivery.objects.all())
    outlived = {pk for pk, message_id in messages.items() if statuses[message_id] != MessageStatus.CANCELLED}
    Delivery.objects.filter(pk__in=outlived).update(was_outlived=True)
    Delivery.objects.filter(pk__in=messages.keys() - outlived).update(was_outlived=False)
    return len(messages) == BATCH
