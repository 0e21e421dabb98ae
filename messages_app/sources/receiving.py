"""From a sender's request to a stored message, once."""

import hashlib

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from rest_framework import status

from capture.core.db.locks import LockSpace, lock_names
from capture.core.validators import validate_name
from deliveries.models.event_types import validate_publishable
from deliveries.transports.tracing import read_traceparent
from messages_app import publishing
from messages_app.models import Message, MessageStatus, RepeatKey, Source, SourceRequest
from messages_app.sources.inbound import Inbound, Repeats, Translation
from messages_app.sources.providers import ADAPTERS


def receive(source: Source, request: Inbound, ip: str | None) -> str:
    """The id of the message that the request became, or of the one that it repeats."""
    adapter = ADAPTERS[source.provider]
    adapter.verify(request, source.working_secrets)
    key = adapter.identify(request)
    digest = key and _digest(key)
    with transaction.atomic():
        if message_id := digest and _repeated(source, digest, request, adapter.REPEATS):
            reason = "A repeat, so nothing new was stored."
        else:
            traceparent = read_traceparent(request.headers.get("traceparent", ""))
            accepted = _publish(source, adapter.translate(request), ip, traceparent)
            message_id = accepted.id
            reason = "Stored, but no endpoint matches." if accepted.status == MessageStatus.NO_ENDPOINT else "Stored."
            if digest:
                source.repeat_keys.update_or_create(digest=digest, defaults={"message_id": message_id})
        SourceRequest(
            source=source, ip=ip, status_code=status.HTTP_202_ACCEPTED, reason=reason, message_id=message_id
        ).append()
    return message_id


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _repeated(source: Source, digest: str, request: Inbound, repeats: Repeats | None) -> str | None:
    lock_names(LockSpace.IDEMPOTENCY, [(source.pk, digest)])
    known = RepeatKey.objects.filter(source=source, digest=digest)
    if not repeats:
        return known.values_list("message", flat=True).first()
    recent = known.filter(message__created_at__gt=timezone.now() - repeats.window)
    last = recent.values_list("message", "message__payload").first()
    return last[0] if last and repeats.gist(last[1]) == repeats.gist(request.payload.text) else None


def _publish(source: Source, translation: Translation, ip: str | None, traceparent: str) -> publishing.Accepted:
    event_type = translation.event_type or source.default_event_type
    try:
        if not event_type:
            raise ValidationError("The body has no 'type', and the source has no default event type.", "required")
        validate_name(event_type)
        validate_publishable(event_type)
    except ValidationError as error:
        raise ValidationError({"event_type": error}) from None
    message = Message(
        event_type=event_type,
        payload=translation.payload.text,
        supersedes_key=translation.topic and f"{source.pk}:{_digest(translation.topic)[:32]}",
        publisher=source.name,
        source=source,
        source_kind=source.kind,
        source_ip=ip,
        traceparent=traceparent,
    )
    [accepted] = publishing.publish(source.environment_id, [message])
    return accepted
