"""Prometheus's histograms. The tally task adds each attempt once, and nothing is ever taken out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from deliveries.models import Endpoint
from failures.models import DurationTotal
from failures.tally_sources import ATTEMPT, DELIVERY, durations_of

# The buckets' upper bounds, in seconds.
BOUNDS = {
    ATTEMPT: (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, float("inf")),
    DELIVERY: (0.1, 0.25, 0.5, 1, 2.5, 10, 30, 60, 300, 900, 3600, 6 * 3600, 24 * 3600, float("inf")),
}
_SUM = "milliseconds"
_KEY = ("project_id", "made_by_customer", "kind", "series")

Totals = dict[tuple[Any, ...], Counter[str]]


@dataclass(frozen=True)
class Histogram:
    project: str
    made_by_customer: bool
    kind: str
    # Each bound, with how many took no longer.
    buckets: list[tuple[float, int]]
    seconds: float


def totals_of(attempts: Sequence[Any]) -> Totals:
    endpoints = Endpoint.objects.filter(pk__in={row.endpoint_pk for row in attempts})
    owners = {pk: owner for pk, *owner in endpoints.values_list("pk", "environment__project", "made_by_customer")}
    totals: Totals = defaultdict(Counter)
    for row in attempts:
        for series, milliseconds in durations_of(row):
            counts = totals[*owners[row.endpoint_pk], row.kind, series]
            counts[str(next(bound for bound in BOUNDS[series] if milliseconds / 1000 <= bound))] += 1
            counts[_SUM] += round(milliseconds)
    return totals


def add(totals: Totals) -> None:
    """In the transaction that moves the tallies' marks, whose lock keeps other workers out."""
    for stored in DurationTotal.objects.filter(project__in={key[0] for key in totals}):
        if (key := tuple(getattr(stored, name) for name in _KEY)) in totals:
            totals[key].update(stored.counts)
    DurationTotal.objects.bulk_create(
        [DurationTotal(**dict(zip(_KEY, key, strict=True)), counts=counts) for key, counts in totals.items()],
        update_conflicts=True,
        unique_fields=_KEY,
        update_fields=["counts"],
    )


def histograms(series: str) -> Iterator[Histogram]:
    rows = DurationTotal.objects.filter(series=series).order_by(*_KEY)
    for project, by_customer, kind, counts in rows.values_list("project__slug", "made_by_customer", "kind", "counts"):
        seconds = counts.pop(_SUM) / 1000
        buckets = [(bound, sum(n for top, n in counts.items() if float(top) <= bound)) for bound in BOUNDS[series]]
        yield Histogram(project, by_customer, kind, buckets, seconds)
