"""Choosing what to send next, so that every channel gets its turn."""

import random
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from capture.core.db.connecting import OUTAGES, batched, is_lock_timeout
from deliveries.models import Pace, Priority
from deliveries.queue import claims, transitions
from deliveries.queue.claims import Due, Share
from deliveries.queue.throttling.candidates import unruled_among
from deliveries.queue.transitions import Report
from deliveries.queue.waking import QUIET_SECONDS, poll_seconds
from deliveries.worker import limits, recording
from deliveries.worker.faults import is_own_fault
from deliveries.worker.loading import Claimed, Loader
from deliveries.worker.recovery import LONG_AGO
from deliveries.worker.rotation import Rotation
from deliveries.worker.senders import Senders

# Looking for channels with due work may take at most about a tenth of a drain's time.
SCAN_REST_FACTOR = 10
# A claim costs as much as ten sends. So the more a drain has lately claimed, the longer it lets new work gather.
GATHER_SECONDS_EACH, LONGEST_GATHER = 0.005, 0.15
# After a lock timeout, claims skip locked channels for this long. At other times, waiting for the lock is faster.
SKIP_LOCKED_SECONDS = 5


class _Claim(NamedTuple):
    due: list[Due]
    # The channels that lacked only a free thread, or memory.
    unserved: list[str]
    # The channels that had less work than they could have sent.
    emptied: set[str]
    # By channel, the refusal of a login that is not to be tried again yet.
    standing_refusals: dict[str, str]


