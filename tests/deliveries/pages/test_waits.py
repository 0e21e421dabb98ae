"""A waiting delivery says what it waits for and until when, wherever it is shown."""

from datetime import UTC, datetime

import pytest
import time_machine
from django.utils import timezone

from deliveries.models import Heartbeat
from tests.support.receivers import Answer
from tests.support.screens import export, see
from tests.support.working import work


@pytest.fixture(autouse=True)
def noon():
    with time_machine.travel(datetime(2026, 6, 10, 12, tzinfo=UTC), tick=False) as clock:
        yield clock


@pytest.fixture
def worker(live):
    return Heartbeat.objects.create(cluster="tests", slot=0, started_at=timezone.now(), beat_at=timezone.now())


@pytest.fixture
def check(api, logged_in, operator):
    client = logged_in(operator)

    def check(message, cause, until=""):
        delivery = api.delivery(message)
        lists = ("/deliveries", f"/endpoints/{delivery['endpoint']}")
        details = (f"/messages/{message['id']}", f"/deliveries/{delivery['id']}")
        for path in (*lists, *details, f"/admin/deliveries/delivery/{delivery['id']}/change/"):
            text = see(client, path).text
            assert f"Waiting for {cause}{until and ', until '}{until}" in text, path
            assert "by itself" not in text
        assert [row["waiting_for"] for row in export(client, "/deliveries.csv", q=delivery["id"])] == [cause]

    return check


def test_a_retry_and_then_a_pause(api, receiver, worker, check):
    endpoint, message = api.endpoint(receiver(500).url, retry_delays=[5]), api.publish()
    check(message, "its turn in the queue")
    work()
    check(message, "its next attempt", "10 Jun, 12:00:05")
    api.patch(f"/api/endpoints/{endpoint['id']}", {"paused": True})
    check(message, "its paused endpoint to be resumed")


def test_no_worker(api, receiver, check):
    api.endpoint(receiver().url)
    check(api.publish(), "a worker, since none is running")


def test_a_slow_down(api, receiver, worker, check):
    api.endpoint(receiver(Answer(429, headers={"Retry-After": "600"})).url)
    api.publish()
    work()
    check(api.publish(), "the end of a slow-down that the receiver asked for", "10 Jun, 12:10:00")


def test_a_rate_limit(api, receiver, worker, check, noon):
    api.endpoint(receiver().url, rate_per_second=0.01)
    api.publish_many([1, 2])
    work()
    noon.shift(1)
    check(api.publish(), "its turn under the endpoint's limit of 0.01 a second", "about 10 Jun, 12:03:20")


def test_a_jobs_pace(api, receiver, worker, check, noon):
    api.endpoint(receiver(410).url)
    api.publish()
    work()
    noon.shift(1)
    message = api.publish()
    work()
    api.post("/api/failed/resubmit", {"range": "all", "rate_per_second": 0.1})
    for _ in range(3):
        check(message, "its turn under a job's limit of 0.1 a second", "about 10 Jun, 12:00:1")
        work()
        noon.shift(2)


def test_its_session(api, receiver, worker, check):
    api.endpoint(receiver(410).url)
    _, second = api.publish_many([1, 2], session_id="order-1")
    check(second, "an earlier delivery of its session to finish")
    work()
    check(second, "someone to resubmit or skip an earlier failure in its session")
