"""Connecting to the database, running hand-written SQL on it, and what it means for it to be away."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from django.db import DEFAULT_DB_ALIAS, InterfaceError, InternalError, OperationalError, connection, connections
from psycopg.types.datetime import TimestamptzLoader

from capture.core.db.limits import apply_limits

# A read-only database and an idle transaction's end both raise InternalError.
OUTAGES = (OperationalError, InterfaceError, InternalError)


def is_lock_timeout(error: Exception) -> bool:
    return isinstance(error.__cause__, psycopg.errors.LockNotAvailable)


@contextmanager
def unless_locked() -> Iterator[None]:
    """For a chore that can wait for its next round."""
    try:
        yield
    except OperationalError as error:
        if not is_lock_timeout(error):
            raise


def describe_outage(error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0]
    return f"Capture cannot use its database ({cause})."


def is_postgresql() -> bool:
    return connection.vendor == "postgresql"


def run_prepared(sql: str, parameters: Any = ()) -> list[Any]:
    """For SQL that runs so often that PostgreSQL should not plan it each time. Pages need a plan for their values."""
    with _executed(sql, parameters) as cursor:
        return list(cursor.fetchall())


@contextmanager
def _executed(sql: str, parameters: Any) -> Iterator[Any]:
    database = connections[DEFAULT_DB_ALIAS]
    with database.cursor() as cursor, database.wrap_database_errors:
        if getattr(session := database.connection, "is_batching", False):
            sql, parameters = session.invocation(sql, parameters), None
        elif database.vendor == "postgresql":
            # psycopg prepares nothing that goes through Django's own kind of cursor.
            cursor.cursor = psycopg.Cursor(session)
        if database.vendor == "postgresql":
            # psycopg's own is written in C, and Django's in Python. Both give UTC, which is the connection's zone.
            cursor.cursor.adapters.register_loader("timestamptz", TimestamptzLoader)
        cursor.execute(sql, parameters)
        yield cursor


def run_as_health_check(sql: str, parameters: Any) -> list[Any]:
    """For a request's first query, if it is a quick read. That saves Django's own check of the connection."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    if is_postgresql() and database.connection and not (database.health_check_done or database.in_atomic_block):
        database.health_check_done = True
        with suppress(*OUTAGES), database.checking_health():
            return run_prepared(sql, parameters)
        database.close()
    return run_prepared(sql, parameters)


def send_prepared(sql: str, parameters: Any) -> None:
    """For a statement whose answer is not needed."""
    database = connections[DEFAULT_DB_ALIAS]
    if getattr(session := database.connection, "is_batching", False):
        with database.wrap_database_errors:
            session.unsent.append(session.invocation(sql, parameters))
    else:
        with _executed(sql, parameters):
            pass


@contextmanager
def batched() -> Iterator[None]:
    """On PostgreSQL, `send_prepared`, BEGIN and COMMIT go with the next query, or at the end. So do their errors.

    Their values become part of the statement, which PostgreSQL logs when it fails. So this is not for payloads.
    """
    database = connections[DEFAULT_DB_ALIAS]
    database.ensure_connection()
    if getattr(session := database.connection, "is_batching", True):
        yield
        return
    session.is_batching = True
    try:
        yield
        with database.wrap_database_errors:
            session.flush()
    except BaseException:
        session.unsent.clear()
        if not database.in_atomic_block:
            with suppress(psycopg.Error):  # Django takes a transaction for ended once its COMMIT waits to be sent.
                session.rollback()
        raise
    finally:
        session.is_batching = False


def prepare_connection(connection: Any, **kwargs: Any) -> None:
    with connection.wrap_database_errors:
        apply_limits(connection)
        if connection.vendor == "postgresql":
            # Compiling a query takes longer than any of Capture's takes to run.
            connection.connection.execute("SET jit = off")
            connection.connection.prepare_threshold = 1


def forget_plans() -> None:
    """A plan that was cached while a table was nearly empty, even a foreign key's, goes on scanning all of it."""
    if is_postgresql():
        with connection.cursor() as cursor:
            cursor.execute("DISCARD PLANS")


def yield_to_writers(write_seconds: float) -> None:
    """SQLite does not queue its writers, so a busy one has to step aside for the others to get in."""
    if not is_postgresql():
        time.sleep(min(write_seconds / 2, 0.05))
