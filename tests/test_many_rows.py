"""Every list, export and bulk action, with more rows than SQLite takes in one expression."""

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from capture.core.db import bulk
from capture.core.pages import exports, lists
from deliveries.models import Channel, Connection, Endpoint, Lane
from failures import groups
from tests.support.admin import MODELS, url
from tests.support.follow_ups import run_queued_tasks
from tests.support.outages import search
from tests.support.screens import export, see
from tests.support.working import fail_all_that_is_due

# Twice SQLite's limit, and two of the largest batches that anything is read in.
ROWS, CHANNELS_EACH = 2000, 3


@pytest.fixture
def person(logged_in, operator):
    return logged_in(operator)


def analyse():
    """Autovacuum cannot see a test's rows, and may have just found these tables empty."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"ANALYZE {', '.join(connection.introspection.django_table_names())}")


def test_failures_and_their_messages(api, receiver, person):
    endpoint = api.endpoint(receiver().url)
    for start in range(0, ROWS, 1000):
        messages = [
            {"event_type": "a", "payload": n, "session_id": str(n), "tags": ["eu"]} for n in range(start, start + 1000)
        ]
        api.post("/api/messages/batch", {"messages": messages})
        analyse()
    fail_all_that_is_due()
    analyse()

    for name, query in (("messages", {"q": "eu"}), ("deliveries", {"q": "eu"}), ("failed", {})):
        assert len(export(person, f"/{name}.csv", **query)) == ROWS
        assert len(see(person, f"/{name}", limit=500, **query).rows) == 500
    for name in ("messages", "deliveries"):
        assert len(api.ids(f"/api/{name}", limit=500, status="failed")) == 500
    assert see(person, f"/endpoints/{endpoint['id']}", limit=500).tiles["Failed"] == "2,000"
    assert see(person, "/metrics").tiles["Failed"] == "2,000"
    for model in MODELS:
        see(person, url(model))
    assert len(search(api, limit=500)["results"]) == 500

    job = see(person, "/failed").follow("Resubmit all…").press("Resubmit 2,000", rate_per_second=1)
    run_queued_tasks()
    assert (see(person, job.url).tiles, search(api)["total"]) == ({"Pending": "2,000"}, 0)
    assert len(export(person, "/deliveries.csv", status="pending")) == ROWS
    see(person, job.url).press("Cancel the rest")
    run_queued_tasks()
    see(person, "/failed").follow("Skip all…").press("Skip 2,000")
    run_queued_tasks()
    assert see(person, f"/endpoints/{endpoint['id']}").tiles["Skipped"] == "2,000"


def test_endpoints_that_all_fail(api, live, person):
    endpoints = Endpoint.objects.bulk_create(Endpoint(environment=live, name=f"E{n}") for n in range(ROWS))
    owners = endpoints + endpoints[-500:] * (CHANNELS_EACH - 1)
    connections = Connection.objects.bulk_create(Connection(environment=live, kind="http") for _ in owners)
    channels = Channel.objects.bulk_create(
        Channel(endpoint=owner, connection=own, kind="webhook", name="Hook")
        for owner, own in zip(owners, connections, strict=True)
    )
    bulk.insert([Lane(channel=channel, failing_since=timezone.now()) for channel in channels])
    analyse()
    api.publish()
    analyse()
    fail_all_that_is_due()
    analyse()

    assert len(api.ids("/api/endpoints", limit=500)) == 500
    assert len(export(person, "/endpoints.csv")) == ROWS
    assert len(export(person, "/failed.csv")) == len(owners)
    for path in ("/endpoints?limit=500", "/deliveries", "/failed?view=endpoint&split=endpoint", "/metrics", "/admin/"):
        see(person, path)
    job = see(person, "/failed").follow("Skip all…").press("Skip 3,000")
    run_queued_tasks()
    assert "3,000 of 3,000 skipped" in see(person, job.url).text


@pytest.mark.parametrize("batches_that_work", [0, 1])
def test_an_export_that_fails_does_not_look_complete(api, receiver, person, monkeypatch, batches_that_work):
    api.endpoint(receiver().url)
    api.publish_many(range(3))
    fail_all_that_is_due()
    working = [groups.attach_blocked] * batches_that_work

    def attach_or_fail(rows):
        if not working:
            raise OperationalError("The database went away.")
        working.pop()(rows)

    monkeypatch.setattr(lists, "EXPORT_BATCH", 2)
    monkeypatch.setattr(groups, "attach_blocked", attach_or_fail)
    response, received = person.get("/failed.csv"), []
    assert response.status_code == (200 if batches_that_work else 503)
    if batches_that_work:
        with pytest.raises(OperationalError):
            received.extend(response.streaming_content)
        assert exports.INCOMPLETE in received[-1].decode()
