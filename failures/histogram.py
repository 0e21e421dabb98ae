"""Failures over time. A bucket is a pair of instants, so its count is that of the list between them."""

import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from itertools import pairwise

from django.db.models import Case, Count, When
from django.utils import timezone

from capture.core.db.ids import first_id
from capture.core.filters import in_utc
from failures.filters import RANGES, FailureFilter

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
# The width of a bucket, by the longest period that it serves.
_WIDTHS = {
    HOUR: timedelta(minutes=5),
    12 * HOUR: timedelta(minutes=30),
    DAY: HOUR,
    3 * DAY: 3 * HOUR,
    7 * DAY: 6 * HOUR,
}
_MOST_DAY_BUCKETS = 60


@dataclass(frozen=True)
class Bucket:
    start: datetime
    end: datetime
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def span(self) -> str:
        return f"{in_utc(self.start)}/{in_utc(self.end)}"


def width_for(length: timedelta) -> timedelta:
    widths = (width for longest, width in _WIDTHS.items() if length <= longest)
    return next(widths, DAY * math.ceil(length / DAY / _MOST_DAY_BUCKETS))


def edges(start: datetime, last: datetime, width: timedelta) -> list[datetime]:
    """`start`, then the round times of the viewer's zone up to the first one after `last`. All are in UTC."""
    midnight = datetime.combine(timezone.localdate(start), time(), timezone.get_current_timezone())
    # Adding to a local time moves the wall clock, which keeps days whole. Short buckets keep their real length instead.
    origin = midnight if width > HOUR else midnight.astimezone(UTC)
    found, steps = [start.astimezone(UTC)], 0
    while found[-1] <= last or len(found) == 1:
        steps += 1
        if (edge := (origin + steps * width).astimezone(UTC)) > found[-1]:
            found.append(edge)
    return found


def histogram(failures: FailureFilter, split: str) -> list[Bucket]:
    """`split` is the column whose values key the counts."""
    since, until = failures.period
    events = failures.during(since, until)
    end = until or failures.as_of
    if since is None:
        oldest = events.order_by("pk").values_list("updated_at", flat=True).first()
        since = min(oldest or end - DAY, end - HOUR)
    width = width_for(RANGES.get(failures.range or "") or end - since)
    moments = edges(since, end - timedelta.resolution if until else end, width)
    buckets = [Bucket(start, min(stop, until or stop)) for start, stop in pairwise(moments)]
    position = Case(*(When(pk__lt=first_id("fev", bucket.end), then=n) for n, bucket in enumerate(buckets)))
    for n, key, count in events.annotate(position=position).values_list("position", split).annotate(count=Count("*")):
        buckets[n].counts[key] = count
    return buckets
