"""The real Alertmanager, with the configuration that a source's page offers."""

import html
import re
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest
import requests

from tests.support.mailbox import Mailbox
from tests.support.receivers import free_port, in_turn, wait_until

PROGRAM = "prometheus-alertmanager"
PASSWORD, SECRET = "the operator's password", "a-secret-for-alertmanager"
ALERT = {
    "labels": {"alertname": "DiskFull", "severity": "critical", "instance": "db-1"},
    "annotations": {"summary": "Volume 7 is full"},
    "generatorURL": "http://prometheus.example.com/graph?g0.expr=disk&g0.tab=1",
    "startsAt": "2020-01-01T00:00:00Z",
}

pytestmark = pytest.mark.needs("alertmanager")


@pytest.fixture
def http():
    with requests.Session() as session:
        session.trust_env = False
        yield session


def offered_configuration(http, capture, source):
    capture.command("createsuperuser", "--noinput", "--username=operator", "--email=operator@example.com")
    login = f"{capture.origin}/login?next=/admin/messages_app/source/{source['id']}/change/"
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', http.get(login, timeout=60).text)[1]
    page = http.post(login, {"username": "operator", "password": PASSWORD, "csrfmiddlewaretoken": token}, timeout=60)
    return html.unescape(re.search(r'id="setup">(.*?)</pre>', page.text, re.DOTALL)[1])


@contextmanager
def alertmanager(http, folder, configuration):
    """Yields a function that posts an alert, as Prometheus would."""
    (path := folder / "alertmanager.yml").write_text(configuration)
    bind = f"127.0.0.1:{free_port()}"
    options = [f"--config.file={path}", f"--storage.path={folder}", f"--web.listen-address={bind}"]

    def is_ready():
        assert process.poll() is None, "Alertmanager stopped; its output says why"
        with suppress(requests.ConnectionError):
            return http.get(f"http://{bind}/-/ready", timeout=10).ok
        return False

    with subprocess.Popen([PROGRAM, *options, "--cluster.listen-address="]) as process:
        try:
            wait_until(is_ready)
            yield lambda alert: http.post(f"http://{bind}/api/v2/alerts", json=[alert], timeout=10).raise_for_status()
        finally:
            process.kill()


@pytest.fixture
def watched(install, http):
    """A running Capture, its source, and the configuration for an Alertmanager."""
    capture = install(DJANGO_SUPERUSER_PASSWORD=PASSWORD).set_up()
    capture.start("run")
    source = capture.post("/api/sources", {"name": "Prometheus", "provider": "alertmanager", "secret": SECRET})
    configuration = offered_configuration(http, capture, source).replace("YOUR_SECRET", SECRET)
    # The default timers are 30 seconds and 5 minutes.
    return capture, source, configuration.replace("route:\n", "route:\n  group_wait: 0s\n  group_interval: 1s\n")


def test_resolved_is_the_last_word_at_a_receiver_that_failed_once(watched, http, tmp_path, receiver):
    capture, _, configuration = watched
    hook = receiver(in_turn(503, 200))
    channels = [{"kind": "slack", "url": hook.url}]
    capture.post("/api/endpoints", {"name": "On call", "channels": channels, "retry_delays": [600]})

    def statuses():
        return [delivery["status"] for delivery in capture.get("/api/deliveries")["results"]]

    with alertmanager(http, tmp_path, configuration) as post_alert:
        post_alert(ALERT)
        wait_until(lambda: hook.received)
        post_alert(ALERT | {"endsAt": "2020-01-01T00:05:00Z"})
        wait_until(lambda: statuses() == ["succeeded", "cancelled"])

    refused, last_word = (payload["text"] for payload in hook.payloads)
    assert "FIRING" in refused
    assert "RESOLVED" in last_word


def test_an_alert_that_fires_and_resolves_arrives_as_two_readable_mails(watched, http, tmp_path):
    capture, source, configuration = watched
    with closing(Mailbox()) as mailbox, alertmanager(http, tmp_path, configuration) as post_alert:
        connection = capture.post("/api/connections", mailbox.settings)
        channel = {"kind": "mail", "connection": connection["id"], "members": ["oncall@example.com"]}
        capture.post("/api/endpoints", {"name": "On call", "event_types": ["alert.*"], "channels": [channel]})
        post_alert(ALERT)
        wait_until(lambda: mailbox.mails)
        post_alert(ALERT | {"endsAt": "2020-01-01T00:05:00Z"})
        wait_until(lambda: len(mailbox.mails) > 1)

    for mail, status in zip(mailbox.mails, ["firing", "resolved"], strict=True):
        assert mail.recipients == ["oncall@example.com"]
        assert mail.parsed["Subject"] == f"[{status.upper()}] DiskFull (critical)"
        assert {"Volume 7 is full", f"1 alert {status}", ALERT["generatorURL"]} <= set(mail.body().splitlines())
    messages = capture.get("/api/messages")["results"]
    assert [(message["event_type"], message["source"]) for message in messages] == [
        ("alert.resolved", source["id"]),
        ("alert.firing", source["id"]),
    ]
