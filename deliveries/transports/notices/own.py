"""Capture's own alerts, whose payloads carry their text. A recovery ends the incident of its failure."""

from dataclasses import replace

from deliveries.transports.notices import plain
from deliveries.transports.notices.fields import Fields
from deliveries.transports.notices.notice import Notice

_INCIDENT_FIELDS = {"endpoint": "endpoint", "mailbox": "connection"}


def read(happening: str, payload: Fields) -> Notice | None:
    if happening == "throttle.summary":
        return _summary(plain.read(happening, payload), payload)
    subject, _, change = happening.partition(".")
    if subject not in _INCIDENT_FIELDS or change not in ("failing", "recovered"):
        return None
    notice = plain.read(happening, payload)
    return replace(notice, incident=payload.line(_INCIDENT_FIELDS[subject]), is_resolved=change == "recovered")


def _summary(notice: Notice, payload: Fields) -> Notice:
    if payload.number("resolved") == payload.number("count"):
        # All is over, so a pager has nobody to wake. No incident is ever opened under a channel's id.
        return replace(notice, incident=payload.line("incident") or payload.line("channel"), is_resolved=True)
    return replace(notice, incident=payload.line("incident"))
