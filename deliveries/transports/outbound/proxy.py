"""Sending through CAPTURE_OUTBOUND_PROXY, and telling its faults from the receiver's."""

import socket
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from urllib.parse import unquote_to_bytes, urlsplit

from django.conf import settings

from deliveries.transports.outbound import sockets
from deliveries.transports.outbound.clients import basic_auth
from deliveries.transports.outcomes import Blame, Cause, SendError

# Behind a proxy, outside names often resolve only there, and the local resolver may never answer.
LOOK_UP_SECONDS = 1


class UnusableProxyError(Exception):
    """Its cause is what went wrong between Capture and the proxy."""


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    login: str

    @property
    def headers(self) -> dict[str, str]:
        return {"Proxy-Authorization": self.login} if self.login else {}

    def connect(self) -> socket.socket:
        try:
            return sockets.connect(sockets.resolve(self.host, self.port))
        except (OSError, UnicodeError) as error:
            raise UnusableProxyError from error

    def tunnel_to(self, host: str, port: int, *, advises: bool = True) -> socket.socket:
        """urllib3's own tunnel gives a refusal's status only as text, and differs by Python's version for IPv6."""
        target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}", *map(": ".join, self.headers.items()), "", ""]
        opened = self.connect()
        try:
            opened.sendall("\r\n".join(lines).encode())
            with closing(HTTPResponse(opened, method="CONNECT")) as reply:
                reply.begin()
        except (OSError, HTTPException) as error:
            opened.close()
            raise UnusableProxyError from error
        if reply.status // 100 != 2:
            opened.close()
            raise refusal(reply.status, advises=advises)
        return opened


def proxy_for(host: str, port: int) -> Proxy | None:
    if not settings.CAPTURE_OUTBOUND_PROXY or any(hosts.include(host, port) for hosts in settings.CAPTURE_NO_PROXY):
        return None
    return _parsed(settings.CAPTURE_OUTBOUND_PROXY)


@cache
def _parsed(url: str) -> Proxy:
    parts = urlsplit(url)
    return Proxy(str(parts.hostname), parts.port or 80, basic_login(parts.netloc.rpartition("@")[0]))


def basic_login(user_and_password: str) -> str:
    """The header's value for what a URL has before its @."""
    user, _, password = user_and_password.partition(":")
    return user_and_password and basic_auth(unquote_to_bytes(f"{user}:{password}"))


def guard(host: str, timeout_seconds: float) -> None:
    """Refuses a host that is known here to be private. The proxy has to judge the others."""
    with suppress(socket.gaierror, TimeoutError):
        for address in sockets.resolve(host, 0, patience=min(LOOK_UP_SECONDS, timeout_seconds / 3)):
            sockets.permitted([address])  # One by one, since the proxy may pick any of them.


def is_own_answer(status: int, headers: Mapping[str, str]) -> bool:
    """Without a tunnel, the proxy's answers and the receiver's come the same way, and only some can be told apart."""
    return status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED or (status >= 400 and "X-Squid-Error" in headers)


def refusal(status: int, *, advises: bool = True) -> SendError:
    """The advice is for operators."""
    blame = Blame.RECEIVER
    if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        what, advice = "refused the login", "; check the user and password in CAPTURE_OUTBOUND_PROXY"
        blame = Blame.CHANNEL
    elif status >= 500:
        what, advice = "could not reach the receiver", ""
    else:
        what, advice = "refused the request", "; allow the host and port there, or add them to CAPTURE_NO_PROXY"
    return SendError(f"The outbound proxy {what} (HTTP {status}){advice * advises}.", Cause.CONNECTION, blame=blame)
