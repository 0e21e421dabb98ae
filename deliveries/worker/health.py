"""A worker's health check. It says whether restarting this worker could help, and never asks the database."""

import os
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from deliveries.worker.pulses import Pulse

# Longer than one round of the supervisor's, in which several statements may each run out of time.
STUCK_SECONDS = 60
# Longer than the time between its failures during an outage. Drains get as long to come back afterwards.
OUTAGE_SECONDS = 15


@dataclass
class Health:
    """The supervisor keeps it current. Times are monotonic."""

    pulses: Sequence[Pulse] = ()
    round_at: float = field(default_factory=time.monotonic)
    outage_at: float = float("-inf")

    def verdict(self) -> tuple[HTTPStatus, str]:
        now, pulses = time.monotonic(), self.pulses
        if now - self.round_at > STUCK_SECONDS:
            return HTTPStatus.SERVICE_UNAVAILABLE, "The supervisor is stuck."
        # No drain can start then, and a restart would lose the outcomes that the others keep.
        if now - self.outage_at < OUTAGE_SECONDS:
            return HTTPStatus.OK, "Waiting for the database."
        if not pulses or not all(pulse.has_drain for pulse in pulses):
            return HTTPStatus.SERVICE_UNAVAILABLE, "A drain is not running."
        if any(pulse.is_silent for pulse in pulses):
            return HTTPStatus.SERVICE_UNAVAILABLE, "A drain is stuck."
        return HTTPStatus.OK, "ok"


class HealthServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, health: Health, host: str, port: int) -> None:
        self.health, self.address_family = health, socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            advice = "give each worker its own CAPTURE_WORKER_HEALTH_BIND"
            raise ImproperlyConfigured(f"Cannot listen on {host}:{port} ({error.strerror}); {advice}.") from None

    def start(self) -> None:
        """On a thread, since the supervisor may be waiting for the database."""
        # Or the drains of a killed worker would keep the port from its successor while they finish their sends.
        os.register_at_fork(after_in_child=self.socket.close)
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    server: HealthServer
    timeout = 5

    def handle(self) -> None:
        with suppress(OSError):  # Probes hang up once they have seen enough.
            super().handle()

    def do_GET(self) -> None:
        is_known = self.path.partition("?")[0] == "/healthz"
        status, text = self.server.health.verdict() if is_known else (HTTPStatus.NOT_FOUND, "Ask for /healthz.")
        body = f"{text}\n".encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, *args: Any) -> None:
        pass
