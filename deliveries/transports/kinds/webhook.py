"""A POST that is signed as Standard Webhooks prescribes."""

import html
import json
import re
import string
from functools import lru_cache
from urllib.parse import quote, quote_plus

from django.utils import timezone
from requests.structures import CaseInsensitiveDict
from standardwebhooks import Webhook

from deliveries.transports import tracing, transformations
from deliveries.transports.kind import ChannelConfig, Kind, SendRequest
from deliveries.transports.outcomes import Outcome
from deliveries.transports.own_url import OWN_URL
from deliveries.transports.posting import post_json
from deliveries.transports.templating import escapes
from deliveries.transports.transformations import Event, TransformationError

_LEFT_AS_IS = string.punctuation.replace("%", "") + " "
_MARKUP = re.compile("xml|html")
_signer = lru_cache(maxsize=1024)(Webhook)


def render(channel: ChannelConfig, event: Event) -> dict[str, str]:
    return {"body": _from_template(channel, event) if channel.template else event.payload}


def send(request: SendRequest) -> Outcome:
    body, now = render(request.channel, request.event)["body"].encode(), timezone.now()
    secrets = request.channel.signing_secrets
    headers = {
        "webhook-id": request.delivery_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(_signer(secret).sign(request.delivery_id, now, body) for secret in secrets),
        "capture-event-type": quote(request.event.event_type, safe=_LEFT_AS_IS),
        "capture-message-id": request.event.message_id,
    }
    if request.traceparent and "traceparent" not in map(str.lower, request.channel.settings["headers"]):
        headers["traceparent"] = tracing.with_new_parent(request.traceparent)
    return post_json(request, body, headers=headers)


def _from_template(channel: ChannelConfig, event: Event) -> str:
    """Values are escaped for the channel's Content-Type."""
    media_type = CaseInsensitiveDict[str](channel.settings["headers"]).get("Content-Type", "json").lower()
    if "json" not in media_type:
        escape = quote_plus if "urlencoded" in media_type else html.escape if _MARKUP.search(media_type) else str
        return transformations.render(channel.template, event, escape, for_people=False)
    body = transformations.render(channel.template, event, escapes.for_json_string, for_people=False)
    if body.lstrip().startswith(("{", "[")):
        _check_json(body)
    return body


def _check_json(body: str) -> None:
    try:
        json.loads(body, parse_int=str)
    except json.JSONDecodeError as error:
        raise TransformationError(f"The template gave broken JSON, on line {error.lineno} of its output.") from None
    except RecursionError:
        raise TransformationError("The template gave JSON that is nested too deep.") from None


KIND = Kind("webhook", "Webhook", OWN_URL, render, send, templates=["template"])
