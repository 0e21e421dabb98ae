"""The queries with which a drain finds its work.

They find pending deliveries by their due time, which no other delivery has. If they asked for the status, PostgreSQL
would sort the whole backlog from another index whenever its statistics dated from a time when nothing was pending.

While a long transaction such as a backup is open, PostgreSQL's indexes keep every row that was ever pending or leased.
So the queries that run for each claim are told from what time to look.
"""

# ruff: noqa: S608  The SQL is put together from constants alone.

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db import connection
from django.db.models import Count, Min
from django.db.models.expressions import RawSQL

from capture.core.db.connecting import is_postgresql, run_prepared
from capture.core.db.prepared import Given, Prepared
from deliveries.models import Delivery, Priority

_LIVE = Priority.LIVE.value
_SIZE = """(
    SELECT coalesce(
        nullif({plain}, 0), (SELECT {sealed} FROM messages_app_sealedpayload s WHERE s.message_id = m.id), 0
    ) FROM messages_app_message m WHERE m.id = message_id
)"""
_SIZE_ON_POSTGRESQL = _SIZE.format(plain="octet_length(payload)", sealed="octet_length(s.text)")
_SIZE_ON_SQLITE = _SIZE.format(plain="length(CAST(payload AS BLOB))", sealed="length(s.text)")
# Under one `supersedes_key`, a destination gets one send at a time, and of those that are due, the oldest first.
_NOT_OVERTAKING = """(supersedes_digest = '' OR NOT EXISTS (
    SELECT 1 FROM deliveries_delivery other
    WHERE other.supersedes_digest = own.supersedes_digest AND other.channel_id = own.channel_id
    AND other.recipient_digest = own.recipient_digest AND NOT (other.supersedes_digest = '')
    AND other.completed_at IS NULL AND (
        other.status = 'in_flight' OR other.next_attempt_at <= %s
        AND (other.called_off = '', other.message_id) < (own.called_off = '', own.message_id)
    )
))"""
_DUE_ON_POSTGRESQL = f"""
    SELECT taken.id, share.channel_id, {_SIZE_ON_POSTGRESQL}, message_id, attachment_bytes, live_since
    FROM json_to_recordset(%s) AS share (channel_id text, size int, priority int, since timestamptz), LATERAL (
        SELECT due.* FROM generate_series(0, share.priority) AS rank, LATERAL (
            SELECT id, message_id, attachment_bytes, CASE rank WHEN {_LIVE} THEN next_attempt_at END AS live_since
            FROM deliveries_delivery own
            WHERE channel_id = share.channel_id AND priority = rank AND next_attempt_at <= %s AND {_NOT_OVERTAKING}
            AND next_attempt_at >= coalesce(CASE rank WHEN {_LIVE} THEN share.since END, '-infinity')
            ORDER BY next_attempt_at LIMIT share.size FOR NO KEY UPDATE SKIP LOCKED
        ) AS due LIMIT share.size
    ) AS taken
"""
_DUE_ON_SQLITE = f"""
    SELECT id, channel_id, {_SIZE_ON_SQLITE}, message_id, attachment_bytes
    FROM deliveries_delivery own INDEXED BY delivery_queue
    WHERE channel_id = %s AND priority IN (0, %s) AND next_attempt_at <= %s AND {_NOT_OVERTAKING}
    ORDER BY priority, next_attempt_at LIMIT %s
"""


# Without `completed_at`, neither database would see that the partial index holds these rows.
_DUE_AT_PACE = f"""
    SELECT id, channel_id, {{size}}, message_id, attachment_bytes FROM deliveries_delivery own {{index}}
    WHERE pace_id = %s AND channel_id = %s AND next_attempt_at <= %s AND completed_at IS NULL AND {_NOT_OVERTAKING}
    ORDER BY next_attempt_at, id LIMIT %s {{lock}}
"""

