import select
import socket
from base64 import b64encode

import pytest

from capture.core import envvars
from deliveries.transports.outbound import http
from deliveries.transports.outbound.proxy import proxy_for
from deliveries.transports.outcomes import Blame, Cause
from tests.deliveries.transports.outbound.conftest import OK, fault_of
from tests.support.receivers import Answer, free_port, in_turn

LOGIN = f"Basic {b64encode(b'bot:p@ss').decode()}"


@pytest.fixture
def proxy(receiver, settings):
    proxy = receiver()
    settings.CAPTURE_OUTBOUND_PROXY = proxy.origin.replace("//", "//bot:p%40ss@")
    return proxy


def tunnel_to(hook):
    """Whichever host is asked for."""

    def tunnel(request):
        with socket.create_connection(hook.server_address) as far:
            request.socket.sendall(OK + b"\r\n")
            ends = {far: request.socket, request.socket: far}
            while (ready := select.select(ends, [], [], 5)[0]) and (data := ready[0].recv(65536)):
                ends[ready[0]].sendall(data)

    return tunnel


@pytest.mark.parametrize("host", ["outside.test", "[::1]:8080"])
def test_http_goes_through_the_proxy_even_to_a_name_that_only_it_knows(deliver, proxy, settings, host):
    settings.CAPTURE_ALLOWED_NETWORKS = envvars.networks("::1")
    assert deliver(f"http://user:pass@{host}/hook")["status"] == "succeeded"
    [request] = proxy.received
    assert request.path == f"http://{host}/hook"
    assert (request.headers["host"], request.headers["proxy-authorization"]) == (host, LOGIN)


@pytest.mark.parametrize("host", ["outside.test", "[::1]"])
def test_https_is_tunnelled_through_the_proxy(proxy, receiver, certificate, settings, host):
    settings.CAPTURE_ALLOWED_NETWORKS = envvars.networks("::1")
    hook = receiver(tls=certificate(host.strip("[]")))
    proxy.answer = tunnel_to(hook)
    assert [http.post(f"https://{host}/hook", b"1", {}, 10).status for _ in range(2)] == [204, 204]
    [request] = proxy.received
    assert (request.path, request.headers["host"]) == (f"{host}:443", f"{host}:443")
    assert request.headers["proxy-authorization"] == LOGIN
    assert (hook.received[0].path, hook.received[0].headers["host"]) == ("/hook", host)
    assert "proxy-authorization" not in hook.received[0].headers


def test_a_dropped_tunnel_is_opened_again(proxy, receiver, certificate):
    proxy.answer = tunnel_to(receiver(in_turn(200, None, 201), certificate("outside.test")))
    assert [http.post("https://outside.test", b"1", {}, 10).status for _ in range(2)] == [200, 201]
    assert len(proxy.received) == 2


@pytest.mark.parametrize(
    ("name", "trusted", "fault"), [("other.test", True, "another host name"), ("outside.test", False, "authority")]
)
def test_a_wrong_certificate_is_named_through_the_proxy(proxy, receiver, certificate, name, trusted, fault):
    hook = receiver(tls=certificate(name, trusted))
    proxy.answer = tunnel_to(hook)
    outcome = fault_of("https://outside.test")
    assert (outcome.cause, hook.received) == (Cause.TLS, [])
    assert fault in outcome.reason


def test_the_guard_applies_to_the_target_and_not_to_the_proxy(proxy, receiver, settings, names):
    settings.CAPTURE_ALLOWED_NETWORKS = []
    names["inside.test"] = lambda: "127.0.0.1"
    assert fault_of(receiver().url).cause == fault_of("https://inside.test").cause == Cause.ADDRESS_REFUSED
    assert http.post("http://outside.test", b"1", {}, 10).status == 204
    assert len(proxy.received) == 1


def test_a_silent_resolver_is_asked_once_and_the_proxy_gets_the_requests(proxy, names):
    asked = []
    names["silent.test"] = lambda: asked.append(1) or (proxy.closing.wait(30) and "127.0.0.1")
    assert [http.post("http://silent.test", b"1", {}, 10).status for _ in range(3)] == [204] * 3
    assert len(asked) == 1


