"""One SMS to one member, through Twilio's Messages API."""

import hmac
import re
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from urllib.parse import urlencode, urlsplit

import msgspec
import phonenumbers
from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from rest_framework.exceptions import AuthenticationFailed, ParseError

from capture.core.origins import public_link
from deliveries.transports.kind import (
    BRIEF_DELAYS,
    NOT_PROVEN,
    ChannelConfig,
    ConnectionKind,
    Kind,
    ProviderReport,
    SendRequest,
    Setting,
    Settings,
)
from deliveries.transports.kinds.sms.refusals import refusal, undelivered
from deliveries.transports.kinds.sms.text import count_segments, text_of
from deliveries.transports.outbound import http
from deliveries.transports.outbound.clients import basic_auth
from deliveries.transports.outbound.validation import clean_origin, clean_secret
from deliveries.transports.outcomes import Outcome, SendError, Verdict
from deliveries.transports.phones import PHONE_NUMBER, phone_number
from deliveries.transports.transformations import Event

TWILIO = "https://api.twilio.com"
MESSAGE_ID = re.compile(r"[A-Za-z0-9-]{1,64}")
MESSAGING_SERVICE = re.compile(r"MG[0-9a-fA-F]{32}")

# Whether it arrived, by the status that Twilio reports. The others are steps on the way.
_LAST_WORDS = {"delivered": True, "read": True, "undelivered": False, "failed": False, "canceled": False}
_ABOUT_THE_MESSAGE = range(21600, 21700)
_LONGEST_VALIDITY_SECONDS = 36_000
_CALLBACK_REFUSED = 21609
_NO_CALLBACKS = (
    f"The SMS provider refuses Capture's callback URL (error {_CALLBACK_REFUSED}), so SMS are sent without it, and "
    "nothing reports whether they arrive. Set CAPTURE_PUBLIC_URL to an address that the provider can reach."
)
# Each a base URL with the public URL that it refused. The next drain, a minute later, asks again.
_refused_callbacks: set[tuple[str, str]] = set()


class _CallbackRefusedError(Exception):
    """No SMS was made, so asking again sends no second copy."""


class _Answer(msgspec.Struct):
    sid: str | None = None
    num_segments: int | None = None
    code: int | None = None


def render(channel: ChannelConfig, event: Event) -> dict[str, str]:
    text = text_of(channel, event)
    return {"text": text, "segments": str(count_segments(text))}


def send(request: SendRequest) -> Outcome:
    text = text_of(request.channel, request.event)
    route = (request.channel.settings["base_url"], settings.CAPTURE_PUBLIC_URL)
    if route not in _refused_callbacks:
        try:
            return _submit(request, text, with_callback=bool(settings.CAPTURE_PUBLIC_URL))
        except _CallbackRefusedError:
            _refused_callbacks.add(route)
    return replace(_submit(request, text, with_callback=False), advice=_NO_CALLBACKS)


def _form_of(request: SendRequest, text: str) -> dict[str, str]:
    sender = request.channel.settings["from_number"]
    sender_field = "MessagingServiceSid" if MESSAGING_SERVICE.fullmatch(sender) else "From"
    form = {"To": request.address, sender_field: sender, "Body": text}
    if request.expires_at:
        seconds_left = int((request.expires_at - timezone.now()).total_seconds())
        if seconds_left < _LONGEST_VALIDITY_SECONDS:  # Which is also Twilio's default.
            form["ValidityPeriod"] = str(max(seconds_left, 1))
    return form


def _submit(request: SendRequest, text: str, *, with_callback: bool) -> Outcome:
    form = _form_of(request, text)
    if with_callback:
        form["StatusCallback"] = callback_url(request.delivery_id)
    try:
        reply = _post(request.channel.settings, form, request.channel.timeout_seconds)
    except SendError as error:
        if error.may_have_arrived:
            return replace(error.outcome, reason=f"{error} The SMS may already have been sent and charged.")
        return error.outcome
    answer = reply.read_as(_Answer)
    if with_callback and (reply.status, answer.code) == (HTTPStatus.BAD_REQUEST, _CALLBACK_REFUSED):
        raise _CallbackRefusedError
    if reply.status // 100 != 2:
        return refusal(reply, answer.code)
    return Outcome(
        Verdict.DELIVERED,
        f"The SMS provider accepted it (HTTP {reply.status}).",
        status_code=reply.status,
        provider_id=answer.sid if answer.sid and MESSAGE_ID.fullmatch(answer.sid) else "",
        # Twilio says 0 until a messaging service has picked a sender.
        segments=answer.num_segments if 0 < (answer.num_segments or 0) < 100 else count_segments(text),
    )