class Claimer:
    """Visits the channels that may have due work in rotation."""

    def __init__(self, slot: int = 0, slots: int = 1) -> None:
        # Marks its leases.
        self.number = secrets.randbits(31)
        # No lease ends before this. `Recovery` keeps it up to date.
        self.leases_since = LONG_AGO
        # By channel, the due time from which a claim looks. Anything queued with an earlier time waits for a scan.
        self._starts: dict[str, datetime | None] = {}
        self._rotation = Rotation(slot, slots)
        self._with_paced_work: set[str] = set()
        self._rationed: set[str] = set()
        self._emptied: set[str] = set()
        self._loader = Loader()
        # Whether a claim broke off, perhaps after it had leased deliveries.
        self._may_have_strays = False
        self._skip_locked_until = 0.0
        self._has_news, self._claimed_since_scan = True, 0
        self._may_scan_at = self._must_scan_at = self._may_heed_news_at = 0.0
        # Whether claiming again at once could find more.
        self.has_more = False
        # The channels whose deliveries the last claim left for their throttle to rule on.
        self.unruled: set[str] = set()

    def expect_new_work(self) -> bool:
        """Returns False if it was expecting some already."""
        had_news, self._has_news = self._has_news, True
        return not had_news

    def expect_room(self, recorded: Sequence[Report]) -> None:
        """Visit these channels again. If one shares a limit, scan too, or the quickest channel would take it all."""
        self._rotation.add(each.delivery.channel_id for each in recorded if self._may_leave_work(each))
        if any(each.delivery.channel_id in self._rationed for each in recorded):
            self._must_scan_at = 0.0

    def _may_leave_work(self, report: Report) -> bool:
        delivery = report.delivery
        holds_others_up = delivery.session_id or delivery.supersedes_digest
        return bool(holds_others_up or delivery.channel_id not in self._emptied or report.outcome.cause)

    @property
    def seconds_until_scan(self) -> float:
        due_at = min(self._must_scan_at, self._may_heed_news_at) if self._has_news else self._must_scan_at
        return max(due_at, self._may_scan_at) - time.monotonic()

    def claim(self, senders: Senders) -> Claimed:
        self._put_back_strays(senders)
        self._scan()
        visited = self._rotation.next_to_visit(senders.all_free)
        self.has_more, self.unruled = False, set()
        if not visited:
            return []
        try:
            return self._visit(visited, senders)
        except Exception as error:
            if not is_lock_timeout(error) or self._skips_locked:
                raise
            self._skip_locked_until, self.has_more = time.monotonic() + SKIP_LOCKED_SECONDS, True
            return []

    def record_and_claim_next(self, report: Report, senders: Senders) -> Claimed | None:
        """In one transaction, since a session's next send waits for both. None means: record it the usual way.

        Only when no other channel waits for its turn or shares a limit, so the claim needs no further lock.
        """
        channel_id = report.delivery.channel_id
        if not report.delivery.session_id or self._rotation or channel_id in self._rationed:
            return None
        self._rotation.add([channel_id])
        try:
            return self._visit([channel_id], senders, to_record=[report])
        except Exception as error:
            if is_lock_timeout(error) or is_own_fault(error):
                return None
            raise

    def _visit(self, visited: Sequence[str], senders: Senders, to_record: Sequence[Report] = ()) -> Claimed:
        try:
            with batched():
                with transaction.atomic():
                    if to_record:
                        recording.write(to_record)
                    claim = self._claim(visited, senders)
                # After the commit, since the other drains are waiting for these lanes.
                claimed = self._loader.load(claim.due) if claim.due else []
        except Exception:
            self._may_have_strays = True
            with suppress(*OUTAGES):
                self._put_back_strays(senders)
            raise
        self._rotation.remove(visited)
        self._rotation.add(claim.unserved)
        self._claimed_since_scan += len(claimed)
        self._emptied.difference_update(visited)
        self._emptied |= claim.emptied
        self.has_more = bool(self._rotation) and len(claim.unserved) < len(visited)
        for delivery, _ in claimed:
            delivery.standing_refusal = claim.standing_refusals.get(delivery.channel_id, "")
        return claimed

    @property
    def _skips_locked(self) -> bool:
        return time.monotonic() < self._skip_locked_until

    def _put_back_strays(self, senders: Senders) -> None:
        if self._may_have_strays:
            transitions.put_back(self.number, sending=senders.delivery_ids())
            self._may_have_strays = False

    def _scan(self) -> None:
        if self.seconds_until_scan > 0:
            return
        started, had_news, self._has_news = time.monotonic(), self._has_news, False
        found = claims.channels_with_due_work(timezone.now())
        self._rotation.add(found)
        self._with_paced_work = {pk for pk, waiting in found.items() if waiting.has_paced_work}
        self._starts = {pk: waiting.live_since for pk, waiting in found.items()}
        took = time.monotonic() - started
        # With nothing else to do, a drain that rested would only add to the next message's wait.
        self._may_scan_at = started + (took * SCAN_REST_FACTOR if len(self._rotation) > 1 else 0)
        self._must_scan_at = started + max(poll_seconds(), took * SCAN_REST_FACTOR)
        if had_news:
            gather = min(QUIET_SECONDS + GATHER_SECONDS_EACH * self._claimed_since_scan, LONGEST_GATHER)
            self._must_scan_at = self._may_heed_news_at = started + gather
        self._claimed_since_scan = 0

    def _claim(self, channel_ids: Sequence[str], senders: Senders) -> _Claim:
        bounds, memory = limits.Limits(channel_ids, self.leases_since, skip_locked=self._skips_locked), senders.memory()
        self._rationed |= bounds.rationed
        now = timezone.now()
        rooms = bounds.rooms(now)
        shares = limits.share_out(rooms, senders.by_channel(), senders.shared_free)

        def admit(found: list[Due]) -> list[Due]:
            left = unruled_among([each.id for each in found if each.channel_id in bounds.throttled])
            self.unruled |= {each.channel_id for each in found if each.id in left}
            return memory.admit([each for each in found if each.id not in left])

        wanted = [Share(pk, size, bounds.last_priority(pk, now), self._starts.get(pk)) for pk, size in shares.items()]
        found = claims.lock_due_deliveries(wanted, now) if wanted else []
        self._starts |= {each.channel_id: each.live_since for each in reversed(found) if each.live_since}
        due = admit(found)
        if paced := [pk for pk, _, last, _ in wanted if last > Priority.TEST and pk in self._with_paced_work]:
            due += _lock_paced(Counter({pk: shares[pk] for pk in paced}) - _by_channel(due), admit, now)
        transitions.start([each.id for each in due], self.number)

        bounds.spend(taken := _by_channel(due), now)
        unserved = [pk for pk, room in rooms.items() if taken[pk] == shares[pk] < room or pk in memory.turned_away]
        emptied = {pk for pk, share in shares.items() if taken[pk] < share} - memory.turned_away
        # Those that got nothing come first next time.
        return _Claim(due, sorted(unserved, key=taken.__contains__), emptied, bounds.standing_refusals)


def _by_channel(due: Iterable[Due]) -> Counter[str]:
    return Counter(each.channel_id for each in due)


def _lock_paced(places: Counter[str], admit: Callable[[list[Due]], list[Due]], now: datetime) -> list[Due]:
    """Fill the places that live traffic has left at each channel, as far as each job's rate allows."""
    due: list[Due] = []
    paces = Pace.objects.filter(is_held=False).select_for_update(no_key=True, skip_locked=True)
    # In a random order, so that no job or channel always gets the few sends that are allowed.
    for pace in paces.order_by("?") if places else ():
        rate, taken = pace.rate_per_second, 0
        allowed = limits.allowed_by(pace, rate, now) if rate else places.total()
        for channel_id in random.sample(list(places), len(places)):
            if (size := min(places[channel_id], allowed - taken)) > 0:
                found = admit(claims.lock_due_at_pace(pace.pk, channel_id, size, now))
                due += found
                places[channel_id] -= len(found)
                taken += len(found)
        if taken and rate:
            limits.spend(pace, rate, taken, now)
            pace.save(update_fields=["paced_until"])
    return due
