"""What a release stored opens whole today. Each release is taken from git and run, so the data is its own."""

import json
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import requests
from standardwebhooks import Webhook

from deliveries.queue.transitions.removal import NO_CONNECTION
from tests.support import sms_provider
from tests.support.installation import CAPTURE
from tests.support.mailbox import Mailbox
from tests.support.receivers import Receiver, wait_until
from tests.support.releases import RELEASES, released_program
from tests.system.conftest import installations

PASSWORD, SOURCE_SECRETS = "correct horse battery staple", ["s0urce-secret", "r0tated-secret"]
SMTP_LOGIN = {"security": "starttls", "username": "mailer", "password": "smtp pa55"}

ADD_READER = f"""
from django.contrib.auth import get_user_model
get_user_model().objects.create_user("reader", password="{PASSWORD}")
"""
COUNT_HISTORY = "from failures import tallies; tallies.count_everything()"
ALERT = "from failures import alerts; alerts.publish_alerts()"
AGE_FAILURES = """
from datetime import timedelta
from django.db.models import F
from deliveries.models import Lane
lane, age = Lane.objects.filter(pk="{}"), timedelta(minutes=10)
lane.update(failing_since=F("failing_since") - age, last_success_at=F("last_success_at") - age)
"""
READ_CONNECTIONS = """
import json
from deliveries.models import Connection
print(json.dumps({each.pk: [each.settings, each.secrets] for each in Connection.objects.all()}))
"""
DESCRIBE_SCHEMA = """
import json
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
look, cursor = connection.introspection, connection.cursor()
tables = {
    name: [sorted(map(str, look.get_table_description(cursor, name))), look.get_constraints(cursor, name)]
    for name in look.table_names() if name.startswith(("capture_", "deliveries_", "failures_", "messages_app_"))
}
print(json.dumps({"tables": tables, "migrations": sorted(MigrationRecorder(connection).applied_migrations())}))
"""
MIGRATE_TO = """
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
MigrationExecutor(connection).migrate(list(dict({}).items()))  # The last of each app.
"""


def shell(capture, code):
    return capture.command("shell", "--no-imports", "--command", code).stdout


def assert_kept(old, new, where):
    """Answers may gain fields, and lose or change none."""
    if isinstance(old, dict):
        for name in old:
            assert_kept(old[name], new[name], f"{where}.{name}")
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_kept(*pair, where)
    else:
        assert old == new, where


def status_of(capture, message):
    return capture.get(f"/api/deliveries/{message['deliveries'][0]}")["status"]


def change(capture, method, path, **body):
    capture.request(method, path, json=body).raise_for_status()


def store_what_waits(capture, old):
    smtp = capture.post("/api/connections", old.mailbox.settings)
    twilio = old.sms = capture.post(
        "/api/connections", sms_provider.twilio_settings(old.twilio) | {"default_region": "US"}
    )
    channels = [
        {"kind": "webhook", "url": old.hook.url, "headers": {"X-Token": "t0ken"}, "template": '{"n": {{ payload }}}'},
        {"kind": "mail", "connection": smtp["id"], "members": ["ada@example.com"]},
        {"kind": "sms", "connection": twilio["id"], "members": ["202 555 0143"]},
    ]
    old.paused = capture.post(
        "/api/endpoints", {"name": "Paused", "event_types": ["wait"], "paused": True, "channels": channels}
    )
    old.secrets = [old.paused["secret"], capture.post(f"/api/endpoints/{old.paused['id']}/rotate-secret")["secret"]]
    return capture.publish([0, 1, 2], "wait", session_id="s")


def store_what_failed(capture, old):
    old.failing = capture.endpoint(old.broken.url, name="Ledger", event_types=["fail"], retry_delays=[])
    [old.holder] = capture.publish([0], "fail", session_id="s", idempotency_key="k")
    [old.blocked] = capture.publish([1], "fail", session_id="s")
    old.skipped, old.repaired = capture.publish([2, 3], "fail")
    old.in_job = capture.publish([4, 5], "fail", publisher="shop")
    wait_until(lambda: len(capture.deliveries("failed")) == 5)

    old.broken.answer = 204
    skip = capture.post("/api/failed/skip", {"event_ids": old.skipped["deliveries"], "note": "Refunded"})
    wait_until(lambda: capture.get(f"/api/jobs/{skip['id']}")["status"] == "done")
    capture.post(f"/api/deliveries/{old.skipped['deliveries'][0]}/replay")
    capture.post(f"/api/deliveries/{old.repaired['deliveries'][0]}/retry")
    wait_until(lambda: len(capture.deliveries("succeeded")) == 2)
    return [old.holder, old.blocked, old.skipped, old.repaired]


