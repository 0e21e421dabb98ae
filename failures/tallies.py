"""Counts deliveries, attempts and failures into tallies as they come, and reads those back for the Metrics page."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone
from django_q.tasks import async_task

from capture.core.tasks import TASK_SECONDS
from deliveries.models import Endpoint
from failures import durations
from failures.models import Tally, TallyMark
from failures.tally_sources import SOURCES, Change

BATCH = 10_000
SETTLING = timedelta(seconds=30)
KEPT = {Tally.Grain.HOUR: timedelta(days=2), Tally.Grain.DAY: timedelta(days=32)}

Key = tuple[datetime, str, str]  # The start of an hour or a day, an endpoint's id, and a channel kind.
Tallies = dict[Key, Counter[str]]


def _add(changes: Iterable[Change], hours: Tallies) -> None:
    for row, at, name, amount in changes:
        hours[floor(at, Tally.Grain.HOUR), row[1], row[2]][name] += amount


def floor(moment: datetime, grain: Tally.Grain) -> datetime:
    return moment.replace(hour=0 if grain == Tally.Grain.DAY else moment.hour, minute=0, second=0, microsecond=0)


def count_new_history() -> None:
    """The scheduled task."""
    ends_at = time.monotonic() + TASK_SECONDS
    while _count_a_batch(SETTLING):
        if time.monotonic() > ends_at:
            async_task(count_new_history)
            return
    for grain, kept in KEPT.items():
        Tally.objects.filter(grain=grain, start__lt=timezone.now() - kept).delete()


def count_everything() -> None:
    """For when nothing else is writing, so that there is nothing to wait for."""
    _count_a_batch(timedelta(0))
    while _count_a_batch(timedelta(0)):
        pass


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
        mark.counted = str(rows[-1][0]) if len(rows) == BATCH else mark.settled

    with transaction.atomic():
        # Reading needed no lock. If another worker has counted these rows meanwhile, its count stands.
        if list(TallyMark.objects.select_for_update().order_by("pk").values_list("counted", flat=True)) != before:
            return False
        TallyMark.objects.bulk_update(marks, ["counted", "settled", "newest", "looked_at"])
        for grain in Tally.Grain:
            _store(grain, _coarsened(hours, grain, now - KEPT[grain]))
        durations.add(totals)
    return before != [mark.counted for mark in marks]


def _coarsened(hours: Tallies, grain: Tally.Grain, since: datetime) -> Tallies:
    tallies: Tallies = defaultdict(Counter)
    for (hour, endpoint_id, kind), counts in hours.items():
        if hour >= since:
            tallies[floor(hour, grain), endpoint_id, kind].update(counts)
    return tallies


def _store(grain: Tally.Grain, tallies: Tallies) -> None:
    starts, endpoint_ids = {key[0] for key in tallies}, {key[1] for key in tallies}
    for key, counts in _stored(Q(grain=grain, start__in=starts, endpoint__in=endpoint_ids)):
        if key in tallies:
            tallies[key].update(counts)
    Tally.objects.bulk_create(
        [Tally(grain=grain, start=key[0], endpoint_id=key[1], kind=key[2], counts=c) for key, c in tallies.items()],
        update_conflicts=True,
        unique_fields=["grain", "start", "endpoint", "kind"],
        update_fields=["counts"],
    )


def _stored(condition: Q) -> Iterator[tuple[Key, dict[str, int]]]:
    rows = Tally.objects.filter(condition).values_list("start", "endpoint", "kind", Cast("counts", TextField()))
    # A month of them is megabytes of JSON, which msgspec reads several times faster than the field would.
    return (((start, endpoint_id, kind), msgspec.json.decode(counts)) for start, endpoint_id, kind, counts in rows)


def read(grain: Tally.Grain, since: datetime, endpoints: QuerySet[Endpoint]) -> tuple[list[tuple[Key, Any]], bool]:
    """The stored tallies with what is not counted yet, and whether that was all of it."""
    # Stored first, so that a batch which is counted in between is missed for a moment rather than counted twice.
    stored = list(_stored(Q(grain=grain, start__gte=since, endpoint__in=endpoints)))
    marks = dict(TallyMark.objects.values_list("table", "counted"))
    hours: Tallies = defaultdict(Counter)
    is_complete = True
    for name, source in SOURCES.items():
        rows = source.read(BATCH, pk__gt=marks.get(name, "0"))
        endpoint_ids = set(endpoints.filter(pk__in={row[1] for row in rows}).values_list("pk", flat=True))
        _add(source.changes([row for row in rows if row[1] in endpoint_ids]), hours)
        is_complete &= len(rows) < BATCH
    return [*stored, *_coarsened(hours, grain, since).items()], is_complete
