"""An Adaptive Card for a Teams workflow's webhook. A mention needs an entity in the card, and this has none."""

import json
import re
from dataclasses import replace
from http import HTTPStatus
from urllib.parse import quote

from deliveries.transports.kind import ChannelConfig, Kind, SendRequest
from deliveries.transports.layout import Layout
from deliveries.transports.outbound.http import Reply
from deliveries.transports.outcomes import Cause, Outcome, Verdict
from deliveries.transports.own_url import OWN_URL
from deliveries.transports.posting import (
    Reading,
    by_status,
    channel_refused,
    describe_status,
    gone,
    post_json,
    taken,
    value_in,
)
from deliveries.transports.templating import escapes
from deliveries.transports.transformations import Event

# A workflow answers 202, wraps the card in some kilobytes more, and then drops it if that is over 28 KB.
MAX_BYTES = 20_000

_DELETED = gone("The Teams workflow or connector is deleted or mistyped.")
_WORKFLOW_ERRORS = {
    "WorkflowTriggerIsNotEnabled": channel_refused("The Teams workflow is turned off or suspended. Turn it on."),
    "DirectApiAuthorizationRequired": channel_refused(
        "The Teams workflow wants a login. Let anyone trigger it, and give the channel its whole URL."
    ),
}
# How a connector reports a failure, inside a 200.
_CONNECTOR_FAILURE = re.compile(rb"delivery failed|returned HTTP error", re.IGNORECASE)
_INNER_STATUS = re.compile(rb"HTTP error ([45]\d\d)")


def _message(subject: str, text: str) -> str:
    # A card's Markdown runs lines together unless a blank one parts them.
    blocks = [{"text": subject, "weight": "Bolder", "size": "Medium"}, {"text": re.sub(r"\n+", "\n\n", text)}]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": [{"type": "TextBlock", "wrap": True, **block} for block in blocks if block["text"]],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return json.dumps({"type": "message", "attachments": [attachment]}, ensure_ascii=False)


def _link(url: str) -> str:
    return f"[Open the source]({quote(url, safe='%/:?#@&=+,;')})"


LAYOUT = Layout(MAX_BYTES, _message, escapes.for_markdown, lambda message: len(message.encode()), "bytes", _link)


def render(channel: ChannelConfig, event: Event) -> dict[str, str]:
    return {"body": LAYOUT.fill(channel, event)}


def send(request: SendRequest) -> Outcome:
    return post_json(request, LAYOUT.fill(request.channel, request.event).encode(), _read)


def _read(reply: Reply) -> Reading | None:
    if reply.status == HTTPStatus.ACCEPTED:
        return taken("The workflow accepted the card; its run history shows whether it was posted.")
    if reply.status == HTTPStatus.OK and _CONNECTOR_FAILURE.search(reply.body):
        return _connector_failure(reply.body)
    if reply.status == HTTPStatus.NOT_FOUND or "state 'Deleted'" in value_in(reply, "error", "message"):
        return _DELETED
    return _WORKFLOW_ERRORS.get(value_in(reply, "error", "code"))


def _connector_failure(body: bytes) -> Reading:
    if not (found := _INNER_STATUS.search(body)):
        return Reading(Verdict.TRY_AGAIN, meaning="But it says that it could not reach Teams.", cause=Cause.HTTP_5XX)
    status = int(found[1])
    reading = _DELETED if status == HTTPStatus.NOT_FOUND else by_status(status)
    meaning = f"But it says that Teams refused the card with {describe_status(status)}. {reading.meaning}"
    cause = Cause.HTTP_4XX if status < HTTPStatus.INTERNAL_SERVER_ERROR else Cause.HTTP_5XX
    return replace(reading, meaning=meaning, cause=reading.cause or cause)


KIND = Kind("teams", "Teams", OWN_URL, render, send)
