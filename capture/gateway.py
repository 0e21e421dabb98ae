"""From the server's event loop to Django's threads. Only the loop ever waits for a client, so none can hold a thread.

Django's own ASGI handler starts a thread, and so a database connection, for each request, and reads a body of any size.
The WSGI adapters of asgiref and a2wsgi keep a thread for as long as a client takes to read.
"""

import asyncio
import logging
import re
import sys
import time
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIEnvironment

from django.conf import settings

logger = logging.getLogger(__name__)

Event = dict[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]

# How much of a request or of a streamed answer is held in memory for a client.
BUFFER_BYTES = 128 * 1024
SLOWEST_BYTES_PER_SECOND = 1024
LINGER_SECONDS = 5
CLOSE = ("Connection", "close")
# A proxy may put these before the path.
_SCHEME_AND_HOST = re.compile(rb"\Ahttps?://[^/]*", re.IGNORECASE)


class Gateway:
    """An ASGI application that serves a WSGI one."""

    def __init__(self, application: Any) -> None:
        self._application = application
        self._threads = ThreadPoolExecutor(settings.CAPTURE_WEB_THREADS, "web")
        # No route takes more. A form can spell each byte of a payload as three, and base64 in JSON two bytes as three.
        self._largest_body = max(
            settings.CAPTURE_MAX_BATCH_BYTES,
            settings.CAPTURE_MAX_GITHUB_BYTES,
            3 * settings.CAPTURE_MAX_PAYLOAD_BYTES
            + settings.CAPTURE_MAX_ATTACHMENT_BYTES * 3 // 2
            + settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
        )

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        environ = _environ(scope)
        try:
            body, length = await self._read(receive, int(environ.get("CONTENT_LENGTH", 0)))
        except TimeoutError:
            return await _refuse(send, 408, "The request's body did not arrive in time.")
        except OSError as error:
            logger.error("Capture cannot keep a request's body in a temporary file (%s).", error.strerror)
            await _refuse(send, 503, "Capture has no room for the request. Try again shortly.")
            return await _linger(receive)
        # Django takes a body with no Content-Length for an empty one, and many clients send theirs in chunks.
        environ |= {"wsgi.input": body, "CONTENT_LENGTH": str(length)}
        if length <= self._largest_body:
            return await self._answer(environ, [], send)
        # The route refuses it by its length alone, and names its own limit.
        await self._answer(environ, [CLOSE], send)
        return await _linger(receive)

    async def _read(self, receive: Receive, announced: int) -> tuple[IO[bytes], int]:
        """The body and its length. One that is too large is given as empty."""
        due_at, length = time.monotonic() + settings.CAPTURE_WEB_KEEPALIVE_SECONDS, 0
        with ExitStack() as unless_complete:
            body = unless_complete.enter_context(SpooledTemporaryFile(BUFFER_BYTES))
            while max(announced, length) <= self._largest_body:
                event = await receive()
                if event["type"] != "http.request" or time.monotonic() > due_at + length / SLOWEST_BYTES_PER_SECOND:
                    raise TimeoutError
                length += body.write(event["body"])
                if not event["more_body"] and length <= self._largest_body:
                    body.seek(0)
                    unless_complete.pop_all()
                    return body, length
        return BytesIO(), max(announced, length)

    async def _answer(self, environ: WSGIEnvironment, headers: list[tuple[str, str]], send: Send) -> None:
        steps, body = _run(self._application, environ, headers), environ["wsgi.input"]
        step = self._threads.submit(next, steps)
        try:
            while True:
                events = await asyncio.wrap_future(step)
                for event in events:
                    await send(event)
                if not events[-1]["more_body"]:
                    return
                step = self._threads.submit(next, steps)
        except asyncio.CancelledError:
            # The client has gone. Closing the answer uses the database, so that too is for a thread.
            step.add_done_callback(lambda _: self._threads.submit(steps.close))
            raise
        finally:
            step.add_done_callback(lambda _: body.close())  # A thread may have yet to read it.


def _run(application: Any, environ: WSGIEnvironment, headers: list[tuple[str, str]]) -> Generator[list[Event]]:
    """The answer, a buffer at a time. Most take one step. The steps of a longer one may run on different threads."""
    events, buffer = list[Event](), bytearray()

    def start_response(status: str, own_headers: list[tuple[str, str]]) -> None:
        events.append(_start(int(status[:3]), own_headers + headers))

    with closing(application(environ, start_response)) as response:
        try:
            for chunk in () if environ["REQUEST_METHOD"] == "HEAD" else response:
                buffer += chunk
                if len(buffer) >= BUFFER_BYTES:
                    yield [*events, _part(buffer)]
                    events, buffer = [], bytearray()
        except Exception:
            # An export's last line says that it failed.
            yield [*events, _part(buffer)]
            raise
    yield [*events, _part(buffer, is_last=True)]


def _start(status: int, headers: list[tuple[str, str]]) -> Event:
    encoded = [(name.encode("latin-1"), value.strip().encode("latin-1")) for name, value in headers]
    return {"type": "http.response.start", "status": status, "headers": encoded}


def _part(body: bytes | bytearray, *, is_last: bool = False) -> Event:
    return {"type": "http.response.body", "body": body, "more_body": not is_last}


def _environ(scope: Event) -> WSGIEnvironment:
    environ = {
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": unquote_to_bytes(_SCHEME_AND_HOST.sub(b"", scope["raw_path"])).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "REMOTE_ADDR": scope["client"][0],
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.errors": sys.stderr,
    }
    # gunicorn has dropped the names with an underscore, which could pass for a proxy's.
    for name, value in scope["headers"]:
        key, text = name.decode("latin-1").upper().replace("-", "_"), value.decode("latin-1")
        if key not in ("CONTENT_LENGTH", "CONTENT_TYPE"):
            key = f"HTTP_{key}"
        environ[key] = f"{environ[key]}{';' if key == 'HTTP_COOKIE' else ','}{text}" if key in environ else text
    return environ


async def _refuse(send: Send, status: int, sentence: str) -> None:
    await send(_start(status, [("Content-Type", "text/plain"), CLOSE]))
    await send(_part(f"{sentence}\n".encode(), is_last=True))


async def _linger(receive: Receive) -> None:
    """Closing on a client that is still sending would reset the connection before it has read its refusal."""
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            while (await receive()).get("more_body"):
                pass