def probe(connection: Settings, timeout_seconds: float) -> Outcome:
    """Ask for a message to nobody. Twilio checks the credentials first, and then names what the message lacks."""
    try:
        reply = _post(connection, {}, timeout_seconds)
    except SendError as error:
        return error.outcome
    code = reply.read_as(_Answer).code
    if reply.status == HTTPStatus.BAD_REQUEST and code in _ABOUT_THE_MESSAGE:
        return Outcome(Verdict.DELIVERED, "The SMS provider accepts the account SID and the auth token.")
    return replace(refusal(reply, code), verdict=Verdict.TRY_AGAIN)


def read_report(request: HttpRequest, delivery_id: str, connection: Settings) -> ProviderReport | None:
    if not _is_signed(request, delivery_id, connection["auth_token"]):
        raise AuthenticationFailed(NOT_PROVEN)
    status, sid, code = (request.POST.get(name, "") for name in ("MessageStatus", "MessageSid", "ErrorCode"))
    if not MESSAGE_ID.fullmatch(sid):
        raise ParseError("MessageSid is missing or malformed.")
    if status not in _LAST_WORDS:
        return None
    if _LAST_WORDS[status]:
        return ProviderReport(sid, True, "The SMS provider reported it delivered.")
    return undelivered(sid, int(code) if code.isdecimal() and len(code) < 7 else None)


def _is_signed(request: HttpRequest, delivery_id: str, token: str) -> bool:
    given = request.headers.get("X-Twilio-Signature", "")
    form = [(name, value) for name, values in request.POST.lists() for value in values]
    # Twilio signs the URL sometimes with its port and sometimes without.
    url = urlsplit(callback_url(delivery_id))
    host = url.netloc.removesuffix(f":{url.port}")
    port = url.port or (443 if url.scheme == "https" else 80)
    spellings = [url._replace(netloc=netloc).geturl() for netloc in (host, f"{host}:{port}")]
    return bool(token) and any(constant_time_compare(given, signature(token, each, form)) for each in spellings)


def callback_url(delivery_id: str) -> str:
    return public_link(reverse("provider-report", args=[KIND.connection.name, delivery_id]))


def signature(auth_token: str, url: str, form: Iterable[tuple[str, str]]) -> str:
    """What Twilio puts in X-Twilio-Signature."""
    signed = url + "".join(name + value for name, value in sorted(set(form)))
    return b64encode(hmac.digest(auth_token.encode(), signed.encode(), "sha1")).decode()


def _post(connection: Settings, form: dict[str, str], timeout_seconds: float) -> http.Reply:
    url = f"{connection['base_url'] or TWILIO}/2010-04-01/Accounts/{connection['account_sid']}/Messages.json"
    login = basic_auth(f"{connection['account_sid']}:{connection['auth_token']}".encode())
    headers = {"Authorization": login, "Content-Type": "application/x-www-form-urlencoded"}
    return http.post(url, urlencode(form).encode(), headers, timeout_seconds, may_repeat=False)


def _clean_account_sid(text: str) -> str:
    if text.startswith("SK") or not re.fullmatch(r"[A-Za-z0-9-]{1,64}", text):
        raise ValidationError("Enter the account's SID, which at Twilio starts with AC.", code="invalid")
    return text


def _clean_sender(text: str) -> str:
    if re.fullmatch(r"(?=.*[A-Za-z])[A-Za-z0-9 &_-]{1,11}|[0-9]{3,6}", text) or MESSAGING_SERVICE.fullmatch(text):
        return text
    with suppress(ValidationError):
        return phone_number(text)
    raise ValidationError(f"Enter {_SENDERS}", code="invalid")


def _clean_region(text: str) -> str:
    if text.upper() not in phonenumbers.SUPPORTED_REGIONS:
        raise ValidationError("Enter a country's two-letter code, such as US or GB.", code="invalid")
    return text.upper()


_SENDERS = "a number with its + and country code, a short code, a sender ID or a messaging service's SID."
_SETTINGS = [
    Setting("account_sid", "Account SID", _clean_account_sid, is_required=True, is_secret=True),
    Setting("auth_token", "Auth token", clean_secret, is_required=True, is_secret=True, is_needed_after_move=True),
    Setting("from_number", "From number", _clean_sender, is_required=True, help_text=f"Enter {_SENDERS}"),
    Setting("base_url", "Base URL", clean_origin, place=str, help_text="Only for a server other than Twilio's own."),
    Setting("default_region", "Default region", _clean_region, help_text="Such as US, for numbers without a +."),
]
KIND = Kind(
    "sms",
    "SMS",
    ConnectionKind("twilio", "Twilio", _SETTINGS, is_shared=True, probe=probe),
    render,
    send,
    address=PHONE_NUMBER,
    nouns=("SMS", "SMS"),
    delays=BRIEF_DELAYS,
    offered_throttle={"max": 5, "per_seconds": 600},
    billed_by="Twilio",
    read_report=read_report,
)
