"""Counts deliveries, attempts and failures into tallies as they come, and reads those back for the Metrics page."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import QuerySet, TextField, Value
from django.db.models.functions import Cast
from django.utils import timezone
from django_q.tasks import async_task

from capture.core.tasks import TASK_SECONDS
from deliveries.models import Endpoint
from failures import durations
from failures.models import Tally, TallyMark
from failures.tally_ranges import Key, Range, Tallies, floor
from failures.tally_sources import SOURCES, Change

BATCH = 10_000
ENDPOINTS_SUMMED = 100
STORED_AT_ONCE = 500
SETTLING = timedelta(seconds=30)
KEPT = {Tally.Grain.HOUR: timedelta(days=2), Tally.Grain.DAY: timedelta(days=32)}


def _add(changes: Iterable[Change], hours: Tallies) -> None:
    start = end = datetime.min.replace(tzinfo=UTC)
    for row, at, name, amount in changes:
        if not start <= at < end:  # Most are of the same hour as the one before.
            start = floor(at, Tally.Grain.HOUR)
            end = start + timedelta(hours=1)
        hours[start, row.endpoint_pk, row.kind][name] += amount


def count_new_history() -> None:
    """The scheduled task."""
    ends_at = time.monotonic() + TASK_SECONDS
    for _ in _steps(SETTLING):
        if time.monotonic() > ends_at:
            async_task(count_new_history)
            return
    for grain, kept in KEPT.items():
        Tally.objects.filter(grain=grain, start__lt=timezone.now() - kept).delete()


def count_everything() -> None:
    """For when nothing else is writing, so that there is nothing to wait for."""
    _count_a_batch(timedelta(0))
    for _ in _steps(timedelta(0)):
        pass


def _steps(settling: timedelta) -> Iterator[None]:
    while _count_a_batch(settling):
        yield
    yield from _sum_ranges()


def _count_a_batch(settling: timedelta) -> bool:
    """Returns whether there is more."""
    hours: Tallies = defaultdict(Counter)
    TallyMark.objects.bulk_create([TallyMark(table=name) for name in SOURCES], ignore_conflicts=True)
    marks, now = list(TallyMark.objects.order_by("pk")), timezone.now()
    before = [mark.counted for mark in marks]
    for mark in marks:
        source = SOURCES[mark.table]
        if mark.looked_at is None or now - mark.looked_at >= settling:
            newest = source.rows.model.objects.order_by("-pk").values_list("pk", flat=True).first()
            mark.settled, mark.newest, mark.looked_at = mark.newest, str(newest or mark.newest), now
        rows = source.read(BATCH, pk__gt=mark.counted, pk__lte=mark.settled)
        _add(source.changes(rows), hours)
        if mark.table == "attempts":
            totals = durations.totals_of(rows)
        mark.counted = str(rows[-1].pk) if len(rows) == BATCH else mark.settled

    with transaction.atomic():
        # Reading needed no lock. If another worker has counted these rows meanwhile, its count stands.
        if _lock_marks() != before:
            return False
        TallyMark.objects.bulk_update(marks, ["counted", "settled", "newest", "looked_at"])
        for grain, kept in KEPT.items():
            _store(grain, _coarsened(hours, grain, now - kept))
        for each in Range.all_stored():
            _store(each.name, each.summed(hours.items()), only_existing=True)
        durations.add(totals)
    return before != [mark.counted for mark in marks]


def _lock_marks() -> list[str]:
    """Every write of a tally holds this lock. Returns how far each table has been counted."""
    return list(TallyMark.objects.select_for_update().order_by("pk").values_list("counted", flat=True))


def _coarsened(hours: Tallies, grain: Tally.Grain, since: datetime) -> Tallies:
    tallies: Tallies = defaultdict(Counter)
    for (hour, endpoint_id, kind), counts in hours.items():
        if hour >= since:
            tallies[floor(hour, grain), endpoint_id, kind].update(counts)
    return tallies


def _store(grain: Tally.Grain, tallies: Tallies, *, only_existing: bool = False) -> None:
    """A few at a time, since PostgreSQL ends a transaction that waits too long for its next statement."""
    left = iter(tallies.items())
    while some := dict(islice(left, STORED_AT_ONCE)):
        _store_at_once(grain, some, only_existing=only_existing)


def _store_at_once(grain: Tally.Grain, tallies: Tallies, *, only_existing: bool) -> None:
    starts, endpoint_ids = {key[0] for key in tallies}, {key[1] for key in tallies}
    stored = dict(_decoded(_rows(Tally.objects.filter(grain=grain, start__in=starts, endpoint__in=endpoint_ids))))
    changed = []
    for key, counts in tallies.items():
        if key in stored or not only_existing:
            counts.update(stored.get(key))
            changed.append(Tally(grain=grain, start=key[0], endpoint_id=key[1], kind=key[2], counts=counts))
    unique = ["grain", "start", "endpoint", "kind"]
    Tally.objects.bulk_create(changed, update_conflicts=True, unique_fields=unique, update_fields=["counts"])


def _sum_ranges() -> Iterator[None]:
    """Makes the sums that are missing, a step at a time. All of a range's are, once its start has moved on."""
    for each in Range.all_at(timezone.now()):
        Tally.objects.filter(grain=each.name, start__lt=each.start).delete()
        endpoint_ids = list(each.unsummed().values_list("endpoint", flat=True).distinct())
        for n in range(0, len(endpoint_ids), ENDPOINTS_SUMMED):
            with transaction.atomic():
                _lock_marks()
                parts = each.unsummed().filter(endpoint__in=endpoint_ids[n : n + ENDPOINTS_SUMMED])
                _store(each.name, each.summed(_decoded(_rows(parts))))
            yield


def _rows(tallies: QuerySet[Tally]) -> QuerySet[Tally, Any]:
    return tallies.values_list("start", "endpoint", "kind", Cast("counts", TextField()))


def _decoded(rows: Iterable[Any]) -> Iterator[tuple[Key, dict[str, int]]]:
    # msgspec reads them several times faster than the field would.
    return (((start, endpoint_id, kind), msgspec.json.decode(counts)) for start, endpoint_id, kind, counts in rows)


def read(shown: Range, endpoints: QuerySet[Endpoint]) -> tuple[Tallies, bool]:
    """The range's sums with what is not counted yet, and whether that was all of it."""
    # Stored first, so that a batch which is counted in between is missed for a moment rather than counted twice.
    # In one query, for the same reason.
    sums, parts = (
        _rows(each.filter(endpoint__in=endpoints)).annotate(is_sum=Value(is_sum))
        for each, is_sum in ((shown.sums(), True), (shown.unsummed(), False))
    )
    stored = list(sums.union(parts, all=True))
    marks = dict(TallyMark.objects.values_list("table", "counted"))
    hours: Tallies = defaultdict(Counter)
    is_complete = True
    for name, source in SOURCES.items():
        rows = source.read(BATCH, pk__gt=marks.get(name, "0"))
        endpoint_ids = set(endpoints.filter(pk__in={row.endpoint_pk for row in rows}).values_list("pk", flat=True))
        _add(source.changes([row for row in rows if row.endpoint_pk in endpoint_ids]), hours)
        is_complete &= len(rows) < BATCH
    tallies = shown.summed([*_decoded(row for *row, is_sum in stored if not is_sum), *hours.items()])
    for key, counts in _decoded(row for *row, is_sum in stored if is_sum):
        tallies[key].update(counts)
    return tallies, is_complete
