"""Django's PostgreSQL backend, made to give up on a connection that has gone silent or read-only.

After a failover, a proxy in between may keep a dead connection open and go on answering TCP's own probes.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any

import psycopg
from django.db import Error, OperationalError
from django.db.backends.postgresql import base

from capture.core.db.limits import USUAL, limits_of
from capture.core.db.postgresql.batches import BatchingConnection, BatchingCursor

# Asked before each request's first query. Taking a slow connection for a dead one costs only a new connection.
HEALTH_CHECK_SECONDS = 2


class WatchedConnection(BatchingConnection):
    silence_seconds = USUAL.silence

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        if timeout is not None:
            return super().wait(gen, interval, timeout)
        try:
            return super().wait(gen, interval, self.silence_seconds)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer within {self.silence_seconds:g} s") from None


class DatabaseWrapper(base.DatabaseWrapper):
    Database: Any = SimpleNamespace(**vars(psycopg) | {"connect": WatchedConnection.connect})

    def get_connection_params(self) -> dict[str, Any]:
        return super().get_connection_params() | {"cursor_factory": BatchingCursor}

    def _set_autocommit(self, autocommit: bool) -> None:
        if not self.connection.is_batching:
            super()._set_autocommit(autocommit)  # type: ignore[misc]
        elif not autocommit:
            with self.wrap_database_errors:
                self.connection.flush()  # Or a rollback of this transaction would drop the last one's commit.
            self.connection.unsent.append("BEGIN")

    def _commit(self) -> None:
        if not (self.connection and self.connection.is_batching):
            super()._commit()  # type: ignore[misc]
            return
        self.connection.unsent.append("COMMIT")
        if self.run_on_commit:
            with self.wrap_database_errors:
                self.connection.flush()

    def is_usable(self) -> bool:
        with suppress(Error):
            if self.connection:
                with self.checking_health():
                    self.connection.execute("SELECT 1")
                return True
        return False

    @contextmanager
    def checking_health(self) -> Iterator[None]:
        """Raises unless the query inside is answered soon, by a primary. A new connection may find the new one."""
        session = self.connection
        session.silence_seconds = HEALTH_CHECK_SECONDS
        try:
            with self.wrap_database_errors:
                yield
        finally:
            session.silence_seconds = limits_of(self).silence
        # The server reports a change of these along with any answer.
        if "on" in map(session.info.parameter_status, ("in_hot_standby", "default_transaction_read_only")):
            raise OperationalError("the server is read-only")
