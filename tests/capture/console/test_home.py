"""The admin's home page and /api/metrics, which show the same figures."""

import re
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from capture.core.models import Plan
from deliveries.models import Endpoint, Heartbeat
from messages_app.models import Message
from tests.support.admin import url
from tests.support.api import Api
from tests.support.working import work

NO_WORKER = "No worker is running"


@pytest.fixture
def admin(logged_in, operator):
    return logged_in(operator)


def beat(cluster="host", slot=0):
    Heartbeat.objects.create(cluster=cluster, slot=slot, started_at=timezone.now(), beat_at=timezone.now())


@pytest.fixture
def busy(api, receiver, later):
    """One success, two failures, a paused backlog of three and, for the last 90 s, a session of two. Two workers."""
    endpoints = {
        name: api.endpoint(receiver(status).url, name=name, event_types=[name], retry_delays=[], paused=name == "held")
        for name, status in (("good", 204), ("bad", 500), ("held", 204))
    }
    for count, name in enumerate(endpoints, 1):
        api.publish_many(range(count), name)
    work()
    later(hours=1)
    api.publish_many(range(2), "good", session_id="s")
    later(seconds=90)
    for cluster, slot in (("a", 0), ("a", 1), ("b", 0)):
        beat(cluster, slot)
    return endpoints


def test_home_shows_the_queue_the_failures_and_the_usage(admin, busy):
    Plan.objects.update(monthly_limit=1000)
    response = admin.get("/admin/")
    home = response.context
    assert (home["workers"], home["queue"]["pending"].value, home["queue"]["deferred"].value) == (2, 4, 1)
    assert timezone.now() - home["oldest_due_at"] == pytest.approx(timedelta(seconds=90), abs=timedelta(minutes=1))
    assert (home["backlog"](), [channel.endpoint.name for channel in home["failing"]]) == (2, ["bad"])
    assert "8 of 1,000" in response.text


@pytest.mark.parametrize(("change", "failing"), [({"made_by_customer": True}, 0), ({"disabled_at": timezone.now()}, 1)])
def test_a_figure_on_home_equals_the_list_that_it_leads_to(admin, api, busy, change, failing):
    api.publish({}, "good", send_at=(timezone.now() + timedelta(hours=1)).isoformat())
    Endpoint.objects.filter(name="bad").update(**change)
    tiles = re.findall(r'href="(/admin/[^"]+)"><span>[^<]+</span><strong>(\d+)', admin.get("/admin/").text)
    assert [(int(n), admin.get(link).context["cl"].result_count) for link, n in tiles] == [(4, 4), (failing, failing)]


def test_home_counts_only_what_a_staff_user_may_read(busy, user_with, logged_in):
    home = logged_in(user_with("reader", busy["held"], is_staff=True)).get("/admin/").context
    assert (home["queue"]["pending"].value, home["oldest_due_at"], home["backlog"]()) == (3, None, 0)
    assert (list(home["failing"]), list(home["usage"]), home["checklist"]) == ([], [], None)


def test_the_checklist_leads_to_the_first_delivery_and_stays_away(admin, operator, live, receiver, later, logged_in):
    def done():
        return [is_done for is_done, *_ in admin.get("/admin/").context["checklist"]]

    assert done() == [False] * 5
    beat()
    api = Api(operator, live)
    endpoint = api.endpoint(receiver().url)
    assert done() == [True, True, False, True, False]
    api.post("/api/messages/test", {"endpoint": endpoint["id"], "event_type": "a.b"})
    work()
    assert done()[1:] == [True, True, True, False]
    api.publish()
    work()
    assert "Your first delivery" not in admin.get("/admin/").text
    later(days=40)
    call_command("prune")
    assert not Message.objects.exists()
    assert "Your first delivery" not in logged_in(operator).get("/admin/").text


def test_every_page_says_when_no_worker_is_alive(admin, later, client):
    pages = ["/admin/", url("endpoint"), url("user", "add"), "/messages", "/deliveries", "/failed", "/metrics"]
    beat()
    Heartbeat.objects.update(beat_at=timezone.now() + timedelta(minutes=5))
    assert [page for page in pages if NO_WORKER in admin.get(page).text] == []
    later(minutes=6)
    assert [page for page in pages if NO_WORKER in admin.get(page).text] == pages
    assert NO_WORKER not in client.get("/login").text


def scrape(api):
    accept = {"Accept": "application/openmetrics-text;version=1.0.0"}
    families = text_string_to_metric_families(api.request("GET", "/api/metrics", expect=200, headers=accept).text)
    return {" ".join([s.name, *s.labels.values()]): s.value for family in families for s in family.samples}


def test_prometheus_gets_the_queue_workers_attempts_and_backlog(api, busy):
    assert scrape(api) == {
        "capture_workers": 2,
        "capture_queue pending": 4,
        "capture_queue deferred": 1,
        "capture_queue in_flight": 0,
        "capture_oldest_due_seconds": pytest.approx(90, abs=60),
        "capture_attempts_total succeeded": 1,
        "capture_attempts_total failed": 2,
        "capture_failure_backlog failed": 2,
        "capture_failure_backlog dead_lettered": 0,
        "capture_failure_backlog unsupported": 0,
        "capture_failing_endpoints": 1,
    }


def test_the_attempt_counters_survive_deletion_and_retention(api, busy, later):
    for endpoint in busy.values():
        api.delete(f"/api/endpoints/{endpoint['id']}")
    later(days=40)
    call_command("prune")
    series = scrape(api)
    assert (series["capture_attempts_total succeeded"], series["capture_attempts_total failed"]) == (1, 2)
    assert series["capture_failing_endpoints"] == series["capture_workers"] == 0
