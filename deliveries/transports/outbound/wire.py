"""A request's bytes out, and its reply in. urllib3's own way of doing both costs a third of a send."""

import http.client
import ssl
from http import HTTPStatus
from typing import Any

from urllib3.connection import HTTPConnection

from deliveries.transports.outbound import shortages, sockets


class Response(http.client.HTTPResponse):
    # urllib3's pool logs these two, and sets the next two.
    version_string = length_remaining = None
    _pool: Any
    _connection: HTTPConnection

    def _read_status(self) -> tuple[str, int, str]:
        # http.client reads on past a 100, but takes any other interim status, such as 103 Early Hints, for the answer.
        version, status, phrase = super()._read_status()  # type: ignore[misc]
        return version, HTTPStatus.CONTINUE if status < HTTPStatus.OK else status, phrase

    def begin(self) -> None:
        super().begin()
        if self.status in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED) and self._announces_body():
            # These have no body, so one that is sent all the same would be read as the start of the next reply.
            self.will_close, self.chunked = True, False

    def _announces_body(self) -> bool:
        return "Transfer-Encoding" in self.headers or self.headers.get("Content-Length", "0").strip() != "0"

    def read_and_release(self, most_bytes: int) -> bytes:
        """The start of the body, or nothing if that does not arrive. Only a reply read whole keeps its connection."""
        try:
            body = self.read(most_bytes)
            is_whole = self.isclosed() and not self.length
        except Exception:  # The status has decided the attempt, whatever the body makes its parser raise.
            body, is_whole = b"", False
        if not is_whole:
            self.close()
            self._connection.close()
        self._pool._put_conn(self._connection)
        return body if is_whole or len(body) == most_bytes or self.length is None else b""


class Connection(HTTPConnection):
    response_class = Response
    _body = b""

    def request(self, method: str, url: str, body: Any = None, headers: Any = None, **options: Any) -> None:
        """`headers` has all of them but Host."""
        lines = "\r\n".join(map(": ".join, headers.items())).encode("latin-1")
        if not lines.count(b"\r") == lines.count(b"\n") == len(headers) - 1:
            raise ValueError("A header has a line break.")
        if self.sock is None:
            self.connect()
        self.putrequest(method, url, skip_accept_encoding=True)
        self._output(lines)  # type: ignore[attr-defined]
        self._body = body
        self.endheaders()

    def send(self, data: Any) -> None:
        """Writes the head and the body at once, since each write is a switch between threads at both ends."""
        body, self._body = self._body, b""
        sockets.note_request_leaving()
        try:
            super().send(data + body)
        except ssl.SSLEOFError:
            return  # The server has hung up. What it said first, such as that it wants a certificate, can be read.
        except OSError as error:
            raise shortages.behind(error) or error from None

    def getresponse(self) -> Any:
        response = http.client.HTTPConnection.getresponse(self)
        # A kept connection would hold on to the reply, and through that its pool, which could then never be freed.
        self._HTTPConnection__response = None
        return response
