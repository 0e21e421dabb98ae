"""Starting Capture, talking to it over real connections, and stopping it."""

import json
import os
import re
import signal
import subprocess
import threading
from contextlib import closing
from http.client import HTTPConnection

import pytest
from playwright.sync_api import expect, sync_playwright
from standardwebhooks import Webhook

from tests.support.browsers import launch
from tests.support.receivers import free_port, wait_until

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def first_run(shared_installation):
    capture = shared_installation
    capture.start("run")
    capture.welcome = capture.log.read_text()
    capture.key = capture.command("createkey", "admin").stdout.strip()
    return capture


@pytest.fixture
def capture(first_run):
    if first_run.started[-1].poll() is not None:
        first_run.start("run")
    return first_run


@pytest.fixture
def connection(capture):
    with closing(HTTPConnection(capture.bind, timeout=30)) as connection:
        yield connection


def publish(connection, capture, body, **headers):
    """Returns the status and the answer. A body that is an iterator goes in chunks."""
    headers = {"Authorization": f"Bearer {capture.key}", "Content-Type": "application/json", **headers}
    connection.request("POST", "/api/messages", body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def message_of(size):
    return b'{"event_type": "unrouted", "payload": "%s"}' % (b"x" * size)


def complaint_of(done):
    assert done.returncode == 1
    [sentence] = done.stderr.splitlines()
    return sentence


@pytest.mark.needs("curl")
def test_the_first_run_prints_a_curl_line_that_ends_in_a_verified_webhook(capture, receiver):
    hook = receiver()
    endpoint = capture.endpoint(hook.url, event_types=["hello.*"])
    assert f"Capture is at {capture.origin}" in capture.welcome
    line = re.search(r"^curl .*?\n\n", capture.welcome, re.MULTILINE | re.DOTALL)[0]
    subprocess.run(line, shell=True, check=True, capture_output=True, env={"PATH": os.environ["PATH"]})
    [request] = wait_until(lambda: hook.received)
    assert Webhook(endpoint["secret"]).verify(request.body, request.headers) == {"text": "Hello"}


def test_the_printed_key_reads_nothing(capture, connection):
    connection.request("GET", "/api/audit", headers={"Authorization": re.search(r"Bearer \w+", capture.welcome)[0]})
    assert connection.getresponse().status == 403


def test_the_data_is_its_owner_s_alone_and_setting_up_again_changes_nothing(capture):
    data = capture.folder / "data"
    assert {path.stat().st_mode & 0o077 for path in [data, *data.iterdir()]} == {0}
    assert capture.command("setup").stdout == "Capture is set up.\n"
    assert capture.request("GET", "/api/endpoints").ok


@pytest.mark.needs("chromium")
def test_the_printed_password_opens_an_api_reference_that_works_offline(capture):
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = launch(playwright, offline, "--no-proxy-server")
        page = browser.new_page()
        page.goto(f"{capture.origin}/api/docs")
        page.fill("[name=username]", "admin")
        page.fill("[name=password]", re.search(r"password (\S+)", capture.welcome)[1])
        errors, urls = [], []
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("request", lambda request: urls.append(request.url))
        page.press("[name=password]", "Enter")
        page.click("[data-path='/api/messages/batch']")
        expect(page.get_by_text("All are stored, in the order given, or none.")).to_be_visible(timeout=30_000)
    assert errors == []
    assert [url for url in urls if not url.startswith((capture.origin, "data:"))] == []


def test_a_port_in_use(capture):
    assert f"Cannot listen on {capture.bind}" in complaint_of(
        capture.command("run", "--bind", capture.bind, check=False)
    )


def test_an_unreachable_database(install):
    port = free_port()
    capture = install(DATABASE_URL=f"postgres://capture:hunter2@127.0.0.1:{port}/capture")
    sentence = complaint_of(capture.command("run", "--bind", capture.bind, check=False))
    assert "cannot use its database" in sentence
    assert "hunter2" not in sentence


@pytest.mark.parametrize(
    ("name", "value"),
    [("CAPTURE_SENDERS", "many"), ("DATABASE_URL", "mysql:///capture"), ("CAPTURE_CA_BUNDLE", __file__)],
    ids=["number", "URL", "file"],
)
def test_a_bad_setting(install, name, value):
    assert complaint_of(install(**{name: value}).command("setup", check=False)).startswith(f"{name} is not usable")


def test_a_worker_before_set_up(install):
    assert "run `capture setup`" in complaint_of(install().command("worker", check=False))


def test_ctrl_c_ends_a_command_with_a_sentence(install):
    done = install().command("shell", "-c", "raise KeyboardInterrupt", check=False)
    assert (done.returncode, done.stderr) == (130, "Interrupted. The command did not finish.\n")


def test_a_chunked_body(capture, connection):
    status, answer = publish(connection, capture, iter([b'{"event_type": "unrouted", "pay', b'load": [1,  2]}']))
    assert (status, connection.sock is not None) == (202, True)
    assert capture.request("GET", f"/api/messages/{json.loads(answer)['id']}/payload").content == b"[1,  2]"


def test_a_malformed_chunk(capture, connection):
    assert publish(connection, capture, b"zz\r\n{}\r\n", **{"Transfer-Encoding": "chunked"})[0] == 400


def test_a_body_that_is_announced_as_too_large_is_refused_before_it_is_sent(capture, connection):
    assert publish(connection, capture, b"", **{"Content-Length": str(1000 * MIB)})[0] == 413


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("size", [MIB, 2 * MIB, 20 * MIB])
def test_a_client_hears_of_a_413_and_can_go_on(capture, connection, size, chunked):
    assert publish(connection, capture, iter([message_of(size)]) if chunked else message_of(size))[0] == 413
    assert publish(connection, capture, message_of(1))[0] == 202


def test_a_client_can_go_on_after_any_refusal_that_left_its_body_unread(capture, connection):
    assert publish(connection, capture, message_of(MIB // 2), Authorization="Bearer wrong")[0] == 401
    assert publish(connection, capture, message_of(1))[0] == 202


def test_a_database_outage_means_503_and_no_second_send(capture, database_server, receiver):
    if not database_server:
        pytest.skip("SQLite has no server to lose")
    is_down = threading.Event()
    hook = receiver(lambda request: is_down.wait(30) and 204)
    capture.endpoint(hook.url, event_types=["outage"])
    [before] = capture.publish(["before"], "outage")
    wait_until(lambda: hook.received)
    database_server.crash()
    try:
        is_down.set()
        assert capture.request("POST", "/api/messages", json={"event_type": "outage", "payload": 0}).status_code == 503
        assert capture.request("GET", "/healthz").status_code == 503
        wait_until(lambda: "deliveries.worker.drain: Capture cannot use its database" in capture.log.read_text())
    finally:
        database_server.start()
    [after] = capture.publish(["after"], "outage")
    for message in (before, after):
        wait_until(lambda m=message: capture.get(f"/api/messages/{m['id']}")["status"] == "succeeded")
    assert hook.payloads == ["before", "after"]


STOPS = {
    "Ctrl-C": (lambda pid: os.killpg(pid, signal.SIGINT), 0),
    "SIGTERM": (lambda pid: os.kill(pid, signal.SIGTERM), 0),
    "SIGKILL": (lambda pid: os.kill(pid, signal.SIGKILL), -signal.SIGKILL),
}


@pytest.mark.parametrize("how", STOPS)
def test_stopping_finishes_the_sends_in_flight_and_leaves_no_process(capture, receiver, how):
    stop, exit_code = STOPS[how]
    may_answer = threading.Event()
    hook = receiver(lambda request: may_answer.wait(30) and 204)
    capture.endpoint(hook.url, event_types=[how])
    [message] = capture.publish([1], how)
    wait_until(lambda: hook.received)
    process, logged = capture.started[-1], len(capture.log.read_text())
    everyone = len(capture.running())
    stop(process.pid)
    wait_until(lambda: len(capture.running()) < everyone - 2)
    may_answer.set()
    wait_until(lambda: not capture.running())
    assert process.wait() == exit_code
    assert "Traceback" not in capture.log.read_text()[logged:]
    status = f"print(Delivery.objects.get(message='{message['id']}').status)"
    assert capture.command("shell", "-v0", "-c", status).stdout == "succeeded\n"
