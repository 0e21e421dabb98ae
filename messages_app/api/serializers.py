from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.conf import settings
from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from capture.core.api.schema import example_request
from capture.core.api.serializers import NameField, OptionalNameField, StrictSerializer
from capture.core.exceptions import TooLarge
from deliveries.api.deliveries import DeliverySerializer
from deliveries.models import Attachment, SourceKind
from deliveries.models.event_types import validate_publishable
from deliveries.transports.addresses import MAX_ENTRY_LENGTH
from messages_app import addressing, attachments, payloads
from messages_app.models import Message, MessageStatus, Tag

FURTHEST_AHEAD = timedelta(days=30)


@extend_schema_field(OpenApiTypes.ANY)
class PayloadField(serializers.Field[str, msgspec.Raw, msgspec.Raw, Any]):
    def to_internal_value(self, data: msgspec.Raw) -> str:
        text = bytes(data).decode()
        payloads.check_limits(text)
        return text

    def to_representation(self, value: str) -> msgspec.Raw:
        return msgspec.Raw(value)


class SendAtField(serializers.DateTimeField):
    default_error_messages = {
        "invalid": "Give an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z or 2030-01-31T10:00:00+01:00.",
        "too_far_ahead": f"A message can be scheduled at most {FURTHEST_AHEAD.days} days ahead.",
    }

    def to_internal_value(self, value: Any) -> datetime:
        return super().to_internal_value(value.strip().upper() if isinstance(value, str) else value)

    def enforce_timezone(self, value: datetime) -> datetime:
        if timezone.is_naive(value):
            self.fail("invalid")
        if value > timezone.now() + FURTHEST_AHEAD:
            self.fail("too_far_ahead")
        return super().enforce_timezone(value)


class ToField(serializers.ListField):
    child = serializers.CharField(max_length=MAX_ENTRY_LENGTH)

    def __init__(self, most: int, help_text: str) -> None:
        super().__init__(max_length=most, required=False, allow_null=True, help_text=help_text)


@extend_schema_field(OpenApiTypes.BYTE)
class Base64Field(serializers.Field[bytes, Any, str, Any]):
    def to_internal_value(self, data: Any) -> bytes:
        if not isinstance(data, str):
            raise serializers.ValidationError("Give the content as a string in base64.")
        return attachments.decode(data)


class NewAttachmentSerializer(StrictSerializer):
    filename = NameField()
    content_type = OptionalNameField(help_text="By default it follows from the file's name.")
    content = Base64Field()

    def validate_filename(self, text: str) -> str:
        return attachments.clean_filename(text)

    def validate_content_type(self, text: str) -> str:
        return text and attachments.clean_content_type(text)