@pytest.mark.parametrize(
    ("scheme", "answer", "reason", "blame"),
    [
        ("http", 407, "check the user and password in CAPTURE_OUTBOUND_PROXY", Blame.CHANNEL),
        ("https", 407, "check the user and password in CAPTURE_OUTBOUND_PROXY", Blame.CHANNEL),
        ("https", 403, "refused the request (HTTP 403)", Blame.RECEIVER),
        ("https", 503, "could not reach the receiver (HTTP 503)", Blame.RECEIVER),
        ("http", Answer(403, headers={"X-Squid-Error": "ERR_ACCESS_DENIED 0"}), "CAPTURE_NO_PROXY", Blame.RECEIVER),
        ("https", None, "closed before an answer", Blame.RECEIVER),
        ("http", None, "closed before an answer", Blame.RECEIVER),
    ],
)
def test_a_proxy_that_refuses_is_named(proxy, scheme, answer, reason, blame):
    proxy.answer = answer
    outcome = fault_of(f"{scheme}://outside.test")
    assert "outbound proxy" in outcome.reason
    assert reason in outcome.reason
    assert outcome.blame == blame


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_is_away_is_named(settings, proxy, scheme):
    proxy.answer = proxy.hang
    assert "outbound proxy. No answer within 0.3 s." in fault_of(f"{scheme}://outside.test", 0.3).reason
    port = free_port()
    for host, fault in [("127.0.0.1", "The connection was refused."), ("no.test", "The host name could not")]:
        settings.CAPTURE_OUTBOUND_PROXY = f"http://{host}:{port}"
        assert f"through the outbound proxy. {fault}" in fault_of(f"{scheme}://outside.test").reason


def test_a_407_from_inside_the_tunnel_is_the_receivers(proxy, receiver, certificate):
    proxy.answer = tunnel_to(receiver(407, certificate("outside.test")))
    assert http.post("https://outside.test", b"1", {}, 10).status == 407


def test_an_exempt_host_is_reached_directly_and_still_guarded(proxy, receiver, settings):
    settings.CAPTURE_NO_PROXY = envvars.host_patterns("127.0.0.0/8")
    hook = receiver()
    assert http.post(hook.url, b"1", {}, 10).status == 204
    assert "proxy-authorization" not in hook.received[0].headers
    settings.CAPTURE_ALLOWED_NETWORKS = []
    assert fault_of(receiver().url).cause == Cause.ADDRESS_REFUSED
    assert proxy.received == []


@pytest.mark.parametrize(
    ("typed", "direct", "proxied"),
    [
        ("Corp.test.", "corp.test a.b.corp.test corp.test.", "mycorp.test corp.test.evil.test"),
        (".corp.test, *.lan;billing", "corp.test a.corp.test a.lan billing", "plan billing.test"),
        ("a.test:443 b.test:80", "a.test", "b.test"),
        ("10.0.0.0/8,192.0.2.1:443", "10.1.2.3 192.0.2.1", "192.0.2.10 10.test ::1"),
        ("::1 [fd00::1]:443 [fd00::2] fd01::/16", "::1 fd00::1 fd00::2 fd01::5", "fd00::3"),
        ("bücher.test", "xn--bcher-kva.test", "bucher.test"),
        ("*", "a.test 10.0.0.1", ""),
    ],
)
def test_exemptions_are_read_as_people_write_them(settings, typed, direct, proxied):
    settings.CAPTURE_OUTBOUND_PROXY, settings.CAPTURE_NO_PROXY = "http://proxy.test", envvars.host_patterns(typed)
    assert [host for host in f"{direct} {proxied}".split() if proxy_for(host, 443)] == proxied.split()


@pytest.mark.parametrize("typed", ["https://a.test", "a.test/path", "10.*", "10.0.0", "10.0.0.0/33", "a.test:x", "."])
def test_an_exemption_that_could_never_match_is_refused(typed):
    with pytest.raises(ValueError, match="is not a host name, an address or a range"):
        envvars.host_patterns(f"b.test,{typed}")


def test_the_usual_proxy_variables_are_ignored(deliver, receiver, monkeypatch):
    proxy = receiver()
    monkeypatch.setenv("http_proxy", proxy.origin)
    monkeypatch.setenv("no_proxy", "")
    assert (deliver(receiver().url)["status"], proxy.received) == ("succeeded", [])