# The first due time of each channel and priority. It steps through the queue's index, so a backlog costs nothing.
# With `>` instead of `>=`, SQLite would read all the rows that are equal.
_HEADS = """
    WITH RECURSIVE heads (channel_id, priority, due_at) AS (
        SELECT * FROM (
            SELECT channel_id, priority, next_attempt_at FROM deliveries_delivery WHERE next_attempt_at IS NOT NULL
            ORDER BY channel_id, priority, next_attempt_at LIMIT 1
        ) AS earliest
        UNION ALL
        SELECT d.channel_id, d.priority, d.next_attempt_at FROM heads h JOIN deliveries_delivery d ON d.{row} = (
            SELECT {row} FROM deliveries_delivery
            WHERE next_attempt_at IS NOT NULL AND (channel_id, priority) >= (h.channel_id, h.priority + 1)
            ORDER BY channel_id, priority, next_attempt_at LIMIT 1
        )
    )
"""
# No joins: PostgreSQL cannot tell how many heads there are, and may compare each with every channel.
_DUE_CHANNELS = f"""
    SELECT channel_id, max(priority), min(CASE priority WHEN {_LIVE} THEN due_at END) FROM heads h
    WHERE due_at <= %(now)s AND (priority = {Priority.TEST.value} OR (
        SELECT (SELECT paused FROM deliveries_endpoint WHERE id = c.endpoint_id)
            OR (SELECT slowed_until FROM deliveries_lane WHERE channel_id = c.id) > %(now)s
            OR (SELECT slowed_until FROM deliveries_allowance WHERE id = c.connection_id) > %(now)s
        FROM deliveries_channel c WHERE c.id = h.channel_id
    ) IS NOT TRUE)
    GROUP BY channel_id
"""

LEASED = Delivery.objects.filter(leased_until__gte=Given("since"))
_LEASE_COUNTS = Prepared(LEASED.values_list("channel").annotate(Count("leased_until")))
_OLDEST_LEASES = Prepared(LEASED.values_list("leased_by").annotate(Min("leased_until")))


class Due(NamedTuple):
    id: str
    channel_id: str
    payload_bytes: int
    message_id: str
    attachment_bytes: int
    # When it became due, if a later claim can start from there.
    live_since: datetime | None = None


class Share(NamedTuple):
    """Up to so many of a channel's due deliveries, of that priority or a more urgent one."""

    channel_id: str
    size: int
    priority: Priority
    # Live ones that were due earlier may be left out.
    since: datetime | None


class Waiting(NamedTuple):
    has_paced_work: bool
    live_since: datetime | None


def prepare_drain_connection() -> None:
    if is_postgresql():
        with connection.cursor() as cursor:
            # A queue's statistics are always stale, and only a plain index scan clears dead entries as it passes them.
            cursor.execute("SET enable_bitmapscan = off; SET enable_seqscan = off")
            # A drain looks rows up by their ids, and these joins would read a whole index to do it.
            cursor.execute("SET enable_hashjoin = off; SET enable_mergejoin = off")


def _heads() -> str:
    return _HEADS.format(row="ctid" if is_postgresql() else "rowid")


def channels_with_pending() -> RawSQL:
    """Their ids, as a subquery."""
    return RawSQL(f"{_heads()} SELECT channel_id FROM heads", ())  # noqa: S611


def channels_with_due_work(now: datetime) -> dict[str, Waiting]:
    found = run_prepared(_heads() + _DUE_CHANNELS, {"now": connection.ops.adapt_datetimefield_value(now)})
    return {pk: Waiting(last >= Priority.PACED, since if is_postgresql() else None) for pk, last, since in found}


def leases_by_channel(since: datetime) -> dict[str, int]:
    return dict(_LEASE_COUNTS.rows(since=since))


def oldest_leases(since: datetime) -> dict[int | None, datetime]:
    """By holder, when the first of its leases ends."""
    return dict(_OLDEST_LEASES.rows(since=since))


def lock_due_deliveries(shares: Sequence[Share], now: datetime) -> list[Due]:
    if is_postgresql():
        given = msgspec.json.encode([share._asdict() for share in shares]).decode()
        return list(map(Due._make, run_prepared(_DUE_ON_POSTGRESQL, [given, now, now])))
    moment = connection.ops.adapt_datetimefield_value(now)
    each = (run_prepared(_DUE_ON_SQLITE, [pk, int(last), moment, moment, size]) for pk, size, last, _ in shares)
    return [Due(*row) for rows in each for row in rows]


def lock_due_at_pace(pace_id: str, channel_id: str, size: int, now: datetime) -> list[Due]:
    if is_postgresql():
        sql = _DUE_AT_PACE.format(size=_SIZE_ON_POSTGRESQL, index="", lock="FOR NO KEY UPDATE SKIP LOCKED")
    else:
        sql = _DUE_AT_PACE.format(size=_SIZE_ON_SQLITE, index="INDEXED BY delivery_paced", lock="")
    moment = connection.ops.adapt_datetimefield_value(now)
    parameters = [pace_id, channel_id, moment, moment, size]
    return [Due(*row) for row in run_prepared(sql, parameters)]
