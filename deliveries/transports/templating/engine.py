"""Applying a filter or a template to an event, whose payload comes as JSON text."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import minijinja
import msgspec

from capture.core import surrogates
from deliveries.transports.templating.escapes import Escape, for_json_string, readable

# minijinja charges for bytes as well as for steps, so each character of the payload adds to this.
FUEL = 250_000
MAX_OUTPUT_LENGTH = 2 * 1024 * 1024
KEY_LENGTH = 100

_DECODER = msgspec.json.Decoder(float_hook=float)
_FOR_EXPRESSIONS = minijinja.Environment(debug=False)
# By an error's kind, or the start of its detail. The details themselves can quote the payload.
_FAULTS = {
    "UndefinedError": "it uses a value that the message does not have",
    "OutOfFuel": "it takes more work than is allowed",
    "UnknownMethod": "it calls a method that the value does not have",
    "UnknownFunction": "it calls a function that does not exist",
    "TemplateNotFound": "it cannot include other templates",
    "MissingArgument": "a call lacks an argument",
    "TooManyArguments": "a call has too many arguments",
    "recursion limit": "it calls itself too deep",
    "range has too many": "a range has more than 100,000 numbers",
    "unable to calculate": "a calculation divides by zero or gets too large",
}


class TemplateFaultError(Exception):
    """Its text is a sentence that quotes nothing of the payload."""


def evaluate(expression: str, event: Mapping[str, str]) -> bool:
    variables = _variables(event, str)
    with _explained("filter"):
        return bool(_fueled(_FOR_EXPRESSIONS, event).eval_expr(expression, **variables))


def evaluate_key(expression: str, event: Mapping[str, str]) -> str:
    """The value as short text. Long values that differ only near their end stay apart."""
    variables = _variables(event, str)
    with _explained("key"):
        text = readable(as_text(_fueled(_FOR_EXPRESSIONS, event).eval_expr(expression, **variables)))
        digest = hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
    return text if len(text) <= KEY_LENGTH else f"{text[:KEY_LENGTH]}...{digest}"


def render(template: str, event: Mapping[str, str], escape: Escape, name: str, for_people: bool) -> str:
    # Before the template can cut or escape a colour code, after which it would pass for text.
    variables = _variables(event, readable if for_people else str)
    with _explained(name):
        output = _fueled(_for_templates(escape), event).render_str(template, **variables)
    if len(output) > MAX_OUTPUT_LENGTH:
        raise TemplateFaultError(f"The {name} gave more than {MAX_OUTPUT_LENGTH:,} characters.")
    return readable(output) if for_people else output


def as_text(value: Any) -> str:
    """A string as it is, nothing for a missing value, and anything else as JSON."""
    if value is None or callable(value):
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, default=str, indent=2 if indent is True else indent or None)


def parse(payload: str) -> Any:
    try:
        return _DECODER.decode(surrogates.drop(payload.encode()))
    except msgspec.DecodeError:
        raise TemplateFaultError("The payload holds a number that is too long to read.") from None


@cache
def _for_templates(escape: Escape) -> minijinja.Environment:
    """It keeps no compiled template, whose constants could use up the memory that the next one is allowed."""

    def finalize(value: Any) -> Any:
        return value if hasattr(value, "__html__") else minijinja.safe(escape(as_text(value)))

    # With auto-escaping on, what a macro or a `set` with a body produces is marked safe, and so not escaped twice.
    # Under a name of its own, filters such as `escape` and `replace` go through the finalizer too.
    environment = minijinja.Environment(debug=False, finalizer=finalize, auto_escape_callback=lambda _: "channel")
    if escape is not for_json_string:  # minijinja's own marks its output safe, which it is only inside JSON.
        environment.add_filter("tojson", _to_json)
    return environment


def _fueled(environment: minijinja.Environment, event: Mapping[str, str]) -> minijinja.Environment:
    environment.fuel = FUEL + 2 * len(event["payload"])
    return environment


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except minijinja.TemplateError as error:
        known = (
            fault for start, fault in _FAULTS.items() if start == error.kind or str(error.detail).startswith(start)
        )
        fault = next(known, "a value is not of the type or form that it needs")
        raise TemplateFaultError(f"The {name} failed on line {error.line or 1}: {fault}.") from None
    except MemoryError:
        raise
    except BaseException:
        # From a call into Python or a panic in Rust, for which minijinja keeps no line.
        raise TemplateFaultError(f"The {name} failed: a value cannot be used in that way.") from None


def _variables(event: Mapping[str, str], clean: Escape) -> dict[str, Any]:
    recipient = _as_data(event.get("recipient") or {}, clean)
    return {**event, "payload": _as_data(parse(event["payload"]), clean), "recipient": recipient}


class _Data:
    """Templates see Python's methods, so a payload without a field `update` or `count` would seem to have one."""

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_") or name in ("get", "items", "keys", "values"):
            return super().__getattribute__(name)
        raise AttributeError(name)


class _Object(_Data, dict[str, Any]):
    pass


class _Array(_Data, list[Any]):
    pass


def _as_data(value: Any, clean: Escape) -> Any:
    if isinstance(value, dict):
        return _Object((clean(name), _as_data(item, clean)) for name, item in value.items())
    if isinstance(value, list):
        return _Array(_as_data(item, clean) for item in value)
    return clean(value) if isinstance(value, str) else value
