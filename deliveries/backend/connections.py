"""How a process behaves on its connection."""

import time

from django.db import connection

from capture.database import is_postgresql


def prepare_drain_connection() -> None:
    if is_postgresql():
        with connection.cursor() as cursor:
            # A drain that freezes inside a transaction must not keep its locks from the other workers.
            cursor.execute("SET idle_in_transaction_session_timeout = '10s'")
            # A queue's statistics are always stale, and only a plain index scan clears dead entries as it passes them.
            cursor.execute("SET enable_bitmapscan = off; SET enable_seqscan = off")
            # A drain looks rows up by their ids, and these joins would read a whole index to do it.
            cursor.execute("SET enable_hashjoin = off; SET enable_mergejoin = off")


def forget_plans() -> None:
    """A plan that was kept from when a table was nearly empty, such as a foreign key's, reads all of it later."""
    if is_postgresql():
        with connection.cursor() as cursor:
            cursor.execute("DISCARD PLANS")


def leave_gap(write_seconds: float) -> None:
    """SQLite does not queue its writers, so a busy one has to step aside for the others to get in."""
    if not is_postgresql():
        time.sleep(min(write_seconds / 2, 0.05))
