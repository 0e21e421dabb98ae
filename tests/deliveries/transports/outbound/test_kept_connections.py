import gc
import resource
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from deliveries.transports.outbound import http, idle, pools
from deliveries.transports.outcomes import Cause
from tests.deliveries.transports.outbound.conftest import fault_of
from tests.support import sms_provider
from tests.support.receivers import in_turn, wait_until


def post(hook):
    return http.post(hook.url, b"1", {}, 10).status


def open_to(*ports):
    return sorted(
        each.raddr.port for each in psutil.Process().net_connections() if each.raddr and each.raddr.port in ports
    )


def once_for_each_connection(answer, hang_up=lambda request: None):
    used = []

    def first_only(request):
        if request.socket in used:
            return hang_up(request)
        used.append(request.socket)
        return answer(request)

    return first_only


def reset(request):
    request.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(request.socket.detach())


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("hang_up", [lambda request: None, reset], ids=["closed", "reset"])
def test_a_dropped_connection_costs_no_attempt(wire, receiver, certificate, secure, hang_up):
    hook = receiver(once_for_each_connection(lambda request: 204, hang_up), certificate() if secure else None)
    line = wire("webhook", hook, endpoint={"retry_delays": []})
    deliveries = [line.send(number) for number in range(3)]
    assert [(each["status"], each["attempt_count"]) for each in deliveries] == [("succeeded", 1)] * 3
    assert hook.payloads == [0, 1, 1, 2, 2]


@pytest.mark.parametrize(("answers", "requests"), [([None], 1), ([204, None], 3)], ids=["new", "kept"])
def test_a_new_connection_that_breaks_ends_the_attempt(receiver, answers, requests):
    hook = receiver(in_turn(*answers))
    if answers[0]:
        post(hook)
    assert fault_of(hook.url).cause == Cause.CONNECTION
    assert len(hook.received) == requests


def test_nothing_is_repeated_once_the_reply_has_begun(receiver):
    def begin(request):
        request.socket.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")

    hook = receiver(once_for_each_connection(lambda request: 204, begin))
    post(hook)
    assert fault_of(hook.url).cause == Cause.CONNECTION
    assert len(hook.received) == 2


@pytest.mark.parametrize("status", [204, 304])
@pytest.mark.parametrize(
    ("header", "body"), [(b"Content-Length: 2", b"ok"), (b"Transfer-Encoding: chunked", b"2\r\nok\r\n0\r\n\r\n")]
)
def test_a_late_body_where_none_belongs_does_not_spoil_the_next_reply(receiver, status, header, body):
    def answer(request):
        request.socket.sendall(b"HTTP/1.1 %d X\r\n%s\r\n\r\n" % (status, header))
        if request.socket.recv(1):  # As late as can be: once the next request is on its way.
            request.socket.sendall(body + b"HTTP/1.1 500 X\r\n\r\n")

    hook = receiver(answer)
    assert [post(hook), post(hook)] == [status, status]
    assert len(hook.received) == 2


def test_a_proper_204_keeps_its_connection(receiver):
    hook = receiver()
    post(hook)
    post(hook)
    assert hook.received[0].socket is hook.received[1].socket


def test_nothing_is_repeated_after_a_timeout(receiver):
    hook = receiver()
    post(hook)
    hook.answer = hook.hang
    assert fault_of(hook.url, 0.2).cause == Cause.TIMEOUT
    assert len(wait_until(lambda: hook.received[1:])) == 1


def test_each_sms_has_a_connection_of_its_own_and_is_sent_once(wire, receiver):
    line = wire("sms", receiver(once_for_each_connection(sms_provider.twilio)))
    assert [line.send("Hi")["status"] for _ in range(3)] == ["succeeded"] * 3
    assert (len(line.server.received), open_to(line.server.server_port)) == (3, [])


def test_a_quarter_of_the_descriptors_is_kept_and_the_oldest_go_first(receiver, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (8, 8))
    hooks = [receiver() for _ in range(4)]
    ports = [hook.server_port for hook in hooks]
    assert [post(hooks[index]) for index in (0, 1, 2, 3, 2, 0)] == [204] * 6
    assert open_to(*ports) == sorted([ports[2], ports[0]])


def test_fewer_are_kept_with_tls_and_they_push_out_no_other(receiver, certificate, monkeypatch):
    monkeypatch.setattr(idle, "MAX_IDLE_TLS", 2)
    hooks = [receiver(), *(receiver(tls=certificate()) for _ in range(3))]
    ports = [hook.server_port for hook in hooks]
    assert [post(hooks[index]) for index in (0, 1, 2, 1, 3)] == [204] * 5
    assert open_to(*ports) == sorted([ports[0], ports[1], ports[3]])


@pytest.mark.parametrize("kind", ["webhook", "mail"])
@pytest.mark.parametrize("secure", [False, True])
def test_an_idle_connection_is_closed_with_no_further_send(
    wire, receiver, mailbox, certificate, monkeypatch, kind, secure
):
    tls = certificate() if secure else None
    server = mailbox("starttls" if secure else "none", tls) if kind == "mail" else receiver(tls=tls)
    port = server.port if kind == "mail" else server.server_port
    line = wire(kind, server, endpoint={"retry_delays": []})
    assert line.send("Hi")["status"] == "succeeded"
    assert open_to(port) == [port]
    monkeypatch.setattr(idle, "IDLE_SECONDS", 0)
    wait_until(lambda: not open_to(port))
    assert line.send("Hi")["status"] == "succeeded"
    assert len(server.mails if kind == "mail" else server.received) == 2


@pytest.mark.parametrize("secure", [False, True])
def test_a_host_that_is_forgotten_leaves_nothing_behind(receiver, certificate, secure):
    hook = receiver(tls=certificate() if secure else None)
    post(hook)
    pools.pool_for.cache_clear()
    gc.collect()
    assert open_to(hook.server_port) == []


def test_a_connection_in_use_is_never_closed(receiver, certificate, monkeypatch):
    monkeypatch.setattr(idle, "MAX_IDLE", 2)
    hooks = [receiver(), receiver(), receiver(tls=certificate())]
    with ThreadPoolExecutor(12) as senders:
        assert set(senders.map(post, hooks * 100)) == {204}
    assert [len(hook.received) for hook in hooks] == [100] * 3


def test_a_mail_that_awaits_its_final_reply_is_not_idle(wire, monkeypatch):
    monkeypatch.setattr(idle, "MAX_IDLE", 0)
    line = wire("mail")
    assert line.send("Hi")["status"] == "succeeded"
    assert open_to(line.server.port) == []


def test_the_soft_limit_is_raised():
    script = """
from resource import *
from deliveries.transports.outbound import idle
setrlimit(RLIMIT_NOFILE, (64, 200))
idle.raise_descriptor_limit()
print(*getrlimit(RLIMIT_NOFILE))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "200 200\n"
