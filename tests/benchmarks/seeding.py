"""Runs inside an installation, to fill its database faster than the API could."""

import json
from datetime import timedelta
from itertools import islice

import time_machine
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone
from django_q.tasks import async_task

from capture.core.actors import CAPTURE
from capture.core.customers import make_link
from capture.core.db import bulk
from capture.core.db.ids import new_id
from capture.core.db.limits import MAINTENANCE, time_limits
from capture.core.models import ApiKey, AuditEntry, Environment, Project, User, keyed_digest
from capture.core.people import save_key
from capture.core.sealing import seal
from capture.portal.visits import COOKIE
from deliveries.endpoints.configuration import save_endpoint
from deliveries.endpoints.connections import save_connection
from deliveries.endpoints.roles import set_role
from deliveries.models import Attempt, Channel, Connection, Delivery, Endpoint, Status, Suppression
from deliveries.transports.outcomes import SuppressionCause
from failures import tallies
from failures.models import FailureEvent
from messages_app import cancellations
from messages_app.models import EventType, Message
from messages_app.publishing import publish
from tests.benchmarks import history as made_up
from tests.benchmarks.rig import PAYLOAD
from tests.benchmarks.sink import loopback_host

BUSY_CUSTOMER = "busy-customer"


def _live():
    return Environment.objects.get(name="live")


@transaction.atomic
def endpoints(count, url, stem="event", paused=False, template=""):
    """`url` may instead be an SMTP server's port. The Nth takes `stem.N`."""
    live = _live()
    if isinstance(url, int):
        server = {"host": "127.0.0.1", "port": url, "security": "none", "from_address": "capture@example.com"}
        via = save_connection(CAPTURE, Connection(environment=live), {"name": "Mail", "kind": "smtp", **server})
    for n in range(count):
        if isinstance(url, int):
            channel = {"kind": "mail", "connection": via.pk, "members": ["someone@example.com"]}
        else:
            channel = {"kind": "webhook", "url": url, "template": template}
        fields = {"name": f"{stem} {n}", "event_types": [f"{stem}.{n}"], "paused": paused, "channels": [channel]}
        endpoint = save_endpoint(CAPTURE, Endpoint(environment=live), fields)
    return json.dumps({"environment_id": live.pk, "endpoint_id": endpoint.pk, "channel_id": endpoint.channels.get().pk})


def many_endpoints(count, url, stem):
    """Like `endpoints`, for webhooks. `{host}` in the URL gives each its own."""
    first = Channel.objects.get(pk=json.loads(endpoints(1, url.format(host=loopback_host(0)), stem))["channel_id"])
    made_up.copy_channel(first, count, name=f"'{stem} ' || n", event_types=f"jsonb_build_array('{stem}.' || n)")
    connections = list(Connection.objects.filter(channels__endpoint__name__startswith=f"{stem} "))
    for n, each in enumerate(connections):
        each.secrets["url"] = url.format(host=loopback_host(n))
    Connection.objects.bulk_update(connections, ["secrets"], batch_size=200)


def customers(count, url):
    """Each has made one endpoint, which takes the offered type `event.0`."""
    live = _live()
    EventType.objects.create(project=live.project, name="event.0", example_payload="{}", offered=True)
    fields = {"name": "Theirs", "customer_id": "customer-0", "channels": [{"kind": "webhook", "url": url}]}
    first = save_endpoint(CAPTURE, Endpoint(environment=live), fields)
    Endpoint.objects.filter(pk=first.pk).update(made_by_customer=True)
    made_up.copy_channel(first.channels.get(), count, customer_id="'customer-' || n")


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


def past_retention(count):
    """Messages that were delivered long ago."""
    with time_machine.travel(timezone.now() - timedelta(days=400)):
        backlog(count, 1)
        now = timezone.now()
    with transaction.atomic():
        Delivery.objects.update(status=Status.SUCCEEDED, attempt_count=1, next_attempt_at=None, completed_at=now)
        ids = Delivery.objects.values_list("pk", flat=True)
        bulk.insert([Attempt(delivery_id=pk, at=now, succeeded=True) for pk in ids])


