"""Locks on things that have no row, such as a session's line."""

import zlib
from collections.abc import Iterable
from enum import IntEnum

from capture.core.db.connecting import is_postgresql, send_prepared

# Names share this many locks, so that a large batch cannot exhaust PostgreSQL's lock table.
_LOCKS_PER_SPACE = 1024


class LockSpace(IntEnum):
    """A transaction takes locks in this order, then deliveries, then lanes."""

    SCHEDULES = 0xCA30
    SIGN_ON = 0xCA20
    ALERTS = 0xCA00
    IDEMPOTENCY = 0xCA01
    QUOTA = 0xCA02
    THROTTLE = 0xCA11
    SUPERSEDING = 0xCA10
    SESSION = 0xCA03
    # Outside that order, since nothing waits for these.
    PRESENCE = 0xCA04


def lock_names(space: LockSpace, names: Iterable[object]) -> None:
    """Hold each name until the transaction ends. On SQLite, a transaction already holds the whole database."""
    if is_postgresql() and (keys := sorted({zlib.crc32(str(name).encode()) % _LOCKS_PER_SPACE for name in names})):
        send_prepared("SELECT pg_advisory_xact_lock(%s, key) FROM unnest(%s::int[]) AS key", [space.value, keys])


def limit_lock_waits(seconds: float) -> None:
    """Until the transaction ends."""
    if is_postgresql():
        send_prepared("SELECT set_config('lock_timeout', %s, TRUE)", [f"{seconds}s"])
