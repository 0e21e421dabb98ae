"""The queue, or line, that a session forms at each destination. Callers hold the lines' locks."""

from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from capture.core.db import bulk
from capture.core.db.connecting import is_postgresql, send_prepared
from capture.core.db.prepared import as_texts, texts_in
from deliveries.models import Delivery, Status, Turn
from deliveries.queue.transitions.rows import columns_for, ids_of
from deliveries.queue.waking import wake_drains

# A session's next send waits for these, and the ORM would take ten times as long to write them as they take to run.
_LEAVE = "DELETE FROM deliveries_turn WHERE delivery_id IN {texts}"
# As a range, the line can only be found through its own index; as an equality, planners try the primary key.
_PROMOTE = """
    UPDATE deliveries_turn SET is_first = TRUE WHERE id IN (
        SELECT (
            SELECT id FROM deliveries_turn WHERE line >= {line} AND line <= {line} ORDER BY line, due_at, id LIMIT 1
        ) FROM {texts} given WHERE (SELECT id FROM deliveries_turn WHERE line = {line} AND is_first) IS NULL
    )
"""
# Asked for the status as it is, a planner might read every deferred delivery through that index.
_RELEASE = """
    UPDATE deliveries_delivery
    SET status = 'pending', updated_at = %(now)s,
        next_attempt_at = CASE WHEN send_at > %(now)s THEN send_at ELSE %(now)s END
    WHERE status || '' = 'deferred'
    AND id IN (SELECT (SELECT delivery_id FROM deliveries_turn WHERE line = {line} AND is_first) FROM {texts} given)
"""


def join(deliveries: Sequence[Delivery]) -> set[str]:
    """Put those that are in no line into theirs, in this order. Returns the ids that must wait.

    One that is due goes behind all that are due, and ahead of all that are scheduled for later.
    """
    now = timezone.now()
    arriving = [_turn_for(delivery, now) for delivery in deliveries if delivery.session_id]
    if not arriving:
        return set()
    in_lines = Turn.objects.filter(line__in={turn.line for turn in arriving})
    fallen_due = in_lines.filter(is_first=False, due_at__gt=Turn.ALREADY_DUE, due_at__lte=now)
    found = list(in_lines.filter(is_first=True).union(fallen_due, all=True))
    _move_to_tail([turn for turn in found if not turn.is_first])

    firsts, turns = {turn.line: turn for turn in found if turn.is_first}, []
    for turn in sorted(arriving, key=attrgetter("due_at")):
        first = firsts.get(turn.line)
        if first is None or first.delivery_id != turn.delivery_id:
            turn.is_first = first is None or (first.due_at > max(turn.due_at, now) and _step_back(first))
            turns.append(turn)
            if turn.is_first:
                firsts[turn.line] = turn
    bulk.insert(turns)
    return {turn.delivery_id for turn in turns if not turn.is_first}


def _turn_for(delivery: Delivery, now: datetime) -> Turn:
    return Turn(delivery_id=delivery.pk, line=delivery.line, due_at=delivery.held_until(now) or Turn.ALREADY_DUE)


def _move_to_tail(fallen_due: Sequence[Turn]) -> None:
    """Scheduled turns whose time has come line up as if they had joined then, before anything else does."""
    if fallen_due:
        Turn.objects.filter(pk__in=[turn.pk for turn in fallen_due]).delete()
        in_order = sorted(fallen_due, key=attrgetter("due_at", "pk"))
        bulk.insert([Turn(delivery_id=turn.delivery_id, line=turn.line, is_first=False) for turn in in_order])


def _step_back(first: Turn) -> bool:
    """A scheduled delivery gives up the head of its line, unless a worker with a faster clock has begun it."""
    untried = Delivery.objects.filter(pk=first.delivery_id, status=Status.PENDING, attempt_count=0)
    if not untried.update(**columns_for(Status.DEFERRED, timezone.now())):
        return False
    Turn.objects.filter(pk=first.pk).update(is_first=False)
    return True


def blocked_by(holders: Sequence[Delivery] | QuerySet[Delivery]) -> QuerySet[Delivery]:
    """The due deliveries that wait behind these in their sessions. This needs no lock."""
    lines = Turn.objects.filter(delivery__in=holders, is_first=True).values("line")
    behind = Turn.objects.filter(line__in=lines, is_first=False, due_at__lte=timezone.now())
    return Delivery.objects.filter(pk__in=behind.values("delivery"))


def leave(deliveries: Sequence[Delivery], *, wake: bool = True) -> None:
    """Take them out of their lines, and release whichever delivery is now first in each. This reads nothing."""
    if not (leaving := [delivery for delivery in deliveries if delivery.session_id]):
        return
    lines = as_texts({delivery.line.hex for delivery in leaving})
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    texts = texts_in("%(texts)s")
    parts = {"texts": texts, "line": "CAST(given.value AS uuid)" if is_postgresql() else "given.value"}
    send_prepared(_LEAVE.format(**parts), {"texts": as_texts(ids_of(leaving))})
    send_prepared(_PROMOTE.format(**parts), {"texts": lines})
    send_prepared(_RELEASE.format(**parts), {"texts": lines, "now": now})
    if wake:
        wake_drains()
