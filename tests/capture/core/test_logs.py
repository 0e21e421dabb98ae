"""What the log holds. `tests/system/test_logs.py` reads that of real processes."""

import io
import json
import logging
import re
import traceback

import pytest
from django.core.management import call_command
from django.db import IntegrityError, OperationalError, transaction
from django.test import Client
from django.utils import timezone
from django_q.models import Task

from capture.core import logs
from capture.core.request_log import NameTheRequest
from deliveries.queue import transitions
from deliveries.worker import learning
from messages_app import publishing
from messages_app.sources import views
from tests.support.receivers import in_turn
from tests.support.working import recover, work

SECRET = "T0P" + "SECRET"


@pytest.fixture
def log():
    """Starts a log in a format, and returns a function that gives its lines."""
    handlers = []

    def start(log_format="json"):
        handlers.append(handler := logs.Handler(log_format))
        handler.setStream(stream := io.StringIO())
        handler.addFilter(NameTheRequest())
        logging.root.addHandler(handler)
        return lambda: [json.loads(line) if log_format == "json" else line for line in stream.getvalue().splitlines()]

    yield start
    for handler in handlers:
        logging.root.removeHandler(handler)


def fail(*args):
    try:
        raise KeyError(SECRET)
    except KeyError as error:
        raise ValueError(f"a line\n{SECRET}") from error


def test_level_and_format_are_read_as_people_type_them():
    assert [logs.level_named(text) for text in ("DEBUG", "Info", "warn", '"error"')] == [10, 20, 30, 40]
    assert [logs.format_named(text) for text in ("JSON", "text")] == ["json", "plain"]
    with pytest.raises(ValueError, match="'loud' is not one of debug, info, warning, error, critical"):
        logs.level_named("loud")


def test_text_cannot_forge_a_plain_line(log):
    lines, forged = log("plain"), "a\n2027-01-01 ERROR b\r\x1b[2K\u2028\x85"
    logging.getLogger("axes").warning("Login by %s", forged, extra={"fields": {"name": forged, "none": None}})
    [line] = lines()
    assert line.isprintable()
    assert re.search(r'WARNING axes: Login by a\\n2027.* name="a\\n2027.*"$', line)


def test_a_failed_task_is_logged_without_its_exceptions_text(log):
    lines = log()
    try:
        fail()
    except ValueError as error:
        logging.getLogger("django-q").error(f"Failed 'tasks.fail' (a-name) - {error} : {traceback.format_exc()}")
    [line] = lines()
    assert line["text"] == "Failed 'tasks.fail' (a-name)"
    assert re.findall(r"^\w+Error.*", line["traceback"], re.MULTILINE) == ["KeyError", "ValueError"]


def test_a_failed_tasks_record_is_not_kept(live):
    Task.objects.create(id="a", result=SECRET, success=False, started=timezone.now(), stopped=timezone.now())
    call_command("prune")
    assert not Task.objects.exists()


@pytest.mark.parametrize(
    ("error", "ending"),
    [
        (OSError(28, "No space left on device", SECRET), "OSError: [Errno 28] No space left on device"),
        (OperationalError(f"disk I/O error\n{SECRET}"), "django.db.utils.OperationalError: disk I/O error"),
        (AttributeError("'list' object has no attribute 'a'"), "AttributeError: 'list' object has no attribute 'a'"),
        (OSError(f"{SECRET}: [Errno 111] Connection refused"), "OSError"),
        (IntegrityError(SECRET), "django.db.utils.IntegrityError"),
    ],
)
def test_a_traceback_keeps_only_text_that_cannot_quote_data(log, error, ending):
    lines = log()
    try:
        raise error
    except Exception:
        logging.getLogger("capture").exception("It failed.")
    assert lines()[0]["traceback"].splitlines()[-1] == ending


