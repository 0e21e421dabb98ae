"""A channel's filter and templates."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, TypeVar

from django.core.exceptions import ValidationError

from deliveries.transports.outbound import shortages
from deliveries.transports.outcomes import Cause, SendError, Verdict
from deliveries.transports.templating import checks, engine, pool, process
from deliveries.transports.templating.engine import TemplateFaultError
from deliveries.transports.templating.escapes import Escape

T = TypeVar("T")

MAX_SOURCE_LENGTH = 20_000
# For checking a draft and for previews.
EDITORS_WAIT_SECONDS = 10
# The processor time for an expression that others wait for. One that needs more is not tried again for a while.
QUICK_SECONDS, REST_SECONDS = 0.1, 60

_resting_until: dict[tuple[str, str], float] = {}
_owners_ticket: ContextVar[pool.Ticket | None] = ContextVar("ticket", default=None)


@dataclass(frozen=True)
class Event:
    """The part of a message that a channel sees. The payload is the JSON text as it was published."""

    message_id: str
    event_type: str
    customer_id: str
    payload: str
    # One recipient's, and so only for templates.
    unsubscribe_url: str = ""
    recipient: Mapping[str, str] | None = None

    def addressed_to(self, address: str, name: str) -> "Event":
        return replace(self, recipient={"address": address, "name": name})

    def parsed_payload(self) -> Any:
        try:
            return engine.parse(self.payload)
        except TemplateFaultError as fault:
            raise TransformationError(str(fault)) from None


class TransformationError(SendError):
    def __init__(self, reason: str) -> None:
        super().__init__(reason, Cause.TRANSFORMATION, Verdict.PERMANENT)


@contextmanager
def on_behalf_of(owner: str, wait_seconds: float) -> Iterator[None]:
    """Inside, filters and templates queue with this owner's others, and for this long in all."""
    token = _owners_ticket.set(pool.Ticket(owner, time.monotonic() + wait_seconds))
    try:
        yield
    finally:
        _owners_ticket.reset(token)


def passes(expression: str, event: Event) -> bool:
    """Whether a channel's filter lets the event through."""
    if not expression:
        return True
    with _explained("filter"):
        return pool.call(_ticket(), engine.evaluate, expression, vars(event), payload_length=len(event.payload))


def key_of(expression: str, event: Event) -> str:
    """The value of a throttle's key. Empty if there is none, or the expression is resting."""
    if not expression:
        return ""
    with _explained("key"):
        return evaluate_quickly(_ticket(), engine.evaluate_key, expression, event) or ""


def evaluate_quickly(ticket: pool.Ticket, evaluate: Callable[..., T], expression: str, event: Event) -> T | None:
    """None while the expression is resting."""
    if time.monotonic() < _resting_until.get((ticket.owner, expression), 0):
        return None
    ticket = replace(ticket, seconds=QUICK_SECONDS)
    try:
        return pool.call(ticket, evaluate, expression, vars(event), payload_length=len(event.payload))
    except process.OverLimitError:
        _resting_until[ticket.owner, expression] = time.monotonic() + REST_SECONDS
        raise


def render(
    template: str, event: Event, escape: Escape = str, *, name: str = "template", for_people: bool = True
) -> str:
    """`escape` is applied to every value that the template prints, and to none of the template's own text.

    People get no colour codes or control characters.
    """
    arguments = template, vars(event), escape, name, for_people
    with _explained(name):
        return pool.call(_ticket(), engine.render, *arguments, payload_length=len(event.payload))


def render_for_anyone(template: str, event: Event) -> str:
    """Without the lines that depend on the recipient or their link, or that lead up to such a line with a colon."""
    text = render(template, event.addressed_to("", ""))
    if "recipient" not in template and "unsubscribe_url" not in template:
        return text.strip()
    someones = replace(event.addressed_to("name@example.com", "Some Name"), unsubscribe_url="https://example.com/")
    lines = [line for line in render(template, someones).splitlines() if line.strip()]
    shared = {*text.splitlines(), ""}
    return "\n".join(
        line
        for line, following in pairwise([*lines, ""])
        if line in shared and (following in shared or not line.rstrip().endswith(":"))
    ).strip()


def validate_filter(expression: str) -> None:
    _validate("filter", checks.check_filter, expression)


def validate_key(expression: str) -> None:
    _validate("key", checks.check_key, expression)


def validate_template(template: str, *, can_unsubscribe: bool = False) -> None:
    _validate("template", checks.check_template, template, can_unsubscribe=can_unsubscribe)


def _validate(name: str, check: Callable[..., None], source: str, *, can_unsubscribe: bool = False) -> None:
    offered = {"unsubscribe_url": can_unsubscribe, "recipient": name == "template"}
    variables = [field.name for field in fields(Event) if offered.get(field.name, True)]
    if len(source) > MAX_SOURCE_LENGTH:
        raise ValidationError(f"Use at most {MAX_SOURCE_LENGTH:,} characters.", code="max_length")
    try:
        with _explained(name):
            pool.call(_ticket(), check, source, variables)
    except SendError as error:
        raise ValidationError(str(error), code="invalid") from None


def _ticket() -> pool.Ticket:
    return _owners_ticket.get() or pool.Ticket("editors", time.monotonic() + EDITORS_WAIT_SECONDS)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except TemplateFaultError as fault:
        raise TransformationError(str(fault)) from None
    except process.OverLimitError as excess:
        raise TransformationError(f"The {name} {excess}.") from None
    except process.BusyError:
        reason = f"Slow filters or templates kept the {name} waiting too long."
        raise SendError(reason, Cause.TRANSFORMATION) from None
    except process.ProcessLostError as loss:
        reason = f"The process that applies the {name} failed ({loss})."
        raise shortages.behind(loss.__cause__) or SendError(reason, Cause.INTERNAL) from None
