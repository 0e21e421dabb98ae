"""From the ids of claimed deliveries to all that their attempts need."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from django.db.models import F, OuterRef, Subquery
from django.utils import timezone

from capture.core.db import bulk
from capture.core.db.encryption import EncryptionKeyError
from capture.core.models import Keyring
from deliveries.models import Channel, Delivery, Endpoint
from deliveries.models.endpoints import secrets_at
from deliveries.queue import opt_outs, transitions
from deliveries.queue.claims import Due
from deliveries.queue.suppressing import reasons_not_to_send
from deliveries.queue.transitions import Report
from deliveries.transports.kind import SendRequest
from deliveries.transports.outcomes import Cause, Outcome, Verdict, internal_fault
from deliveries.transports.transformations import Event
from deliveries.worker.enclosures import FileCache, recipients_of
from deliveries.worker.faults import is_own_fault, log_fault
from deliveries.worker.memory import SMALL_PAYLOAD
from deliveries.worker.sealed import Unsealer

# Worth another try, since the secret may have been stored under a key that this worker is about to be given.
UNREADABLE_SECRET = Outcome(
    Verdict.TRY_AGAIN, "The worker's encryption keys cannot open a secret of this destination.", Cause.INTERNAL
)

MOST_CHANNELS_KEPT = 6000

Claimed = list[tuple[Delivery, SendRequest]]

_WITHOUT_PAYLOAD = Delivery.objects.only(
    "message",
    "environment",
    "endpoint",
    "channel",
    "recipient_digest",
    "is_addressed",
    "attachment_bytes",
    "session_id",
    "created_at",
    "expires_at",
    "send_at",
    "supersedes_digest",
    "screening",
    "priority",
    "attempt_count",
    "leased_by",
    "delays_used",
    "slowed_since",
    "provider_id",
    "segments",
).annotate(
    # As a join, it tempts PostgreSQL to start from the endpoint and read all its deliveries.
    revision=Subquery(Endpoint.objects.filter(pk=OuterRef("endpoint")).values("revision")),
    event_type=F("message__event_type"),
    customer_id=F("message__customer_id"),
    traceparent=F("message__traceparent"),
)
_WITH_PAYLOAD = _WITHOUT_PAYLOAD.annotate(payload=F("message__payload"))


class Loader:
    """Keeps channels, with their secrets decrypted, until their endpoint's revision changes."""

    def __init__(self) -> None:
        self._channels: dict[str, tuple[object, Channel]] = {}
        # By message, for as long as a send uses them.
        self._large_events = WeakValueDictionary[str, Event]()
        self._unsealer = Unsealer()
        self._files = FileCache()

    def load(self, due: Sequence[Due]) -> Claimed:
        """Load all at once. Should that raise, go one by one, so that only the delivery at fault is failed."""
        try:
            return self._load(due)
        except Exception as error:
            _raise_unless_own(error)
            Keyring.objects.get()  # Raises when it is this worker's key that is wrong, rather than one stored secret.
            return [loaded for each in due for loaded in self._load_alone(each)]

    def _load_alone(self, due: Due) -> Claimed:
        try:
            return self._load([due])
        except Exception as error:
            _raise_unless_own(error)
            deliveries = Delivery.objects.select_related("endpoint", "channel")
            delivery = deliveries.defer(*secrets_at("endpoint")).get(pk=due.id)
            log_fault(delivery, error)
            outcome = UNREADABLE_SECRET if isinstance(error, EncryptionKeyError) else internal_fault(error)
            transitions.finish([Report(delivery, outcome, timezone.now(), 0)])
            return []

    def _load(self, due: Sequence[Due]) -> Claimed:
        by_id: dict[str, Any] = {}
        for rows, is_large in ((_WITH_PAYLOAD, False), (_WITHOUT_PAYLOAD, True)):
            if ids := [each.id for each in due if (each.payload_bytes > SMALL_PAYLOAD) == is_large]:
                by_id |= {row.pk: row for row in bulk.objects_among(rows, ids)}
        self._refresh({row.channel_id: row.revision for row in by_id.values()})
        recipients = recipients_of(by_id.values())
        suppressed = reasons_not_to_send(by_id.values())
        claimed = []
        for each in due:
            row = by_id[each.id]
            _, row.channel = self._channels[row.channel_id]
            row.endpoint, row.payload_bytes = row.channel.endpoint, each.payload_bytes
            (address, name), files = recipients.get(row.pk, ("", "")), self._files.files_of(row)
            config, dated = row.channel.config_for(row.event_type), row.send_at or row.created_at
            request = SendRequest(
                row.pk,
                self._event(row),
                config,
                address,
                dated,
                row.expires_at,
                name,
                files,
                traceparent=row.traceparent,
                environment_id=row.environment_id,
            )
            if row.recipient_digest:
                row.suppression = suppressed.get(row.pk, "")
                link = opt_outs.link_for(row.channel, row.recipient_digest)
                request = replace(request, recipient_digest=row.recipient_digest, unsubscribe_url=link)
            claimed.append((row, request))
        return self._unsealer.opened(claimed)

    def _event(self, row: Any) -> Event:
        if row.payload_bytes <= SMALL_PAYLOAD:
            return Event(row.message_id, row.event_type, row.customer_id, row.payload)
        if (event := self._large_events.get(row.message_id)) is None:
            payload = Delivery.objects.values_list("message__payload", flat=True).get(pk=row.pk)
            event = self._large_events[row.message_id] = Event(row.message_id, row.event_type, row.customer_id, payload)
        return event

    def _refresh(self, revisions: dict[str, object]) -> None:
        if len(self._channels) > MOST_CHANNELS_KEPT:
            self._channels.clear()
        if stale := [pk for pk, now in revisions.items() if pk not in self._channels or self._channels[pk][0] != now]:
            for channel in Channel.objects.filter(pk__in=stale).select_related("endpoint", "connection"):
                self._channels[channel.pk] = revisions[channel.pk], channel


def _raise_unless_own(error: Exception) -> None:
    if not (is_own_fault(error) or isinstance(error, EncryptionKeyError)):
        raise error
