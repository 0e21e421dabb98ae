"""Taking up the deliveries of drains that have died."""

import logging
import time
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar

from django.utils import timezone

from capture.core.db import presence
from deliveries.queue import claims, transitions

logger = logging.getLogger(__name__)

# After an outage every drain looks dead and every lease abandoned, and so does a lease whose row was locked for long.
# Their holders get this long to come back.
AMNESTY_SECONDS = 4
LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)

T = TypeVar("T")


class _Suspects(Generic[T]):
    """Remembers since when each has looked abandoned without a break."""

    def __init__(self) -> None:
        self._since: dict[T, float] = {}

    def past_amnesty(self, seen: set[T]) -> list[T]:
        now = time.monotonic()
        self._since = {each: self._since.get(each, now) for each in seen}
        return [each for each, since in self._since.items() if now - since >= AMNESTY_SECONDS]


class Recovery:
    """What one drain has seen of the others since it last connected."""

    def __init__(self, own_number: int) -> None:
        self._own_number = own_number
        self._holders, self._leases = _Suspects[int](), _Suspects[str]()
        # No lease ends before this, since leases are only made longer, and a new one ends well after now.
        self.leases_since = LONG_AGO

    def take_up_abandoned(self) -> None:
        now, oldest = timezone.now(), claims.oldest_leases(self.leases_since)
        self.leases_since = min([now, *oldest.values()])
        others = {holder for holder in oldest if holder is not None and holder != self._own_number}
        dead = self._holders.past_amnesty(presence.absent_among(others))
        # Watched from before they end, so that a frozen worker's amnesty is over by then.
        soon = now + timedelta(seconds=2 * AMNESTY_SECONDS)
        ending = transitions.neglected_leases(soon) if any(end < soon for end in oldest.values()) else set()
        neglected = self._leases.past_amnesty(ending)
        if (dead or neglected) and (count := transitions.recover_abandoned(dead, neglected)):
            logger.warning("Took up %d deliveries whose worker had stopped.", count)
