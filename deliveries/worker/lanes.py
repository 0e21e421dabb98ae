"""Locking and saving lanes and allowances, which hold how fast all workers may send."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from django.db.models import F, Func, IntegerField, OuterRef, Q, Subquery

from capture.core.db import bulk
from capture.core.db.prepared import GivenTexts, Prepared
from deliveries.models import Allowance, Lane
from deliveries.queue import claims

_LANES = Lane.objects.select_for_update(of=["self"], no_key=True).order_by("pk")
_LANE_IDS = _LANES.values_list("pk")
_FREE_LANE_IDS = _LANE_IDS.select_for_update(no_key=True, skip_locked=True)
_LEASED = claims.LEASED.filter(channel=OuterRef("pk"))
_WITH_LIMITS = Lane.objects.only("window", "slowed_until").annotate(
    in_flight=Subquery(_LEASED.values(count=Func(template="count(*)", output_field=IntegerField()))),
    kind=F("channel__kind"),
    is_throttled=Q(channel__throttle__isnull=False),
    endpoint_id=F("channel__endpoint"),
    paused=F("channel__endpoint__paused"),
    max_in_flight=F("channel__endpoint__max_in_flight"),
    endpoint_rate=F("channel__endpoint__rate_per_second"),
    connection_id=F("channel__connection"),
    connection_deleted_at=F("channel__connection__deleted_at"),
    connection_max_in_flight=F("channel__connection__max_in_flight"),
    connection_rate=F("channel__connection__rate_per_second"),
)
_LIMITS = Prepared(_WITH_LIMITS.filter(pk__in=GivenTexts("ids")))
_ALLOWANCES = Allowance.objects.select_for_update(no_key=True).order_by("pk")
_FREE_ALLOWANCES = _ALLOWANCES.select_for_update(no_key=True, skip_locked=True)
_ALLOWANCE_IDS = Allowance.objects.values_list("pk")


def lock_lanes_with_limits(
    channel_ids: Sequence[str], leases_since: datetime, *, skip_locked: bool = False
) -> dict[str, Any]:
    """Only one worker at a time has a lane's lock, which makes its limits hold across all workers."""
    if skip_locked:
        channel_ids = [pk for (pk,) in bulk.values_among(_FREE_LANE_IDS, channel_ids)]
    else:
        bulk.lock_among(_LANE_IDS, channel_ids)
    # A second statement, since one that has waited for a lock does not see the leases that the lock's holder made.
    return {lane.pk: lane for lane in _LIMITS.objects(ids=channel_ids, since=leases_since)}


def lock_lanes(channel_ids: Iterable[str]) -> dict[str, Lane]:
    return {lane.pk: lane for lane in bulk.objects_among(_LANES, channel_ids)}


def lock_allowances(ids: set[str], *, skip_locked: bool = False) -> dict[str, Allowance]:
    if not ids:
        return {}
    # Even an insert that does nothing waits for whoever has changed the row.
    new = ids - {pk for (pk,) in bulk.values_among(_ALLOWANCE_IDS, ids)}
    bulk.insert([Allowance(pk=pk) for pk in sorted(new)], unless_present=True)
    return {each.pk: each for each in bulk.objects_among(_FREE_ALLOWANCES if skip_locked else _ALLOWANCES, ids)}


@contextmanager
def saving_changes(rows: Collection[Lane] | Collection[Allowance]) -> Iterator[None]:
    """Afterwards, writes those that the block has changed."""
    before = [vars(row).copy() for row in rows]
    yield
    if changed := [row for row, was in zip(rows, before, strict=True) if vars(row) != was]:
        names = [field.attname for field in changed[0]._meta.concrete_fields]
        bulk.update(type(changed[0]), [{name: getattr(row, name) for name in names} for row in changed])
