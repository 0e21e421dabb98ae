"""PostgreSQL's statistics are from before the backlog, as they are whenever one builds up."""

import pytest
from django.db import connection
from django.utils import timezone

from capture.core.db.connecting import forget_plans
from deliveries.models import Lane
from deliveries.queue import claims
from tests.support.working import claim, send, work

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite keeps no statistics")

BACKLOG = 3000
ROWS_READ = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
    WHERE oid = %(table)s::regclass OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = %(table)s::regclass)
"""


def rows_read(table):
    with connection.cursor() as cursor:
        cursor.execute(ROWS_READ, {"table": table})
        return cursor.fetchone()[0]


def publish(api, count):
    api.post("/api/messages/batch", {"messages": [{"event_type": "a", "payload": n} for n in range(count)]})


@pytest.fixture
def analysed_when_idle(api, receiver):
    """With enough traffic afterwards for every statement to have a kept plan."""
    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        cursor.execute("TRUNCATE messages_app_message CASCADE")  # Earlier tests have left dead rows.
    api.endpoint(receiver().url)
    publish(api, 5)
    work()
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE deliveries_delivery, messages_app_message, capture_environment")
    for _ in range(10):
        publish(api, 1)
        work()


def test_a_drain_does_not_read_the_backlog(api, analysed_when_idle):
    for _ in range(BACKLOG // 1000):
        publish(api, 1000)
    claims.prepare_drain_connection()
    forget_plans()
    before = rows_read("deliveries_delivery")
    send(claimed := claim(threads=10))
    assert len(claimed) == 10
    assert rows_read("deliveries_delivery") - before < BACKLOG / 5


def test_a_publish_does_not_read_the_earlier_messages(api, analysed_when_idle):
    publish(api, 1000)
    before = rows_read("messages_app_message")
    publish(api, 1000)
    assert rows_read("messages_app_message") - before < 5000


def test_superseding_does_not_read_the_backlog(api, analysed_when_idle):
    for thousand in range(BACKLOG // 1000):
        messages = [{"event_type": "a", "payload": n, "supersedes_key": f"{thousand} {n}"} for n in range(1000)]
        api.post("/api/messages/batch", {"messages": messages})
    forget_plans()
    before = rows_read("deliveries_delivery")
    api.publish(supersedes_key="0 0")
    assert rows_read("deliveries_delivery") - before < BACKLOG / 5
    claims.prepare_drain_connection()
    send(claim(threads=10))
    assert rows_read("deliveries_delivery") - before < BACKLOG / 5


def test_finding_work_reads_only_the_channels_that_have_some(api, receiver):
    url = receiver().url
    for number in range(40):
        api.endpoint(url, event_types=["b" if number else "a"])
    publish(api, 1000)
    claims.prepare_drain_connection()
    tables = ["deliveries_delivery", "deliveries_channel", "deliveries_lane"]
    claims.channels_with_due_work(timezone.now())  # This also clears what earlier tests left in the index.
    before = sum(map(rows_read, tables))
    assert len(claims.channels_with_due_work(timezone.now())) == 1
    assert sum(map(rows_read, tables)) - before < 20


def test_a_healthy_lane_gets_a_new_row_version_only_once_a_second(api, receiver, wait):
    def version_after_a_send():
        publish(api, 1)
        work()
        return Lane.objects.extra(select={"place": "ctid"}).values_list("place").get()

    api.endpoint(receiver().url, max_in_flight=1)
    first = version_after_a_send()
    assert version_after_a_send() == first
    wait(1)
    assert version_after_a_send() != first
