"""The web server and its clients, over real connections."""

import select
import socket
import sys
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest

from tests.support.receivers import wait_until

MIB = 1024 * 1024
POST = "POST /api/messages HTTP/1.1\r\n{head}Content-Type: application/json\r\n"
STALLS = {
    "nothing": "",
    "half a header": "GET /healthz HTTP/1.1\r\nHost: x",
    "half a body": POST + "Content-Length: 100\r\n\r\n[",
    "half a chunk": POST + "Transfer-Encoding: chunked\r\n\r\n10\r\n[",
    "a refused body": POST + "Content-Length: 1000000000\r\n\r\n[",
    "a kept connection": "GET /healthz HTTP/1.1\r\n{head}\r\n",
    "half a second request": "GET /healthz HTTP/1.1\r\n{head}\r\nGET /heal",
    "an unread answer": "GET /api/messages/{large}/payload HTTP/1.1\r\n{head}\r\n",
    "an unread export": "GET /messages.csv HTTP/1.1\r\n{head}\r\n",
}
EXPORTED = 2500
SEED = """
from django.test import Client
client = Client()
client.force_login(User.objects.get(), "django.contrib.auth.backends.ModelBackend")
print(client.session.session_key)
"""


@pytest.fixture(scope="module")
def seeded(shared_installation):
    """With one thread, so that a single client could take them all."""
    capture = shared_installation.set_up()
    capture.variables |= {"CAPTURE_WEB_PROCESSES": "1", "CAPTURE_WEB_THREADS": "1"}
    capture.variables["CAPTURE_MAX_PAYLOAD_BYTES"] = str(8 * MIB)
    capture.session = capture.command("shell", "-v0", "-c", SEED).stdout.strip()
    capture.start("web")
    capture.large = capture.post("/api/messages", {"event_type": "large", "payload": "x" * 6 * MIB})["id"]
    for _ in range(5):
        capture.publish(range(EXPORTED // 5), "e" * 255, customer_id="c" * 255, session_id="s" * 255)
    return capture


def serving(capture, seconds):
    if capture.variables.get("CAPTURE_WEB_KEEPALIVE_SECONDS", "75") != seconds or not capture.running():
        capture.kill_all()
        capture.variables["CAPTURE_WEB_KEEPALIVE_SECONDS"] = seconds
        capture.start("web")
    logged = len(capture.log.read_text())
    yield capture
    assert capture.log.read_text()[logged:] == ""


@pytest.fixture
def capture(seeded):
    yield from serving(seeded, "75")


@pytest.fixture
def impatient(seeded):
    yield from serving(seeded, "1")


def client(capture, request):
    head = f"Host: {capture.bind}\r\nAuthorization: Bearer {capture.key}\r\n"
    head += f"Cookie: capture_session={capture.session}\r\n"
    host, port = capture.bind.split(":")
    connection = socket.socket()
    # Small, so that the kernel cannot take a large answer in the client's place.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
    connection.settimeout(60)
    connection.connect((host, int(port)))
    connection.sendall(request.format(head=head, large=capture.large).encode())
    return connection


def answer_on(connection, method="GET"):
    answer = HTTPResponse(connection, method=method)
    answer.begin()
    return answer


def clients_of(capture):
    port = int(capture.bind.split(":")[1])
    found = [each for process in capture.running() for each in process.net_connections("tcp")]
    return [each for each in found if each.raddr and each.laddr.port == port]


@pytest.mark.parametrize("stall", STALLS)
def test_stalled_clients_hold_up_nobody(capture, stall):
    with ExitStack() as stalled:
        for _ in range(3 if "unread" in stall else 40):
            connection = stalled.enter_context(client(capture, STALLS[stall]))
            if "unread" in stall:
                assert connection.recv(12) == b"HTTP/1.1 200"
        assert capture.request("GET", "/healthz").ok
        assert capture.post("/api/messages", {"event_type": "a", "payload": 1})["id"]


def test_a_client_that_paused_gets_its_whole_export(capture):
    with client(capture, STALLS["an unread export"]) as connection:
        answer = answer_on(connection)
        assert capture.request("GET", "/healthz").ok
        assert answer.read().count(b"e" * 255) == EXPORTED


def test_an_export_ends_for_a_proxy_that_speaks_http_1_0(capture):
    with client(capture, "GET /messages.csv HTTP/1.0\r\n{head}Connection: keep-alive\r\n\r\n") as connection:
        assert answer_on(connection).read().count(b"e" * 255) == EXPORTED


def test_a_body_is_asked_for_when_the_client_waits_for_that(capture):
    body = b'{"event_type": "a", "payload": 1}'
    with client(capture, POST + f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(body)
        assert answer_on(connection).status == 202


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_that_no_route_takes_gets_the_route_s_own_refusal(capture, chunked):
    body = b" " * 40 * MIB
    headers = {"Content-Type": "application/json"}
    answer = capture.request("POST", "/api/messages/batch", data=iter([body]) if chunked else body, headers=headers)
    assert answer.status_code == 413
    assert "10485760 bytes" in answer.json()["errors"][0]["detail"]


def test_a_head_request_and_a_websocket_disturb_nothing(capture):
    with client(capture, "HEAD /healthz HTTP/1.1\r\n{head}\r\n") as connection:
        assert answer_on(connection, "HEAD").status == 200
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
        assert answer_on(connection).read() == b"ok\n"
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    upgrade += "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
    with client(capture, "GET / HTTP/1.1\r\n{head}" + upgrade + "\r\n") as connection:
        assert answer_on(connection).status == 403


@pytest.mark.parametrize("target", ["/%68ealthz?a=%20", "http://balancer/healthz"])
def test_a_path_is_read_in_each_of_its_spellings(capture, target):
    with client(capture, f"GET {target} HTTP/1.1\r\nHost: balancer\r\n\r\n") as connection:
        assert answer_on(connection).read() == b"ok\n"


def test_a_client_that_closes_its_own_half_gets_its_answer(capture):
    body = b'{"event_type": "a", "payload": 1}'
    with client(capture, POST + f"Content-Length: {len(body)}\r\n\r\n") as connection:
        connection.sendall(body)
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 202")


def test_a_stop_finishes_a_request_and_does_not_wait_for_idle_connections(capture):
    body = b'{"event_type": "a", "payload": 1}'
    with (
        client(capture, POST + f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n") as busy,
        client(capture, STALLS["a kept connection"]) as idle,
    ):
        assert busy.recv(100).startswith(b"HTTP/1.1 100")
        answer_on(idle).read()
        capture.started[-1].terminate()
        assert idle.recv(1) == b""
        busy.sendall(body)
        assert answer_on(busy).status == 202
        assert capture.started[-1].wait(60) == 0


def test_stalled_clients_are_dropped_in_the_end(impatient):
    # Half a body waits for gunicorn's own 30 seconds, and only Linux can drop a client that does not read.
    stalls = STALLS.keys() - {"half a body", "half a chunk"}
    with ExitStack() as stalled:
        for stall in [each for each in stalls if sys.platform == "linux" or "unread" not in each]:
            stalled.enter_context(client(impatient, STALLS[stall]))
        assert impatient.request("GET", "/healthz").ok
        wait_until(lambda: not clients_of(impatient), 60)  # Less than the usual 75 seconds.


def test_a_dripping_body_is_refused_in_the_end(impatient):
    with client(impatient, POST + "Content-Length: 1000\r\n\r\n") as connection:
        for _ in range(300):
            connection.sendall(b" ")
            if select.select([connection], [], [], 0.1)[0]:
                break
        assert answer_on(connection).status == 408


def test_a_proxy_s_headers_count_and_their_twins_with_underscores_do_not(install):
    capture = install(CAPTURE_PUBLIC_URL="https://capture.example.com", CAPTURE_TRUSTED_PROXIES="127.0.0.1").set_up()
    capture.start("web")
    proxied = {"Host": "capture.example.com", "X-Forwarded-Proto": "https", "X-Forwarded-For": "203.0.113.7"}
    message = {"event_type": "a", "payload": 1}
    forged = proxied | {"X_Forwarded_For": "198.51.100.1"}
    accepted = capture.request("POST", "/api/messages", json=message, headers=forged, allow_redirects=False).json()
    stored = capture.request("GET", f"/api/messages/{accepted['id']}", headers=proxied, allow_redirects=False).json()
    assert stored["source_ip"] == "203.0.113.7"

    def status_of(path, **headers):
        return capture.request("GET", path, headers=headers, allow_redirects=False).status_code

    by_address = {"Host": "10.0.0.5:8000"}
    assert [status_of("/api/metrics", **by_address), status_of("/api/metrics")] == [200, 200]
    assert status_of("/api/metrics", Authorization="", **by_address) == 401
    assert [status_of("/api/messages", **by_address), status_of("/api/messages")] == [400, 301]
