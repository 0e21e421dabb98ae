"""What a customer may set, and how much they may set going."""

from datetime import timedelta

import pytest
from django.utils import timezone

from deliveries.models import Channel, Connection
from tests.support.api import Api, CustomerApi, error_of, refusal_of
from tests.support.working import fail_all_that_is_due

URL = "https://example.com/hook"
WEBHOOK = {"kind": "webhook", "url": URL}


def path_of_channel(endpoint):
    return f"/api/channels/{endpoint['channels'][0]['id']}"


def faults(answer):
    return {error["attr"] for error in answer["errors"]}


def test_staffs_fields_and_high_limits_are_refused(acme):
    path = f"/api/endpoints/{acme.endpoint(URL, customer_id='acme', record_error_detail=False)['id']}"
    for name, value in [
        ("customer_id", "rival"),
        ("customer_id", None),
        ("record_error_detail", True),
        ("timeout_seconds", 16),
        ("max_in_flight", 33),
        ("retry_delays", [1] * 8),
        ("retry_delays", [7 * 86400]),
    ]:
        assert faults(acme.patch(path, {name: value}, expect=400)) == {name}
        assert faults(acme.post("/api/endpoints", {"name": "New", "channels": [WEBHOOK], name: value}, 400)) == {name}
    assert acme.patch(path, {"timeout_seconds": 5, "retry_delays": [1], "rate_per_second": 2})["timeout_seconds"] == 5


def test_only_plain_webhook_channels_and_only_a_few(acme):
    path = f"/api/endpoints/{acme.endpoint(URL)['id']}/channels"
    throttle = {"max": 1, "per_seconds": 60}
    for name, value in {"kind": "slack", "filter": "true", "template": "x", "throttle": throttle}.items():
        assert faults(acme.post(path, WEBHOOK | {name: value}, expect=400)) == {name}
    assert faults(acme.post(path, {"kind": "mail", "connection": "con_1"}, expect=400)) >= {"kind", "connection"}
    assert [acme.request("POST", path, WEBHOOK).status_code for _ in range(5)] == [201] * 4 + [400]


def test_a_deleted_endpoint_frees_its_place(api, acme, settings):
    settings.CAPTURE_CUSTOMER_ENDPOINTS = 1
    api.endpoint(URL, customer_id="acme")
    first = acme.endpoint(URL)
    assert refusal_of(acme.post("/api/endpoints", {"name": "More", "channels": [WEBHOOK]}, 409)) == "endpoint_limit"
    acme.delete(f"/api/endpoints/{first['id']}")
    assert acme.endpoint(URL)["made_by_customer"]


def test_an_endpoint_that_staff_made_gains_only_offered_types(api, acme):
    endpoint = api.endpoint(WEBHOOK | {"filter": "payload.public"}, customer_id="acme", event_types=["order.*"])
    path = f"/api/endpoints/{endpoint['id']}"
    for pattern in ("*", "invoice.*", "fraud.flagged", "capture.*"):
        assert refusal_of(acme.patch(path, {"event_types": [pattern]}, expect=400)) == "not_offered"
    acme.patch(path, {"event_types": ["order.*", "invoice.paid"]})
    acme.post(f"{path}/channels", WEBHOOK, expect=403)
    acme.patch(path_of_channel(endpoint), {"filter": "", "throttle": None})
    assert Channel.objects.get().filter == "payload.public"


def test_adding_and_deleting_has_a_daily_bound(acme, settings, later, api):
    settings.CAPTURE_CUSTOMER_ENDPOINTS = 1
    for _ in range(2):
        acme.delete(f"/api/endpoints/{acme.endpoint(*[URL] * 5)['id']}")
    assert refusal_of(acme.post("/api/endpoints", {"name": "More", "channels": [WEBHOOK]}, 429)) == "channel_quota"
    later(days=1, seconds=1)
    CustomerApi(api, "acme").endpoint(URL)


def test_a_type_that_the_customer_added_arrives_only_while_it_is_offered(api, acme):
    def offer(name, offered):
        api.request("PUT", f"/api/event-types/{name}", {"offered": offered})

    def arriving():
        return [api.publish(1, name, customer_id="acme")["status"] for name in ("order.made", "invoice.paid")]

    def missed():
        return acme.post(f"{path}/backfill/count", {"since": "2020-01-01"}, expect=200)["count"]

    path = f"/api/endpoints/{api.endpoint(URL, customer_id='acme', event_types=['order.*'])['id']}"
    offer("order.made", True)
    acme.patch(path, {"event_types": ["order.made", "invoice.paid"]})
    assert arriving() == ["pending", "pending"]
    offer("order.made", False)
    offer("invoice.paid", False)
    for who in (api, acme):
        who.patch(path, {"event_types": ["invoice.paid", "order.made"]})
    assert (arriving(), missed()) == (["pending", "no_endpoint"], 0)
    api.patch(path, {"event_types": ["order.made", "invoice.paid", "invoice.*"]})
    assert (arriving(), missed()) == (["pending", "pending"], 1)


