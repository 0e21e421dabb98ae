"""Making switches between threads cheaper. In Python only one runs at a time, and each system call invites a switch."""

import os
import sys
from contextlib import suppress

# The cores that the process could use before it was kept to one.
_cores: set[int] = set()


def take_turns() -> None:
    """A thread that wakes then waits for its turn, instead of displacing the one at work."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def keep_to_one_core(number: int, among: int) -> None:
    """For one of several like processes, before it starts its threads. A switch between cores costs far more.

    It does nothing when there are spare cores, since another worker's process might pick the same core.
    """
    if sys.platform == "linux" and len(cores := sorted(os.sched_getaffinity(0))) <= among:
        with suppress(OSError):
            os.sched_setaffinity(0, {cores[number % len(cores)]})
            _cores.update(cores)


def let_use_any_core(child_id: int) -> None:
    if _cores:
        with suppress(OSError):
            os.sched_setaffinity(child_id, _cores)
