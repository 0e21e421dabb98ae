"""A `publish` key learns what its own request did, and nothing else about what is stored."""

from collections.abc import Sequence
from dataclasses import replace

from capture.core.actors import Actor
from capture.core.models import Environment, Scope
from messages_app import publishing
from messages_app.idempotency import IdempotencyConflict
from messages_app.models import Message, MessageStatus
from messages_app.publishing import Accepted

_AT_FIRST = (MessageStatus.PENDING, MessageStatus.NO_ENDPOINT, MessageStatus.CANCELLED)


def of_publishing(actor: Actor, environment: Environment, messages: Sequence[Message]) -> list[Accepted]:
    context = publishing.PublishContext.as_read(environment)
    if actor.caller != Scope.PUBLISH:
        return publishing.publish(environment.pk, messages, context)
    try:
        receipts = publishing.publish(environment.pk, messages, context)
    except IdempotencyConflict as conflict:
        # Naming the field that differs would let a stored message be guessed one field at a time.
        raise IdempotencyConflict(conflict.key, "message") from None
    # A repeat must not tell how the deliveries went.
    return [each if each.status in _AT_FIRST else replace(each, status=MessageStatus.PENDING) for each in receipts]


def of_cancelling(actor: Actor, message: Message) -> Accepted:
    """The status stays, since it says whether the cancellation came in time."""
    receipt = publishing.stored_answers({message.pk})[message.pk]
    return replace(receipt, deliveries=[]) if actor.caller == Scope.PUBLISH else receipt
