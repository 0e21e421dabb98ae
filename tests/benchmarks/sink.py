"""Receivers that cost little enough to measure against. Usage: sink.py HTTP_PORT HTTPS_PORT SMTP_PORT CERTIFICATES

A POST gets 204, after 100 ms at /slow and a second at /sluggish. A GET gets the count so far and the last one's time.
A PUT to /http or /https makes the other loopback hosts serve that protocol.
"""

import asyncio
import resource
import ssl
import sys
import time

LIFETIME_SECONDS = 3 * 3600
HOSTS, HOSTS_PER_CERTIFICATE = 5000, 20
NO_CONTENT = b"HTTP/1.1 204 No Content\r\n\r\n"


class Seen:
    count, last_at = 0, 0.0

    @classmethod
    def one_more(cls):
        cls.count, cls.last_at = cls.count + 1, time.monotonic()


class Http(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.unread, self.head, self.body_left = transport, b"", None, 0

    def data_received(self, data):
        if self.head is None:
            head, found, data = (self.unread + data).partition(b"\r\n\r\n")
            self.unread = b"" if found else head
            if not found:
                return
            self.head = head
            self.body_left = int(head.lower().partition(b"content-length:")[2].partition(b"\r")[0] or 0)
        self.body_left -= len(data)
        if self.body_left <= 0:
            self.respond(self.head)
            self.head = None

    def respond(self, head):
        if head.startswith(b"GET"):
            body = f"{Seen.count} {Seen.last_at}".encode()
            self.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        elif head.startswith(b"PUT"):
            self.task = asyncio.create_task(OtherHosts.serve(is_tls=head.startswith(b"PUT /https")))
            self.task.add_done_callback(lambda task: task.result() or self.transport.write(NO_CONTENT))
        elif head.startswith(b"POST /slow"):
            asyncio.get_running_loop().call_later(0.1, self.accept)
        elif head.startswith(b"POST /sluggish"):
            asyncio.get_running_loop().call_later(1, self.accept)
        else:
            self.accept()

    def accept(self):
        Seen.one_more()
        self.transport.write(NO_CONTENT)


class Smtp(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.mail = transport, None
        transport.write(b"220 sink\r\n")

    def data_received(self, data):
        if self.mail is not None:
            self.mail = (self.mail + data[-5:])[-5:]
            if not self.mail.endswith(b"\r\n.\r\n"):
                return
            self.mail = None
            Seen.one_more()
        elif data.upper().startswith(b"DATA"):
            self.mail = b""
            self.transport.write(b"354 go on\r\n")
            return
        self.transport.write(b"250 ok\r\n")


def loopback_host(number):
    return f"127.1.{number // 250}.{number % 250 + 1}"


def host_groups():
    """Each has one certificate, in a file that is named after its first host."""
    firsts = range(0, HOSTS, HOSTS_PER_CERTIFICATE)
    return [[loopback_host(first + n) for n in range(HOSTS_PER_CERTIFICATE)] for first in firsts]


async def serve_http(hosts, is_tls):
    http_port, https_port, _, certificates = sys.argv[1:]
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if is_tls else None
    if tls:
        tls.load_cert_chain(f"{certificates}/{hosts[0]}.pem")
    port = int(https_port if is_tls else http_port)
    return await asyncio.get_running_loop().create_server(Http, hosts, port, ssl=tls, backlog=4096)


class OtherHosts:
    """One protocol at a time, which leaves descriptors for the connections."""

    servers = ()

    @classmethod
    async def serve(cls, is_tls):
        for server in cls.servers:
            server.close()
        cls.servers = [await serve_http(hosts, is_tls) for hosts in host_groups()]


async def serve():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    await asyncio.get_running_loop().create_server(Smtp, "127.0.0.1", int(sys.argv[3]), backlog=4096)
    for is_tls in (True, False):
        await serve_http(["127.0.0.1"], is_tls)
    await asyncio.sleep(LIFETIME_SECONDS)


if __name__ == "__main__":
    asyncio.run(serve())
