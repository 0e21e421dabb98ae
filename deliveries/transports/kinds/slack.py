"""Slack's incoming webhooks, and those of servers that imitate them."""

from deliveries.transports.kind import ChannelConfig, Kind, SendRequest
from deliveries.transports.layout import Layout, under_heading
from deliveries.transports.outbound.http import Reply
from deliveries.transports.outcomes import Outcome
from deliveries.transports.own_url import OWN_URL
from deliveries.transports.posting import Reading, channel_refused, gone, message_refused, post_json
from deliveries.transports.templating import escapes
from deliveries.transports.transformations import Event

LAYOUT = Layout(40_000, under_heading("*"), escapes.for_mrkdwn)

_REVOKED = gone("The Slack webhook is disabled, removed or mistyped.")
_NO_WORKSPACE = gone("The Slack workspace is unknown or no longer active.")
_UNREADABLE = message_refused("Slack could not read this message.")
# An error's whole body is one of these words.
_ERRORS = {
    b"no_service": _REVOKED,
    b"no_service_id": _REVOKED,
    b"no_active_hooks": _REVOKED,
    b"invalid_token": _REVOKED,
    b"no_team": _NO_WORKSPACE,
    b"team_disabled": _NO_WORKSPACE,
    b"channel_not_found": gone("The Slack channel no longer exists."),
    b"user_not_found": gone("The Slack user no longer exists."),
    b"channel_is_archived": gone("The Slack channel is archived."),
    b"action_prohibited": channel_refused("A Slack admin has restricted this webhook. Ask them to allow it."),
    b"posting_to_general_channel_denied": channel_refused(
        "The webhook's creator may not post in Slack's general channel. Ask a Slack admin to allow it."
    ),
    b"invalid_payload": _UNREADABLE,
    b"no_text": _UNREADABLE,
}


def render(channel: ChannelConfig, event: Event) -> dict[str, str]:
    return {"text": LAYOUT.fill(channel, event)}


def send(request: SendRequest) -> Outcome:
    return post_json(request, render(request.channel, request.event), _read)


def _read(reply: Reply) -> Reading | None:
    return _ERRORS.get(reply.body.strip())


KIND = Kind("slack", "Slack", OWN_URL, render, send)
