"""A database that stalls, goes silent, turns read-only or stays locked, under real processes."""

import threading
import time
from contextlib import closing, suppress

import psycopg
import pytest
import requests
from django.db import connection

from tests.support.receivers import wait_until
from tests.support.relay import Relay
from tests.system import spells

needs_network = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no network")


@pytest.fixture
def relay(capture):
    with closing(Relay(capture.variables["DATABASE_URL"])) as relay:
        capture.variables |= {"DATABASE_URL": relay.url, "CAPTURE_DRAINS": "1"}
        yield relay
        capture.kill_all()


def outcome_of(capture, message):
    path = f"/api/deliveries/{message['deliveries'][0]}"
    wait_until(lambda: capture.request("GET", path).json().get("completed_at"))
    return capture.get(path)["status"], capture.get(path)["attempt_count"]


@needs_network
def test_a_stall_while_recording_neither_fails_nor_repeats_what_was_delivered(capture, relay, receiver):
    capture.start("run")
    capture.endpoint((hook := receiver()).url)
    stalled = relay.on_next("deliveries_attempt", lambda link: link.stall(11))
    [message] = capture.publish([1])
    assert stalled.wait(60)
    assert (outcome_of(capture, message), hook.payloads) == (("succeeded", 1), [1])


@needs_network
def test_a_publisher_that_vanishes_before_its_commit_holds_up_only_its_session(capture, relay, receiver):
    capture.start("web")
    capture.endpoint((hook := receiver()).url)
    messages = capture.publish([1, 2], session_id="held") + capture.publish([3, 4, 5], session_id="free")
    vanished = relay.on_next("COMMIT", lambda link: link.stall(600))

    def publish():
        with suppress(requests.RequestException):
            capture.request("POST", "/api/messages", json={"event_type": "a", "payload": 6, "session_id": "held"})

    threading.Thread(target=publish, daemon=True).start()
    assert vanished.wait(60)
    capture.start("worker")
    assert {outcome_of(capture, message) for message in messages} == {("succeeded", 1)}
    assert sorted(hook.payloads) == [1, 2, 3, 4, 5]


@needs_network
def test_connections_that_went_silent_are_replaced(capture, relay, receiver):
    release = threading.Event()
    capture.start("run")
    capture.endpoint((hook := receiver(lambda request: release.wait(60) and 204)).url, timeout_seconds=60)
    [before] = capture.publish([1])
    wait_until(lambda: hook.received)
    for link in list(relay.links):
        link.go_silent()
    release.set()
    [after] = capture.publish([2])
    assert [outcome_of(capture, before), outcome_of(capture, after)] == [("succeeded", 1)] * 2
    assert "no answer within" in capture.log.read_text()


def test_a_database_that_takes_no_writes_is_waited_for(capture, database_server, receiver):
    release = threading.Event()
    process = capture.start("run")
    capture.endpoint((hook := receiver(lambda request: release.wait(60) and 204)).url, timeout_seconds=60)
    [before] = capture.publish([1])
    wait_until(lambda: hook.received)
    with spells.read_only(database_server) if database_server else spells.locked_file(capture):
        wait_until(lambda: "Capture cannot use its database" in capture.log.read_text())
        release.set()
        until = time.monotonic() + 16  # Longer than a supervisor waits for a silent drain.
        assert capture.request("POST", "/api/messages", json={"event_type": "a", "payload": 2}).status_code == 503
        assert capture.request("GET", "/healthz").status_code == (503 if database_server else 200)
        time.sleep(max(until - time.monotonic(), 0))
    assert (outcome_of(capture, before), process.poll()) == (("succeeded", 1), None)
    assert (outcome_of(capture, *capture.publish([3])), hook.payloads) == (("succeeded", 1), [1, 3])
    assert "Replacing" not in capture.log.read_text()


def test_a_worker_waits_for_writes_as_it_starts_and_not_as_it_stops(capture, database_server, receiver):
    def spell():
        return spells.read_only(database_server) if database_server else spells.locked_file(capture)

    capture.start("web")
    capture.endpoint(receiver().url)
    [message] = capture.publish([1])
    with spell():
        worker = capture.start("worker")
        wait_until(lambda: "Trying again" in capture.log.read_text())
    assert outcome_of(capture, message) == ("succeeded", 1)
    assert "prune" in capture.command("shell", "-c", "print(Schedule.objects.values('func'))").stdout
    with spell():
        worker.terminate()
        assert worker.wait(60) == 0


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock for everything")
def test_a_lock_on_the_heartbeats_holds_up_no_delivery(capture, receiver):
    capture.start("web")
    capture.endpoint(receiver().url)
    with psycopg.connect(capture.variables["DATABASE_URL"]) as outsider:
        outsider.execute("LOCK deliveries_heartbeat IN EXCLUSIVE MODE")
        capture.start("worker")
        assert outcome_of(capture, *capture.publish([1])) == ("succeeded", 1)
