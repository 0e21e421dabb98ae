"""Limits that several channels share, and sharing out what they allow."""

import heapq
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from deliveries.models import Allowance, Channel, Pace, Priority
from deliveries.queue import claims
from deliveries.transports.kinds import KINDS
from deliveries.worker.lanes import lock_allowances, lock_lanes_with_limits, saving_changes

# Unused rate is saved up: an endpoint's or a connection's for a second, but a job's only between two claims.
PACE_LEEWAY_SECONDS = 0.25


def allowed_by(spent: Allowance | Pace, rate: float, now: datetime) -> int:
    return max(int((now - _paced_from(spent, rate, now)).total_seconds() * rate + 0.001), 0)


def spend(spent: Allowance | Pace, rate: float, sends: int, now: datetime) -> None:
    spent.paced_until = _paced_from(spent, rate, now) + timedelta(seconds=sends / rate)


def _paced_from(spent: Allowance | Pace, rate: float, now: datetime) -> datetime:
    saved = 1 / rate + PACE_LEEWAY_SECONDS if isinstance(spent, Pace) else max(1, 1 / rate)
    earliest = now - timedelta(seconds=saved)
    return max(spent.paced_until or earliest, earliest)


def share_out(rooms: Mapping[str, int], held: Mapping[str, int], places: int, *, reserve: bool = True) -> Counter[str]:
    """Give each place to the channel that holds the fewest. With `reserve`, one that holds none always gets one."""
    shares = Counter[str]()
    neediest = [(held.get(pk, 0), order, pk) for order, (pk, room) in enumerate(rooms.items()) if room]
    heapq.heapify(neediest)
    while neediest and (places > 0 or (reserve and neediest[0][0] == 0)):
        count, order, pk = heapq.heappop(neediest)
        shares[pk] += 1
        places -= 1
        if shares[pk] < rooms[pk]:
            heapq.heappush(neediest, (count + 1, order, pk))
    return shares


@dataclass
class _Limit:
    rate: float | None
    max_in_flight: int | None = None
    channel_ids: list[str] = field(default_factory=list)


def _limits_on(lane: Any) -> Iterator[tuple[str, _Limit]]:
    if lane.connection_deleted_at:  # Its deliveries fail without a send, and should do so at once.
        return
    kind = KINDS[lane.kind]
    if kind.rate_per_second:
        yield lane.pk, _Limit(kind.rate_per_second)
    if lane.endpoint_rate:
        yield lane.endpoint_id, _Limit(lane.endpoint_rate)
    if kind.connection.is_shared:
        yield lane.connection_id, _Limit(lane.connection_rate, lane.connection_max_in_flight)


class Limits:
    """The limits on some channels. It locks their lanes and allowances, and leaves out a channel that it skips."""

    def __init__(self, channel_ids: Sequence[str], leases_since: datetime, *, skip_locked: bool = False) -> None:
        self._leases_since = leases_since
        lanes = lock_lanes_with_limits(channel_ids, leases_since, skip_locked=skip_locked)
        own = {pk: dict(_limits_on(lanes[pk])) for pk in channel_ids if pk in lanes}
        self._spent = lock_allowances(set().union(*own.values()), skip_locked=skip_locked)
        self._lanes = {pk: lanes[pk] for pk in own if own[pk].keys() <= self._spent.keys()}
        self.throttled = {pk for pk, lane in self._lanes.items() if lane.is_throttled}
        self._limits: dict[str, _Limit] = {}
        for pk in self._lanes:
            for owner_id, limit in own[pk].items():
                self._limits.setdefault(owner_id, limit).channel_ids.append(pk)
        now = timezone.now()
        # By channel, a recent refusal of its login. Deliveries get it again without a send, and are retried as usual.
        self.standing_refusals: dict[str, str] = {}
        for owner_id, limit in self._limits.items():
            if refusal := self._spent[owner_id].standing_refusal(now):
                self.standing_refusals |= dict.fromkeys(limit.channel_ids, refusal)
            elif self._spent[owner_id].refused_since:
                limit.max_in_flight = 1

    @property
    def rationed(self) -> set[str]:
        """The channels that may have to leave sends to others."""
        return {pk for each in self._limits.values() if each.rate or each.max_in_flight for pk in each.channel_ids}

    def last_priority(self, channel_id: str, now: datetime) -> Priority:
        """Only test sends go to a channel that is paused or has asked to slow down."""
        lane = self._lanes[channel_id]
        slowed = (each.slowed_until for each in (lane, self._spent.get(lane.connection_id)) if each)
        return Priority.TEST if lane.paused or any(until and until > now for until in slowed) else Priority.LIVE

    def rooms(self, now: datetime) -> dict[str, int]:
        """How many sends each channel may start."""
        rooms = {pk: max(min(ln.window, ln.max_in_flight) - ln.in_flight, 0) for pk, ln in self._lanes.items()}
        share_places = any(each.max_in_flight for each in self._limits.values())
        in_flight = claims.leases_by_channel(self._leases_since) if share_places else {}
        for owner_id, limit in self._limits.items():
            if limit.rate:
                rooms |= self._split(rooms, limit, {}, allowed_by(self._spent[owner_id], limit.rate, now))
            if limit.max_in_flight:
                sending = Channel.objects.filter(connection=owner_id, pk__in=list(in_flight))
                used = sum(in_flight[pk] for pk in sending.values_list("pk", flat=True))
                rooms |= self._split(rooms, limit, in_flight, limit.max_in_flight - used)
        return rooms

    def _split(self, rooms: Mapping[str, int], limit: _Limit, held: Mapping[str, int], sends: int) -> dict[str, int]:
        # In a random order, so that no channel always gets the odd one.
        shuffled = random.sample(limit.channel_ids, len(limit.channel_ids))
        shares = share_out({pk: rooms[pk] for pk in shuffled}, held, sends, reserve=False)
        return {pk: shares[pk] for pk in shuffled}

    def spend(self, taken: Counter[str], now: datetime) -> None:
        with saving_changes(self._spent.values()):
            for owner_id, limit in self._limits.items():
                if limit.rate and (sends := sum(taken[pk] for pk in limit.channel_ids)):
                    spend(self._spent[owner_id], limit.rate, sends, now)
