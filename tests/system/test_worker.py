"""The worker as real processes."""

import threading
import time
from contextlib import suppress

import psutil
import pytest
import requests

from deliveries.queue.transitions import LEASE
from tests.support.receivers import free_port, wait_until

WITH_SHORT_SHIFTS = """
from datetime import timedelta
from django.core.management import call_command
from deliveries.worker import supervisor
supervisor.SHIFT, supervisor.HANDOVER = timedelta(seconds=1), timedelta(seconds={handover})
call_command("worker")
"""
FREEZING_ONCE_WHILE_RECORDING = """
import os, signal
from django.conf import settings
from deliveries.worker import learning

def freeze_once(reports, learn_from=learning.learn_from, marker=settings.CAPTURE_DATA_DIR / "frozen"):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGSTOP)
    learn_from(reports)

learning.learn_from = freeze_once
"""


@pytest.fixture(scope="module")
def served(shared_installation):
    shared_installation.variables["CAPTURE_DRAINS"] = "1"
    shared_installation.set_up().start("web")
    return shared_installation


@pytest.fixture
def capture(served):
    """Each test starts its own workers."""
    yield served
    served.kill_all(spared=served.family(served.started[0]))


@pytest.fixture
def held(receiver):
    """A receiver that answers only once its `release` is set."""
    release = threading.Event()
    hook = receiver(lambda request: release.wait(60) and 204)
    hook.release = release
    yield hook
    release.set()


def outcome_of(capture, message):
    path = f"/api/deliveries/{message['deliveries'][0]}"
    wait_until(lambda: capture.get(path)["completed_at"])
    delivery = capture.get(path)
    return delivery["status"], delivery["attempt_count"]


def sender_of_next(capture, worker, hook, event_type):
    """Publish, and return the worker's drains that are connected to the receiver once the message has arrived."""
    [message] = capture.publish([1], event_type)
    assert outcome_of(capture, message) == ("succeeded", 1)
    return set(capture.senders_to(hook, worker))


def test_a_drain_hands_over_and_finishes_its_sends(capture, receiver, held):
    logged = len(capture.log.read_text())
    worker, hook = capture.start("shell", "-c", WITH_SHORT_SHIFTS.format(handover=30)), receiver()
    capture.endpoint(held.url, event_types=["handover.slow"], timeout_seconds=60)
    capture.endpoint(hook.url, event_types=["handover.quick"])
    [slow] = capture.publish([1], "handover.slow")
    [first] = wait_until(lambda: capture.senders_to(held, worker))
    wait_until(lambda: sender_of_next(capture, worker, hook, "handover.quick") - {first})
    [second] = sender_of_next(capture, worker, hook, "handover.quick") - {first}
    time.sleep(3)  # Three shifts, in which no third drain may take a worker.
    assert second in sender_of_next(capture, worker, hook, "handover.quick")
    assert first in capture.running()
    held.release.set()
    assert outcome_of(capture, slow) == ("succeeded", 1)
    wait_until(lambda: first not in capture.running())
    assert "Replacing" not in capture.log.read_text()[logged:]


def test_a_cluster_that_starts_no_tasks_or_has_lost_its_main_process_is_replaced(capture, receiver):
    worker, hook = capture.start("shell", "-c", WITH_SHORT_SHIFTS.format(handover=3)), receiver()
    capture.endpoint(hook.url, event_types=["idle"])
    drains = wait_until(lambda: sender_of_next(capture, worker, hook, "idle"))
    stuck = set(capture.family(worker)[1:]) - drains
    for process in stuck:
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    wait_until(lambda: not stuck & set(capture.running()))
    wait_until(lambda: sender_of_next(capture, worker, hook, "idle") - drains)

    [main] = wait_until(lambda: len(children := worker.children()) == 1 and children)
    orphans = set(capture.family(main))
    main.kill()
    wait_until(lambda: not orphans & set(capture.running()))
    wait_until(lambda: sender_of_next(capture, worker, hook, "idle"))


def test_a_drain_that_freezes_with_sqlite_s_write_lock_is_noticed(capture, database_server, receiver):
    if database_server:
        pytest.skip("PostgreSQL has no lock on the whole database")
    hook = receiver()
    capture.endpoint(hook.url, event_types=["frozen"])
    [message] = capture.publish([1], "frozen")
    capture.start("shell", "-c", FREEZING_ONCE_WHILE_RECORDING + WITH_SHORT_SHIFTS.format(handover=30))
    assert (outcome_of(capture, message), hook.payloads) == (("succeeded", 1), [1])


def test_two_workers_share_the_limits_and_hanging_endpoints_hold_up_nobody(capture, receiver, held):
    for _ in range(2):
        capture.start("worker")
    hook = receiver()
    hanging = [
        capture.endpoint(held.url, event_types=["fair.slow"], timeout_seconds=60, max_in_flight=3) for _ in range(20)
    ]
    capture.endpoint(hook.url, event_types=["fair.quick"])
    capture.publish(range(100), "fair.slow")
    wait_until(lambda: len(held.received) >= 60)
    [expiring] = capture.publish([0], "fair.slow", expires_in=1)
    messages = capture.publish(range(50), "fair.quick", session_id="s")
    assert outcome_of(capture, messages[-1]) == ("succeeded", 1)
    assert outcome_of(capture, expiring) == ("cancelled", 0)
    assert (hook.payloads, len(held.received)) == (list(range(50)), 60)
    for endpoint in hanging:
        assert capture.request("DELETE", f"/api/endpoints/{endpoint['id']}").ok
    held.release.set()
    wait_until(lambda: not capture.deliveries("in_flight"))
    assert len(held.received) == 60


def test_a_stuck_or_killed_drain_is_replaced_and_a_slow_send_outlasts_its_lease(capture, receiver, held):
    worker, hook = capture.start("worker"), receiver()
    capture.endpoint(held.url, event_types=["stuck.slow"], timeout_seconds=60)
    capture.endpoint(hook.url, event_types=["stuck.quick"])
    [slow] = capture.publish([1], "stuck.slow")
    [stuck] = wait_until(lambda: held.received and capture.senders_to(held, worker))

    stuck.suspend()
    [replacement] = sender_of_next(capture, worker, hook, "stuck.quick")
    replacement.kill()
    wait_until(lambda: replacement not in capture.running())
    [another] = sender_of_next(capture, worker, hook, "stuck.quick")
    assert len({stuck, replacement, another}) == 3

    # The stuck drain was woken to finish its send, and has been renewing the lease since.
    time.sleep(max(held.received[0].at + LEASE.total_seconds() + 6 - time.monotonic(), 0))
    held.release.set()
    assert (outcome_of(capture, slow), len(held.received)) == (("succeeded", 1), 1)
    worker.terminate()
    assert worker.wait(30) == 0


def test_the_health_check_follows_this_workers_drains(capture, monkeypatch):
    bind = f"127.0.0.1:{free_port()}"
    monkeypatch.setitem(capture.variables, "CAPTURE_WORKER_HEALTH_BIND", bind)

    def health():
        with suppress(requests.ConnectionError):
            return requests.get(f"http://{bind}/healthz", timeout=10, proxies={"http": ""}).status_code
        return None

    worker = capture.start("worker")
    wait_until(lambda: health() == 200)
    cluster = capture.family(worker)[1:]
    assert not [each for process in cluster for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
    capture.kill(cluster)
    wait_until(lambda: health() == 503)
    wait_until(lambda: health() == 200)
