from datetime import UTC, datetime
from ipaddress import ip_network

import pytest
import time_machine

from messages_app.models import Message, Source
from tests.support.receivers import Answer, in_turn
from tests.support.screens import see, submit
from tests.support.working import work


@pytest.fixture
def details(logged_in, operator):
    client = logged_in(operator)
    return lambda message: see(client, f"/messages/{message['id']}")


def test_the_details_say_what_happened_and_what_comes_next(api, receiver, details, later):
    hook = receiver(in_turn(Answer(503, b"private words"), 204))
    api.endpoint(hook.url, retry_delays=[600, 600])
    body = {"event_type": "invoice.paid", "payload": 1, "customer_id": "acme"}
    message = api.post("/api/messages", body, headers={"Idempotency-Key": "key-7"})
    work()
    page = details(message)
    known = {"Message id": message["id"], "Customer": "acme", "Endpoints": "Billing", "Idempotency key": "key-7"}
    assert page.facts.items() >= known.items()
    assert "invoice.paid Retrying" in page.text
    assert "1 / 3" in page.text
    assert "private words" not in page.html
    assert hook.origin not in page.html
    later(hours=1)
    work()
    page = details(message)
    assert page.facts["Attempts in all"] == "2"
    assert page.column("Status code") == ["503", "204"]
    assert "503" in page.rows[0]["Reason"]
    assert page.rows[0]["Duration"].endswith("s")


@pytest.mark.parametrize(
    ("proxies", "peer", "forwarded", "shown"),
    [
        ([], "192.0.2.1", "203.0.113.9", "192.0.2.1"),
        (["10.0.0.0/8"], "192.0.2.1", "203.0.113.9", "192.0.2.1"),
        (["10.0.0.0/8"], "10.0.0.1", "203.0.113.9", "203.0.113.9"),
        (["10.0.0.0/8"], "::ffff:10.0.0.1", "198.51.100.6, 203.0.113.9, 10.0.0.2", "203.0.113.9"),
        (["10.0.0.0/8"], "10.0.0.1", "2001:DB8::1", "2001:db8::1"),
        (["10.0.0.0/8"], "10.0.0.1", "203.0.113.9:4711", "203.0.113.9"),
        (["10.0.0.0/8"], "10.0.0.1", "[2001:db8::1]:4711", "2001:db8::1"),
        (["10.0.0.0/8"], "10.0.0.1", "198.51.100.6, unknown", "10.0.0.1"),
        (["10.0.0.0/8"], "10.0.0.1", "198.51.100.6, [", "10.0.0.1"),
    ],
)
def test_only_a_trusted_proxy_can_name_the_source_ip(api, details, settings, proxies, peer, forwarded, shown):
    settings.CAPTURE_TRUSTED_PROXIES = [ip_network(each) for each in proxies]
    body = {"event_type": "a", "payload": 1}
    message = api.post("/api/messages", body, REMOTE_ADDR=peer, headers={"X-Forwarded-For": forwarded})
    assert details(message).facts["Source IP"] == shown


def test_the_source_is_a_link_for_those_who_can_open_it(api, live, details, logged_in, user_with):
    source, message = Source.objects.create(environment=live, name="Shop", provider="generic"), api.publish()
    Message.objects.update(source=source)
    assert details(message).links["Shop"] == source.get_absolute_url()
    page = see(logged_in(user_with("viewer")), f"/messages/{message['id']}")
    assert page.facts["Source"] == "Shop"
    assert "Shop" not in page.links


@pytest.mark.parametrize("payload", ["1.10", "1e999", "9" * 400, r'"\u0000"', '"</pre><script>é"', "null"])
def test_a_payload_is_shown_as_it_was_published(api, details, payload):
    page = details(api.post("/api/messages", f'{{"event_type": "a", "payload": {{"z":{payload},"a":1}}}}'.encode()))
    assert f'{{ "z": {payload}, "a": 1 }}' in page.text


def test_a_large_payload_shows_its_beginning_and_opens_whole(api, details, logged_in, operator):
    payload = {"start": "é" * 100_000, "end": "the last words"}
    page = details(api.publish(payload))
    assert "of which this is the beginning" in page.text
    assert "the last words" not in page.text
    assert logged_in(operator).get(page.links["Open"]).json() == payload


def test_a_filtered_out_message_stays_closed_to_that_endpoints_reader(api, receiver, logged_in, user_with):
    endpoint = api.endpoint({"kind": "webhook", "url": receiver().url, "filter": "false"})
    message, reader = api.publish(), logged_in(user_with("reader", endpoint))
    assert message["id"] not in see(reader, f"/deliveries/{message['deliveries'][0]}").links
    see(reader, f"/messages/{message['id']}", 404)
    see(reader, f"/messages/{message['id']}/payload", 404)


def test_among_many_deliveries_the_failed_one_comes_first(api, receiver, details):
    good = receiver().url
    for _ in range(6):
        api.endpoint(*[good] * 10, paused=True)
    api.endpoint(receiver(410).url, name="Gone")
    message = api.publish()
    work()
    page = details(message)
    assert page.column("Status code") == ["410"]
    assert message["id"] in page.links["These are the first 50. See all its deliveries."]


def test_a_developer_routes_a_message_that_matched_nothing(api, receiver, logged_in, user_with):
    path, hook = f"/messages/{api.publish(7)['id']}", receiver()
    viewer, developer = logged_in(user_with("viewer")), logged_in(user_with("developer"))
    assert "Route to today's endpoints" not in see(viewer, path).buttons
    assert "Route to today's endpoints" in see(developer, path).buttons
    submit(viewer, f"{path}/route", 403)
    assert "Still no endpoint matches" in submit(developer, f"{path}/route").text
    api.endpoint(hook.url)
    assert "Route to today's endpoints" not in submit(developer, f"{path}/route").buttons
    work()
    assert hook.payloads == [7]


def test_an_expired_message_says_that_it_cannot_be_routed(api, details, later):
    message = api.publish(expires_in=60)
    later(minutes=2)
    page = details(message)
    assert "past its expiry" in page.text
    assert "Route to today's endpoints" not in page.buttons


def test_the_admin_offers_to_route_a_message_only_until_it_expires(api, logged_in, operator, later):
    url = f"/admin/messages_app/message/{api.publish(expires_in=60)['id']}/change/"
    assert "Route to today's endpoints" in see(logged_in(operator), url).buttons
    later(minutes=2)
    assert "Route to today's endpoints" not in see(logged_in(operator), url).buttons


@pytest.mark.parametrize(
    ("zone", "shown", "named"),
    [
        ("Europe/Berlin", "2 Jul, 01:30:00 CEST", "Europe/Berlin"),
        ("America/Los_Angeles", "1 Jul, 16:30:00 PDT", "America/Los_Angeles"),
        ("Asia/Dubai", "2 Jul, 03:30:00 UTC+04", "Asia/Dubai"),
        ("Europe", "1 Jul, 23:30:00 UTC", "UTC"),
        ("", "1 Jul, 23:30:00 UTC", "UTC"),
    ],
)
def test_times_are_in_the_viewers_zone_which_is_named(api, logged_in, operator, zone, shown, named):
    with time_machine.travel(datetime(2030, 7, 1, 23, 30, tzinfo=UTC), tick=False):
        client = logged_in(operator)
        client.cookies["capture_zone"] = zone
        page = see(client, f"/messages/{api.publish()['id']}")
    assert page.facts["Created"] == shown
    assert f"Times are in {named}" in page.text
