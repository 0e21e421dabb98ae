"""Applying filters while a publisher waits. Whatever is not decided quickly here, the worker decides."""

import time

from deliveries.models import Screening
from deliveries.transports.templating import engine, pool, process
from deliveries.transports.transformations import Event

# The processor time for one filter. One that needs more is not tried again for a while.
FILTER_SECONDS = 0.1
REST_SECONDS = 60
# How long a publish waits for its filters: a fixed time, and more for each filter and each MiB that it is given.
PUBLISH_SECONDS, SECONDS_PER_FILTER, SECONDS_PER_MIB = 2, 0.002, 1

_resting_until: dict[str, float] = {}


class Screener:
    """For one publish."""

    def __init__(self) -> None:
        self._seconds_left: float = PUBLISH_SECONDS

    def screen(self, expression: str, event: Event) -> Screening:
        if not expression:
            return Screening.PASSED
        started, length = time.monotonic(), len(event.payload)
        self._seconds_left += SECONDS_PER_FILTER + SECONDS_PER_MIB * length / pool.MIB
        if self._seconds_left <= 0 or started < _resting_until.get(expression, 0):
            return Screening.UNDECIDED
        ticket = pool.Ticket(expression, started + self._seconds_left, FILTER_SECONDS)
        try:
            passed = pool.call(ticket, engine.evaluate, expression, vars(event), payload_length=length)
        except process.OverLimitError:
            _resting_until[expression] = time.monotonic() + REST_SECONDS
            return Screening.UNDECIDED
        except (engine.TemplateFaultError, process.BusyError, process.ProcessLostError):
            return Screening.UNDECIDED
        finally:
            self._seconds_left -= time.monotonic() - started
        return Screening.PASSED if passed else Screening.DROPPED