def store_what_is_failing(capture, old):
    """An endpoint that has been announced as failing, though only one of its two channels is at fault."""
    capture.endpoint(old.alerts.url, name="On call", event_types=["capture.*"])
    channels = [
        {"kind": "webhook", "name": "Sound", "url": old.sound.url, "filter": "payload == 0"},
        {"kind": "webhook", "name": "Dead", "url": old.dead.url, "filter": "payload == 1"},
    ]
    old.mixed = capture.post(
        "/api/endpoints", {"name": "Mixed", "event_types": ["mixed"], "retry_delays": [], "channels": channels}
    )
    for payload, field in enumerate(["last_success_at", "failing_since"]):
        capture.publish([payload], "mixed")
        wait_until(lambda: capture.get(f"/api/endpoints/{old.mixed['id']}")[field])  # noqa: B023
    change(capture, "PATCH", f"/api/channels/{old.mixed['channels'][1]['id']}", name="Down")
    shell(capture, AGE_FAILURES.format(old.mixed["id"]) + ALERT)
    wait_until(lambda: len(capture.deliveries("succeeded")) == 4)


def store_a_deleted_connection(capture, old):
    old.deleted = capture.post("/api/connections", old.mailbox.settings | SMTP_LOGIN)
    channels = [{"kind": "mail", "connection": old.deleted["id"], "members": ["bob@example.com"]}]
    old.stranded = capture.post("/api/endpoints", {"name": "Stranded", "event_types": ["none"], "channels": channels})
    change(capture, "DELETE", f"/api/connections/{old.deleted['id']}")


def attempts_counted(capture):
    return [line for line in capture.request("GET", "/api/metrics").text.splitlines() if "attempts_total{" in line]


@pytest.fixture(scope="module", params=RELEASES)
def old(request, tmp_path_factory, database_server):
    """An installation that the release has used, and that today's code has then set up and started."""
    with ExitStack() as stack:
        capture = stack.enter_context(installations(tmp_path_factory, database_server))()
        servers = {"hook": Receiver(), "broken": Receiver(500), "twilio": Receiver(sms_provider.twilio)}
        servers |= {"sound": Receiver(), "dead": Receiver(503), "alerts": Receiver(), "mailbox": Mailbox()}
        old = SimpleNamespace(capture=capture, **{k: stack.enter_context(closing(v)) for k, v in servers.items()})

        capture.program = released_program(RELEASES[request.param], tmp_path_factory.mktemp("release"))
        capture.set_up()
        shell(capture, ADD_READER)
        web, worker = capture.start("web"), capture.start("worker")
        messages = store_what_waits(capture, old) + store_what_failed(capture, old)
        store_what_is_failing(capture, old)
        worker.terminate()
        worker.wait(90)
        old.job = capture.post("/api/failed/resubmit", {"publisher": "shop", "rate_per_second": 5})
        old.source = capture.post("/api/sources", {"name": "Cron", "provider": "generic", "secret": SOURCE_SECRETS[0]})
        capture.post(f"/api/sources/{old.source['id']}/rotate-secret", {"secret": SOURCE_SECRETS[1]})
        old.smtp = capture.post("/api/connections", old.mailbox.settings | SMTP_LOGIN)
        store_a_deleted_connection(capture, old)
        change(capture, "PUT", f"/api/endpoints/{old.failing['id']}/roles/reader", role="reader")
        paths = ["/api/endpoints", "/api/connections", "/api/sources", "/api/audit", f"/api/jobs/{old.job['id']}"]
        old.answers = {path: capture.get(path) for path in paths + [f"/api/messages/{m['id']}" for m in messages]}
        old.attempts = attempts_counted(capture)
        web.terminate()
        web.wait(90)
        shell(capture, COUNT_HISTORY)
        old.schema = json.loads(shell(capture, DESCRIBE_SCHEMA))

        capture.program = CAPTURE
        capture.command("setup")
        capture.start("web")
        old.answers_now = {path: capture.get(path) for path in old.answers}
        old.attempts_now = attempts_counted(capture)
        capture.start("worker")
        yield old


def test_the_released_migrations_still_make_the_released_schema(old, install):
    fresh = install()
    shell(fresh, MIGRATE_TO.format(old.schema["migrations"]))
    assert json.loads(shell(fresh, DESCRIBE_SCHEMA)) == old.schema


def test_the_api_answers_as_it_did(old):
    # It was retried by hand, which no longer has a fixed number of attempts.
    for answers in (old.answers, old.answers_now):
        del answers[f"/api/messages/{old.repaired['id']}"]["deliveries"][0]["max_attempts"]
        # Its connection was deleted, which now makes it failing and leaves its channel with none.
        [stranded] = [each for each in answers["/api/endpoints"]["results"] if each["id"] == old.stranded["id"]]
        del stranded["failing_since"], stranded["channels"][0]["connection"]
    assert_kept(old.answers, old.answers_now, "")
    assert len(old.attempts) == 2
    assert old.attempts_now == old.attempts


