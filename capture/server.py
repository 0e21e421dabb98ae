"""The web server: gunicorn, on a socket that is opened first so that a port in use is a plain error."""

import asyncio
import logging
import os
import socket
import sys
from typing import Any
from weakref import WeakSet

from django.conf import settings
from django.core.management import CommandError, CommandParser
from django.core.servers.basehttp import get_internal_wsgi_application
from django.db import connections
from gunicorn.app.base import BaseApplication
from gunicorn.asgi.protocol import ASGIProtocol
from gunicorn.workers import gasgi

from capture.core.cpu import take_turns
from capture.gateway import Gateway
from deliveries.transports.outbound.idle import raise_descriptor_limit

GRACE_SECONDS = 15
LONGEST_REQUEST_LINE = 8190
# Short, since such a client cannot be told from one that has gone.
HALF_CLOSED_SECONDS = 5
# After taking a connection, a process leaves the next to the others for this long.
TURN_SECONDS = 0.001


def add_bind_option(parser: CommandParser) -> None:
    parser.add_argument("--bind", metavar="HOST:PORT", help="where to listen (default: 127.0.0.1:8000)")


def listen() -> socket.socket:
    host, port = settings.CAPTURE_BIND
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise CommandError(f"Cannot listen on {host}:{port} ({cause}); choose another address with --bind.") from None


class WebServer(BaseApplication):
    def __init__(self, listener: socket.socket) -> None:
        if sys.platform == "linux":
            # The kernel drops a client that takes nothing of its answer for so long. Connections inherit this.
            milliseconds = 1000 * settings.CAPTURE_WEB_KEEPALIVE_SECONDS
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        self._descriptor = listener.detach()
        raise_descriptor_limit()
        connections.close_all()
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": f"fd://{self._descriptor}",
            "workers": settings.CAPTURE_WEB_PROCESSES,
            "worker_class": Worker,
            "asgi_lifespan": "off",
            "keepalive": settings.CAPTURE_WEB_KEEPALIVE_SECONDS,
            "limit_request_line": LONGEST_REQUEST_LINE,
            "preload_app": True,
            "graceful_timeout": GRACE_SECONDS,
            "loglevel": logging.getLevelName(logging.root.level),
            "errorlog": None,  # Its own handler would repeat each entry in another format.
            "control_socket_disable": True,
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return Gateway(get_internal_wsgi_application())


class Connection(ASGIProtocol):
    """gunicorn would wait for a first request for ever, and would let an idle connection hold up a stop."""

    _is_half_closed = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.worker.connections.add(self)
        self._arm_keepalive_timer()

    def eof_received(self) -> bool:
        """Some clients, such as `nc`, close their own half once they have asked, and still wait for the answer."""
        if has_asked := bool(self._callback_parser.is_complete):
            self._is_half_closed = True
            self.worker.loop.call_later(HALF_CLOSED_SECONDS, self._keepalive_timeout)
        return has_asked

    def _will_close(self, request: Any, response_requires_close: bool) -> bool:
        # HTTP/1.0 has no chunks, so only closing can end an answer of unknown length.
        must_close = response_requires_close or request.version < (1, 1) or self._is_half_closed
        return bool(super()._will_close(request, must_close))

    def close_if_idle(self) -> None:
        if self._current_request is None:
            self._keepalive_timeout()


class Worker(gasgi.ASGIWorker):
    async def _serve(self) -> None:
        take_turns()
        self.connections = WeakSet[Connection]()
        with self.sockets[0].sock as listener:
            accepting = asyncio.create_task(self._accept(listener))
            while self.alive and self.ppid == os.getppid() and not accepting.done():
                self.notify()
                await asyncio.sleep(1)
            accepting.cancel()
            await asyncio.wait([accepting])
        for connection in list(self.connections):
            # Not at once, since a request may be on its way.
            self.loop.call_later(0.5, connection.close_if_idle)
        await self._shutdown()

    async def _accept(self, listener: socket.socket) -> None:
        """One at a time. asyncio's server takes all that wait, so one process would get a client's whole pool."""
        while True:
            try:
                client, _ = await self.loop.sock_accept(listener)
                await self.loop.connect_accepted_socket(lambda: Connection(self), client)
            except OSError as error:
                if not isinstance(error, ConnectionError):
                    self.log.error("Capture cannot take a connection (%s).", error.strerror)
                    await asyncio.sleep(1)
            await asyncio.sleep(TURN_SECONDS)
