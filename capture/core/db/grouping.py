"""Letting threads that need the database at the same time share one query or transaction."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from capture.core.db.connecting import OUTAGES, is_lock_timeout

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# A group that takes longer is waiting for a lock, which need not concern the next one.
PATIENCE_SECONDS = 0.05


@dataclass
class _Group(Generic[Item, Answer]):
    items: list[Item] = field(default_factory=list)
    expected: int = 0
    is_complete: threading.Event = field(default_factory=threading.Event)
    answers: Future[Sequence[Answer]] = field(default_factory=Future)


@dataclass(frozen=True)
class _Begun:
    size: int
    ended: threading.Event = field(default_factory=threading.Event)


class Grouping(Generic[Item, Answer]):
    """Items gather into a group while the previous group's work runs, so a lone item never waits.

    `work` deals with all the items or none, and gives an answer for each. It must leave them fit for another try.
    The previous group's callers tend to come back, so a group waits up to `linger_seconds` for each of them.
    """

    def __init__(self, work: Callable[[Sequence[Item]], Sequence[Answer]], linger_seconds: float = 0) -> None:
        self._work, self._linger_seconds = work, linger_seconds
        self._lock = threading.Lock()
        self._gathering: dict[Hashable, _Group[Item, Answer]] = {}
        self._last: dict[Hashable, _Begun] = {}

    def run(self, key: Hashable, item: Item) -> Answer:
        """The item joins only those of the same key, and only a group whose work has yet to begin."""
        with self._lock:
            group = self._gathering.get(key) or self._gathering.setdefault(key, _Group())
            position = len(group.items)
            group.items.append(item)
        if position == 0:
            self._lead(key, group)
        elif position + 1 == group.expected:
            group.is_complete.set()
        try:
            return group.answers.result()[position]
        except Exception as error:
            # After an outage, nobody knows whether the group was stored.
            if len(group.items) == 1 or (isinstance(error, OUTAGES) and not is_lock_timeout(error)):
                raise
        return self._work([item])[0]  # Only the item at fault is refused.

    def _lead(self, key: Hashable, group: _Group[Item, Answer]) -> None:
        if last := self._last.get(key):
            self._gather(group, last)
        with self._lock:
            begun = self._last[key] = _Begun(len(self._gathering.pop(key).items))
        try:
            group.answers.set_result(self._work(group.items))
        except BaseException as error:
            group.answers.set_exception(error)
        begun.ended.set()

    def _gather(self, group: _Group[Item, Answer], last: _Begun) -> None:
        has_overlapped = not last.ended.is_set()
        last.ended.wait(PATIENCE_SECONDS)
        group.expected, seen = last.size + (len(group.items) if has_overlapped else 0), 0
        while self._linger_seconds and seen < len(group.items) < group.expected:
            seen = len(group.items)
            group.is_complete.wait(self._linger_seconds)