def test_a_failed_attempt_has_one_line_and_a_success_only_at_debug(api, receiver, later, log, caplog):
    endpoint = api.endpoint(receiver(in_turn(503, 204, 204)).url, retry_delays=[1])
    lines, message = log(), api.publish()
    work()
    later(seconds=5)
    work()
    [line] = lines()
    assert line.items() >= {
        ("level", "warning"),
        ("delivery", message["deliveries"][0]),
        ("message", message["id"]),
        ("endpoint", endpoint["id"]),
        ("channel", endpoint["channels"][0]["id"]),
        ("attempt", 1),
        ("status_code", 503),
        ("reason", api.delivery(message)["attempts"][0]["reason"]),
    }
    caplog.set_level(logging.DEBUG, "deliveries")
    api.publish()
    work()
    assert [(line["level"], line["status_code"]) for line in lines()] == [("warning", 503), ("debug", 204)]


def test_an_attempt_whose_recording_is_repeated_has_one_line(api, receiver, log, monkeypatch):
    def fail_once(reports):
        monkeypatch.setattr(learning, "learn_from", learn_from)
        fail()

    learn_from, lines = learning.learn_from, log()
    monkeypatch.setattr(learning, "learn_from", fail_once)
    api.endpoint(receiver(503).url)
    api.publish()
    work()
    assert [line["status_code"] for line in lines()] == [503]


def test_an_abandoned_attempt_has_its_line(api, receiver, log):
    api.endpoint(receiver().url)
    lines, deliveries = log(), api.publish()["deliveries"]
    with transaction.atomic():
        transitions.start(deliveries, holder=7)
    recover(7)
    assert [(line["delivery"], line["status_code"]) for line in lines()] == [(deliveries[0], None)]


def test_a_request_is_logged_by_its_route_at_info(api, log, caplog):
    lines = log()
    assert api.request("GET", "/api/messages")["X-Request-Id"]
    assert lines() == []
    caplog.set_level(logging.INFO, "capture")
    answer = api.request("POST", f"/in/{SECRET}?token={SECRET}", headers={"X-Request-Id": "not usable"})
    api.request("GET", f"/{SECRET}", headers={"X-Request-Id": "from-the-proxy"})
    known, unknown = lines()
    assert (known["method"], known["route"][:5], known["status_code"]) == ("POST", "/in/<", 404)
    assert known["request_id"] == answer["X-Request-Id"] != "not usable"
    assert known["duration_ms"] > 0
    assert (unknown["route"], unknown["request_id"]) == (None, "from-the-proxy")
    assert SECRET not in str(lines())


def test_an_error_has_its_requests_id_and_neither_path_nor_exception_text(api, log, monkeypatch):
    monkeypatch.setattr(views.ReceiveView, "initial", lambda *args, **kwargs: fail())
    monkeypatch.setattr(publishing, "publish", fail)
    lines, api.client.raise_request_exception = log(), False
    bodies = {f"/in/{SECRET}": {}, "/api/messages": {"event_type": "a", "payload": 1}}
    answers = [api.request("POST", path, body, expect=500) for path, body in bodies.items()]
    assert [line["request_id"] for line in lines()] == [answer["X-Request-Id"] for answer in answers]
    assert all("in fail" in line["traceback"] for line in lines())
    assert SECRET not in str(lines())


def test_a_refused_form_is_logged_without_its_referrers_path(live, log):
    lines, headers = log(), {"Referer": f"https://example.com/{SECRET}?q={SECRET}"}
    assert Client(enforce_csrf_checks=True).post("/login", secure=True, headers=headers).status_code == 403
    [line] = lines()
    assert "https://example.com does not match" in line["text"]


def test_gunicorn_names_an_exception_without_its_text(log):
    lines, error = log(), ValueError(SECRET)
    entry = {"name": "gunicorn.error", "levelno": 40, "levelname": "ERROR", "msg": "Error handling connection: %s"}
    logging.root.handle(logging.makeLogRecord(entry | {"args": (error,)}))
    assert [each["text"] for each in lines()] == ["Error handling connection: ValueError"]


def test_an_unknown_host_is_explained_by_captures_own_variable(log, client, db):
    lines = log()
    assert client.get("/login", headers={"Host": "other.example"}).status_code == 400
    advice = "Invalid HTTP_HOST header: 'other.example'. Capture answers only for the host of CAPTURE_PUBLIC_URL."
    assert [each["text"] for each in lines()] == [advice]
