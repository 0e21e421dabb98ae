"""Loopback servers that stand where a real receiver would."""

import json
import secrets
import socket
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

# Below the ports that the system gives to outgoing connections, and to servers that ask for any port.
_CHOSEN_PORTS = range(20_000, 32_768)
_MOST_RESERVATIONS = 100  # Each is an open file.
_reservations = []


def free_port():
    """A loopback port that refuses connections until its caller listens on it, and that nothing else takes."""
    if len(_reservations) >= _MOST_RESERVATIONS:
        _reservations.pop(0).close()
    for _ in range(100):
        address = ("127.0.0.1", secrets.choice(_CHOSEN_PORTS))
        with ExitStack() as stack, suppress(OSError):
            # Holding the UDP port of the same number keeps other test processes off it, and leaves TCP to the caller.
            stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(address)
            socket.create_server(address).close()
            _reservations.append(stack.pop_all())
            return address[1]
    raise AssertionError("No loopback port is free.")


def wait_until(check, seconds=90):
    """Return the first true result. The limit only ends a test that would otherwise hang."""
    started = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - started
        assert waited < seconds, f"still not true after {seconds} s"
        # Less and less often, since most checks are requests, which take the processor from what is awaited.
        time.sleep(min(0.01 + waited / 8, 1))
    return result


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes
    socket: Any
    at: float = field(default_factory=time.monotonic)

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


class Receiver(ThreadingHTTPServer):
    """`answer` is a status, an Answer, or a function from the request to either.

    A function may instead write to `request.socket` and return None, which then closes the connection.
    """

    request_queue_size = 512

    def __init__(self, answer=204, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.received, self.closing = answer, [], threading.Event()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/hook"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def payloads(self):
        return [request.json for request in self.received]

    def hang(self, request):
        self.closing.wait(60)

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.path, headers, self.rfile.read(length), self.connection)
        self.close_connection = len(request.body) < length or self.server.closing.is_set()
        if self.close_connection:
            return
        self.server.received.append(request)
        answer = self.server.answer(request) if callable(self.server.answer) else self.server.answer
        if answer is None:
            self.close_connection = True
            return
        answer = Answer(answer) if isinstance(answer, int) else answer
        self.send_response(answer.status)
        for name, value in (answer.headers | {"Content-Length": len(answer.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    do_GET = do_CONNECT = do_POST  # noqa: N815

    def log_message(self, *args):
        pass


def in_turn(*answers):
    """An answer that gives each of these once, and the last one from then on."""
    remaining = list(answers)
    return lambda request: remaining.pop(0) if len(remaining) > 1 else remaining[0]
