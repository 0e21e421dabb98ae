"""The ranges of the Metrics page. Each has its own sums, so that the page reads one row for an endpoint, not thirty."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, QuerySet

from failures.models import Tally
from failures.tally_sources import ACCEPTED, DELIVERED, FAILED, REPAIRED

Key = tuple[datetime, str, str]  # A tally's start, its endpoint's id, and its channel kind.
Tallies = dict[Key, Counter[str]]

# A sum also has these for each of its hours or days, under names such as "failed@3".
CHARTED = (ACCEPTED, DELIVERED, FAILED, REPAIRED)
# The grain of each range's parts, how long one of those is, and how many it has.
_PARTS = {
    Tally.Grain.LAST_DAY: (Tally.Grain.HOUR, timedelta(hours=1), 24),
    Tally.Grain.LAST_WEEK: (Tally.Grain.DAY, timedelta(days=1), 7),
    Tally.Grain.LAST_MONTH: (Tally.Grain.DAY, timedelta(days=1), 30),
}


def floor(moment: datetime, grain: Tally.Grain) -> datetime:
    return moment.replace(hour=0 if grain == Tally.Grain.DAY else moment.hour, minute=0, second=0, microsecond=0)


@dataclass(frozen=True)
class Range:
    name: Tally.Grain
    start: datetime
    grain: Tally.Grain
    width: timedelta
    count: int

    @classmethod
    def at(cls, name: Tally.Grain, now: datetime) -> "Range":
        grain, width, count = _PARTS[name]
        return cls(name, floor(now, grain) - (count - 1) * width, grain, width, count)

    @classmethod
    def all_at(cls, now: datetime) -> list["Range"]:
        return [cls.at(name, now) for name in _PARTS]

    @classmethod
    def all_stored(cls) -> Iterator["Range"]:
        """Whatever this host's clock says, since another's may differ."""
        for name, parts in _PARTS.items():
            for start in Tally.objects.filter(grain=name).values_list("start", flat=True).distinct():
                yield cls(name, start, *parts)

    def sums(self) -> QuerySet[Tally]:
        return Tally.objects.filter(grain=self.name, start=self.start)

    def unsummed(self) -> QuerySet[Tally]:
        """The hours or days of the endpoints and kinds that have no sum yet."""
        has_sum = Exists(self.sums().filter(endpoint=OuterRef("endpoint"), kind=OuterRef("kind")))
        return Tally.objects.filter(~has_sum, grain=self.grain, start__gte=self.start)

    def summed(self, parts: Iterable[tuple[Key, Mapping[str, int]]]) -> Tallies:
        sums: Tallies = defaultdict(Counter)
        for (start, endpoint_id, kind), counts in parts:
            if (number := (start - self.start) // self.width) >= 0:
                total = sums[self.start, endpoint_id, kind]
                total.update(counts)
                total.update({f"{name}@{number}": counts[name] for name in CHARTED if name in counts})
        return sums

    def over_time(self, total: Counter[str]) -> Iterator[tuple[datetime, datetime, dict[str, int]]]:
        """The start, the end and the charted counts of each hour or day."""
        for number in range(self.count):
            start = self.start + number * self.width
            yield start, start + self.width, {name: total[f"{name}@{number}"] for name in CHARTED}
