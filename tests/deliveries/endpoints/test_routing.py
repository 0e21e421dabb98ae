"""Routes to customers' endpoints."""

import pytest
from django.db import connection
from django.utils import timezone

from deliveries.models import Delivery, Endpoint
from messages_app.models import EventType

URL = "https://hooks.example.com/in"


@pytest.fixture
def reached(api):
    def endpoints_reached(event_type, customer_id=None):
        message = api.publish(event_type=event_type, customer_id=customer_id)
        return set(Delivery.objects.filter(message=message["id"]).values_list("endpoint", flat=True))

    return endpoints_reached


def offer(live, name, offered=True):
    values = {"offered": offered, "example_payload": "{}"}
    EventType.objects.update_or_create(values, project=live.project, name=name)


def test_an_endpoint_that_a_customer_made_gets_only_offered_types_of_that_customer(api, live, reached):
    own, staffs = (api.endpoint(URL, customer_id="acme")["id"] for _ in range(2))
    Endpoint.objects.filter(pk=own).update(made_by_customer=True)
    offer(live, "invoice.paid")
    assert reached("invoice.paid", "acme") == {own, staffs}
    assert reached("fraud.flagged", "acme") == {staffs}
    assert reached("invoice.paid", "globex") == reached("invoice.paid") == set()
    offer(live, "invoice.paid", offered=False)
    assert reached("invoice.paid", "acme") == {staffs}


def test_a_disabled_endpoint_matches_nothing(api, reached):
    endpoint = api.endpoint(URL, customer_id="acme")["id"]
    assert reached("invoice.paid", "acme") == {endpoint}
    Endpoint.objects.update(disabled_at=timezone.now())
    assert reached("invoice.paid", "acme") == set()


def test_an_endpoint_follows_its_customer_id(api, reached):
    endpoint = api.endpoint(URL)["id"]
    for customer_id, expected in [(None, {"a", "b"}), ('"a", {b}', set()), ("a", {"a"}), (None, {"a", "b"})]:
        api.patch(f"/api/endpoints/{endpoint}", {"customer_id": customer_id})
        assert {each for each in "ab" if reached("invoice.paid", each)} == expected
        assert reached("invoice.paid", customer_id) == {endpoint}


def test_a_batch_gives_each_customer_their_own(api):
    endpoints = {name: api.endpoint(URL, customer_id=name)["id"] for name in "ab"}
    messages = [{"event_type": "invoice.paid", "payload": 1, "customer_id": name} for name in "abac"]
    api.post("/api/messages/batch", {"messages": messages})
    sent = Delivery.objects.order_by("message").values_list("message__customer_id", "endpoint")
    assert list(sent) == [(name, endpoints[name]) for name in "aba"]


def test_editing_a_customers_endpoint_makes_nobody_reload_other_routes(api, reached):
    api.endpoint(URL)
    theirs = api.endpoint(URL, customer_id="acme")
    reached("invoice.paid")
    api.patch(f"/api/endpoints/{theirs['id']}", {"name": "Renamed"})
    api.patch(f"/api/channels/{theirs['channels'][0]['id']}", {"url": f"{URL}/2"})
    statements = []
    with connection.execute_wrapper(lambda execute, sql, *rest: statements.append(sql) or execute(sql, *rest)):
        api.publish()
    assert statements
    assert not [sql for sql in statements if "deliveries_channel" in sql]
