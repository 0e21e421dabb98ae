"""Runs inside an installation, to fill its database faster than the API could."""

import json
import random
from contextlib import contextmanager
from datetime import timedelta
from itertools import islice

from django.db import connection, transaction
from django.test import Client
from django.utils import timezone
from django_q.tasks import async_task

from capture.core.actors import CAPTURE
from capture.core.db.ids import new_id
from capture.core.models import ApiKey, AuditEntry, Environment, Project, User, keyed_digest
from capture.core.people import save_key
from capture.core.sealing import seal
from deliveries.endpoints.configuration import save_endpoint
from deliveries.endpoints.connections import save_connection
from deliveries.endpoints.roles import set_role
from deliveries.models import Attempt, Channel, Connection, Delivery, Endpoint, FailureKind, Lane, Status
from deliveries.models.endpoints import new_secret
from deliveries.queue.signals import failed_changed
from deliveries.transports.outcomes import Cause, Outcome, Verdict
from failures import tallies
from failures.models import FailureEvent
from messages_app.models import EventType, Message, Tag
from messages_app.publishing import publish
from tests.benchmarks.rig import PAYLOAD
from tests.benchmarks.sink import loopback_host

CHUNK = 20_000
RARE_ADDRESS = "rare.person@example.org"


def _live():
    return Environment.objects.get(name="live")


@transaction.atomic
def endpoints(count, url, stem="event", paused=False, template=""):
    """`url` may instead be an SMTP server's port, and `{host}` in it gives each its own. The Nth takes `stem.N`."""
    live = _live()
    if isinstance(url, int):
        server = {"host": "127.0.0.1", "port": url, "security": "none", "from_address": "capture@example.com"}
        via = save_connection(CAPTURE, Connection(environment=live), {"name": "Mail", "kind": "smtp", **server})
    for n in range(count):
        if isinstance(url, int):
            channel = {"kind": "mail", "connection": via.pk, "members": ["someone@example.com"]}
        else:
            channel = {"kind": "webhook", "url": url.format(host=loopback_host(n)), "template": template}
        fields = {"name": f"{stem} {n}", "event_types": [f"{stem}.{n}"], "paused": paused, "channels": [channel]}
        endpoint = save_endpoint(CAPTURE, Endpoint(environment=live), fields)
    return json.dumps({"environment_id": live.pk, "endpoint_id": endpoint.pk, "channel_id": endpoint.channels.get().pk})


@transaction.atomic
def customers(count, url):
    """Each has made one endpoint, which takes the offered type `event.0`."""
    live, secret = _live(), new_secret()
    EventType.objects.create(project=live.project, name="event.0", example_payload="{}", offered=True)
    made = {"environment": live, "name": "Theirs", "made_by_customer": True, "secret": secret}
    own = Endpoint.objects.bulk_create((Endpoint(customer_id=f"customer-{n}", **made) for n in range(count)), 1000)
    urls = Connection.objects.bulk_create(
        (Connection(environment=live, kind="http", secrets={"url": url}) for _ in own), 1000
    )
    channels = (Channel(endpoint=each, connection=via, kind="webhook") for each, via in zip(own, urls, strict=True))
    Lane.objects.bulk_create((Lane(channel=each) for each in Channel.objects.bulk_create(channels, 1000)), 1000)


def backlog(count, endpoint_count, stem="event", sessions=0, payload_bytes=None):
    payload, live = json.dumps({"text": "x" * payload_bytes} if payload_bytes else PAYLOAD), _live()
    messages = (
        Message(
            event_type=f"{stem}.{n % endpoint_count}", payload=payload, session_id=str(n % sessions) if sessions else ""
        )
        for n in range(count)
    )
    while batch := list(islice(messages, 10 if payload_bytes else 1000)):
        publish(live.pk, batch)


def one_task_per_delivery():
    with transaction.atomic():
        for pk in Delivery.objects.filter(status=Status.PENDING).values_list("pk", flat=True):
            async_task("tests.benchmarks.baselines.deliver", pk)


