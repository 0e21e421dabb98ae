"""The one way out for HTTP: a guarded address, one deadline, no redirects and a bounded read."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec
import requests
import urllib3
from django.utils.http import parse_http_date_safe
from requests.adapters import HTTPAdapter

from deliveries.transports.outbound import faults, pools, proxy, shortages, sockets, wire
from deliveries.transports.outbound.clients import STAFF, Client
from deliveries.transports.outcomes import SendError

MAX_BODY_BYTES = 16 * 1024
# The status line has decided the attempt by then, so a slow body may hold a sender only briefly.
BODY_SECONDS = 2
URLS_REMEMBERED = 8192

_DEFAULT_HEADERS = {"User-Agent": "Capture", "Accept-Encoding": "identity"}
_NETWORK_ERRORS = (OSError, ValueError, urllib3.exceptions.HTTPError)

Shape = TypeVar("Shape", bound=msgspec.Struct)


@dataclass(frozen=True)
class Reply:
    status: int
    retry_after: float | None
    # Only the start, as it was sent. Empty when it did not arrive in time or was compressed.
    body: bytes

    def read_as(self, shape: type[Shape]) -> Shape:
        """The JSON body as a struct. Every field has its default if the body does not fit."""
        try:
            # Not strict, because some servers give numbers as strings.
            return msgspec.json.decode(self.body, type=shape, strict=False)
        except (msgspec.DecodeError, ValueError, RecursionError):
            return shape()


@dataclass(frozen=True)
class _Target:
    # In ASCII, and without its user and password, which are in the headers.
    url: str
    headers: dict[str, str]
    is_tls: bool
    host: str
    port: int
    path: str


class _Request(requests.PreparedRequest):
    pool: urllib3.HTTPConnectionPool


def post(
    url: str,
    body: bytes,
    headers: Mapping[str, str],
    timeout_seconds: float,
    *,
    may_repeat: bool = True,
    client: Client = STAFF,
    seconds_used: float = 0,
) -> Reply:
    """Raises SendError when no status came back from the receiver.

    A request that a kept connection drops is sent once more. One that may not be repeated gets a new connection.
    `seconds_used` is the part of the timeout that earlier steps have taken.
    """
    target = _target_of(url)
    via = proxy.proxy_for(target.host, target.port)
    # HTTPS is tunnelled, and so is all that goes to a customer. Plain HTTP is handed to the proxy, which sends it on.
    forwarder = None if target.is_tls or client.is_customer else via
    own_headers = {"Content-Length": str(len(body))} | (forwarder.headers if forwarder else {})
    request = _Request()
    request.method, request.url, request.body = "POST", target.url if forwarder else target.path, body
    request.headers = _merged(_DEFAULT_HEADERS, target.headers, headers, own_headers)
    with sockets.deadline(timeout_seconds - seconds_used) as deadline:
        try:
            if via and not client.is_customer:
                proxy.guard(target.host, timeout_seconds)
            request.pool = pools.pool_for(target.host, target.port, target.is_tls, client, via, may_repeat)
            # A Session would follow redirects, keep cookies and read .netrc.
            response: Any = _adapter.send(request, stream=True, timeout=timeout_seconds)
        except proxy.UnusableProxyError as error:
            place = "Capture could not get through the outbound proxy."
            raise _explained(error, timeout_seconds, client, place) from None
        except _NETWORK_ERRORS as error:
            place = "The request went to the outbound proxy." if forwarder else ""
            fault = _explained(error, timeout_seconds, client, place)
            fault.may_have_arrived = deadline.has_request_left
            raise fault from None
        deadline.shorten(BODY_SECONDS)
        reply = Reply(response.status, parse_retry_after(response.headers.get("Retry-After")), _read(response))
    if forwarder and proxy.is_own_answer(reply.status, response.headers):
        fault = proxy.refusal(reply.status)
        # A proxy gives 5xx also when it has sent the request on and got no answer.
        fault.may_have_arrived = reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR
        raise fault
    return reply


def _explained(error: Exception, timeout_seconds: float, client: Client, place: str) -> SendError:
    fault = faults.explain(error, timeout_seconds, client).outcome
    assert fault.cause
    return SendError(f"{place} {fault.reason}".lstrip(), fault.cause)


def parse_retry_after(value: str | None) -> float | None:
    value = (value or "").strip()
    if value.isascii() and value.replace(".", "", 1).isdecimal():
        return float(value)
    moment = parse_http_date_safe(value) if value else None
    return None if moment is None else max(moment - time.time(), 0)


def _merged(*layers: Mapping[str, str]) -> Any:
    """The last of a name wins, in any letter case. A plain dict, which is far faster than requests' own."""
    return dict({name.lower(): (name, value) for layer in layers for name, value in layer.items()}.values())


@lru_cache(maxsize=URLS_REMEMBERED)
def _target_of(url: str) -> _Target:
    request = requests.PreparedRequest()
    with shortages.named():  # The first name that is not ASCII makes requests load its tables.
        request.prepare_url(url, None)
    parts = urllib3.util.parse_url(str(request.url))
    is_tls = parts.scheme == "https"
    return _Target(
        url=parts._replace(auth=None, fragment=None).url,
        headers={"Authorization": proxy.basic_login(parts.auth)} if parts.auth else {},
        is_tls=is_tls,
        host=str(parts.host).strip("[]"),
        port=parts.port or (443 if is_tls else 80),
        path=parts.request_uri,
    )


def _read(response: wire.Response) -> bytes:
    body = response.read_and_release(MAX_BODY_BYTES)
    return body if body and response.headers.get("Content-Encoding", "identity") == "identity" else b""


class _Adapter(HTTPAdapter):
    """Takes from the request what requests would work out again for each."""

    def get_connection_with_tls_context(self, request: Any, verify: Any, proxies: Any = None, cert: Any = None) -> Any:
        return request.pool

    def request_url(self, request: Any, proxies: Any) -> str:
        return str(request.url)

    def build_response(self, req: Any, resp: Any) -> Any:
        """As it is. requests would wrap it in cookies and an encoding, which nothing reads."""
        return resp

    def cert_verify(self, *args: Any, **kwargs: Any) -> None:
        """The shared TLS context verifies. requests would load its authorities again for every connection."""


_adapter = _Adapter()
