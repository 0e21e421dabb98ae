"""Calling into rendering processes, which are ended when a call takes too much.

minijinja's fuel counts steps, but one step can print, compare or free a value of any size and depth.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing import Pipe
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from capture.core.scheduling import let_use_any_core

MIB = 1024 * 1024
PROCESSES = 4
# Processor time rather than the clock's, so that a busy machine fails no template.
SECONDS, SECONDS_PER_MIB = 2, 5
MEMORY, MEMORY_PER_MIB = 256 * MIB, 128 * MIB

_EXCESSES = {
    -signal.SIGPROF: "takes more time than is allowed",
    -signal.SIGABRT: "takes more memory than is allowed",
    -signal.SIGSEGV: "nests a value too deep",
    -signal.SIGBUS: "nests a value too deep",
}

Answer = TypeVar("Answer")


class OverLimitError(Exception):
    """Its text says what the template does too much of."""


class BusyError(Exception):
    """The turn did not come in time."""


class ProcessLostError(Exception):
    """The process could not start or was ended, through no fault of the template.

    Its cause is the OSError that kept it from starting, if any.
    """


@dataclass(frozen=True)
class Ticket:
    """An owner has one process at a time, so that its slow templates leave the rest to the others."""

    owner: str
    # By `time.monotonic`.
    give_up_at: float
    # Less processor time than the usual.
    seconds: float | None = None


def call(ticket: Ticket, function: Callable[..., Answer], *arguments: Any, payload_length: int = 0) -> Answer:
    """Returns what the function does, or raises its TemplateFaultError."""
    mebibytes = payload_length / MIB
    limits = (ticket.seconds or SECONDS) + SECONDS_PER_MIB * mebibytes, MEMORY + int(MEMORY_PER_MIB * mebibytes)
    answer: Answer | Exception = _pool_of(os.getpid()).ask(ticket, (function, arguments, *limits))
    if isinstance(answer, Exception):
        raise answer
    return answer


class _Process:
    def __init__(self) -> None:
        self._pipe, far_end = Pipe()
        with far_end:
            # Not multiprocessing's, which django-q2's workers may not start. A crash's output could quote a payload.
            self._process = subprocess.Popen(  # noqa: S603
                [sys.executable, "-P", "-m", __package__],
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,
            )
        let_use_any_core(self._process.pid)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: Any) -> Any:
        try:
            self._pipe.send(request)
            return self._pipe.recv()
        except (EOFError, OSError):
            if (status := self.close()) in _EXCESSES:
                raise OverLimitError(_EXCESSES[status]) from None
            raise ProcessLostError(f"it ended with status {status}") from None

    def close(self) -> int:
        self._pipe.close()
        return self._process.wait()


class _Pool:
    def __init__(self) -> None:
        self._idle: list[_Process] = []
        self._places = threading.BoundedSemaphore(PROCESSES)
        self._owners: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def ask(self, ticket: Ticket, request: Any) -> Any:
        with _held(self._owners.setdefault(ticket.owner, threading.Lock()), ticket), _held(self._places, ticket):
            process = self._take()
            answer = process.ask(request)
            self._idle.append(process)
            return answer

    def _take(self) -> _Process:
        with suppress(IndexError):
            while not (process := self._idle.pop()).is_alive:
                process.close()
            return process
        try:
            return _Process()
        except OSError as error:
            raise ProcessLostError(error.strerror) from error


@contextmanager
def _held(lock: "threading.Lock | threading.Semaphore", ticket: Ticket) -> Iterator[None]:
    if not lock.acquire(timeout=max(ticket.give_up_at - time.monotonic(), 0)):
        raise BusyError
    try:
        yield
    finally:
        lock.release()


@cache
def _pool_of(process_id: int) -> _Pool:
    """A forked process must not talk over its parent's pipes."""
    return _Pool()
