"""Has PostgreSQL make up a long history, which it does many times faster than Python could send it one."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

from django.db import connection, transaction
from django.utils import timezone

from capture.core.models import AuditEntry, AuditSubject, keyed_digest
from deliveries.models import Attempt, Channel, Connection, Delivery, Endpoint, Lane
from deliveries.queue.signals import failed_changed
from deliveries.transports.outcomes import Cause, Outcome, Verdict
from messages_app.models import Message, Tag
from tests.benchmarks.rig import PAYLOAD

CHUNK = 20_000
RARE_ADDRESS = "rare.person@example.org"


def _dice(sides, of="n"):
    """The same row throws the same number each time."""
    return f"(abs(hashint4extended({of}, {sides}::bigint)) %% {sides})::int"


def _id(prefix):
    """An id of the time `at`. Its first eleven digits hold all but the last bit of that."""
    digit = "substr('0123456789abcdefghijklmnopqrstuv', (microseconds >> {} & 31)::int + 1, 1)"
    return " || ".join([f"'{prefix}_'", *map(digit.format, range(51, 0, -5)), "left(md5(n::text), 17)"])


_MOMENTS = """(
    SELECT n, at, (date_part('epoch', at) * 1e6)::bigint AS microseconds
    FROM generate_series(%(first)s::int, %(last)s::int) n,
        LATERAL (SELECT %(began)s::timestamptz + %(step)s::interval * n AS at) t
    OFFSET 0
) moments"""
# A row for each delivery. All failures are of the last day and the first ten channels.
_PLAN = f"""
CREATE TEMPORARY TABLE plan ON COMMIT DROP AS
SELECT n, at, {_id("dlv")} AS delivery, first_value({_id("msg")}) OVER (PARTITION BY n / 2 ORDER BY n) AS message,
    channel, endpoint, kind, max(customer) OVER (PARTITION BY n / 2) AS customer, status,
    status = 'pending' AND (%(waiting)s OR n / 300 %% 2 = 0) AS is_untried,
    CASE WHEN %(waiting)s THEN '' ELSE 'The receiver answered HTTP ' || CASE
        WHEN fails THEN (ARRAY['500.', '502.', '503.'])[1 + {_dice(3)}] ELSE '204 No Content.' END END AS reason
FROM {_MOMENTS},
    LATERAL (SELECT n >= %(last_day)s
        AND (n - %(last_day)s + 1)::bigint * %(failures)s %% %(in_last_day)s < %(failures)s AS fails) f,
    LATERAL (SELECT CASE
        WHEN %(waiting)s THEN 'pending'
        WHEN fails THEN 'failed'
        WHEN n %% 600 IN (0, 1, 301) THEN 'skipped'
        WHEN n %% 50 = 7 OR n = 2006 THEN 'cancelled'  -- Nearly all of their messages arrive elsewhere.
        WHEN n %% 300 = 3 AND n > %(last_day)s THEN 'pending'
        ELSE 'succeeded' END AS status) s,
    unnest(%(channels)s::text[], %(endpoints)s::text[], %(kinds)s::text[], %(customers)s::text[])
        WITH ORDINALITY AS channels (channel, endpoint, kind, customer, number)
WHERE number = 1 + CASE WHEN fails THEN n %% 10 ELSE {_dice("%(channel_count)s")} END
"""


def _rare(value, otherwise):
    return f"CASE WHEN n = 1000 THEN {value} ELSE {otherwise} END"


def _insert(model, source, values, **columns):
    """`columns` has the SQL of those that differ from the model's defaults."""
    fields = [each for each in model._meta.concrete_fields if not each.primary_key and each.attname not in columns]
    defaults = {f"default_{each.attname}": each.get_db_prep_save(each.get_default(), connection) for each in fields}
    columns |= {each.column: f"%(default_{each.attname})s" for each in fields}
    _insert_whole(model, source, values | defaults, columns)


def _insert_whole(model, source, values, columns):
    names = ", ".join(map(connection.ops.quote_name, columns))
    with connection.cursor() as cursor:
        statement = f"INSERT INTO {model._meta.db_table} ({names}) SELECT {', '.join(columns.values())} FROM {source}"
        cursor.execute(statement, values)


def _in_chunks(count, days, write):
    """Two at a time. `days` says how long ago the rows begin and end."""
    timing = {"began": timezone.now() - timedelta(days=days[0]), "step": timedelta(days=days[0] - days[1]) / count}

    def write_chunk(first):
        with closing(connection), transaction.atomic(), connection.cursor() as cursor:
            # The first skips the foreign keys' checks.
            cursor.execute("SET session_replication_role = replica; SET synchronous_commit = off; SET jit = off")
            cursor.execute("SET work_mem = '64MB'; SET temp_buffers = '64MB'")
            write(timing | {"first": first, "last": min(first + CHUNK, count) - 1})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_chunk, range(0, count, CHUNK)))


def deliveries(count, failures, stem, days, waiting):
    channels = Channel.objects.filter(endpoint__name__startswith=stem).order_by("pk")
    columns = zip(*channels.values_list("pk", "endpoint", "kind", "endpoint__customer_id"), strict=True)
    values = dict(zip(("channels", "endpoints", "kinds", "customers"), map(list, columns), strict=True)) | {
        "channel_count": channels.count(),
        "environment": channels[0].endpoint.environment_id,
        "failures": failures,
        "last_day": count * 29 // 30,
        "in_last_day": count - count * 29 // 30,
        "waiting": waiting,
        "stem": stem,
        "key": f"{stem}-{days[1]}-",
        "payload": json.dumps(PAYLOAD),
        "digests": [keyed_digest(f"person{n}@example.com") for n in range(500)],
        "rare_digest": keyed_digest(RARE_ADDRESS),
    }
    _in_chunks(count, days, lambda chunk: _write_deliveries(values | chunk))


