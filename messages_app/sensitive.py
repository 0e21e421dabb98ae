"""Payloads that nobody may read: kept encrypted while a delivery can still need them, and then erased.

A message's own `payload` is empty meanwhile, so whatever does not know of this has nothing to show or search.
"""

import time
from collections.abc import Collection, Sequence
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone
from django_q.tasks import async_task

from capture.core.db.connecting import yield_to_writers
from capture.core.db.deletion import delete_unloaded
from capture.core.db.ids import first_id
from capture.core.models import keyed_digest
from capture.core.tasks import TASK_SECONDS, WATCH_SECONDS
from deliveries.models import Attachment, Delivery
from deliveries.queue.transitions.refusing import may_yet_be_sent
from messages_app import payloads, retention
from messages_app.models import Message, SealedPayload

# Nearly all are sent by this age. Older ones wait for a time, a retry or a person, and are looked at less often.
YOUNG = timedelta(minutes=5)
MESSAGES_PER_LOOK = 500


def seal(new: Sequence[Message]) -> None:
    """Take the payloads out of those of these unsaved messages that are sensitive, and store them encrypted."""
    sealed = []
    for message in (each for each in new if each.sensitive):
        sealed.append(SealedPayload(message_id=message.pk, text=message.payload))
        message.payload_digest = _digest_of(message) if message.idempotency_key else ""
        message.payload = ""
    SealedPayload.objects.bulk_create(sealed)


def has_same_payload(repeat: Message, first: Message) -> bool:
    if first.payload:
        return payloads.is_same(repeat.payload, first.payload)
    return first.payload_digest == _digest_of(repeat)


def _digest_of(message: Message) -> str:
    """Keyed, since a short code is soon guessed, and different for each message that has the same code.

    It includes who publishes, or another Developer could repeat the key with one guess after another.
    """
    compact = payloads.laid_out(message.payload, indent=-1)
    return keyed_digest(repr((message.environment_id, message.idempotency_key, message.user_id, compact)))


def watch() -> None:
    _erase_for(WATCH_SECONDS, first_id("msg", timezone.now() - YOUNG))


def sweep(after: str = "") -> None:
    """The scheduled task. With more to do than its time allows, it queues itself again."""
    if reached := _erase_for(TASK_SECONDS, after):
        async_task(sweep, reached)


def _erase_for(seconds: float, after: str) -> str | None:
    """Returns the id reached, if that was not time enough."""
    sealed = SealedPayload.objects.order_by("pk").values_list("pk", flat=True)
    stop_at = time.monotonic() + seconds
    while ids := list(sealed.filter(pk__gt=after)[:MESSAGES_PER_LOOK]):
        # Without a transaction, which on SQLite would take the write lock.
        needing = Delivery.objects.filter(may_yet_be_sent(), message=OuterRef("pk"))
        unneeded = list(sealed.filter(~Exists(needing), pk__in=ids))
        for batch in retention.batches_without(may_yet_be_sent(), unneeded):
            started = time.monotonic()
            with transaction.atomic():
                erase(retention.lock_those_without(may_yet_be_sent(), batch))
            yield_to_writers(time.monotonic() - started)
            if time.monotonic() >= stop_at:
                return batch[-1]
        after = ids[-1]
        if time.monotonic() >= stop_at:
            return after
    return None


def erase(ids: Collection[str]) -> None:
    """The caller has locked these messages and their deliveries, so a retry or a replay comes before or is refused."""
    Message.objects.filter(pk__in=ids, erased_at=None).update(payload="", erased_at=timezone.now())
    delete_unloaded(SealedPayload.objects.filter(pk__in=ids))
    delete_unloaded(Attachment.objects.filter(message__in=ids))
