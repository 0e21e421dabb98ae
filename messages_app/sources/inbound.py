"""A sender's request as the providers read it, and the event that they make of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import msgspec
from django.core.exceptions import ValidationError
from rest_framework.exceptions import ParseError

from capture.core import surrogates
from capture.core.exceptions import TooLarge
from messages_app import payloads


class Payload:
    """JSON within the limits, kept as the text that was sent."""

    def __init__(self, raw: bytes, max_bytes: int) -> None:
        if len(raw) > max_bytes:
            raise TooLarge(payloads.describe_size_limit(max_bytes))
        try:
            self.text = raw.decode("utf-8-sig")
            payloads.validate_json(self.text)
        except UnicodeDecodeError as error:
            raise ParseError(f"The body is not valid UTF-8 (byte {error.start}).") from None
        except ValidationError as error:
            raise ParseError(error.message) from None

    def get(self, name: str) -> str:
        """The string under this name at the top level, or "" when there is none."""
        try:
            return msgspec.json.decode(self._members[name], type=str)
        except (KeyError, msgspec.DecodeError):
            return ""

    def require(self, name: str) -> str:
        if value := self.get(name):
            return value
        raise ParseError(f"The body has no {name!r} string. Check that the source's provider matches the sender.")

    @cached_property
    def _members(self) -> dict[str, msgspec.Raw]:
        try:
            return msgspec.json.decode(surrogates.drop(self.text.encode()), type=dict[str, msgspec.Raw])
        except msgspec.DecodeError:
            return {}


@dataclass(frozen=True)
class Inbound:
    headers: Mapping[str, str]
    query: Mapping[str, str]
    body: bytes
    is_form: bool
    max_bytes: int

    def header(self, name: str) -> str:
        # WSGI reads a header's bytes as Latin-1.
        return self.headers.get(name, "").encode("latin-1").decode(errors="backslashreplace").strip()

    @cached_property
    def payload(self) -> Payload:
        return Payload(self.body, self.max_bytes)


@dataclass(frozen=True)
class Repeats:
    """A known key makes a repeat only if the payload has the same gist as the last one, and only for this long."""

    window: timedelta
    gist: Callable[[str], object]


@dataclass(frozen=True)
class Translation:
    # When empty, the source's default applies.
    event_type: str
    payload: Payload
    # The sender's name for what this is the latest word on, if it has one.
    topic: str = ""
