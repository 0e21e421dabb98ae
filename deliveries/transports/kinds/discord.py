"""Discord's webhooks."""

import re
from http import HTTPStatus
from urllib.parse import urlsplit

from deliveries.transports.kind import ChannelConfig, Kind, SendRequest
from deliveries.transports.layout import Layout, under_heading
from deliveries.transports.outbound.http import Reply
from deliveries.transports.outcomes import Outcome
from deliveries.transports.own_url import OWN_URL
from deliveries.transports.posting import (
    Reading,
    channel_refused,
    gone,
    message_refused,
    post_json,
    slow_down,
    taken,
    value_in,
)
from deliveries.transports.templating import escapes
from deliveries.transports.transformations import Event

_REVOKED = gone("The Discord webhook is deleted or mistyped.")
_UNREADABLE = message_refused("Discord could not read this message.")
_ERRORS = {
    "10003": gone("The Discord channel or thread no longer exists."),
    "10015": _REVOKED,
    "50027": _REVOKED,
    "50006": _UNREADABLE,
    "50035": _UNREADABLE,
    "160005": channel_refused("The Discord thread is locked. Unlock it."),
    "220001": channel_refused("The webhook leads to a Discord forum. Add a post's thread_id to the channel's URL."),
    "200000": message_refused("The Discord server's AutoMod blocked this message."),
    "240000": message_refused("Discord blocked a link in this message as harmful."),
}
# The URLs that Discord hands out have no version, and before version 8 it gives waits in milliseconds.
_OLD_API = re.compile(r"^/api(?:/v[1-7])?(?=/webhooks/)")
_ESCAPE_OR_CODE = re.compile(r"\\.|(?P<fence>```|``?)(?P<code>(?:\\.|[^\\`])++)(?P=fence)", re.DOTALL)
_ESCAPE = re.compile(r"\\([-\\*_`~|\[\]()<>#+=.&])")


def _message(subject: str, text: str) -> str:
    return _ESCAPE_OR_CODE.sub(_unescape_code, under_heading("**")(subject, text))


def _unescape_code(found: re.Match[str]) -> str:
    """In a template's code, a value's backslashes would show, and only a backtick could end it."""
    if not found["fence"]:
        return found[0]
    return found["fence"] + _ESCAPE.sub(r"\1", found["code"]).replace("`", "'") + found["fence"]


LAYOUT = Layout(2000, _message, escapes.for_markdown)


def render(channel: ChannelConfig, event: Event) -> dict[str, str]:
    return {"content": LAYOUT.fill(channel, event)}


def send(request: SendRequest) -> Outcome:
    message = {**render(request.channel, request.event), "allowed_mentions": {"parse": []}}
    return post_json(request, message, _read, url=_confirming(request.channel.settings["url"]))


def _confirming(url: str) -> str:
    """Without `wait`, Discord answers 204 even for a message that it does not save."""
    parts = urlsplit(url)
    others = [pair for pair in parts.query.split("&") if pair.partition("=")[0] not in ("", "wait")]
    return parts._replace(path=_OLD_API.sub("/api/v10", parts.path), query="&".join([*others, "wait=true"])).geturl()


def _read(reply: Reply) -> Reading | None:
    if reply.status == HTTPStatus.OK and re.fullmatch(r"[0-9]{1,20}", message_id := value_in(reply, "id")):
        return taken("Discord saved the message.", message_id)
    if reply.status == HTTPStatus.TOO_MANY_REQUESTS:
        return slow_down(value_in(reply, "retry_after"))
    # Discord bars those who keep posting after a 404.
    return _ERRORS.get(value_in(reply, "code"), _REVOKED if reply.status == HTTPStatus.NOT_FOUND else None)


KIND = Kind("discord", "Discord", OWN_URL, render, send, provider_id_label="Discord's id")
