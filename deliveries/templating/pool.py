"""Calling into rendering processes, which are ended when a call takes too much.

minijinja's fuel counts steps, but one step can print, compare or free a value of any size and depth.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from multiprocessing import Pipe
from typing import Any, TypeVar
from weakref import WeakValueDictionary

MIB = 1024 * 1024
PROCESSES = 4
# Processor time rather than the clock's, so that a busy machine fails no template.
SECONDS, SECONDS_PER_MIB = 2, 5
MEMORY, MEMORY_PER_MIB = 256 * MIB, 128 * MIB

_OUT_OF_TIME_MEMORY_OR_STACK = {-signal.SIGPROF, -signal.SIGABRT, -signal.SIGSEGV, -signal.SIGBUS}

Answer = TypeVar("Answer")


class OverLimitError(Exception):
    pass


class ProcessLostError(Exception):
    """The process could not start or was ended, through no fault of the template."""


def call(function: Callable[..., Answer], source: str, *arguments: Any, payload_length: int = 0) -> Answer:
    """Returns `function(source, *arguments)`, or raises its TemplateFaultError."""
    mebibytes = payload_length / MIB
    limits = SECONDS + SECONDS_PER_MIB * mebibytes, MEMORY + int(MEMORY_PER_MIB * mebibytes)
    answer: Answer | Exception = _pool_of(os.getpid()).ask(source, (function, (source, *arguments), *limits))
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

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: Any) -> Any:
        try:
            self._pipe.send(request)
            return self._pipe.recv()
        except (EOFError, OSError):
            if (status := self.close()) in _OUT_OF_TIME_MEMORY_OR_STACK:
                raise OverLimitError from None
            raise ProcessLostError(f"it ended with status {status}") from None

    def close(self) -> int:
        self._pipe.close()
        return self._process.wait()


class _Pool:
    def __init__(self) -> None:
        self._idle: list[_Process] = []
        self._places = threading.BoundedSemaphore(PROCESSES)
        self._turns: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def ask(self, source: str, request: Any) -> Any:
        # One process at a time for each template, so that a slow one leaves the rest to the others.
        with self._turns.setdefault(source, threading.Lock()), self._places:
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
            raise ProcessLostError(error.strerror) from None


@cache
def _pool_of(process_id: int) -> _Pool:
    """A forked process must not talk over its parent's pipes."""
    return _Pool()
