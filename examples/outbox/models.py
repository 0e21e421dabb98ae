import json
import uuid
from typing import Any, ClassVar

from django.core.serializers.json import DjangoJSONEncoder
from django.db import models


class OutboxMessage(models.Model):
    """A message that Capture has not accepted yet."""

    id = models.BigAutoField(primary_key=True)
    idempotency_key = models.UUIDField(default=uuid.uuid4, editable=False)
    # As text, because a JSON column would reorder the payload's keys.
    body = models.TextField()
    refusal = models.TextField(blank=True, help_text="Why Capture will never take it. Clear this to try again.")

    objects: ClassVar[models.Manager["OutboxMessage"]] = models.Manager()

    def __str__(self) -> str:
        return str(self.idempotency_key)


def publish(event_type: str, payload: Any, **fields: Any) -> OutboxMessage:
    """Call it inside the transaction that makes the change. The message commits or rolls back with that."""
    message = {"event_type": event_type, "payload": payload, **fields}
    return OutboxMessage.objects.create(body=json.dumps(message, cls=DjangoJSONEncoder))
