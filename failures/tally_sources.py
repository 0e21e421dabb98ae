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

from django.db.models import F, QuerySet
from django.db.models.functions import Coalesce

from deliveries.models import Attempt, Delivery, LateArrival, Screening
from failures.models import FailureEvent

# Each bin of durations is this much wider than the one before, so a percentile is right to within 5%.
BIN_GROWTH = 1.1
ATTEMPT, DELIVERY = "a", "d"
# Their names, up to eighty years.
_BINS = {series: [f"{series}{number}" for number in range(300)] for series in (ATTEMPT, DELIVERY)}
ACCEPTED, DELIVERED, FAILED, REPAIRED = "accepted", "delivered", "failed", "repaired"

# A row, a time, the name of a count, and what is added to it. Rows are as `Source.read` gives them.
Change = tuple[Any, datetime, str, int]


class Result(NamedTuple):
    at: datetime
    arrived: bool


@dataclass(frozen=True)
class Source:
    rows: QuerySet[Any]
    to_delivery: str
    time_column: str
    changes: Callable[[Sequence[Any]], Iterable[Change]]
    columns: tuple[str, ...] = ()

    def read(self, size: int, **bounds: str) -> list[Any]:
        """Each row has `pk`, `time`, `endpoint_pk`, its channel's `kind`, and this source's `columns`."""
        common = {
            "time": F(self.time_column),
            "endpoint_pk": F(f"{self.to_delivery}endpoint"),
            "kind": F(f"{self.to_delivery}channel__kind"),
        }
        rows = self.rows.filter(**bounds).annotate(**common).order_by("pk")
        return list(rows.values_list("pk", *common, *self.columns, named=True)[:size])


def bin_of(series: str, milliseconds: float) -> str:
    return f"{series}{round(math.log(max(milliseconds, 1), BIN_GROWTH))}"


def percentiles(counts: Counter[str], series: str, *shares: float) -> list[float | None]:
    """In milliseconds."""
    up_to = list(accumulate(map(counts.get, _BINS[series], repeat(0))))
    return [BIN_GROWTH ** bisect_left(up_to, share * up_to[-1]) if up_to[-1] else None for share in shares]


def _of_deliveries(rows: Sequence[Any]) -> Iterator[Change]:
    return ((row, row.time, ACCEPTED, 1) for row in rows if row.screening != Screening.DROPPED)


def durations_of(attempt: Any) -> Iterator[tuple[str, float]]:
    """Each series that it belongs to, with its milliseconds there."""
    if attempt.duration_ms is not None:
        yield ATTEMPT, attempt.duration_ms
    if attempt.succeeded:
        yield DELIVERY, max((attempt.time - attempt.due_at).total_seconds(), 0) * 1000 + (attempt.duration_ms or 0)


def _of_attempts(rows: Sequence[Any]) -> Iterator[Change]:
    for row in rows:
        yield from ((row, row.time, bin_of(*duration), 1) for duration in durations_of(row))
        if row.succeeded:
            yield row, row.time, DELIVERED, 1


def _each_as(name: str) -> Callable[[Sequence[Any]], Iterator[Change]]:
    return lambda rows: ((row, row.time, name, 1) for row in rows)


def _corrections(*, arrived: bool) -> Callable[[Sequence[Any]], Iterator[Change]]:
    """For rows that are results, which another source counts as such: what they undo of earlier results."""

    def changes(rows: Sequence[Any]) -> Iterator[Change]:
        histories = _results_of({row.delivery for row in rows})
        for row in rows:
            result = Result(row.time, arrived)
            if earlier := [each for each in histories[row.delivery] if each < result]:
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
    "deliveries": Source(Delivery.objects.all(), "", "created_at", _of_deliveries, ("screening",)),
    "attempts": Source(_ATTEMPTS, "delivery__", "at", _of_attempts, ("succeeded", "duration_ms", "due_at")),
    "failures": Source(_FAILURES, "delivery__", "updated_at", _each_as(FAILED)),
    "late_arrivals": Source(_LATE, "delivery__", "at", _each_as(DELIVERED)),
    "repairs": Source(_AFTER_RETRIES, "delivery__", "at", _corrections(arrived=True), ("delivery",)),
    "late_repairs": Source(_LATE, "delivery__", "at", _corrections(arrived=True), ("delivery",)),
    "relapses": Source(_FAILURES, "delivery__", "updated_at", _corrections(arrived=False), ("delivery",)),
}
