"""What a supervisor knows of its drains. It is in shared memory, so an outage does not make them look stuck."""

import multiprocessing
import os
import time
from collections.abc import Sequence
from ctypes import Structure, c_double, c_int

# Longer than a drain waits for a database that does not answer, and then for a new connection.
SILENCE_SECONDS = 15
# The processes of a cluster inherit this from its first.
of_this_cluster: list["Pulse"] = []


class Pulse(Structure):
    """The signs of life of the drain in one slot. A successor takes the slot over, which tells the old drain to end."""

    _fields_ = [
        ("pid", c_int),
        ("previous_pid", c_int),
        ("started_at", c_double),
        ("beat_at", c_double),
        ("outage_at", c_double),
    ]
    pid: int

    def take_over(self) -> None:
        self.beat_at = time.monotonic()
        self.previous_pid, self.pid, self.started_at = self.pid, os.getpid(), self.beat_at

    def beat(self) -> bool:
        """Returns whether the slot is still this process's."""
        if is_mine := self.pid == os.getpid():
            self.beat_at = time.monotonic()
        return bool(is_mine)

    @property
    def has_drain(self) -> bool:
        return _is_running(self.pid)

    @property
    def is_silent(self) -> bool:
        return self.has_drain and bool(time.monotonic() - self.beat_at > SILENCE_SECONDS)

    @property
    def is_handing_over(self) -> bool:
        """The old drain may wait minutes for a mail server. Until it ends, django-q2 has no worker for another."""
        return _is_running(self.previous_pid)


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return pid != 0


def shared(slots: int) -> Sequence[Pulse]:
    return list(multiprocessing.RawArray(Pulse, slots))
