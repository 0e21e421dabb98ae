"""The process that all quick calls share, many to a round trip, since a round trip costs more than most of them do."""

import threading
import time
from collections.abc import Sequence
from typing import Any

from capture.core.fairness import in_turns
from deliveries.transports.templating.process import BusyError, Call, OverLimitError, Process, ProcessLostError

# In processor time. A slow call is the last of its round trip, and one that goes on for the longer time is ended.
SLOW_SECONDS, LONGEST_SECONDS = 0.003, 0.05
# For so long afterwards, that owner's calls are turned away.
EXCLUDED_SECONDS = 10
MOST_CALLS = 64

TURNED_AWAY = object()


class _Waiter:
    def __init__(self, owner: str, call: Call) -> None:
        self.owner, self.call = owner, call
        self.answer = TURNED_AWAY
        self.is_done = False
        # Rung when it is done, or has become the first in line.
        self.bell = threading.Lock()
        self.bell.acquire()


class SharedProcess:
    """The first in line makes the round trip for all who are waiting by then, so a lone call waits for nothing."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._lock = threading.Lock()
        self._line: list[_Waiter] = []
        self._excluded_until: dict[str, float] = {}

    def ask(self, owner: str, call: Call, give_up_at: float) -> Any:
        """Whatever goes wrong with the process, the answer is TURNED_AWAY, so that no call fails through another."""
        function, arguments, seconds, memory_bytes = call
        waiter = _Waiter(owner, (function, arguments, min(seconds, LONGEST_SECONDS), memory_bytes))
        with self._lock:
            if (now := time.monotonic()) < self._excluded_until.get(owner, 0):
                return TURNED_AWAY
            self._line.append(waiter)
            is_first = len(self._line) == 1
        if not (is_first or waiter.bell.acquire(timeout=max(give_up_at - now, 0))):
            self._give_up(waiter)
        if not waiter.is_done:
            self._lead()
        return waiter.answer

    def _give_up(self, waiter: _Waiter) -> None:
        with self._lock:
            if not (waiter.is_done or self._line[0] is waiter):
                self._line.remove(waiter)
                raise BusyError

    def _lead(self) -> None:
        group = self._line[:MOST_CALLS]
        try:
            self._answer(group)
        finally:
            with self._lock:
                now, behind = time.monotonic(), self._line[1:]
                for waiter in behind:
                    if waiter.answer is not TURNED_AWAY or now < self._excluded_until.get(waiter.owner, 0):
                        waiter.is_done = True
                        waiter.bell.release()
                self._line = in_turns((each for each in behind if not each.is_done), lambda each: each.owner)
                if self._line:
                    self._line[0].bell.release()

    def _answer(self, group: Sequence[_Waiter]) -> None:
        # It is kept only after a whole round trip, or a later one could read this one's answers.
        process, self._process = self._process, None
        try:
            process = process or Process()
            answers, was_slow = process.ask([waiter.call for waiter in group], SLOW_SECONDS)
        except (OverLimitError, ProcessLostError):
            if process:
                self._exclude(group[process.ended_at].owner)
            return
        self._process = process
        for waiter, answer in zip(group, answers, strict=False):
            waiter.answer = answer
        if was_slow:
            self._exclude(group[len(answers) - 1].owner)

    def _exclude(self, owner: str) -> None:
        now = time.monotonic()
        others = {other: until for other, until in self._excluded_until.items() if until > now}
        self._excluded_until = others | {owner: now + EXCLUDED_SECONDS}
