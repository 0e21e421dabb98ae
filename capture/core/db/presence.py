"""Telling that a process has died, by a lock that the database or the kernel frees when it does."""

import fcntl
import os
from collections.abc import Collection
from functools import cache

from django.db import connection

from capture.core.db.connecting import is_postgresql, run_prepared
from capture.core.db.locks import LockSpace


def announce(number: int) -> None:
    """Takes the lock for a number. It lasts as long as the connection on PostgreSQL, and the process on SQLite."""
    if is_postgresql():
        run_prepared("SELECT pg_advisory_lock_shared(%s::int, %s::int)", [LockSpace.PRESENCE.value, number])
    else:
        fcntl.lockf(_lock_file(connection.settings_dict["NAME"]), fcntl.LOCK_SH, 1, number)


def absent_among(numbers: Collection[int]) -> set[int]:
    """The numbers that no other process has announced. Never include this process's own number."""
    if not (numbers and is_postgresql()):
        return set(filter(_is_free, numbers))
    sql = "SELECT number FROM unnest(%s::int[]) AS number WHERE pg_try_advisory_xact_lock(%s::int, number)"
    return {number for (number,) in run_prepared(sql, [list(numbers), LockSpace.PRESENCE.value])}


def _is_free(number: int) -> bool:
    descriptor = _lock_file(connection.settings_dict["NAME"])
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
    except (BlockingIOError, PermissionError):
        return False
    fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, number)
    return True


@cache
def _lock_file(database: object) -> int:
    """Never closed, since closing any descriptor of a file frees all the process's locks on it."""
    return os.open(f"{database}-workers", os.O_RDWR | os.O_CREAT, 0o600)