def test_a_connection_keeps_its_secrets_apart_and_a_deleted_one_has_none(old):
    stored = json.loads(shell(old.capture, READ_CONNECTIONS))
    smtp = {
        "host": "127.0.0.1",
        "port": old.mailbox.port,
        "security": "starttls",
        "from_address": "capture@example.com",
    }
    assert stored[old.smtp["id"]] == [smtp, {"username": "mailer", "password": "smtp pa55"}]
    twilio = sms_provider.twilio_settings(old.twilio) | {"default_region": "US"}
    assert stored[old.sms["id"]] == [
        {name: twilio[name] for name in ("from_number", "base_url", "default_region")},
        {name: twilio[name] for name in ("account_sid", "auth_token")},
    ]
    assert stored[old.deleted["id"]][1] == {}


def test_a_channel_whose_connection_was_deleted_is_failing(old):
    endpoint = old.capture.get(f"/api/endpoints/{old.stranded['id']}")
    assert endpoint["failing_since"]
    assert endpoint["channels"][0]["failing_because"] == NO_CONNECTION.reason


def test_only_the_channel_at_fault_is_failing_and_its_one_alert_is_followed_by_a_recovery(old):
    def alerts():
        shell(old.capture, ALERT)
        messages = old.capture.get("/api/messages", limit=100)["results"]
        return [each["event_type"] for each in reversed(messages) if each["event_type"].startswith("capture.")]

    endpoint = old.capture.get(f"/api/endpoints/{old.mixed['id']}")
    sound, dead = endpoint["channels"]
    assert (sound["failing_since"], sound["last_success_at"]) == (None, endpoint["last_success_at"])
    assert (dead["failing_since"], dead["last_success_at"]) == (endpoint["failing_since"], None)
    assert "HTTP 503" in dead["failing_because"]
    assert alerts() == ["capture.endpoint.failing"]

    old.dead.answer = 204
    old.capture.publish([1], "mixed")
    wait_until(lambda: not old.capture.get(f"/api/endpoints/{old.mixed['id']}")["failing_since"])
    assert alerts() == ["capture.endpoint.failing", "capture.endpoint.recovered"]
    wait_until(lambda: len(old.alerts.received) == 2)
    assert [each.json["endpoint"] for each in old.alerts.received] == [old.mixed["id"]] * 2


def test_old_audit_rows_are_found_by_their_endpoint(old):
    def rows_about(endpoint):
        return old.capture.get("/api/audit", subject=endpoint["id"])["results"]

    changed, created = rows_about(old.mixed)
    assert (changed["action"], created["action"]) == ("change_channel", "create_endpoint")
    assert changed["subjects"] == [
        {"kind": "channel", "id": old.mixed["channels"][1]["id"], "name": "Down"},
        {"kind": "endpoint", "id": old.mixed["id"], "name": "Mixed"},
    ]
    assert {row["action"] for row in rows_about(old.failing)} >= {"replay", "skip", "resubmit", "grant_role"}


def test_what_was_waiting_goes_out_in_order_with_its_secrets(old):
    assert len(old.capture.get("/api/deliveries", q="ada@example.com")["results"]) == 3
    change(old.capture, "PATCH", f"/api/endpoints/{old.paused['id']}", paused=False)
    wait_until(lambda: len(old.hook.received) == len(old.mailbox.mails) == len(old.twilio.received) == 3)
    for secret in old.secrets:
        assert [Webhook(secret).verify(each.body, each.headers)["n"] for each in old.hook.received] == [0, 1, 2]
    assert old.hook.received[0].headers["x-token"] == "t0ken"
    assert old.mailbox.mails[0].recipients == ["ada@example.com"]
    assert sms_provider.form_of(old.twilio.received[0])["To"] == "+12025550143"


def test_a_job_goes_on_and_a_failure_can_be_repaired(old):
    old.capture.post(f"/api/deliveries/{old.holder['deliveries'][0]}/retry")
    wait_until(lambda: status_of(old.capture, old.blocked) == "succeeded")
    wait_until(lambda: all(status_of(old.capture, message) == "succeeded" for message in old.in_job))
    assert wait_until(lambda: old.capture.get(f"/api/jobs/{old.job['id']}")["done"] == 2)


def test_idempotency_keys_and_sources_still_work(old):
    [again] = old.capture.publish([0], "fail", session_id="s", idempotency_key="k")
    assert again["id"] == old.holder["id"]
    for secret in SOURCE_SECRETS:
        proof = {"Authorization": f"Bearer {secret}"}
        assert old.capture.request("POST", f"/in/{old.source['id']}", json={}, headers=proof).status_code == 202


def test_a_reader_logs_in_and_sees_only_their_endpoint(old):
    with requests.Session() as browser:
        browser.trust_env, origin = False, old.capture.origin
        token = browser.get(f"{origin}/login").cookies["csrftoken"]
        browser.post(f"{origin}/login", {"username": "reader", "password": PASSWORD, "csrfmiddlewaretoken": token})
        for path in ("/endpoints", "/deliveries", "/metrics"):
            page = browser.get(origin + path).text
            assert (old.failing["id"] in page, old.paused["id"] in page) == (True, False), path
