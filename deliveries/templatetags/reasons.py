"""Reasons as pages show them. The portal speaks of endpoints and URLs, never of channels or of Capture."""

import re

from django import template

from deliveries.transports.outcomes import without_advice

register = template.Library()

_REWORDINGS = {
    r".*\bCapture\b.*": "A fault on our side kept it from being sent.",
    r"Its channel(?:'s connection)? was deleted": "Its URL was removed from the endpoint",
    r"The channel's throttle held it back": "It was held back, since there were many like it",
    r"a channel can be given an authority of its own": "add its authority under Edit, Advanced",
    r"so choose fewer": "so end the time range earlier, and send the rest another day",
    r"\bchannel\b": "endpoint",
}


@register.filter
def for_customer(reason: str) -> str:
    reason = without_advice(reason)
    for pattern, words in _REWORDINGS.items():
        reason = re.sub(pattern, words, reason)
    return reason


@register.filter
def for_each(reason: str, count: int) -> str:
    """A reason speaks of one delivery, so after a count of several it needs a lead-in."""
    return f"In each case, {reason[0].lower()}{reason[1:]}" if reason and count > 1 else reason