def _write_deliveries(values):
    with connection.cursor() as cursor:
        cursor.execute(_PLAN, values)
        cursor.execute("SELECT n, delivery, reason FROM plan WHERE status = 'failed'")
        failed = cursor.fetchall()
    _insert(
        Message,
        "plan WHERE n %% 2 = 0",
        values,
        id="message",
        environment_id="%(environment)s",
        event_type=_rare("'rare.event'", f"%(stem)s || '.' || {_dice(20)}"),
        customer_id=_rare("'rare-customer'", f"coalesce(nullif(customer, ''), 'customer-' || {_dice(5000)})"),
        idempotency_key="%(key)s || n",
        payload="%(payload)s",
        publisher="'billing'",
        is_routed="true",
        created_at="at",
    )
    tags = "plan, unnest(ARRAY['inv-' || n, CASE WHEN n %% 6 = 0 THEN 'us' ELSE 'eu' END]) tag WHERE n %% 2 = 0"
    _insert(Tag, tags, values, message_id="message", text="tag", folded="tag")
    by_mail = "CASE WHEN kind = 'mail' THEN {} ELSE '' END".format
    _insert(
        Delivery,
        "plan",
        values,
        id="delivery",
        message_id="message",
        environment_id="%(environment)s",
        endpoint_id="endpoint",
        channel_id="channel",
        recipient=_rare("'r***@example.org'", by_mail(f"chr(97 + {_dice(500)} %% 26) || '***@example.com'")),
        recipient_digest=_rare("%(rare_digest)s", by_mail(f"(%(digests)s::text[])[1 + {_dice(500)}]")),
        source_kind=_rare("'reporter'", "'api'"),
        status="status",
        failure_kind="CASE WHEN status = 'failed' THEN 'failed' ELSE '' END",
        reason="reason",
        attempt_count="(NOT is_untried)::int",
        next_attempt_at="CASE WHEN %(waiting)s THEN at WHEN status = 'pending' THEN now() + '1 day' END",
        completed_at="CASE WHEN status <> 'pending' THEN at END",
        created_at="at",
        updated_at="at",
    )
    _insert(
        Attempt,
        "plan WHERE NOT %(waiting)s",
        values,
        delivery_id="delivery",
        at="at",
        succeeded="status <> 'failed'",
        reason="reason",
        duration_ms="exp(4 + 0.6 * sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random()))",  # Log-normal.
    )
    outcomes = {
        pk: Outcome(Verdict.TRY_AGAIN, reason, Cause.HTTP_5XX, detail=f"Order {n} not found in store {n // 10 % 40}")
        for n, pk, reason in failed
    }
    failed_changed.send(Delivery, failures=outcomes)


def audit_entries(count, endpoints):
    """Every other one is about an endpoint."""
    source = f"""(
        SELECT n, at, {_id("aud")} AS entry, (%(ids)s::text[])[1 + {_dice(len(endpoints))}] AS endpoint,
            {_rare("'Old warehouse'", f"(%(names)s::text[])[1 + {_dice(len(endpoints))}]")} AS name
        FROM {_MOMENTS}
    ) entries"""
    values = {"ids": [each.pk for each in endpoints], "names": [each.name for each in endpoints]}

    def write(chunk):
        _insert(
            AuditEntry,
            source,
            values | chunk,
            id="entry",
            at="at",
            user=_rare("'Rare.User'", f"'user' || {_dice(20)}"),
            key="CASE WHEN n %% 3 = 0 THEN 'deploy (f00d)' ELSE '' END",
            ip=f"'192.0.2.0'::inet + {_rare(250, _dice(200))}",
            action="CASE WHEN n %% 2 = 0 THEN 'change_endpoint' ELSE 'search_events' END",
            denied="n = 1000",
            detail="CASE WHEN n %% 2 = 0 THEN concat('endpoint ', endpoint, ' (', name, ')') ELSE 'Order ' || n END",
        )
        about = {"entry_id": "entry", "kind": "'endpoint'", "object_id": "endpoint", "name": "name"}
        _insert(AuditSubject, f"{source} WHERE n %% 2 = 0", values | chunk, **about)

    _in_chunks(count, (29, 0), write)


def copy_channel(channel, count, **of_endpoint):
    """Until there are so many, each with its endpoint, connection and lane. `of_endpoint` is SQL in the copy's `n`."""
    endpoint_id, connection_id, channel_id = map(_id, ("ep", "con", "ch"))
    copies = [
        (Endpoint, channel.endpoint_id, {"id": endpoint_id, **of_endpoint}),
        (Connection, channel.connection_id, {"id": connection_id}),
        (Channel, channel.pk, {"id": channel_id, "endpoint_id": endpoint_id, "connection_id": connection_id}),
        (Lane, channel.pk, {"channel_id": channel_id}),
    ]

    def write(chunk):
        for model, pk, changed in copies:
            same = {each.column: f'original."{each.column}"' for each in model._meta.concrete_fields}
            source = f"{_MOMENTS}, {model._meta.db_table} original WHERE n > 0 AND {model._meta.pk.column} = %(pk)s"
            _insert_whole(model, source, chunk | {"pk": pk}, same | changed)

    _in_chunks(count, (0, 0), write)
