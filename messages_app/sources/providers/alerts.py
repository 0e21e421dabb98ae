"""Alertmanager, and Grafana, whose webhook is Alertmanager's with more fields."""

from datetime import timedelta
from typing import Annotated

import msgspec
from rest_framework.exceptions import ParseError

from capture.core import surrogates
from deliveries.transports.notices.alerts import name_of_group
from messages_app.sources import proofs
from messages_app.sources.inbound import Inbound, Repeats, Translation


class _Alert(msgspec.Struct, rename="camel"):
    status: str
    starts_at: str
    fingerprint: str


class _Group(msgspec.Struct, rename="camel"):
    status: str
    alerts: Annotated[list[_Alert], msgspec.Meta(min_length=1)]
    truncated_alerts: int = 0


def _gist(payload: str) -> object:
    """What replicas agree on. A custom payload that does not identify its alerts has only its text to go by."""
    try:
        group = msgspec.json.decode(surrogates.drop(payload.encode()), type=_Group)
    except msgspec.DecodeError:
        return payload
    return group.status, group.truncated_alerts, sorted(map(msgspec.structs.astuple, group.alerts))


# A notification has no id, and a reminder says the same as a retry. Only the time tells them apart.
REPEATS = Repeats(timedelta(minutes=1), _gist)


def verify(request: Inbound, secrets: list[str]) -> None:
    proofs.check_token(request, secrets, allow_basic=True)


def identify(request: Inbound) -> str:
    return name_of_group(request.payload.get)


def translate(request: Inbound) -> Translation:
    status = request.payload.require("status")
    if status not in ("firing", "resolved"):
        raise ParseError("The body's 'status' is neither 'firing' nor 'resolved'.")
    # Without a group key, nothing says that two notifications are about the same thing.
    return Translation(f"alert.{status}", request.payload, request.payload.get("groupKey") and identify(request))