def test_others_messages_do_not_follow_an_endpoint_that_is_given_to_a_customer(api, acme):
    endpoint, message = api.endpoint(URL), api.publish(customer_id="rival")
    api.patch(f"/api/endpoints/{endpoint['id']}", {"customer_id": "acme"})
    path, theirs = path_of_channel(endpoint), {"url": f"{URL}/theirs"}
    assert faults(acme.patch(path, theirs, expect=400)) == {"url"}
    fail_all_that_is_due()
    assert faults(acme.patch(path, theirs, expect=400)) == {"url"}
    api.act("skip", message)
    acme.patch(path, theirs)


def test_a_payload_that_is_scheduled_or_was_cancelled_in_time_is_not_shown(api, acme, later):
    acme.endpoint(URL)
    cancelled = api.publish(customer_id="acme")
    api.post(f"/api/messages/{cancelled['id']}/cancel", expect=200)
    scheduled = api.publish(customer_id="acme", send_at=(timezone.now() + timedelta(minutes=5)).isoformat())
    assert acme.ids("/api/deliveries") == cancelled["deliveries"]
    for message in (cancelled, scheduled):
        acme.get(f"/api/messages/{message['id']}/payload", expect=404)
    later(minutes=6)
    fail_all_that_is_due()
    acme.get(f"/api/messages/{scheduled['id']}/payload")


def test_staffs_secrets_do_not_follow_a_url_that_the_customer_sets(api, acme):
    path = path_of_channel(api.endpoint(WEBHOOK | {"headers": {"X-Key": "ours"}}, customer_id="acme"))
    for url in ("https://example.org", f"{URL}/theirs"):
        assert faults(acme.patch(path, {"url": url}, expect=400)) == {"headers"}
    acme.patch(path, {"url": f"{URL}/theirs", "headers": {}})
    assert Connection.objects.get().values["headers"] == {}
    api.patch(path, {"template": '{"key": "ours"}'})
    assert faults(acme.patch(path, {"url": URL}, expect=400)) == {"url"}


def test_a_url_is_the_customers_until_staff_give_it_anew(api, acme):
    path = path_of_channel(api.endpoint(URL, customer_id="acme"))
    for who, changes, expected in [
        (acme, {"name": "Mine"}, False),
        (acme, {"url": f"{URL}/2"}, True),
        (api, {"headers": {"X-Key": "1"}}, True),
        (api, {"url": f"{URL}/2"}, False),
    ]:
        who.patch(path, changes)
        assert Connection.objects.get().set_by_customer == expected
    assert Channel.objects.get(endpoint=acme.endpoint(URL)["id"]).connection.set_by_customer


def test_staff_cannot_point_others_messages_at_a_customers_url(api, acme):
    staffs = api.endpoint(URL, customer_id="acme")
    acme.patch(path_of_channel(staffs), {"url": f"{URL}/theirs"})
    for endpoint in (staffs, acme.endpoint(URL)):
        for customer_id in (None, "rival"):
            answer = api.patch(f"/api/endpoints/{endpoint['id']}", {"customer_id": customer_id}, expect=400)
            assert refusal_of(answer) == "set_by_customer"


def test_a_token_url_counts_as_a_url(api, acme):
    oauth2 = {"token_url": f"{URL}/token", "client_id": "capture", "client_secret": "ours"}
    path = path_of_channel(api.endpoint(WEBHOOK | {"oauth2": oauth2}, customer_id="acme"))
    for changes in ({"url": f"{URL}/theirs"}, {"oauth2": {"token_url": f"{URL}/theirs"}}):
        assert "oauth2.client_secret" in faults(acme.patch(path, changes, expect=400))
    half = {"oauth2": {"token_url": f"{URL}/theirs", "client_secret": "theirs"}}
    assert faults(acme.patch(path, half, expect=400)) == {"oauth2.client_id"}
    for who, changes, expected in [
        (acme, {"oauth2": oauth2 | {"token_url": f"{URL}/theirs", "client_secret": "theirs"}}, True),
        (api, {"url": URL}, True),
        (api, {"url": URL, "oauth2": oauth2}, False),
    ]:
        who.patch(path, changes)
        assert Connection.objects.get().set_by_customer == expected


