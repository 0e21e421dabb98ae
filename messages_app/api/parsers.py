"""Parsers that leave each payload as the text that was sent."""

from typing import Any

import msgspec
from django.conf import settings
from rest_framework.exceptions import ValidationError

from capture.core import surrogates
from capture.core.api.parsers import JSONParser

# Room for the other fields, with a thousand addresses.
ENVELOPE_BYTES = 1024 * 1024

_object = msgspec.json.Decoder(dict[str, msgspec.Raw])
_array = msgspec.json.Decoder(list[msgspec.Raw])


class MessageParser(JSONParser):
    @property
    def max_bytes(self) -> int:
        # Base64 takes a third more. Its line breaks, and the escapes that some write for + and /, take the rest.
        return settings.CAPTURE_MAX_PAYLOAD_BYTES + settings.CAPTURE_MAX_ATTACHMENT_BYTES * 3 // 2 + ENVELOPE_BYTES

    def describe_limit(self) -> str:
        return (
            f"The request is too large. A payload has a limit of {settings.CAPTURE_MAX_PAYLOAD_BYTES} bytes, "
            f"and attachments of {settings.CAPTURE_MAX_ATTACHMENT_BYTES} bytes in all."
        )

    def decode(self, body: bytes) -> dict[str, Any]:
        return _message(body)

    def is_in_payload(self, place: surrogates.Place) -> bool:
        return place[0] == "payload"


class BatchParser(JSONParser):
    @property
    def max_bytes(self) -> int:
        return settings.CAPTURE_MAX_BATCH_BYTES

    def decode(self, body: bytes) -> dict[str, Any]:
        fields = _object.decode(body).items()
        return {name: _messages(raw) if name == "messages" else _as_sent(raw) for name, raw in fields}

    def is_in_payload(self, place: surrogates.Place) -> bool:
        return place[2:3] == ("payload",)


class EventTypeParser(JSONParser):
    @property
    def max_bytes(self) -> int:
        return settings.CAPTURE_MAX_PAYLOAD_BYTES + ENVELOPE_BYTES

    def decode(self, body: bytes) -> dict[str, Any]:
        return _message(body, "example_payload")

    def is_in_payload(self, place: surrogates.Place) -> bool:
        return place[0] == "example_payload"


def _message(body: bytes | msgspec.Raw, verbatim: str = "payload") -> dict[str, Any]:
    fields = _object.decode(body).items()
    return {name: _as_sent(raw) if name == verbatim else msgspec.json.decode(raw) for name, raw in fields}


def _as_sent(raw: msgspec.Raw) -> msgspec.Raw:
    return msgspec.Raw(surrogates.restore(bytes(raw)))


def _messages(raw: msgspec.Raw) -> Any:
    """What has the wrong shape is passed on, for the serializer to name."""
    if not _starts_with(raw, b"["):
        return msgspec.json.decode(raw)
    items, limit = _array.decode(raw), settings.CAPTURE_MAX_BATCH_MESSAGES
    if len(items) > limit:
        raise ValidationError({"messages": f"A batch holds at most {limit} messages."}, "max_length")
    return [_message(item) if _starts_with(item, b"{") else msgspec.json.decode(item) for item in items]


def _starts_with(raw: msgspec.Raw, bracket: bytes) -> bool:
    return memoryview(raw)[:1] == bracket
