from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django import template
from django.core.exceptions import ValidationError
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.utils.html import format_html

from capture.core import sealing

register = template.Library()

_MEANINGS = {
    "pending": "Waiting for its first or next attempt.",
    "deferred": "Waiting behind an earlier delivery of its session.",
    "in_flight": "Being sent now.",
    "retrying": "An attempt failed, and it has attempts left.",
    "succeeded": "The receiver answered 2xx, or the mail server or the provider took it.",
    "failed": "No automatic attempt follows. A person can retry or skip it.",
    "dead_lettered": "Trying again could not help, so it ended at once.",
    "unsupported": "The destination cannot take this event, so it ended at once.",
    "skipped": "It failed, and a person dismissed it.",
    "cancelled": "It was not sent, on purpose. This is not a failure, and each delivery gives its reason.",
    "no_endpoint": "No channel matched it when it was published, so nothing was sent.",
}
_LABELS = {"dead_lettered": "Dead-lettered", "unused": "Not tried yet"}


@register.filter
def label(status: str) -> str:
    return _LABELS.get(status) or status.replace("_", " ").capitalize()


@register.filter
def meaning(status: str) -> str:
    return _MEANINGS.get(status, "")


@register.filter
def pill(status: str) -> str:
    return format_html('<span class="pill {}" title="{}">{}</span>', status, meaning(status), label(status))


@register.filter
def when(moment: datetime | None) -> str:
    if not moment:
        return "—"
    local = timezone.localtime(moment)
    zone = f"{local:%Z}"
    day = f"{local.day} {local:%b}" + (f" {local.year}" if abs(timezone.now() - moment).days > 180 else "")
    return format_html(
        '<time datetime="{}">{}, {} <small>{}</small></time>',
        local.isoformat(),
        day,
        f"{local:%H:%M:%S}",
        f"UTC{zone}" if zone.startswith(("+", "-")) else zone,
    )


@register.filter
def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "—"
    for unit, size in (("h", 3_600_000), ("min", 60_000), ("s", 1000)):
        if milliseconds >= size:
            return f"{milliseconds / size:.1f} {unit}"
    return f"{milliseconds:.0f} ms"


@register.filter
def age(moment: datetime | None) -> str:
    return duration((timezone.now() - moment).total_seconds() * 1000) if moment else "None"


@register.filter
def percent(share: float | None) -> str:
    """Rounded down, so that 100% means all."""
    return "—" if share is None else f"{int(share * 1000 + 1e-9) / 10:g}%"


@register.filter
def rate(per_second: float) -> str:
    return f"{per_second:,g}"


@register.filter
def attempts(delivery: Any) -> str:
    if allowed := delivery.max_attempts:
        return f"{delivery.attempt_count} / {allowed}"
    left = delivery.tries_left
    return str(delivery.attempt_count) + (f", {left} automatic tr{pluralize(left, 'y,ies')} left" if left else "")


@register.filter
def short_id(identifier: str) -> str:
    """Shows the end, which is what differs, and keeps all of it for copying and for the browser's search."""
    prefix, _, rest = identifier.partition("_")
    return format_html('<code class="id">{}_<span>{}</span>{}</code>', prefix, rest[:-8], rest[-8:])


@register.filter
def unless_sealed(text: str | None) -> str:
    return "" if not text or sealing.is_sealed(text) else text


@register.filter
def in_box(text: str | None) -> str:
    return sealing.shown(text or "")


@register.filter
def searched(text: str) -> str:
    try:
        return sealing.masked(sealing.unseal(text))
    except ValidationError:
        return "a search that can no longer be read"


@register.filter
def including(choices: Iterable[tuple[str, str]], chosen: str | None) -> Iterable[tuple[str, str]]:
    """A drop-down list without the chosen value would drop that filter when the form is next sent."""
    labels = {value: text for value, text in choices if value}
    return (labels if not chosen or chosen in labels else labels | {chosen: searched(chosen)}).items()
