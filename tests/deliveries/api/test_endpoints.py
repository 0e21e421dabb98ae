"""Configuring endpoints by API, and what their webhooks then look like."""

from base64 import b64decode

import pytest
from django.db import connection
from standardwebhooks import Webhook, WebhookVerificationError

from deliveries.models import Connection, Endpoint
from tests.support.api import error_of, refusal_of
from tests.support.working import claim, recover, send, work

# Saved, and never sent to.
URL = "https://billing.example/hook"


def refused_fields(api, **fields):
    body = {"name": "Billing", "channels": [{"kind": "webhook", "url": URL}], **fields}
    errors = api.post("/api/endpoints", body, expect=400)["errors"]
    assert not Endpoint.objects.exists()
    return {error["attr"] for error in errors}


def test_defaults(api):
    endpoint = api.get(f"/api/endpoints/{api.endpoint(URL)['id']}")
    expected = {"event_types": ["*"], "timeout_seconds": 15, "max_in_flight": 32, "rate_per_second": None}
    assert {name: endpoint[name] for name in expected} == expected
    assert "secret" not in endpoint


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("name", ""),
        ("name", "a\0b"),
        ("name", "x" * 256),
        ("customer_id", "a\nb"),
        ("event_types", "invoice.paid"),
        ("event_types", ["invoice*"]),
        ("event_types", ["*.paid"]),
        ("event_types", ["a\0"]),
        ("retry_delays", [-1]),
        ("retry_delays", [30 * 86400 + 1]),
        ("retry_delays", ["NaN"]),
        ("retry_delays", [10**400]),
        ("retry_delays", [1] * 101),
        ("timeout_seconds", 0),
        ("timeout_seconds", 61),
        ("max_in_flight", 0),
        ("rate_per_second", 0),
        ("rate_per_second", "NaN"),
        ("rate_per_second", "inf"),
        ("paused", None),
        ("channels", []),
        ("channels", [None]),
        ("channels", [{"kind": "pigeon", "url": URL}]),
        ("channels", [{"kind": "webhook"}]),
        ("retry_delay", [1]),
        ("secret", "whsec_mine"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_settings_are_refused(api, field, value):
    assert {attr.split(".")[0] for attr in refused_fields(api, **{field: value})} == {field}


@pytest.mark.parametrize(
    "url",
    [
        "http://billing:8080/hook",
        "http://[2001:db8::1]:8080/hook",
        "https://bücher.example/süß?q=ä",
        "HTTPS://my_service.example./",
        " https://user:p%40ss@billing.example\r\n",
    ],
)
def test_urls_that_can_be_saved(api, url):
    api.endpoint(url)
    assert Connection.objects.get().secrets["url"] == url.strip()


@pytest.mark.parametrize(
    "url",
    [
        "billing.example/hook",
        "ftp://billing.example",
        "http://",
        "http://billing.example:0",
        "http://billing.example:65536",
        "http://billing..example",
        "http://[2001:db8::1",
        "http://[:::]/",
        "http://a[b]:c@billing.example/",
        "http://billing.example\\@other.example",
        "http://billing.example/a b",
        "http://billing.example/\r\nHost: x",
        "http://billing.example/\0",
    ],
)
def test_urls_that_cannot(api, url):
    assert refused_fields(api, channels=[{"kind": "webhook", "url": url}]) == {"channels.0.url"}


@pytest.mark.parametrize(
    "headers", [{"X-Key": "a\r\nHost: x"}, {"X Key": "a"}, {"X-Key": "é"}, {"Webhook-Id": "a"}, {"Host": "a"}, ["a"]]
)
def test_bad_headers(api, headers):
    assert refused_fields(api, channels=[{"kind": "webhook", "url": URL, "headers": headers}]) == {"channels.0.headers"}


def test_a_webhook_s_headers(api, receiver):
    hook = receiver()
    api.endpoint(
        {"kind": "webhook", "url": f"{hook.url}/é?a=b%2Fc#part", "headers": {"X-Key": "k", "user-agent": "Me"}}
    )
    message = api.publish(event_type="größe.100%")
    work()
    [request] = hook.received
    expected = {
        "webhook-id": message["deliveries"][0],
        "capture-message-id": message["id"],
        "capture-event-type": "gr%C3%B6%C3%9Fe.100%25",
        "content-type": "application/json",
        "x-key": "k",
        "user-agent": "Me",
    }
    assert {name: request.headers[name] for name in expected} == expected
    assert request.path == "/hook/%C3%A9?a=b%2Fc"


@pytest.mark.parametrize(
    ("typed", "sent"), [("bot:p%40ss%3A%2F", "bot:p@ss:/"), ("bot:pä@ss", "bot:pä@ss"), ("token", "token:")]
)
def test_credentials_in_the_url_become_basic_authentication(api, receiver, typed, sent):
    hook = receiver()
    api.endpoint(hook.url.replace("//", f"//{typed}@"))
    api.publish()
    work()
    [request] = hook.received
    assert b64decode(request.headers["authorization"].removeprefix("Basic ")).decode() == sent
    assert request.headers["host"] == f"127.0.0.1:{hook.server_port}"


def test_secrets_are_encrypted_and_never_read_back(api):
    channel = {"kind": "webhook", "url": f"{URL}/hidden-path", "headers": {"X-Key": "hidden-key"}}
    endpoint = api.endpoint(channel)
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM deliveries_connection, deliveries_endpoint")
        stored = str(cursor.fetchall())
    shown = str([api.get(path) for path in ("/api/endpoints", "/api/audit")])
    for secret in ("hidden-path", "hidden-key", endpoint["secret"]):
        assert secret not in stored + shown


def test_headers_do_not_follow_a_url_to_another_host(api):
    [channel] = api.endpoint({"kind": "webhook", "url": URL, "headers": {"X-Key": "k"}})["channels"]
    path = f"/api/channels/{channel['id']}"
    api.patch(path, {"url": f"{URL}/v2"})
    assert error_of(api.patch(path, {"url": "https://other.example"}, expect=400))["attr"] == "headers"
    assert api.patch(path, {"url": "https://other.example", "headers": {}})["host"] == "other.example"


def test_the_old_secret_also_signs_for_24_hours(api, receiver, later):
    hook = receiver()
    endpoint = api.endpoint(hook.url)
    old = Webhook(endpoint["secret"])
    new = Webhook(api.post(f"/api/endpoints/{endpoint['id']}/rotate-secret", expect=200)["secret"])

    def verify_after(webhook, **span):
        later(**span)
        api.publish(1)
        work()
        return webhook.verify(hook.received[-1].body, hook.received[-1].headers)

    assert verify_after(new, hours=23) == verify_after(old, minutes=59) == verify_after(new, minutes=2) == 1
    with pytest.raises(WebhookVerificationError):
        verify_after(old)


@pytest.fixture(params=["endpoint", "channel"])
def doomed(request, api, receiver):
    """A receiver, and the path whose deletion removes it as a destination."""
    hook = receiver()
    endpoint = api.endpoint({"kind": "webhook", "url": hook.url, "headers": {"X-Key": "k"}})
    subject = endpoint if request.param == "endpoint" else endpoint["channels"][0]
    return hook, f"/api/{request.param}s/{subject['id']}"


def test_deleting_cancels_what_waits_erases_secrets_and_keeps_history(api, doomed):
    hook, path = doomed
    hook.answer = lambda request: request.json
    messages = [api.publish(204), api.publish(500), *api.publish_many([410, 204], session_id="s")]
    work()
    api.delete(path)
    assert [api.status(message) for message in messages] == ["succeeded", "cancelled", "failed", "cancelled"]
    assert list(Connection.objects.values_list("settings", "secrets")) == [({}, {})]
    assert bool(Endpoint.objects.get().secret) == ("channels" in path)
    assert api.publish()["status"] == "no_endpoint"
    api.get(path, expect=404)
    failed = messages[2]
    assert api.ids("/api/deliveries", endpoint=Endpoint.objects.get().pk, status="failed") == failed["deliveries"]
    assert refusal_of(api.act("retry", failed, expect=409)) == "destination_deleted"
    assert api.act("skip", failed)["status"] == "skipped"


@pytest.mark.parametrize(("answer", "status"), [(204, "succeeded"), (500, "cancelled"), (410, "failed")])
def test_deleting_while_a_send_is_in_flight(api, doomed, answer, status):
    hook, path = doomed
    hook.answer = answer
    flying, behind = api.publish_many([1, 2], session_id="s")
    claimed = claim()
    api.delete(path)
    assert api.status(flying) == "in_flight"
    send(claimed)
    work()
    assert (api.status(flying), api.status(behind), hook.payloads) == (status, "cancelled", [1])
    assert [attempt["status_code"] for attempt in api.delivery(flying)["attempts"]] == [answer]


def test_a_dead_worker_s_delivery_is_not_sent_to_a_deleted_destination(api, doomed, later):
    hook, path = doomed
    message = api.publish()
    claim()
    api.delete(path)
    later(seconds=30)
    recover()
    work()
    assert (api.status(message), hook.received) == ("cancelled", [])


def test_granting_and_revoking_roles_is_audited(api, api_as):
    endpoint, person = api.endpoint(URL), api_as()
    for scope, role in [(f"endpoints/{endpoint['id']}", "reader"), ("projects/default", "viewer")]:
        path = f"/api/{scope}/roles/{person.user.username}"
        person.request("PUT", path, {"role": role}, expect=403)
        api.request("PUT", path, {"role": "owner"}, expect=400)
        api.request("PUT", f"{path}-unknown", {"role": role}, expect=404)
        api.request("PUT", path, {"role": role}, expect=200)
        assert person.ids("/api/endpoints") == [endpoint["id"]]
        api.delete(path)
        assert person.ids("/api/endpoints") == []
    grants = api.get("/api/audit", action="grant_role")["results"]
    assert [(row["user"], row["denied"]) for row in grants] == [("admin", False), (person.user.username, True)] * 2