@example_request(event_type="invoice.paid", payload={"invoice": 1042})
class NewMessageSerializer(StrictSerializer):
    event_type = NameField(validators=[validate_publishable], help_text="What happened, such as `invoice.paid`.")
    payload = PayloadField(help_text="Any JSON value. It is delivered byte for byte.")
    to = ToField(addressing.MOST_PER_MESSAGE, "Addresses and numbers, for the channels whose audience is `message`.")
    attachments = serializers.ListField(
        child=NewAttachmentSerializer(),
        max_length=attachments.MOST_PER_MESSAGE,
        required=False,
        allow_null=True,
        help_text="Files. Only mail channels send them.",
    )
    sensitive = serializers.BooleanField(
        required=False,
        help_text="The payload and attachments are encrypted, never shown, and erased once no delivery needs them.",
    )
    customer_id = OptionalNameField(help_text="The message also goes to this customer's endpoints.")
    session_id = OptionalNameField(help_text="Messages of one session reach each destination in order.")
    supersedes_key = OptionalNameField(
        help_text="Cancels older messages with this key that are still waiting for the same destination."
    )
    send_at = SendAtField(
        required=False,
        allow_null=True,
        help_text=f"When to send it, with a zone and up to {FURTHEST_AHEAD.days} days ahead. A past time means now.",
    )
    tags = serializers.ListField(
        child=NameField(),
        max_length=Tag.MOST_PER_MESSAGE,
        required=False,
        allow_null=True,
        help_text="What people will search for, such as an invoice's number.",
    )
    idempotency_key = OptionalNameField(help_text="Makes the message safe to publish again. It is stored only once.")
    publisher = OptionalNameField(help_text="Who sent the message. By default, the name of the API key.")
    source_kind = serializers.ChoiceField(SourceKind.choices, default=SourceKind.API.value)
    expires_in = serializers.IntegerField(
        min_value=1,
        max_value=settings.CAPTURE_MAX_DELAY_SECONDS,
        required=False,
        allow_null=True,
        help_text="A delivery that is still unsent this many seconds after it was due is cancelled.",
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if seconds := attrs.pop("expires_in", None):
            now = timezone.now()
            attrs["expires_at"] = max(attrs.get("send_at") or now, now) + timedelta(seconds=seconds)
        return attrs


@contextmanager
def naming_message(position: int) -> Iterator[None]:
    """A 413 has no `attr`, so its text says which of a batch's messages is at fault."""
    try:
        yield
    except TooLarge as error:
        raise TooLarge(f"messages.{position}: {error.detail}") from None


class MessageListSerializer(serializers.ListSerializer[Any]):
    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(list(enumerate(data)) if isinstance(data, list) else data)

    def run_child_validation(self, data: Any) -> Any:
        position, message = data
        with naming_message(position):
            return super().run_child_validation(message)


@example_request(messages=[{"event_type": "invoice.sent", "payload": {"invoice": number}} for number in (1043, 1044)])
class BatchSerializer(StrictSerializer):
    messages = MessageListSerializer(child=NewMessageSerializer())


class TestSendSerializer(StrictSerializer):
    endpoint = NameField()
    event_type = NameField(validators=[validate_publishable])
    to = ToField(addressing.MOST_PER_TEST, "For the endpoint's channels whose audience is `message`.")


class ReceiptSerializer(serializers.Serializer[Any]):
    id = serializers.CharField()
    status = serializers.ChoiceField(MessageStatus.choices)
    deliveries = serializers.ListField(child=serializers.CharField(), help_text="One id for each destination.")


class BatchReceiptSerializer(serializers.Serializer[Any]):
    results = ReceiptSerializer(many=True)


class MessageSerializer(serializers.ModelSerializer[Message]):
    status = serializers.ChoiceField(MessageStatus.choices)
    customer_id = OptionalNameField()
    session_id = OptionalNameField()
    supersedes_key = OptionalNameField()
    idempotency_key = OptionalNameField()
    traceparent = OptionalNameField()
    tags = serializers.ListField(child=serializers.CharField(), source="tag_texts")

    class Meta:
        model = Message
        fields = [
            "id",
            "status",
            "event_type",
            "customer_id",
            "session_id",
            "supersedes_key",
            "tags",
            "idempotency_key",
            "publisher",
            "source_kind",
            "source_ip",
            "source",
            "traceparent",
            "is_test",
            "sensitive",
            "person_erased",
            "erased_at",
            "send_at",
            "cancelled_at",
            "expires_at",
            "created_at",
        ]


class AttachmentSerializer(serializers.ModelSerializer[Attachment]):
    class Meta:
        model = Attachment
        fields = ["number", "filename", "content_type", "size"]


class MessageDetailSerializer(MessageSerializer):
    to = serializers.ListField(child=serializers.CharField(), help_text="Masked.")
    attachments = AttachmentSerializer(many=True, source="shown_attachments")
    deliveries = DeliverySerializer(many=True)

    class Meta(MessageSerializer.Meta):
        fields = [*MessageSerializer.Meta.fields, "to", "attachments", "deliveries"]
