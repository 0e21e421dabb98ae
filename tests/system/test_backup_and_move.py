"""The procedures in docs/running.md, with real processes."""

import json
import shutil
import sqlite3
from contextlib import ExitStack, closing

import pytest
from standardwebhooks import Webhook

from tests.support.installation import Installation
from tests.support.postgresql import postgresql
from tests.support.receivers import Receiver, wait_until

PAYLOAD = {"text": 'Tab\t, line\n, "quote", \\N, \x00 and 🐙'}
EVERY_ROW = """
import json
from django.apps import apps
models = apps.get_models(include_auto_created=True)
rows = {model._meta.label: model._base_manager.values_list() for model in models}
print(json.dumps({name: sorted(json.dumps(row, default=str, sort_keys=True) for row in rows[name]) for name in rows}))
"""


def every_row(capture):
    return json.loads(capture.command("shell", "--no-imports", "--command", EVERY_ROW).stdout)


def refusal(capture, *arguments):
    done = capture.command(*arguments, check=False)
    assert done.returncode == 1
    [sentence] = done.stderr.splitlines()
    return sentence


@pytest.fixture(scope="module")
def server():
    with postgresql(fsync=False) as started:
        yield started


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A stopped SQLite installation with history, a failure and a waiting session, and a backup made as it ran."""
    with closing(Installation(tmp_path_factory.mktemp("original"))) as capture, closing(Receiver()) as hook:
        hook.answer = lambda request: 410 if request.json == "refuse" else 204
        running = capture.set_up().start("run")
        capture.hook, capture.paused = hook, capture.endpoint(hook.url)
        capture.request("PUT", "/api/projects/default/roles/admin", json={"role": "viewer"}).raise_for_status()
        capture.publish(["take", "refuse"])
        wait_until(lambda: capture.deliveries("succeeded") and capture.deliveries("failed"))
        capture.request("PATCH", f"/api/endpoints/{capture.paused['id']}", json={"paused": True}).raise_for_status()
        file = {"filename": "a.bin", "content": "AP9cTgo="}
        capture.publish([PAYLOAD], session_id="order-1", to=["Ada <ada@example.com>"], attachments=[file])
        capture.publish([2], session_id="order-1", sensitive=True)
        capture.command("backup", capture.folder / "backup.sqlite3")
        running.terminate()
        running.wait(60)
        capture.rows = every_row(capture)
        yield capture


@pytest.fixture
def successor(original, tmp_path_factory):
    """Makes installations that have the original's encryption key and nothing else."""
    with ExitStack() as stack:

        def make(database_url=None):
            capture = stack.enter_context(closing(Installation(tmp_path_factory.mktemp("successor"), database_url)))
            (capture.folder / "data").mkdir()
            shutil.copy(original.folder / "data" / "encryption.key", capture.folder / "data")
            capture.key = original.key
            return capture

        yield make


def assert_carries_on(capture, original):
    original.hook.received.clear()
    capture.start("run")
    capture.request("PATCH", f"/api/endpoints/{original.paused['id']}", json={"paused": False}).raise_for_status()
    capture.publish([3], session_id="order-1")
    wait_until(lambda: len(capture.deliveries("succeeded")) == 4)
    signer = Webhook(original.paused["secret"])
    assert [signer.verify(request.body, request.headers) for request in original.hook.received] == [PAYLOAD, 2, 3]


def test_a_backup_made_while_running_is_restored(original, successor):
    restored = successor()
    shutil.copy(original.folder / "backup.sqlite3", restored.folder / "data" / "capture.sqlite3")
    workers_own = {"deliveries.Heartbeat": [], "django_q.OrmQ": [], "django_q.Schedule": [], "capture.Sweep": []}
    assert every_row(restored) | workers_own == original.rows | workers_own
    assert_carries_on(restored, original)


def test_a_backup_replaces_nothing(original):
    assert "exists already" in refusal(original, "backup", original.folder / "data" / "capture.sqlite3")
    assert "No such file or directory" in refusal(original, "backup", original.folder / "missing" / "backup")


@pytest.mark.needs("postgresql")
def test_every_row_moves_to_postgresql_and_survives_its_dump_and_restore(original, successor, server):
    first, second = server.new_database(), server.new_database()
    moved, database = successor(first), original.folder / "data" / "capture.sqlite3"
    with closing(sqlite3.connect(database)) as still_running:
        still_running.execute("SELECT * FROM capture_project").fetchall()
        assert "stop Capture first" in refusal(moved, "importsqlite", database)

    total = sum(map(len, original.rows.values()))
    assert f"Copied {total} rows" in moved.command("importsqlite", database).stdout
    assert "already holds an installation" in refusal(moved, "importsqlite", database)

    server.run("pg_dump", "--format=custom", "--file=capture.dump", first)
    server.run("pg_restore", "--no-owner", "--single-transaction", f"--dbname={second}", "capture.dump")
    restored = successor(second)
    assert every_row(restored) == original.rows
    assert_carries_on(restored, original)