def test_test_sends_are_of_offered_types_and_counted_apart(api, acme, settings, later):
    def send(who, endpoint, event_type="invoice.paid"):
        return who.request("POST", "/api/messages/test", {"endpoint": endpoint["id"], "event_type": event_type})

    settings.CAPTURE_MAX_TEST_SENDS = settings.CAPTURE_CUSTOMER_TEST_SENDS = 1
    api.request("PUT", "/api/event-types/fraud.flagged", {}, expect=201)
    rival = CustomerApi(api, "rival")
    mine, theirs = acme.endpoint(URL), rival.endpoint(URL)
    assert send(acme, mine, "fraud.flagged").json() == send(acme, mine, "no.such").json()
    assert acme.get(f"/api/messages/{send(acme, mine).json()['id']}/payload") == {"id": 1}
    sends = [(acme, mine), (api, mine), (api, mine), (rival, theirs)]
    assert [send(*each).status_code for each in sends] == [429, 202, 429, 202]
    later(days=1)
    assert send(CustomerApi(api, "acme"), mine).status_code == 202


def test_retries_replays_and_jobs_share_one_quota(api, acme, settings):
    settings.CAPTURE_CUSTOMER_RETRIES = 4
    acme.endpoint(URL)
    first, second, *_ = api.publish_many(range(5), customer_id="acme")
    fail_all_that_is_due()
    acme.act("retry", first)
    acme.act("retry", first, expect=409)  # A refusal costs nothing.
    acme.act("skip", second)
    acme.act("replay", second)
    assert "needs 3 and 2 are left" in error_of(acme.post("/api/failed/resubmit", {"range": "all"}, 429))["detail"]
    assert acme.post("/api/failed/resubmit", {"range": "all", "limit": 2})["total"] == 2
    last = {"deliveries": acme.ids("/api/deliveries", status="failed")}
    assert refusal_of(acme.act("retry", last, expect=429)) == "retry_quota"
    api.act("retry", last)


def test_an_event_type_keeps_its_example_as_written_and_what_a_put_leaves_out(api, acme):
    path, example = "/api/event-types/orders/made", b'{"z":0.10000000000000000001,"a":"\\ud83c"}'
    api.request("PUT", path, b'{"description": "New", "example_payload": %s}' % example, expect=201)
    assert [each["name"] for each in acme.get("/api/event-types")["results"]] == ["invoice.paid"]
    acme.get(path, expect=404)
    api.request("PUT", path, {"offered": True}, expect=200)
    assert example in acme.request("GET", path).content
    assert acme.get(path)["description"] == "New"
    api.delete(path)
    acme.get(path, expect=404)


@pytest.mark.parametrize(
    ("name", "body", "field"),
    [
        ("capture.x", {}, "name"),
        ("a.*", {}, "name"),
        ("%20", {}, "name"),
        ("a", {"description": "x" * 2001}, "description"),
    ],
)
def test_a_bad_event_type_names_its_fault(api, name, body, field):
    assert faults(api.request("PUT", f"/api/event-types/{name}", body, expect=400).json()) == {field}


def test_a_test_key_reads_event_types_and_cannot_change_them(api, acme, live):
    in_test, path = Api(api.user, live.project.environments.get(name="test")), "/api/event-types/invoice.paid"
    assert "live key" in in_test.request("PUT", path, {"offered": False}, expect=403).text
    in_test.delete(path, expect=403)
    assert in_test.get(path)["offered"]


def test_a_customer_ends_only_a_pause_of_their_own(api, acme):
    path = f"/api/endpoints/{acme.endpoint(URL, paused=True)['id']}"
    for who, paused in [(acme, False), (acme, True), (acme, False), (acme, True), (api, True), (acme, True)]:
        assert who.patch(path, {"paused": paused})["paused"] == paused
    assert refusal_of(acme.patch(path, {"paused": False}, expect=409)) == "paused_by_staff"
    assert acme.patch(path, {"name": "Renamed", "paused": True})["paused"]
    assert not api.patch(path, {"paused": False})["paused"]


def test_staff_cannot_send_a_customer_an_example_that_is_not_offered(api, acme):
    api.request("PUT", "/api/event-types/fraud.flagged", {"example_payload": {"score": 9}}, expect=201)
    test = {"endpoint": acme.endpoint(URL)["id"], "event_type": "fraud.flagged"}
    assert refusal_of(api.post("/api/messages/test", test, expect=409)) == "not_offered"
    assert acme.ids("/api/deliveries") == []
    api.post("/api/messages/test", test | {"event_type": "ping"})
    api.post("/api/messages/test", test | {"endpoint": api.endpoint(URL, customer_id="acme")["id"]})
