"""Webhooks over real sockets, to loopback receivers that misbehave."""

import gzip
import socket
import threading

import pytest

from deliveries.transports.outbound import http
from deliveries.transports.outcomes import Cause, SendError
from tests.deliveries.transports.outbound.conftest import OK, fault_of
from tests.support.receivers import Answer, free_port, in_turn
from tests.support.working import work


def raw(reply):
    return lambda request: request.socket.sendall(reply)


def endless(start, piece, pause=0.0):
    """Writes until the sender hangs up. Its ends, 64 MB or 30 s, only keep a broken test from hanging."""

    def answer(request):
        request.socket.sendall(start)
        for _ in range(int(30 / pause) if pause else 64_000_000 // len(piece)):
            request.socket.sendall(piece)
            threading.Event().wait(pause)
        answer.was_heard_out = True

    answer.was_heard_out = False
    return answer


def test_a_redirect_is_a_failure_and_is_not_followed(deliver, receiver):
    target = receiver()
    delivery = deliver(receiver(Answer(307, headers={"Location": target.url})).url)
    assert (delivery["status"], target.received) == ("failed", [])
    assert "Redirects are not followed" in delivery["reason"]


def test_a_connection_is_used_again_and_cookies_are_not(receiver):
    hook = receiver(Answer(200, b"thanks", {"Set-Cookie": "a=b"}))
    for _ in range(2):
        http.post(hook.url, b"1", {}, 10)
    first, second = hook.received
    assert first.socket is second.socket
    assert "cookie" not in second.headers


REPLIES = {
    "nothing": (b"", None),
    "not HTTP": (b"SSH-2.0-OpenSSH\r\n", None),
    "a status in words": (b"HTTP/1.1 fine\r\n\r\n", None),
    "a thousand headers": (OK + b"A: b\r\n" * 1000 + b"\r\n", None),
    "NUL in the phrase and the body": (b"HTTP/1.1 500 \0\xff\r\n\r\n\0\xff\xed\xa0\x80", 500),
    "a broken Location": (b"HTTP/1.1 302 Found\r\nLocation: http://[\xff\r\n\r\n", 302),
    "a broken header": (OK + b"no colon\r\n\r\n", 200),
    "a broken Content-Type": (OK + b"Content-Type: text/plain; charset\r\n\r\n", 200),
    "a broken cookie": (OK + b"Set-Cookie: =; expires=Thu, 99 Foo 99999999999 99:99\r\n\r\n", 200),
    "a body cut short": (OK + b"Content-Length: 99999999999999999999\r\n\r\nab", 200),
    "a broken chunk": (OK + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", 200),
    "a negative chunk": (OK + b"Transfer-Encoding: chunked\r\n\r\n-ffffffffffffffffff\r\nab", 200),
    "broken gzip": (OK + b"Content-Encoding: gzip\r\n\r\nplain", 200),
    "interim replies": (b"HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n" + OK + b"\r\n", 200),
}


@pytest.mark.parametrize("name", REPLIES)
def test_a_malformed_reply_is_judged_by_its_status_and_recorded(deliver, receiver, name):
    reply, status_code = REPLIES[name]
    delivery = deliver(receiver(raw(reply)).url)
    assert [attempt["status_code"] for attempt in delivery["attempts"]] == [status_code], delivery["reason"]
    assert delivery["status"] == ("succeeded" if status_code == 200 else "failed")
    assert "fault in Capture" not in delivery["reason"]


@pytest.mark.parametrize("start", [b"", OK + b"X-Slow: "], ids=["status line", "headers"])
@pytest.mark.parametrize("secure", [False, True])
def test_one_deadline_ends_a_dripping_reply(receiver, certificate, start, secure):
    answer = endless(start, b"H", pause=0.02)
    hook = receiver(answer, certificate() if secure else None)
    assert fault_of(hook.url, 0.3).reason == "No answer within 0.3 s."
    assert not answer.was_heard_out


def test_a_dripping_body_does_not_undo_a_success(receiver):
    answer = endless(OK + b"\r\n", b"x", pause=0.02)
    assert http.post(receiver(answer).url, b"1", {}, 1).status == 200
    assert not answer.was_heard_out


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_deadline_covers_a_server_that_never_reads(scheme):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        assert fault_of(f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}", 0.2, bytes(20_000_000)).cause == Cause.TIMEOUT


def test_the_deadline_covers_dns(names, receiver):
    hook = receiver()
    names["slow.test"] = lambda: hook.closing.wait(30) and "127.0.0.1"
    assert fault_of(f"http://slow.test:{hook.server_port}", 0.1).cause == Cause.TIMEOUT


@pytest.mark.parametrize(
    ("start", "piece"),
    [(b"", b"H" * 4096), (OK + b"A: ", b"b" * 4096), (b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 99)],
    ids=["status line", "header", "interim replies"],
)
def test_an_endless_head_is_cut_off(receiver, start, piece):
    answer = endless(start, piece)
    assert fault_of(receiver(answer).url).cause == Cause.BAD_REPLY
    assert not answer.was_heard_out


def test_only_the_start_of_an_endless_body_is_read(receiver):
    answer = endless(OK + b"\r\n", b"x" * 4096)
    assert len(http.post(receiver(answer).url, b"1", {}, 10).body) == http.MAX_BODY_BYTES
    assert not answer.was_heard_out


@pytest.mark.parametrize(
    ("rest", "body"),
    [
        (b"Content-Length: 2\r\n\r\nab", b"ab"),
        (b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n", b"ab"),
        (b"\r\nab", b"ab"),
        (b"Content-Length: 3\r\n\r\nab", b""),
        (b"Transfer-Encoding: chunked\r\n\r\n3\r\nab", b""),
    ],
)
def test_a_body_is_kept_unless_it_was_cut_short(receiver, rest, body):
    assert http.post(receiver(raw(OK + rest)).url, b"1", {}, 10).body == body


@pytest.mark.parametrize("value", ["a\r\nB: c", "a\nB: c", "a\rb"])
def test_a_header_with_a_line_break_is_never_sent(receiver, value):
    hook = receiver(200)
    with pytest.raises(SendError):
        http.post(hook.url, b"1", {"A": value}, 10)
    assert hook.received == []


def test_a_compressed_body_is_never_inflated(receiver):
    bomb = Answer(500, gzip.compress(bytes(10_000_000)), {"Content-Encoding": "gzip"})
    assert http.post(receiver(bomb).url, b"1", {}, 10) == http.Reply(500, None, b"")


def test_what_is_left_of_one_reply_is_not_taken_for_the_next(receiver):
    hook = receiver(in_turn(Answer(500, b"x" * http.MAX_BODY_BYTES + OK + b"\r\n"), 503))
    assert [http.post(hook.url, b"1", {}, 10).status for _ in range(2)] == [500, 503]


def test_network_faults_are_named_without_the_url():
    port = free_port()
    assert fault_of(f"http://127.0.0.1:{port}/secret").reason == "The connection was refused."
    assert fault_of(f"http://unknown.test:{port}/secret").reason == "The host name could not be resolved."


@pytest.mark.parametrize("host", ["127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "inside.test"])
def test_an_address_that_is_not_public_is_refused_however_it_is_spelt(api, receiver, settings, names, host):
    settings.CAPTURE_ALLOWED_NETWORKS = []
    names["inside.test"] = lambda: "127.0.0.1"
    hook = receiver()
    api.endpoint(f"http://{host}:{hook.server_port}", retry_delays=[0])
    message = api.publish()
    work()
    delivery = api.delivery(message)
    assert (delivery["status"], delivery["attempt_count"], hook.received) == ("failed", 1, [])
    assert "CAPTURE_ALLOWED_NETWORKS" in delivery["reason"]


@pytest.mark.parametrize(("typed", "looked_up"), [("billing", "billing"), ("Bücher.test", "xn--bcher-kva.test")])
def test_a_name_is_resolved_once_and_that_address_is_used(deliver, receiver, names, typed, looked_up):
    hook = receiver()
    names[looked_up] = ["127.0.0.1"].pop
    assert deliver(f"http://{typed}:{hook.server_port}")["status"] == "succeeded"
    assert hook.received[0].headers["host"] == f"{looked_up}:{hook.server_port}"
