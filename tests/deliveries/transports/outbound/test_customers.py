"""A URL that a customer set. Loopback is open to staff here, and stands for the operator's own network."""

import pytest

from capture.core import envvars
from deliveries.models import Connection
from deliveries.transports.outbound import http
from deliveries.transports.outbound.clients import Client
from deliveries.transports.outcomes import SendError, Verdict
from tests.deliveries.transports.outbound.test_proxy import tunnel_to
from tests.support.api import CustomerApi, error_of
from tests.support.oauth_provider import Provider
from tests.support.working import work

CUSTOMER = Client(is_customer=True)


@pytest.fixture(autouse=True)
def closed(settings, names):
    settings.CAPTURE_CUSTOMER_NETWORKS = []
    names["inside.test"] = lambda: "127.0.0.1"


@pytest.fixture
def open_loopback(settings):
    settings.CAPTURE_CUSTOMER_NETWORKS = envvars.networks("127.0.0.1/32")


@pytest.fixture
def proxy(receiver, settings):
    proxy = receiver()
    settings.CAPTURE_OUTBOUND_PROXY = proxy.origin
    return proxy


def at(host, url):
    return url.replace("127.0.0.1", host)


def fault_of(url):
    with pytest.raises(SendError) as raised:
        http.post(url, b"1", {}, 10, client=CUSTOMER)
    assert "CAPTURE_" not in raised.value.outcome.reason
    return raised.value.outcome


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1", "2130706433", "[::ffff:127.0.0.1]", "LocalHost."])
def test_a_private_address_is_refused_on_save(api, receiver, host):
    customer, url = CustomerApi(api, "acme"), receiver().url
    path = f"/api/channels/{customer.endpoint(at('inside.test', url))['channels'][0]['id']}"
    oauth2 = {"token_url": at(host, url), "client_id": "a", "client_secret": "b"}
    for body, attr in (({"url": at(host, url)}, "url"), ({"oauth2": oauth2}, "oauth2.token_url")):
        error = error_of(customer.patch(path, body, expect=400))
        assert (error["attr"], error["code"]) == (attr, "not_public")
    new = {"name": "Inside", "channels": [{"kind": "webhook", "url": at(host, url)}]}
    assert error_of(customer.post("/api/endpoints", new, expect=400))["code"] == "not_public"


def test_a_connection_kept_for_staff_is_not_used(receiver):
    hook = receiver()
    http.post(hook.url, b"1", {}, 10)
    assert (fault_of(hook.url).verdict, len(hook.received)) == (Verdict.PERMANENT, 1)


def test_a_token_kept_for_staff_is_not_used(wire, receiver):
    provider = Provider(receiver)
    line = wire("webhook", oauth2=provider.oauth2)
    assert line.send()["status"] == "succeeded"
    Connection.objects.update(set_by_customer=True)
    line.api.patch(line.path, {"name": "Loaded again"})
    assert "token URL could not be reached. The address is not public. Use" in line.send()["reason"]
    assert (len(provider.forms), len(line.server.received)) == (1, 1)


@pytest.mark.parametrize("through_proxy", [False, True])
def test_an_internal_name_fails_as_an_unknown_one_does(receiver, settings, through_proxy):
    hook = receiver()
    settings.CAPTURE_OUTBOUND_PROXY = hook.origin * through_proxy
    assert fault_of(at("inside.test", hook.url)) == fault_of(at("unknown.test", hook.url))
    assert hook.received == []


def test_the_customers_networks_are_reached_whatever_staff_may_reach(receiver, settings, open_loopback):
    settings.CAPTURE_ALLOWED_NETWORKS = []
    assert http.post(at("inside.test", receiver().url), b"1", {}, 10, client=CUSTOMER).status == 204


@pytest.mark.parametrize("secure", [False, True])
def test_the_proxy_is_given_the_address_that_was_checked(proxy, receiver, certificate, open_loopback, secure):
    hook = receiver(tls=certificate("inside.test") if secure else None)
    proxy.answer = tunnel_to(hook)
    assert http.post(at("inside.test", hook.url), b"1", {}, 10, client=CUSTOMER).status == 204
    assert [each.path for each in proxy.received] == [f"127.0.0.1:{hook.server_port}"]
    assert (hook.received[0].path, hook.received[0].headers["host"]) == ("/hook", f"inside.test:{hook.server_port}")


@pytest.mark.parametrize("status", [403, 407])
def test_the_proxy_s_refusal_names_no_setting(proxy, receiver, open_loopback, status):
    proxy.answer = status
    assert f"(HTTP {status})." in fault_of(receiver().url).reason


def test_an_unknown_authority_names_no_setting(receiver, certificate, open_loopback):
    assert "an authority of its own" in fault_of(receiver(tls=certificate(trusted=False)).url).reason


@pytest.mark.parametrize("fault", ["network", "authority", 403, 407])
def test_advice_on_a_url_that_staff_set_is_for_staff_alone(api, receiver, certificate, settings, fault):
    hook = receiver(tls=certificate(trusted=False))
    api.endpoint(hook.url, customer_id="acme")
    if fault == "network":
        settings.CAPTURE_ALLOWED_NETWORKS = []
    elif fault != "authority":
        settings.CAPTURE_OUTBOUND_PROXY = receiver(fault).origin
    message, customer = api.publish(customer_id="acme"), CustomerApi(api, "acme")
    work()
    assert "CAPTURE_" in api.delivery(message)["reason"]
    assert "CAPTURE_" not in str([customer.delivery(message), customer.get("/api/endpoints")])
    assert customer.delivery(message)["reason"].endswith(("not public.", "intermediate certificate.", f"{fault})."))


def test_a_customer_cannot_point_a_stored_client_secret_at_another_audience(api, receiver):
    endpoint = api.endpoint(
        {"kind": "webhook", "url": receiver().url, "oauth2": Provider(receiver).oauth2}, customer_id="acme"
    )
    path = f"/api/channels/{endpoint['channels'][0]['id']}"
    refusal = CustomerApi(api, "acme").patch(path, {"oauth2": {"audience": "payroll"}}, expect=400)
    assert error_of(refusal)["attr"] == "oauth2.client_secret"
