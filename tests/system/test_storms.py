"""A throttle under real workers."""

from contextlib import closing

import pytest

from tests.support.installation import Installation
from tests.support.postgresql import postgresql
from tests.support.receivers import wait_until


def add_throttled_channel(capture, hook):
    channel = {"kind": "webhook", "url": hook.url, "throttle": {"max": 3, "per_seconds": 600}}
    [channel] = capture.post("/api/endpoints", {"name": "On call", "channels": [channel]})["channels"]
    return f"/api/channels/{channel['id']}"


def test_a_storm_outlasts_a_killed_worker(capture, receiver):
    hook = receiver()
    capture.start("web")
    path = add_throttled_channel(capture, hook)
    for _ in range(4):
        capture.publish([{"title": "Pump stopped"}] * 500)
    doomed = capture.start("worker")
    wait_until(lambda: capture.deliveries("cancelled"))
    capture.kill(capture.family(doomed))
    capture.start("worker")
    wait_until(lambda: not (capture.deliveries("pending") or capture.deliveries("in_flight")))

    capture.request("PATCH", path, json={"throttle": None}).raise_for_status()
    wait_until(lambda: len(capture.deliveries("succeeded")) == 4)
    by_id = {request.headers["webhook-id"]: request.json for request in hook.received}
    assert [payload.get("count") for payload in by_id.values()] == [None, None, None, 1997]


@pytest.mark.needs("postgresql")
def test_a_running_period_moves_to_postgresql(tmp_path_factory, receiver):
    hook = receiver()
    with closing(Installation(tmp_path_factory.mktemp("old"))) as old, postgresql(fsync=False) as server:
        running = old.set_up().start("run")
        path = add_throttled_channel(old, hook)
        old.publish([{"title": "Pump stopped"}] * 5)
        wait_until(lambda: len(old.deliveries("succeeded")) == 3)
        running.terminate()
        running.wait(60)
        with closing(Installation(old.folder, server.new_database()).with_tables()) as new:
            new.key = old.key
            new.command("importsqlite")
            new.start("run")
            new.publish([{"title": "Pump stopped"}])
            wait_until(lambda: len(new.deliveries("cancelled")) == 3)
            new.request("PATCH", path, json={"throttle": None}).raise_for_status()
            wait_until(lambda: len(hook.received) == 4)
    assert hook.received[-1].json["count"] == 3
