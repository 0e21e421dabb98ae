"""Applying filters while a publisher waits. Whatever is not decided quickly here, the worker decides."""

import time

from deliveries.models import Screening
from deliveries.transports.templating import engine, pool, process
from deliveries.transports.transformations import Event, evaluate_quickly

# How long a publish waits for its filters: a fixed time, and more for each filter and each MiB that it is given.
PUBLISH_SECONDS, SECONDS_PER_FILTER, SECONDS_PER_MIB = 2, 0.002, 1


class Screener:
    """For one publish."""

    def __init__(self) -> None:
        self._seconds_left: float = PUBLISH_SECONDS

    def screen(self, expression: str, event: Event) -> Screening:
        if not expression:
            return Screening.PASSED
        started = time.monotonic()
        self._seconds_left += SECONDS_PER_FILTER + SECONDS_PER_MIB * len(event.payload) / pool.MIB
        if self._seconds_left <= 0:
            return Screening.UNDECIDED
        ticket = pool.Ticket(expression, started + self._seconds_left)
        try:
            passed = evaluate_quickly(ticket, engine.evaluate, expression, event)
        except (engine.TemplateFaultError, process.OverLimitError, process.BusyError, process.ProcessLostError):
            passed = None
        self._seconds_left -= time.monotonic() - started
        return Screening.UNDECIDED if passed is None else Screening.PASSED if passed else Screening.DROPPED
