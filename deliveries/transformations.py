"""A channel's filter and templates."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from django.core.exceptions import ValidationError

from deliveries.outcomes import Cause, SendError, Verdict
from deliveries.templating import checks, engine, pool
from deliveries.templating.engine import TemplateFaultError
from deliveries.templating.escapes import Escape

MAX_SOURCE_LENGTH = 20_000

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Event:
    """The part of a message that a channel sees. The payload is the JSON text as it was published."""

    message_id: str
    event_type: str
    customer_id: str
    payload: str

    def parsed_payload(self) -> Any:
        try:
            return engine.parse(self.payload)
        except TemplateFaultError as fault:
            raise TransformationError(str(fault)) from None


class TransformationError(SendError):
    def __init__(self, reason: str) -> None:
        super().__init__(reason, Cause.TRANSFORMATION, Verdict.PERMANENT)


class TooCostlyError(TransformationError):
    pass


def passes(expression: str, event: Event) -> bool:
    """Whether a channel's filter lets the event through."""
    return not expression or _run("filter", engine.evaluate, expression, vars(event), size=len(event.payload))


def render(template: str, event: Event, escape: Escape = str, *, name: str = "template") -> str:
    """`escape` is applied to every value that the template prints, and to none of the template's own text."""
    return _run(name, engine.render, template, vars(event), escape, name, size=len(event.payload))


def validate_filter(expression: str) -> None:
    _validate("filter", checks.check_filter, expression)


def validate_template(template: str) -> None:
    _validate("template", checks.check_template, template)


def _validate(name: str, check: Callable[..., None], source: str) -> None:
    if len(source) > MAX_SOURCE_LENGTH:
        raise ValidationError(f"Use at most {MAX_SOURCE_LENGTH:,} characters.", code="max_length")
    try:
        _run(name, check, source, [field.name for field in fields(Event)])
    except SendError as error:
        raise ValidationError(str(error), code="invalid") from None


def _run(name: str, function: Callable[..., Answer], source: str, *arguments: Any, size: int = 0) -> Answer:
    try:
        return pool.call(function, source, *arguments, payload_length=size)
    except TemplateFaultError as fault:
        raise TransformationError(str(fault)) from None
    except pool.OverLimitError:
        raise TooCostlyError(f"The {name} takes more time or memory than is allowed.") from None
    except pool.ProcessLostError as loss:
        raise SendError(f"The process that applies the {name} failed ({loss}).", Cause.INTERNAL) from None
