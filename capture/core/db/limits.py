"""How long anything may run, wait or idle in the database."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from django.db import Error, connection

MINUTE, HOUR = 60, 3600


@dataclass(frozen=True)
class TimeLimits:
    """In seconds. SQLite uses only `sqlite_lock`."""

    statement: float
    lock: float
    idle_transaction: float
    sqlite_lock: float

    @property
    def silence(self) -> float:
        """PostgreSQL would have ended the statement by then, so a connection that has not answered is dead."""
        return self.statement + 2


# A wait for a lock outlasts the idle transaction that may hold it.
USUAL = TimeLimits(statement=25, lock=20, idle_transaction=10, sqlite_lock=20)
# A drain has other deliveries to get on with, and leases to renew.
DRAIN = replace(USUAL, statement=6, lock=0.25, sqlite_lock=5)
# For a drain that is finding out which of its deliveries are behind a held lock.
IMPATIENT = replace(DRAIN, lock=0.005)
# Exports and retention, which may have to read far to fill a batch.
SCANNING = replace(USUAL, statement=5 * MINUTE)
# Migrations and imports, which run while nothing else does.
MAINTENANCE = TimeLimits(statement=24 * HOUR, lock=10 * MINUTE, idle_transaction=HOUR, sqlite_lock=MINUTE)


def limits_of(database: Any) -> TimeLimits:
    return getattr(database, "time_limits", USUAL)


def apply_limits(database: Any) -> None:
    limits, session = limits_of(database), database.connection
    if database.vendor == "sqlite":
        session.execute(f"PRAGMA busy_timeout = {limits.sqlite_lock * 1000:.0f}")
        return
    session.silence_seconds = limits.silence
    session.execute(
        f"SET statement_timeout = '{limits.statement}s'; SET lock_timeout = '{limits.lock}s';"
        f"SET idle_in_transaction_session_timeout = '{limits.idle_transaction}s';"
        # For a client that vanishes while it is being written to, which none of the above would end.
        f"SET tcp_user_timeout = '{USUAL.lock}s'"
    )


def set_limits(limits: TimeLimits) -> None:
    """For this thread, now and after it reconnects."""
    connection.time_limits = limits  # type: ignore[attr-defined]
    if connection.connection:
        with connection.wrap_database_errors:
            apply_limits(connection)


@contextmanager
def time_limits(limits: TimeLimits) -> Iterator[None]:
    before = limits_of(connection)
    try:
        set_limits(limits)
        yield
    finally:
        with suppress(Error):  # An error means that the connection is lost. The next one gets these limits.
            set_limits(before)


def lift_for_migrations(**kwargs: Any) -> None:
    set_limits(MAINTENANCE)


def restore_after_migrations(**kwargs: Any) -> None:
    set_limits(USUAL)
