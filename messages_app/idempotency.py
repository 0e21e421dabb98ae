"""Recognising a message that is published again under the same idempotency key."""

from collections.abc import Sequence

from capture.core.db.indexes import one_of
from capture.core.db.locks import LockSpace, lock_names
from capture.core.exceptions import Conflict
from messages_app import sensitive
from messages_app.models import Message


class IdempotencyConflict(Conflict):
    default_code = "idempotency_conflict"

    def __init__(self, key: str, difference: str) -> None:
        super().__init__(f"The idempotency key {key!r} was already used with another {difference}.")
        self.key = key


def first_of_each(environment_id: int, messages: Sequence[Message]) -> Sequence[Message]:
    """For each message, the first one with its idempotency key, which may be itself.

    The keys stay locked until the caller's transaction ends.
    """
    keys = {message.idempotency_key for message in messages} - {""}
    if not keys:
        return messages
    lock_names(LockSpace.IDEMPOTENCY, [(environment_id, key) for key in keys])
    stored = Message.objects.filter(one_of("idempotency_key", keys), environment=environment_id)
    by_key = {message.idempotency_key: message for message in stored}
    firsts = [by_key.setdefault(m.idempotency_key, m) if m.idempotency_key else m for m in messages]
    for message, first in zip(messages, firsts, strict=True):
        if difference := _difference(message, first):
            raise IdempotencyConflict(message.idempotency_key, difference)
    return firsts


def _difference(message: Message, first: Message) -> str | None:
    """What the repeat changes, in the words of the error."""
    if first.person_erased:  # Too little is left to compare, and a repeat must not bring the person back.
        return None
    for name in ("event_type", "customer_id", "session_id", "supersedes_key", "sensitive"):
        if getattr(message, name) != getattr(first, name):
            return name
    if message.to_digest != first.to_digest:
        return "to"
    if message.attachments_digest != first.attachments_digest:
        return "set of attachments"
    if message.send_at != first.send_at and (message.was_scheduled or first.was_scheduled):
        return "send_at"
    if sensitive.has_same_payload(message, first):
        return None
    return "payload, or by another user" if first.sensitive else "payload"
