"""A throttle as it is given and as it is stored."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError

from deliveries.transports.transformations import validate_key

MOST = 10_000
# No longer than the shortest retention, so that what was held back is still there to be summed up.
LONGEST_SECONDS = 86_400


def clean_throttle(given: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if given is None:
        return None
    most, seconds, key = given.get("max"), given.get("per_seconds"), given.get("key")
    if most is None or seconds is None:
        raise ValidationError(
            "A throttle needs both a number of messages (max) and a number of seconds (per_seconds).", "required"
        )
    if not 0 <= most <= MOST:
        raise ValidationError(f"A throttle lets from 0 to {MOST:,} messages through.", "invalid")
    if not 1 <= seconds <= LONGEST_SECONDS:
        raise ValidationError(f"A throttle's period is from 1 to {LONGEST_SECONDS:,} seconds.", "invalid")
    if key:
        validate_key(key)
    return {"max": most, "per_seconds": seconds} | ({"key": key} if key else {})
