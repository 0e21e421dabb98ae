"""What the kinds that post to a URL share."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from http import HTTPStatus
from operator import getitem
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from deliveries.transports.kind import ChannelConfig, SendRequest
from deliveries.transports.notices.alerts import SEVERITIES
from deliveries.transports.outbound import http, oauth
from deliveries.transports.outbound.scrubbing import scrub
from deliveries.transports.outcomes import Blame, Cause, Outcome, Verdict
from deliveries.transports.own_url import client_of, credentials_of

_MILDEST_OF_LEVEL = {"critical": "p1", "error": "p2", "warning": "p4"}
_CAUSES = {3: Cause.HTTP_3XX, 4: Cause.HTTP_4XX, 5: Cause.HTTP_5XX}


@dataclass(frozen=True)
class Reading:
    """What a reply means. The functions below make the usual ones."""

    verdict: Verdict
    blame: Blame = Blame.RECEIVER
    # Capture's own sentences, which follow the status in the reason.
    meaning: str = ""
    # These two are otherwise taken from the status and the Retry-After header.
    cause: Cause | None = None
    retry_after: float | None = None
    provider_id: str = ""


def taken(meaning: str = "", provider_id: str = "") -> Reading:
    return Reading(Verdict.DELIVERED, meaning=meaning, provider_id=provider_id)


def message_refused(meaning: str) -> Reading:
    return Reading(Verdict.PERMANENT, Blame.MESSAGE, meaning)


def channel_refused(meaning: str) -> Reading:
    """Someone can put it right, so deliveries follow their schedule. Say what to do."""
    return Reading(Verdict.TRY_AGAIN, Blame.CHANNEL, meaning)


def gone(what_happened: str) -> Reading:
    return Reading(Verdict.PERMANENT, Blame.CHANNEL, f"{what_happened} Give the channel a new URL.")


def slow_down(seconds: str = "") -> Reading:
    return Reading(Verdict.TRY_AGAIN, Blame.NOBODY, retry_after=http.parse_retry_after(seconds))


_BY_STATUS = {
    **dict.fromkeys(range(200, 300), taken()),
    **dict.fromkeys(range(300, 400), Reading(Verdict.TRY_AGAIN, meaning="Redirects are not followed.")),
    **dict.fromkeys((401, 403), channel_refused("Check the channel's URL and credentials.")),
    410: gone("The URL is no longer in use."),
    413: Reading(Verdict.UNSUPPORTED, Blame.MESSAGE, cause=Cause.TOO_LARGE),
    415: Reading(Verdict.UNSUPPORTED, Blame.MESSAGE),
    429: slow_down(),
    501: Reading(Verdict.UNSUPPORTED),
}


def by_status(status: int) -> Reading:
    return _BY_STATUS.get(status) or Reading(Verdict.TRY_AGAIN)


def post_json(
    request: SendRequest,
    body: bytes | Mapping[str, Any],
    read: Callable[[http.Reply], Reading | None] = lambda reply: None,
    *,
    url: str = "",
    headers: Mapping[str, str] | None = None,
) -> Outcome:
    """Posts to the channel's own URL unless given another. Where `read` returns None, the status decides."""
    channel = request.channel
    url = url or channel.settings["url"]
    all_headers = {"Content-Type": "application/json", **channel.settings.get("headers", {}), **(headers or {})}
    content = body if isinstance(body, bytes) else msgspec.json.encode(body)
    reply, tokens = _post(channel, url, content, all_headers)
    reading = read(reply) or by_status(reply.status)
    reason = f"The receiver answered {describe_status(reply.status)}. {reading.meaning}".rstrip()
    if reading.verdict == Verdict.DELIVERED:
        return Outcome(Verdict.DELIVERED, reason, status_code=reply.status, provider_id=reading.provider_id)
    return Outcome(
        reading.verdict,
        reason,
        reading.cause or cause_of(reply),
        reply.status,
        retry_after=reply.retry_after if reading.retry_after is None else reading.retry_after,
        blame=reading.blame,
        detail=scrub(reply.body, [*tokens, *_secrets_of(channel, url)]) if channel.record_error_detail else "",
    )


def _post(channel: ChannelConfig, url: str, body: bytes, headers: dict[str, str]) -> tuple[http.Reply, list[str]]:
    """Also gives the access tokens that were sent. Getting and renewing one count towards the channel's timeout."""
    client, timeout = client_of(channel), channel.timeout_seconds
    if not (credentials := credentials_of(channel)):
        return http.post(url, body, headers, timeout, client=client), []
    started, tokens = time.monotonic(), []

    def post_with(token: str) -> http.Reply:
        tokens.append(token)
        authorized = headers | {"Authorization": f"Bearer {token}"}
        return http.post(url, body, authorized, timeout, client=client, seconds_used=time.monotonic() - started)

    def is_refusal(reply: http.Reply) -> bool:
        return reply.status == HTTPStatus.UNAUTHORIZED

    return oauth.with_token(credentials, post_with, is_refusal, lambda: started + timeout - time.monotonic()), tokens


def level_of(severity: str) -> str:
    """A sender's own word as critical, error, warning or info. Empty if it is not known."""
    if severity not in SEVERITIES:
        return ""
    rank = SEVERITIES.index(severity)
    return next((level for level, word in _MILDEST_OF_LEVEL.items() if rank <= SEVERITIES.index(word)), "info")


def value_in(reply: http.Reply, *path: str) -> str:
    """A string, number or boolean in a JSON reply, as text. Empty if the reply has no such thing."""
    with suppress(ValueError, msgspec.DecodeError, RecursionError, LookupError, TypeError):
        value = reduce(getitem, path, msgspec.json.decode(reply.body))
        return str(value) if isinstance(value, str | int | float) else ""
    return ""


def describe_status(status: int) -> str:
    """With the standard phrase, never the one that the receiver sent."""
    with suppress(ValueError):
        return f"HTTP {status} {HTTPStatus(status).phrase}"
    return f"HTTP {status}"


def cause_of(reply: http.Reply) -> Cause:
    return _CAUSES.get(reply.status // 100, Cause.BAD_REPLY)


def _secrets_of(channel: ChannelConfig, posted_to: str) -> list[str]:
    """Any setting may be one, such as a token that the kind puts in the body."""
    url = urlsplit(posted_to)
    values = [value for value in channel.settings.values() if isinstance(value, str)]
    values += channel.settings.get("headers", {}).values()
    parts = [url.hostname, url.username, url.password, url.path, url.query, *values]
    parts += [value.split()[-1] for value in values if value.strip()]
    parts += [pair.partition("=")[2] for pair in url.query.split("&")]
    # Short segments of a path are ordinary words, which an error may need.
    parts += [segment for segment in url.path.split("/") if len(segment) >= 12]
    return [*channel.signing_secrets, *(form for part in parts if part for form in (part, unquote(part)))]
