"""Runs inside the first release, whose modules it imports. The database itself makes the rows, which is quickest."""

import json
from datetime import timedelta

from capture.ids import first_id
from capture.models import AuditEntry
from deliveries.outcomes import Cause, Outcome, Verdict
from deliveries.signals import failed_changed
from django.db import connection, transaction
from django.utils import timezone

from deliveries.models import Attempt, Channel, Delivery, Lane
from messages_app.models import Message

CHUNK = 2000
DAYS = 29
ONE_FAILS_IN = 100
ONE_AUDIT_ENTRY_FOR = 40
FAILURE = Outcome(Verdict.TRY_AGAIN, "The receiver answered HTTP 503.", Cause.HTTP_5XX)


def _insert(model, first, count, computed, **fixed):
    """Rows numbered `n` from `first`. `computed` has SQL by column, and other columns are `fixed` or the default."""
    fields = [each for each in model._meta.concrete_fields if not each.db_returning and each.attname not in computed]
    values = [each.get_db_prep_save(fixed.get(each.attname, each.get_default()), connection) for each in fields]
    columns = ", ".join(f'"{name}"' for name in [*computed, *(each.column for each in fields)])
    numbers = f"numbers(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n < {first + count - 1})"
    selected = ", ".join([*computed.values(), *["%s"] * len(values)])
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH RECURSIVE {numbers} INSERT INTO {model._meta.db_table} ({columns}) SELECT {selected} FROM numbers",
            values,
        )


def _id(prefix, at, number):
    """SQL for an id of that time, whose random part is the number."""
    return f"'{first_id(prefix, at)[:16]}' || (1000000000000000 + {number})"


def _in_turn(values):
    """SQL that gives each row the next of these."""
    width = len(values[0])
    return f"substr('{''.join(values)}', 1 + n %% {len(values)} * {width}, {width})"


def _chunk(first, at, channels):
    """Two deliveries to a message, with an attempt each. The first few fail."""
    environment = {"environment_id": channels[0].endpoint.environment_id}
    message = {"id": _id("msg", at, "n"), "customer_id": "'customer-' || (n %% 5000)", "idempotency_key": "'k' || n"}
    content = {"event_type": "history", "payload": json.dumps({"text": "x" * 1000}), "is_routed": True}
    _insert(Message, first // 2, CHUNK // 2, message, created_at=at, **content, **environment)

    delivery = {"id": _id("dlv", at, "n"), "message_id": _id("msg", at, "n / 2")}
    delivery["channel_id"] = _in_turn([each.pk for each in channels])
    delivery["endpoint_id"] = _in_turn([each.endpoint_id for each in channels])
    ended = {"created_at": at, "updated_at": at, "completed_at": at, "attempt_count": 1, **environment}
    failing = CHUNK // ONE_FAILS_IN
    for start, count, state in (
        (first, failing, {"status": "failed", "failure_kind": "failed", "reason": FAILURE.reason}),
        (first + failing, CHUNK - failing, {"status": "succeeded", "reason": "The receiver answered HTTP 204."}),
    ):
        _insert(Delivery, start, count, delivery, **ended, **state)
        attempt = {"at": at, "succeeded": state["status"] == "succeeded", "reason": state["reason"], "duration_ms": 50}
        _insert(Attempt, start, count, {"delivery_id": delivery["id"]}, **attempt)
    oldest = Delivery.objects.filter(pk__gte=first_id("dlv", at)).order_by("pk").values_list("pk", flat=True)
    failed_changed.send(Delivery, failures=dict.fromkeys(oldest[:failing], FAILURE))

    entry = {"id": _id("aud", at, "n"), "detail": delivery["id"]}
    _insert(AuditEntry, first, CHUNK // ONE_AUDIT_ENTRY_FOR, entry, at=at, user="admin", action="retry")


def history(count):
    now, channels = timezone.now(), list(Channel.objects.select_related("endpoint"))
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SET session_replication_role = replica")  # Skips the foreign keys' checks.
        for first in range(0, count, CHUNK):
            with transaction.atomic():
                _chunk(first, now - timedelta(days=DAYS) * (1 - first / count), channels)
        Lane.objects.update(last_success_at=now)
        if connection.vendor == "postgresql":
            cursor.execute("VACUUM ANALYZE")  # As autovacuum would have while these rows came in.
