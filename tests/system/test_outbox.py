"""examples/outbox, in a Django project of its own, against a running Capture."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.installation import CHECKOUT
from tests.support.receivers import free_port

PROJECT = """
import os
import django, environ
from django.conf import settings
settings.configure(
    INSTALLED_APPS=["outbox"],
    DATABASES={{"default": environ.Env.db_url_config({database!r})}},
)
os.environ.update(CAPTURE_URL={url!r}, CAPTURE_API_KEY={key!r})
django.setup()
from django.core.management import call_command
from django.db import models, transaction
from outbox.models import OutboxMessage, publish
call_command("migrate", verbosity=0)
EVENT = {event!r}
"""
RELAY = "call_command('relay_outbox', once=True)"
LEFT = "print([row.refusal[:3] for row in OutboxMessage.objects.order_by('pk')])"


@pytest.fixture(scope="module")
def capture(shared_installation):
    shared_installation.set_up().start("web")
    shared_installation.publishing_key = shared_installation.command("createkey", "admin", "--scope", "publish").stdout
    return shared_installation


@pytest.fixture
def shop(capture, tmp_path, database_server):
    database = database_server.new_database() if database_server else "sqlite:///shop.sqlite3"

    def run(*lines, url=capture.origin, key=None, exits=0):
        project = PROJECT.format(
            url=url, key=key or capture.publishing_key.strip(), event=tmp_path.name, database=database
        )
        command, variables = [sys.executable, "-c", "\n".join([project, *lines])], {"PYTHONPATH": CHECKOUT / "examples"}
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=60)
        assert done.returncode == exits, done.stderr
        return done.stderr if exits else done.stdout.strip()

    return run


@pytest.fixture
def published(capture, tmp_path):
    def payloads():
        ids = [each["id"] for each in capture.get("/api/messages")["results"] if each["event_type"] == tmp_path.name]
        return [json.loads(capture.request("GET", f"/api/messages/{each}/payload").text) for each in reversed(ids)]

    return payloads


def test_only_what_commits_is_published(shop, published):
    rolled_back = "with transaction.atomic(): publish(EVENT, 1); transaction.set_rollback(True)"
    committed = "with transaction.atomic(): publish(EVENT, {'name': 'Zoë'})"
    assert shop(rolled_back, committed, "call_command('makemigrations', check=True, verbosity=0)", RELAY, LEFT) == "[]"
    assert published() == [{"name": "Zoë"}]


def test_a_crash_after_publishing_repeats_nothing(shop, published):
    shop("publish(EVENT, 1)", "models.QuerySet.delete = lambda rows: os._exit(9)", RELAY, exits=9)
    assert published() == [1]
    assert shop(LEFT, RELAY, LEFT).split() == ["['']", "[]"]
    assert published() == [1]


def test_messages_wait_while_capture_is_down_or_the_key_is_wrong(shop, published):
    down = f"http://127.0.0.1:{free_port()}"
    assert "Connection refused" in shop("publish(EVENT, 1); publish(EVENT, 2)", RELAY, url=down, exits=1)
    assert "Capture answered 401" in shop(RELAY, key="wrong", exits=1)
    assert shop(RELAY, LEFT) == "[]"
    assert published() == [1, 2]


def test_a_refused_message_is_kept_and_holds_up_no_other(shop, published):
    messages = "publish(EVENT, 1, sesion_id='a'); publish(EVENT, 'x' * 2**20); publish(EVENT, 3)"
    assert shop(messages, RELAY, LEFT) == "['400', '413']"
    assert published() == [3]


def test_two_relays_publish_each_message_once_and_in_order(shop, published):
    shop("for number in range(20): publish(EVENT, number)")
    together = (
        "open(f'{os.getpid()}.ready', 'w')",
        "import glob, time",
        "while len(glob.glob('*.ready')) < 2: time.sleep(0.01)",
    )
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: shop(*together, RELAY, LEFT), range(2))) == ["[]", "[]"]
    assert published() == list(range(20))
