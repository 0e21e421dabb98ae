"""Limits the sockets that stay open between sends, in number and in time, whichever protocol keeps them."""

import os
import resource
import socket
import ssl
import threading
import time
from collections import OrderedDict
from contextlib import suppress

IDLE_SECONDS = 60
# Whatever the descriptors allow, since they also hold memory: 40 kB or more with TLS, and a tenth of that without.
MAX_IDLE, MAX_IDLE_TLS = 8192, 1024
WANTED_DESCRIPTORS = 65_536


def raise_descriptor_limit() -> None:
    """The usual soft limit, 1,024, is too low for many sends at once and connections kept to many hosts."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, WANTED_DESCRIPTORS)
    with suppress(ValueError, OSError):  # macOS has a lower ceiling than its hard limit says.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _most_idle() -> int:
    """A quarter of the descriptors. The rest are for the sends in flight."""
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MAX_IDLE if soft == resource.RLIM_INFINITY else min(soft // 4, MAX_IDLE)


class Socket(socket.socket):
    """Belongs to one exchange or to none. While it is idle, it may be closed at any moment."""

    holder: object = None
    # Such a socket is not idle, even between two exchanges.
    awaits_reply = False


class _IdleSockets:
    def __init__(self) -> None:
        self._since: OrderedDict[Socket, float] = OrderedDict()
        # Those of them that use TLS, in the same order.
        self._with_tls: OrderedDict[Socket, None] = OrderedDict()
        self._lock = threading.Lock()
        self._sweeper: threading.Thread | None = None

    def hold(self, sock: Socket, holder: object) -> bool:
        """False if it has been closed."""
        with self._lock:
            sock.holder = holder
            self._forget(sock)
            return sock.fileno() >= 0

    def release(self, sock: Socket, holder: object) -> None:
        with self._lock:
            # A pool may have handed it to the next exchange before this one ended.
            if sock.holder is not holder:
                return
            sock.holder = None
            if sock.awaits_reply or sock.fileno() < 0:
                return
            self._since[sock] = time.monotonic()
            if isinstance(sock, ssl.SSLSocket):
                self._with_tls[sock] = None
            if not (self._sweeper and self._sweeper.is_alive()):
                self._start_sweeper()
        if len(self._with_tls) > MAX_IDLE_TLS or len(self._since) > _most_idle():
            self._close_surplus()

    def _forget(self, sock: Socket) -> None:
        self._since.pop(sock, None)
        self._with_tls.pop(sock, None)

    def _start_sweeper(self) -> None:
        self._sweeper = threading.Thread(target=self._sweep, name="idle-sockets", daemon=True)
        with suppress(RuntimeError):  # No thread is to be had. The next release tries again.
            self._sweeper.start()

    def _sweep(self) -> None:
        """A process that has stopped sending must let go of its connections too."""
        while True:
            time.sleep(1)
            self._close_surplus()

    def _close_surplus(self) -> None:
        most, too_old, taken = _most_idle(), time.monotonic() - IDLE_SECONDS, []
        with self._lock:
            while sock := self._next_to_close(most, too_old):
                self._forget(sock)
                # `close` alone leaves the descriptor open while a reader, such as smtplib's, refers to it.
                taken.append((sock, sock.detach()))
        for sock, descriptor in taken:
            with suppress(OSError):  # Its owner had closed it.
                os.close(descriptor)
            sock.close()

    def _next_to_close(self, most: int, too_old: float) -> Socket | None:
        if len(self._with_tls) > MAX_IDLE_TLS:
            return next(iter(self._with_tls))
        oldest = next(iter(self._since), None)
        return oldest if oldest and (len(self._since) > most or self._since[oldest] < too_old) else None


_sockets = _IdleSockets()
hold, release = _sockets.hold, _sockets.release
