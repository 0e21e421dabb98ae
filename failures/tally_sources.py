"""What each row of history adds to the tallies.

A delivery counts once, as delivered or as failed, at the time of its latest result. So a later result also takes the
earlier one out again, and a failure that has arrived since counts as repaired.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, repeat
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.db.models.functions import Coalesce

from deliveries.models import Attempt, Delivery, LateArrival, Screening
from failures.models import FailureEvent

# Each bin of durations is this much wider than the one before, so a percentile is right to within 5%.
BIN_GROWTH = 1.1
ATTEMPT, DELIVERY = "a", "d"
# Their names, up to eighty years.
_BINS = {series: [f"{series}{number}" for number in range(300)] for series in (ATTEMPT, DELIVERY)}
ACCEPTED, DELIVERED, FAILED, REPAIRED = "accepted", "delivered", "failed", "repaired"

# A row, a time, the name of a count, and what is added to it. A row starts with its id, endpoint and channel kind.
Change = tuple[Any, datetime, str, int]


class Result(NamedTuple):
    at: datetime
    arrived: bool


@dataclass(frozen=True)
class Source:
    rows: QuerySet[Any]
    to_delivery: str
    columns: tuple[str, ...]
    changes: Callable[[Sequence[Any]], Iterable[Change]]

    def read(self, size: int, **bounds: str) -> list[Any]:
        place = (f"{self.to_delivery}endpoint", f"{self.to_delivery}channel__kind")
        return list(self.rows.filter(**bounds).order_by("pk").values_list("pk", *place, *self.columns)[:size])


def bin_of(series: str, milliseconds: float) -> str:
    return f"{series}{round(math.log(max(milliseconds, 1), BIN_GROWTH))}"


def percentiles(counts: Counter[str], series: str, *shares: float) -> list[float | None]:
    """In milliseconds."""
    up_to = list(accumulate(map(counts.get, _BINS[series], repeat(0))))
    return [BIN_GROWTH ** bisect_left(up_to, share * up_to[-1]) if up_to[-1] else None for share in shares]


def _of_deliveries(rows: Sequence[Any]) -> Iterator[Change]:
    return ((row, row[3], ACCEPTED, 1) for row in rows if row[4] != Screening.DROPPED)


def durations_of(attempt: Any) -> Iterator[tuple[str, float]]:
    """Each series that it belongs to, with its milliseconds there."""
    at, succeeded, duration_ms, due_at = attempt[3:]
    if duration_ms is not None:
        yield ATTEMPT, duration_ms
    if succeeded:
        yield DELIVERY, max((at - due_at).total_seconds(), 0) * 1000 + (duration_ms or 0)


def _of_attempts(rows: Sequence[Any]) -> Iterator[Change]:
    for row in rows:
        at, succeeded = row[3:5]
        yield from ((row, at, bin_of(*duration), 1) for duration in durations_of(row))
        if succeeded:
            yield row, at, DELIVERED, 1


def _each_as(name: str) -> Callable[[Sequence[Any]], Iterator[Change]]:
    return lambda rows: ((row, row[3], name, 1) for row in rows)


def _corrections(*, arrived: bool) -> Callable[[Sequence[Any]], Iterator[Change]]:
    """For rows that are results, which another source counts as such: what they undo of earlier results."""

    def changes(rows: Sequence[Any]) -> Iterator[Change]:
        histories = _results_of({row[4] for row in rows})
        for row in rows:
            result = Result(row[3], arrived)
            if earlier := [each for each in histories[row[4]] if each < result]:
                yield from ((row, at, name, -1) for at, name in _standing(earlier))
                yield from ((row, at, name, 1) for at, name in _standing([*earlier, result])[1:])

    return changes


def _standing(results: Sequence[Result]) -> list[tuple[datetime, str]]:
    """The counts that a delivery with these results is in. That of its latest result comes first."""
    if not results[-1].arrived:
        return [(results[-1].at, FAILED)]
    failures = [(result.at, REPAIRED) for result in results if not result.arrived]
    return [(results[-1].at, DELIVERED), *failures[-1:]]


def _results_of(delivery_ids: set[str]) -> dict[str, list[Result]]:
    results = defaultdict(list)
    for pk, at in FailureEvent.objects.filter(delivery__in=delivery_ids).values_list("delivery", "updated_at"):
        results[pk].append(Result(at, False))
    for pk, at in Attempt.objects.filter(delivery__in=delivery_ids, succeeded=True).values_list("delivery", "at"):
        results[pk].append(Result(at, True))
    return defaultdict(list, {pk: sorted(found) for pk, found in results.items()})


_FAILURES, _LATE = FailureEvent.objects.all(), LateArrival.objects.all()
_ATTEMPTS = Attempt.objects.annotate(due_at=Coalesce("delivery__send_at", "delivery__created_at"))
_AFTER_RETRIES = Attempt.objects.filter(succeeded=True, delivery__manual_retries__gt=0)

# By the name under which each one's progress is stored.
SOURCES = {
    "deliveries": Source(Delivery.objects.all(), "", ("created_at", "screening"), _of_deliveries),
    "attempts": Source(_ATTEMPTS, "delivery__", ("at", "succeeded", "duration_ms", "due_at"), _of_attempts),
    "failures": Source(_FAILURES, "delivery__", ("updated_at",), _each_as(FAILED)),
    "late_arrivals": Source(_LATE, "delivery__", ("at",), _each_as(DELIVERED)),
    "repairs": Source(_AFTER_RETRIES, "delivery__", ("at", "delivery"), _corrections(arrived=True)),
    "late_repairs": Source(_LATE, "delivery__", ("at", "delivery"), _corrections(arrived=True)),
    "relapses": Source(_FAILURES, "delivery__", ("updated_at", "delivery"), _corrections(arrived=False)),
}
