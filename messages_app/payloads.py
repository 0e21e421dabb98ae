"""A payload is kept as the JSON text that was published, so it is checked without being parsed into values."""

import re
from itertools import accumulate

import msgspec
from django.conf import settings
from django.core.exceptions import ValidationError

from capture.core import surrogates
from capture.core.api.parsers import describe_json_error
from capture.core.exceptions import TooLarge

# How many characters of a payload a page shows.
PAYLOAD_PREVIEW = 20_000
_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^"\[\]{}]++')


def check_limits(payload: str) -> None:
    """For text that is known to be JSON."""
    if len(payload.encode()) > settings.CAPTURE_MAX_PAYLOAD_BYTES:
        raise TooLarge(describe_size_limit(settings.CAPTURE_MAX_PAYLOAD_BYTES))
    _check_depth(payload)


def _check_depth(payload: str) -> None:
    limit = settings.CAPTURE_MAX_PAYLOAD_DEPTH
    if payload.count("[") + payload.count("{") > limit:
        steps = (1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", payload))
        if any(depth > limit for depth in accumulate(steps)):
            raise _too_deep()


def describe_size_limit(limit: int) -> str:
    return f"The payload is over the limit of {limit} bytes."


def validate_payload(text: str) -> None:
    if len(text.encode()) > (limit := settings.CAPTURE_MAX_PAYLOAD_BYTES):
        raise ValidationError(describe_size_limit(limit), code="too_large")
    validate_json(text)


def validate_json(text: str) -> None:
    try:
        msgspec.json.decode(surrogates.hide(text.encode()), type=msgspec.Raw)
        _check_depth(text)
    except msgspec.DecodeError as error:
        raise ValidationError(describe_json_error(text.encode(), error), code="invalid") from None
    except RecursionError:
        raise _too_deep() from None


def _too_deep() -> ValidationError:
    return ValidationError(f"The payload is nested more than {settings.CAPTURE_MAX_PAYLOAD_DEPTH} deep.", "too_deep")


def is_same(one: str, other: str) -> bool:
    """Apart from white space between tokens."""
    return one == other or laid_out(one, indent=-1) == laid_out(other, indent=-1)


def laid_out(payload: str, indent: int = 2) -> str:
    """Without being parsed, so numbers and the order of keys stay as they were published."""
    return surrogates.restore(msgspec.json.format(surrogates.hide(payload.encode()), indent=indent)).decode()
