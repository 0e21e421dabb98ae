"""How a drain learns of new work: by NOTIFY on PostgreSQL, and by polling often on SQLite."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from django.db import connection, transaction

from capture.core.db.connecting import OUTAGES, is_postgresql

_CHANNEL = "capture_work"
# A process notifies at most this often. So a drain that has been notified must look once more after this long.
QUIET_SECONDS = 0.02

_quiet_until = 0.0


def poll_seconds() -> float:
    return 0.2 if is_postgresql() else 0.03


def wake_drains() -> None:
    # After the commit, because PostgreSQL commits transactions that notify one at a time.
    if is_postgresql():
        transaction.on_commit(_notify)


def _notify() -> None:
    global _quiet_until
    if (now := time.monotonic()) < _quiet_until:
        return
    _quiet_until = now + QUIET_SECONDS
    with suppress(*OUTAGES), connection.cursor() as cursor:  # The work is stored, and the next poll finds it.
        cursor.execute(f"NOTIFY {_CHANNEL}")


def listen_for_work(wake: Callable[[], None], ended: threading.Event, on_connect: Callable[[], None]) -> None:
    """Call `wake` at each notification, until `ended` is set. Needs a thread of its own."""
    while is_postgresql() and not ended.is_set():
        try:
            on_connect()
            with connection.cursor() as cursor, connection.wrap_database_errors:
                while not ended.is_set():
                    cursor.execute(f"LISTEN {_CHANNEL}")  # Again and again, to notice a connection that went silent.
                    for _ in connection.connection.notifies(timeout=1):
                        wake()
        except OUTAGES:
            ended.wait(1)
        finally:
            connection.close()
