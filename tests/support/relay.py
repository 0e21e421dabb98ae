"""A loopback relay in front of PostgreSQL, which plays the network's faults."""

import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit


class Link:
    def __init__(self, client, server):
        self.client, self.server, self.is_open = client, server, threading.Event()
        self.is_open.set()

    def stall(self, seconds):
        self.is_open.clear()
        timer = threading.Timer(seconds, self.is_open.set)
        timer.daemon = True
        timer.start()

    def go_silent(self):
        """The server's side ends, and the client is never told."""
        self.is_open.clear()
        with suppress(OSError):
            self.server.shutdown(socket.SHUT_RDWR)


class Relay:
    def __init__(self, database_url, round_trip_seconds=0):
        self.round_trip_seconds = round_trip_seconds
        parts = urlsplit(database_url)
        self._target, self._listener = (parts.hostname, parts.port), socket.create_server(("127.0.0.1", 0))
        self.url = database_url.replace(f":{parts.port}/", f":{self._listener.getsockname()[1]}/")
        self.links, self._traps = [], []
        threading.Thread(target=self._accept, daemon=True).start()

    def on_next(self, text, act):
        """Calls `act(link)` when a client next sends this, before it is passed on. Returns an event set then."""
        self._traps.append((text.encode(), act, sprung := threading.Event()))
        return sprung

    def close(self):
        for each in [self._listener, *(end for link in self.links for end in (link.client, link.server))]:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
        for link in self.links:
            link.is_open.set()

    def _accept(self):
        while client := self._next_client():
            try:
                link = Link(client, socket.create_connection(self._target))
            except OSError:
                client.close()
                continue
            self.links.append(link)
            for ends in ((link.client, link.server), (link.server, link.client)):
                threading.Thread(target=self._pass_on, args=[link, *ends], daemon=True).start()

    def _next_client(self):
        with suppress(OSError):
            return self._listener.accept()[0]

    def _pass_on(self, link, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65_536):
                for text, act, sprung in self._traps if source is link.client else ():
                    if not sprung.is_set() and text in data:
                        sprung.set()
                        act(link)
                link.is_open.wait()
                time.sleep(self.round_trip_seconds / 2)
                sink.sendall(data)
        link.is_open.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