@contextmanager
def _copying(model):
    """Yields a function that writes one row, given the columns that differ from the model's defaults."""
    fields = [field for field in model._meta.concrete_fields if not field.db_returning]
    defaults = {field.attname: field.get_default() for field in fields}
    columns = ", ".join(f'"{field.column}"' for field in fields)
    rows = []
    yield lambda **values: rows.append(list((defaults | values).values()))
    with connection.cursor() as cursor, cursor.copy(f"COPY {model._meta.db_table} ({columns}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def history(count, failures=0, stem="event", newest_days=0, oldest_days=29, waiting=False):
    """So many deliveries, two to a message, spread over the endpoints and the days. PostgreSQL only."""
    dice, now, live, payload = random.Random(1), timezone.now(), _live().pk, json.dumps(PAYLOAD)
    channels = list(Channel.objects.filter(endpoint__name__startswith=stem).values_list("pk", "endpoint", "kind"))
    failing = set(dice.sample(range(count * 29 // 30, count), failures))
    people = [(f"{chr(97 + n % 26)}***@example.com", keyed_digest(f"person{n}@example.com")) for n in range(500)]
    step = timedelta(days=oldest_days - newest_days) / count
    for start in range(0, count, CHUNK):
        outcomes = {}
        with transaction.atomic():
            with connection.cursor() as cursor:
                cursor.execute("SET LOCAL session_replication_role = replica")  # Skips the foreign keys' checks.
            with (
                _copying(Message) as message,
                _copying(Tag) as tag,
                _copying(Delivery) as delivery,
                _copying(Attempt) as attempt,
            ):
                for n in range(start, min(start + CHUNK, count)):
                    at = now - timedelta(days=oldest_days) + step * n
                    if n % 2 == 0:
                        message_id, is_rare = new_id("msg", at), n == 1000
                        message(
                            id=message_id,
                            environment_id=live,
                            event_type="rare.event" if is_rare else f"{stem}.{dice.randrange(20)}",
                            customer_id="rare-customer" if is_rare else f"customer-{dice.randrange(5000)}",
                            idempotency_key=f"{stem}-{newest_days}-{n}",
                            payload=payload,
                            publisher="billing",
                            is_routed=True,
                            created_at=at,
                        )
                        for text in (f"inv-{n}", "eu" if n % 6 else "us"):
                            tag(message_id=message_id, text=text, folded=text)
                    channel_id, endpoint_id, kind = channels[n % 10 if n in failing else dice.randrange(len(channels))]
                    person = dice.choice(people) if kind == "mail" else ("", "")
                    person = ("r***@example.org", keyed_digest(RARE_ADDRESS)) if n == 1000 else person
                    state = {"status": Status.SUCCEEDED.value, "attempt_count": 1, "completed_at": at}
                    pk, reason = new_id("dlv", at), "The receiver answered HTTP 204 No Content."
                    if waiting:
                        state, reason = {"next_attempt_at": at}, ""
                    elif n in failing:
                        state |= {"status": Status.FAILED.value, "failure_kind": FailureKind.FAILED.value}
                        reason = f"The receiver answered HTTP {dice.choice([500, 502, 503])}."
                        detail = f"Order {n} not found in store {dice.randrange(40)}"
                        outcomes[pk] = Outcome(Verdict.TRY_AGAIN, reason, Cause.HTTP_5XX, detail=detail)
                    elif n % 600 in (0, 1, 301):  # Both deliveries of one message, and one of another's.
                        state["status"] = dice.choice([Status.SKIPPED.value, Status.CANCELLED.value])
                    elif n % 300 == 3 and n > count * 29 // 30:
                        state = {"attempt_count": n // 300 % 2, "next_attempt_at": now + timedelta(days=1)}
                    delivery(
                        id=pk,
                        message_id=message_id,
                        environment_id=live,
                        endpoint_id=endpoint_id,
                        channel_id=channel_id,
                        recipient=person[0],
                        recipient_digest=person[1],
                        source_kind="reporter" if n == 1000 else "api",
                        reason=reason,
                        created_at=at,
                        updated_at=at,
                        **state,
                    )
                    if not waiting:
                        took = round(dice.lognormvariate(4, 0.6))
                        attempt(delivery_id=pk, at=at, succeeded=n not in failing, reason=reason, duration_ms=took)
            failed_changed.send(Delivery, failures=outcomes)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")  # As autovacuum would have while these rows came in.


def audience(audit_entries):
    """Counts the history, and returns what an operator and a Reader of three endpoints need for browsing it."""
    tallies.count_everything()
    with transaction.atomic(), _copying(AuditEntry) as entry:
        for n in range(audit_entries):
            entry(id=new_id("aud"), user=f"user{n % 20}", action="search_events", detail="range=1d", changes="{}")
    reader = User.objects.create_user("reader", is_staff=True)
    for endpoint in (mine := list(Endpoint.objects.order_by("pk")[8:11])):
        set_role(CAPTURE, reader, endpoint, "reader")
    old = mine[0].deliveries.order_by("pk")[200]
    found = {"endpoint": mine[0].pk, "channel": old.channel_id, "delivery": old.pk, "message": old.message_id}
    found["audit"] = AuditEntry.objects.order_by("pk")[100].pk
    found["failure"] = FailureEvent.objects.order_by("pk")[100].pk
    for user in User.objects.all():
        client = Client()
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        token = save_key(CAPTURE, ApiKey(user=user, environment=_live()), {"name": "bench"}).token
        found[user.username] = {
            "Cookie": f"capture_session={client.session.session_key}",
            "Authorization": f"Bearer {token}",
        }
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")
    return json.dumps(found | {"address": seal(RARE_ADDRESS)})


def keep_days(days):
    """Returns how many deliveries there are."""
    Project.objects.update(retention_days=days)
    return Delivery.objects.count()


def bytes_used():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database()), (pg_current_wal_lsn() - '0/0')::bigint")
        return json.dumps(cursor.fetchone())