@transaction.atomic
def suppressions(count):
    """The Nth is for goneN@example.com."""
    entry = Suppression(environment=_live(), recipient="g***@example.com", cause=SuppressionCause.COMPLAINT)
    digests = (keyed_digest(f"gone{n}@example.com") for n in range(count))
    bulk.insert([bulk.variant(entry, id=new_id("sup"), recipient_digest=digest) for digest in digests])


def one_task_per_delivery():
    with transaction.atomic():
        for pk in Delivery.objects.filter(status=Status.PENDING).values_list("pk", flat=True):
            async_task("tests.benchmarks.baselines.deliver", pk)


def history(count, failures=0, stem="event", newest_days=0, oldest_days=29, waiting=False):
    """So many deliveries, two to a message, spread over the endpoints and the days. PostgreSQL only."""
    made_up.deliveries(count, failures, stem, (oldest_days, newest_days), waiting)
    _vacuum()


def _vacuum():
    """As autovacuum would have while the rows came in."""
    with time_limits(MAINTENANCE), connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def busy_customer():
    """Gives one customer ten of the endpoints, one of which is among those that `history` makes fail."""
    names = [f"event {n}" for n in (5, *range(100, 109))]
    Endpoint.objects.filter(name__in=names).update(customer_id=BUSY_CUSTOMER)


def scheduled_work():
    """What the worker's tasks would have done while the history came in."""
    tallies.count_everything()
    while cancellations.sort_a_batch():
        pass


def audit_log(count):
    made_up.audit_entries(count, Endpoint.objects.filter(made_by_customer=False))


def audience():
    """What an operator, a Reader of three endpoints and two customers need for browsing."""
    reader = User.objects.create_user("reader", is_staff=True)
    for endpoint in (mine := list(Endpoint.objects.filter(made_by_customer=False).order_by("pk")[8:11])):
        set_role(CAPTURE, reader, endpoint, "reader")
    old = mine[0].deliveries.order_by("pk")[50]
    found = {"endpoint": mine[0].pk, "channel": old.channel_id, "delivery": old.pk, "message": old.message_id}
    found["audit"] = AuditEntry.objects.order_by("pk")[100].pk
    found["failure"] = FailureEvent.objects.order_by("pk")[100].pk
    theirs = Endpoint.objects.get(name="event 5").deliveries.order_by("pk")[50]
    found |= {"their_endpoint": theirs.endpoint_id, "their_delivery": theirs.pk, "their_message": theirs.message_id}
    for user in User.objects.all():
        client = Client()
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        token = save_key(CAPTURE, ApiKey(user=user, environment=_live()), {"name": "bench"}).token
        found[user.username] = {
            "Cookie": f"capture_session={client.session.session_key}",
            "Authorization": f"Bearer {token}",
        }
    for name, customer_id in (("busy", BUSY_CUSTOMER), ("quiet", "customer-7")):
        link, client = make_link(CAPTURE, _live(), customer_id, life=timedelta(days=1)), Client()
        entered = client.get(f"/portal/enter/{link.secret}", headers={"Host": "localhost"})
        found[f"{name}_portal"] = entered["Location"].removesuffix("/endpoints")
        found[name] = {"Cookie": f"{COOKIE}={client.cookies[COOKIE].value}", "Authorization": f"Bearer {link.token}"}
    _vacuum()
    return json.dumps(found | {"address": seal(made_up.RARE_ADDRESS)})


def keep_days(days):
    """Returns how many deliveries there are."""
    Project.objects.update(retention_days=days)
    return Delivery.objects.count()


def bytes_used():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database()), (pg_current_wal_lsn() - '0/0')::bigint")
        return json.dumps(cursor.fetchone())
