"""The order in which a drain visits channels."""

import zlib
from collections.abc import Iterable
from itertools import islice

# One visit in so many goes to other drains' channels, so that those move while their drain is stuck or full.
VISITS_PER_FAVOUR = 20


class Rotation:
    """The channels that may have due work, longest waiting first.

    With more of them than one claim can visit, a drain prefers its own part. Otherwise every drain would load every
    channel and connect to every host.
    """

    def __init__(self, slot: int, slots: int) -> None:
        self._slot, self._slots = slot, slots
        self._since_favour = 0
        # Ordered sets.
        self._own: dict[str, None] = {}
        self._others: dict[str, None] = {}

    def __len__(self) -> int:
        return len(self._own) + len(self._others)

    def add(self, channel_ids: Iterable[str]) -> None:
        for pk in channel_ids:
            self._part_of(pk)[pk] = None

    def remove(self, channel_ids: Iterable[str]) -> None:
        for pk in channel_ids:
            del self._part_of(pk)[pk]

    def next_to_visit(self, count: int) -> list[str]:
        favours, self._since_favour = divmod(self._since_favour + count, VISITS_PER_FAVOUR)
        others = list(islice(self._others, max(count - len(self._own), favours)))
        return [*islice(self._own, count - len(others)), *others]

    def _part_of(self, channel_id: str) -> dict[str, None]:
        return self._own if zlib.crc32(channel_id.encode()) % self._slots == self._slot else self._others
