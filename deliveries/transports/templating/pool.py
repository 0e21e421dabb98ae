"""Calling into rendering processes: the shared one for quick calls, and one at a time of the others for the rest."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from deliveries.transports.templating.process import BusyError, Call, Process
from deliveries.transports.templating.sharing import TURNED_AWAY, SharedProcess

MIB = 1024 * 1024
# Beside the shared one.
PROCESSES = 4
LONGEST_SHARED_PAYLOAD = 32 * 1024
# Processor time rather than the clock's, so that a busy machine fails no template.
SECONDS, SECONDS_PER_MIB = 2, 5
MEMORY, MEMORY_PER_MIB = 256 * MIB, 128 * MIB

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Ticket:
    """An owner's slow calls get one process at a time, so that they leave the rest to the others."""

    owner: str
    # By `time.monotonic`.
    give_up_at: float
    # Less processor time than the usual.
    seconds: float | None = None


def call(ticket: Ticket, function: Callable[..., Answer], *arguments: Any, payload_length: int = 0) -> Answer:
    """Returns what the function does, or raises its TemplateFaultError."""
    mebibytes = payload_length / MIB
    limits = (ticket.seconds or SECONDS) + SECONDS_PER_MIB * mebibytes, MEMORY + int(MEMORY_PER_MIB * mebibytes)
    request, pool = (function, arguments, *limits), _pool_of(os.getpid())
    answer: Answer | Exception = pool.ask(ticket, request, may_share=payload_length <= LONGEST_SHARED_PAYLOAD)
    if isinstance(answer, Exception):
        raise answer
    return answer


class _Pool:
    def __init__(self) -> None:
        self._shared = SharedProcess()
        self._idle: list[Process] = []
        self._places = threading.BoundedSemaphore(PROCESSES)
        self._owners: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def ask(self, ticket: Ticket, request: Call, *, may_share: bool) -> Any:
        answer = self._shared.ask(ticket.owner, request, ticket.give_up_at) if may_share else TURNED_AWAY
        return self._ask_alone(ticket, request) if answer is TURNED_AWAY else answer

    def _ask_alone(self, ticket: Ticket, request: Call) -> Any:
        with _held(self._owners.setdefault(ticket.owner, threading.Lock()), ticket), _held(self._places, ticket):
            process = self._take()
            [answer], _ = process.ask([request])
            self._idle.append(process)
            return answer

    def _take(self) -> Process:
        with suppress(IndexError):
            while not (process := self._idle.pop()).is_alive:
                process.close()
            return process
        return Process()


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
