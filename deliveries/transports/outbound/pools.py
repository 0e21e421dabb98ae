"""urllib3's connections and pools, over Capture's guarded sockets."""

import queue
import socket
from functools import lru_cache
from typing import Any

import urllib3
from urllib3.connection import HTTPSConnection

from deliveries.transports.outbound import customers, idle, sockets, wire
from deliveries.transports.outbound.clients import Client
from deliveries.transports.outbound.proxy import Proxy


class _Connection(wire.Connection):
    sock: Any

    def __init__(self, *args: Any, via: Proxy | None, client: Client, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._via, self._client = via, client

    @property
    def is_connected(self) -> bool:
        return self.sock is not None and self.sock.hold() and super().is_connected

    def _new_conn(self) -> socket.socket:
        if self._client.is_customer:
            addresses = customers.addresses_of(self._dns_host, self.port)
            if not self._via:
                return sockets.connect(addresses)
            # Given the name, the proxy could resolve it to another address. IPv4 comes first, as any proxy has that.
            _, address = min(addresses, key=lambda each: each[0])
            return self._via.tunnel_to(address[0], self.port, advises=False)
        if self._via:
            return self._connect_through(self._via)
        # The address that was checked is the one connected to, so DNS cannot answer differently in between.
        return sockets.connect(sockets.permitted(sockets.resolve(self._dns_host, self.port)))

    def _connect_through(self, proxy: Proxy) -> socket.socket:
        return proxy.connect()


class _TLSConnection(_Connection, HTTPSConnection):
    def connect(self) -> None:
        """Holds the context only meanwhile, since there are far more pools than contexts are kept."""
        self.ssl_context = self._client.tls_context()
        try:
            super().connect()
        finally:
            self.ssl_context = None

    def _connect_through(self, proxy: Proxy) -> socket.socket:
        return proxy.tunnel_to(self._dns_host, self.port)


class _Stack:
    """All that urllib3 needs of a queue when nobody waits on it. The standard one takes kilobytes for each host.

    It needs no size, since it never holds more connections than there were sends at once.
    """

    __slots__ = ["_connections"]

    def __init__(self, size: int) -> None:
        self._connections: list[_Connection | None] = []

    def put(self, connection: _Connection | None, block: bool = False) -> None:
        self._connections.append(connection)

    def get(self, block: bool = False, timeout: float | None = None) -> _Connection | None:
        try:
            return self._connections.pop()
        except IndexError:
            raise queue.Empty from None


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls: Any = _Connection
    QueueCls: Any = _Stack
    keeps_connections = True

    def _make_request(self, conn: Any, *args: Any, **kwargs: Any) -> Any:
        """A receiver may close a kept connection just as the request sets out, which must not cost the attempt."""
        if not conn.is_closed:
            try:
                return super()._make_request(conn, *args, **kwargs)
            except OSError as error:
                if isinstance(error, TimeoutError) or sockets.has_heard_anything():
                    raise
            conn.close()
        return super()._make_request(conn, *args, **kwargs)

    def _put_conn(self, conn: Any) -> None:
        if conn and not self.keeps_connections:
            conn.close()
        super()._put_conn(conn)


class _TLSPool(_Pool, urllib3.HTTPSConnectionPool):
    ConnectionCls = _TLSConnection


@lru_cache(maxsize=idle.MAX_IDLE)
def pool_for(
    host: str, port: int, is_tls: bool, client: Client, proxy: Proxy | None, keeps_connections: bool
) -> urllib3.HTTPConnectionPool:
    pool = (_TLSPool if is_tls else _Pool)(host, port, via=proxy, client=client)
    pool.keeps_connections = keeps_connections
    return pool
