"""Upgrading a full installation of the first release. UPGRADE_DELIVERIES sets another size, in steps of 2,000."""

import json
import os
import time
from pathlib import Path

from tests.benchmarks.rig import report
from tests.support.installation import CAPTURE
from tests.support.receivers import wait_until
from tests.support.releases import RELEASES, released_program

DELIVERIES = int(os.environ.get("UPGRADE_DELIVERIES", "2000000"))
ENDPOINTS = 200
FILL = Path(__file__).with_name("released_seeding.py").read_text() + f"\nhistory({DELIVERIES})"
COUNT = """
import json
from django.db import connection
with connection.cursor() as cursor:
    tables = "deliveries_delivery deliveries_attempt messages_app_message failures_failureevent capture_auditentry"
    cursor.execute("SELECT " + ", ".join(f"(SELECT count(*) FROM {name})" for name in tables.split()))
    print(json.dumps(cursor.fetchone()))
"""


def from_the_first_release(rig):
    program = released_program(RELEASES["format 1"], rig.folder / "release")
    for name in ("PostgreSQL", "SQLite"):
        with rig.install(sqlite=name == "SQLite", program=program) as capture:
            _fill(rig, capture)
            before, size = _counts(capture), _megabytes_on_disk(capture)
            assert before[0] == DELIVERIES
            capture.program = CAPTURE
            seconds, memory, disk = _watch_set_up(capture)
            assert _counts(capture) == before
            _send_one(rig, capture)
        on_disk = f", and its files grow from {size:,.0f} MB to {disk:,.0f} MB meanwhile" if name == "SQLite" else ""
        report(f"Upgrading {DELIVERIES:,} deliveries on {name}", f"{seconds:.0f} s in {memory:.0f} MB{on_disk}")


def _fill(rig, capture):
    web = capture.start("web")
    for number in range(ENDPOINTS):
        capture.endpoint(rig.http, name=f"Endpoint {number}", event_types=[f"event.{number}"])
    web.terminate()
    web.wait(120)
    assert capture.start("shell", "-v0", "-c", FILL).wait(3600) == 0


def _counts(capture):
    return json.loads(capture.command("shell", "-v0", "-c", COUNT).stdout)


def _megabytes_on_disk(capture):
    return sum(each.stat().st_size for each in (capture.folder / "data").glob("capture.sqlite3*")) / 1e6


def _watch_set_up(capture):
    """Its seconds, and the most megabytes that it had in memory and in SQLite's files."""
    began, memory, disk = time.monotonic(), 0, 0
    process = capture.start("setup")
    while process.poll() is None:
        memory, disk = max(memory, process.memory_info().rss / 1e6), max(disk, _megabytes_on_disk(capture))
        time.sleep(0.1)
    assert process.returncode == 0
    return time.monotonic() - began, memory, disk


def _send_one(rig, capture):
    before, _ = rig.arrivals()
    capture.start("run")
    [message] = capture.publish([1], "event.0")
    wait_until(lambda: capture.get(f"/api/deliveries/{message['deliveries'][0]}")["status"] == "succeeded", 120)
    assert rig.arrivals()[0] == before + 1
