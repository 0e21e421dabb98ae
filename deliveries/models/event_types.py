"""Which subscriptions match an event type."""

from django.core.exceptions import ValidationError

from capture.core.validators import validate_name

ANY = "*"
RESERVED_PREFIX = "capture."
SUMMARY = f"{RESERVED_PREFIX}throttle.summary"
MAX_PATTERNS = 1000


def patterns_matching(event_type: str) -> list[str]:
    stems = [event_type[: index + 1] for index, character in enumerate(event_type) if character == "."]
    patterns = [event_type, *(stem + ANY for stem in stems)]
    return patterns if event_type.startswith(RESERVED_PREFIX) else [*patterns, ANY]


def validate_patterns(patterns: list[str]) -> None:
    if len(patterns) > MAX_PATTERNS:
        raise ValidationError(f"Use at most {MAX_PATTERNS} event types.", code="max_length")
    for pattern in patterns:
        validate_name(pattern)
        if pattern != ANY and ANY in pattern.removesuffix(f".{ANY}"):
            raise ValidationError(
                "%(pattern)r would never match: * stands alone or after the last dot, as in invoice.*.",
                code="bad_pattern",
                params={"pattern": pattern},
            )


def validate_publishable(event_type: str) -> None:
    if event_type.startswith(RESERVED_PREFIX):
        raise ValidationError(f"Event types under {RESERVED_PREFIX!r} are Capture's own.", code="reserved")
    refuse_pattern(event_type)


def refuse_pattern(event_type: str) -> None:
    if event_type == ANY or event_type.endswith(f".{ANY}"):
        raise ValidationError("That is a pattern for endpoints to subscribe with. Name one event type.", "bad_pattern")
