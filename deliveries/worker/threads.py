"""A pool of threads that grows while calls wait, and shrinks again."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")
IDLE_SECONDS = 10


class Threads(Generic[T]):
    """Calls `work` with each item, on as many threads as it takes, or `refuse` if no more can be started.

    A thread that takes an item fetches one more thread if others are waiting. So quick calls get by with a few threads,
    where the standard library's pool would start one for each call of a burst, and keep them all.
    """

    def __init__(self, work: Callable[[T], None], refuse: Callable[[T], None], on_empty: Callable[[], None]) -> None:
        self._work, self._refuse, self._on_empty = work, refuse, on_empty
        self.waiting: deque[T] = deque()
        self._lock = threading.Lock()
        # Each idle thread waits on its own lock. The latest to become idle is woken first, so that the others can end.
        self._bells: list[threading.Lock] = []
        self._is_one_coming = False

    def add(self, items: Iterable[T]) -> None:
        self.waiting.extend(items)
        self._fetch_one()

    def _fetch_one(self) -> None:
        with self._lock:
            if self._is_one_coming or not self.waiting:
                return
            self._is_one_coming = True
            if self._bells:
                self._bells.pop().release()
                return
        try:
            threading.Thread(target=self._serve, name="sender", daemon=True).start()
        except (RuntimeError, MemoryError):
            self._is_one_coming = False
            for item in self._taken():
                self._refuse(item)

    def _taken(self) -> Iterator[T]:
        with suppress(IndexError):
            while True:
                yield self.waiting.popleft()

    def _serve(self) -> None:
        bell = threading.Lock()
        bell.acquire()
        while True:
            self._is_one_coming = False
            for item in self._taken():
                if self.waiting:
                    self._fetch_one()
                else:
                    self._on_empty()
                self._work(item)
                del item  # It may hold a large payload, which must not stay while the thread is idle.
            if not self._is_woken(bell):
                return

    def _is_woken(self, bell: threading.Lock) -> bool:
        with self._lock:
            self._bells.append(bell)
        if bell.acquire(timeout=IDLE_SECONDS):
            return True
        with self._lock, suppress(ValueError):
            self._bells.remove(bell)
            return False
        return bell.acquire()  # It was rung just as its time ran out.
