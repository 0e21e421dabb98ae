"""Sockets that obey one deadline for a whole exchange, however the other side spreads its bytes."""

import errno
import math
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from ipaddress import ip_address
from typing import Any

import certifi
from django.conf import settings

from deliveries.transports.outbound import idle, shortages
from deliveries.transports.outbound.guard import is_permitted
from deliveries.transports.outcomes import Cause, SendError, Verdict, shortage

_LEEWAY_SECONDS = 0.1
MAX_BYTES_READ = 256 * 1024
Address = tuple[socket.AddressFamily, Any]


class ReplyTooLongError(OSError):
    pass


@dataclass
class Deadline:
    at: float
    bytes_left: int = MAX_BYTES_READ
    sockets: list[idle.Socket] = field(default_factory=list)
    has_request_left: bool = False

    def seconds_left(self) -> float:
        if (left := self.at - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def shorten(self, seconds: float) -> None:
        self.at = min(self.at, time.monotonic() + seconds)


_current: ContextVar[Deadline] = ContextVar("deadline")


@contextmanager
def deadline(seconds: float) -> Iterator[Deadline]:
    """Everything in this module is used inside this block.

    A socket that is left open may be used in a later block. If `idle` closed it meanwhile, it raises ConnectionError.
    """
    current = Deadline(time.monotonic() + seconds)
    token = _current.set(current)
    try:
        yield current
    finally:
        _current.reset(token)
        for used in current.sockets:
            idle.release(used, current)


def note_request_leaving() -> None:
    _current.get().has_request_left = True


def seconds_left() -> float:
    return _current.get().seconds_left()


def allow_bytes(count: int) -> None:
    """From now on, for an exchange with several long replies."""
    _current.get().bytes_left = count


def has_heard_anything() -> bool:
    return _current.get().bytes_left < MAX_BYTES_READ


class _Bounded(idle.Socket):
    def hold(self) -> bool:
        """Keeps it open until the deadline's block ends. False if it is too late for that."""
        current = _current.get()
        current.sockets.append(self)
        return idle.hold(self, current)

    def settimeout(self, value: float | None) -> None:
        """The deadline decides, whatever a library asks for."""

    def _arm(self, share: float = 1) -> None:
        limit = _current.get()
        if self.holder is not limit and not self.hold():
            raise ConnectionAbortedError
        # Setting a timeout hands the interpreter to another thread, so one that is nearly right is left alone.
        seconds, current = limit.seconds_left() * share, self.gettimeout()
        if current is None or abs(current - seconds) > _LEEWAY_SECONDS:
            super().settimeout(seconds)

    def recv_into(self, *args: Any, **kwargs: Any) -> int:
        self._arm()
        count = super().recv_into(*args, **kwargs)
        self.awaits_reply = False
        limit = _current.get()
        limit.bytes_left -= count
        if limit.bytes_left < 0:
            raise ReplyTooLongError
        return count

    def send(self, *args: Any) -> int:
        self._arm()
        self.awaits_reply = True
        return super().send(*args)

    def sendall(self, *args: Any) -> None:
        self._arm()
        self.awaits_reply = True
        super().sendall(*args)


class _BoundedTLS(_Bounded, ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        self._arm()
        super().do_handshake(block)

    def close(self) -> None:
        super().close()
        # A pool may keep a closed socket for long, and a channel's own context is large.
        vars(self).pop("_context", None)


@cache
def tls_context() -> ssl.SSLContext:
    """Shared, because loading the authorities costs far more than a send."""
    return new_tls_context()


def new_tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Python 3.13 turns both on. Strict checks refuse the authorities that `openssl req -x509` makes, and a partial
    # chain lets the bundle name an intermediate authority.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    with shortages.named():
        for bundle in filter(None, [certifi.where(), settings.CAPTURE_CA_BUNDLE]):
            context.load_verify_locations(bundle)
    context.sslsocket_class = _BoundedTLS
    return context


@dataclass(frozen=True)
class _LookUp:
    started_at: float = field(default_factory=time.monotonic)
    answer: Future[list[Address]] = field(default_factory=Future)


# Sends to one name share a look-up while it runs, so a silent resolver holds one thread for each name.
_running: dict[tuple[str, int], _LookUp] = {}


def resolve(host: str, port: int, patience: float = math.inf) -> list[Address]:
    """Raises TimeoutError at the deadline, or when the look-up has run for `patience` seconds."""
    if written := written_addresses(host, port):
        return written
    new = _LookUp()
    look_up = _running.setdefault((host, port), new)
    if look_up is new:
        try:
            # The system's resolver cannot be given a timeout, so it is left behind in a thread.
            threading.Thread(target=_look_up, args=(host, port), daemon=True).start()
        except RuntimeError:
            _running.pop((host, port)).answer.set_exception(shortage("threads"))
    return look_up.answer.result(min(_current.get().seconds_left(), look_up.started_at + patience - time.monotonic()))


def written_addresses(host: str, port: int) -> list[Address]:
    """Empty for a name. An address has many spellings, such as 127.1, so the system reads it."""
    with suppress(socket.gaierror):
        return _addresses(host, port, socket.AI_NUMERICHOST)
    return []


def _look_up(host: str, port: int) -> None:
    try:
        addresses = _addresses(host, port)
    except Exception as error:
        _running.pop((host, port)).answer.set_exception(error)
    else:
        _running.pop((host, port)).answer.set_result(addresses)


def _addresses(host: str, port: int, flags: int = 0) -> list[Address]:
    with shortages.named():
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=flags)
        except socket.gaierror as error:
            if error.errno == socket.EAI_MEMORY:
                raise shortage("memory") from None
            if not flags:
                # glibc calls a name unknown when it cannot open its own configuration. This raises the real cause.
                socket.socket().close()
            raise
    return [(family, address) for family, *_, address in found]


def permitted(addresses: list[Address]) -> list[Address]:
    allowed = [found for found in addresses if is_permitted(ip_address(found[1][0]), settings.CAPTURE_ALLOWED_NETWORKS)]
    if not allowed:
        raise SendError(
            "The address is not public. To allow it, add its network to CAPTURE_ALLOWED_NETWORKS.",
            Cause.ADDRESS_REFUSED,
            Verdict.PERMANENT,
        )
    return allowed


def connect(addresses: list[Address]) -> socket.socket:
    """Try each address in turn. They share the time that is left, so a silent one cannot hide the others."""
    for index, (family, address) in enumerate(addresses[:-1]):
        with suppress(OSError):
            return _connect(family, address, 1 / min(len(addresses) - index, 3))
    return _connect(*addresses[-1], 1)


def _connect(family: socket.AddressFamily, address: Any, share: float) -> socket.socket:
    with shortages.named():
        opened = _Bounded(family, socket.SOCK_STREAM)
        try:
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            opened._arm(share)
            opened.connect(address)
        except OSError as error:
            opened.close()
            if error.errno == errno.EADDRNOTAVAIL:
                _require_route(family, address)
                raise shortage("local ports") from None
            raise
    return opened


def _require_route(family: socket.AddressFamily, address: Any) -> None:
    """A machine without IPv6 gives the same error as one without a free port. Connecting by UDP sends nothing."""
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)
