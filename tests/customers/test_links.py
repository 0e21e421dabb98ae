from datetime import timedelta

import pytest
from django.core import serializers
from django.utils import timezone
from django.utils.dateparse import parse_datetime

from capture.console import upkeep
from capture.core import customers
from capture.core.actors import Customer
from capture.core.models import ApiKey, AuditEntry, PortalLink, Project, User
from tests.support.api import Api, CustomerApi, error_of
from tests.support.working import at_once

URL = "https://example.com/hook"


def secret_of(customer):
    return customer.link["url"].rpartition("/portal/enter/")[2]


def test_a_url_starts_one_session_and_only_digests_are_kept(acme, live):
    session = customers.redeem(secret_of(acme))
    assert customers.actor_for_session(session.secret).customer == Customer(live.pk, "acme")
    assert customers.redeem(secret_of(acme)) is None
    # None of the three stands in for another.
    assert [customers.actor_for_session(each) for each in (secret_of(acme), acme.token, "")] == [None] * 3
    assert [customers.actor_for_token(each) for each in (secret_of(acme), session.secret)] == [None] * 2
    stored = serializers.serialize("json", [*PortalLink.objects.all(), *AuditEntry.objects.all()])
    assert not any(each in stored for each in (secret_of(acme), acme.token, session.secret))
    assert User.objects.count() == 1


@pytest.mark.django_db(transaction=True)
def test_races_for_a_url_the_last_endpoint_and_the_last_test_send_have_one_winner(acme, settings):
    def four_times(path, body):
        return sorted(at_once(*[lambda: acme.request("POST", path, body).status_code] * 4))

    assert sum(map(bool, at_once(*[lambda: customers.redeem(secret_of(acme))] * 4))) == 1
    settings.CAPTURE_CUSTOMER_ENDPOINTS = settings.CAPTURE_CUSTOMER_TEST_SENDS = 1
    new = {"name": "Ours", "channels": [{"kind": "webhook", "url": URL}]}
    assert four_times("/api/endpoints", new) == [201, 409, 409, 409]
    test = {"endpoint": acme.ids("/api/endpoints")[0], "event_type": "invoice.paid"}
    assert four_times("/api/messages/test", test) == [202, 429, 429, 429]


def test_all_ends_at_its_time_and_is_then_pruned(api, later):
    used, unused = (CustomerApi(api, "acme", expires_in=60) for _ in range(2))
    lasting, session = CustomerApi(api, "acme"), customers.redeem(secret_of(used))
    later(seconds=61)
    used.get("/api/endpoints", expect=401)
    assert (customers.actor_for_session(session.secret), customers.redeem(secret_of(unused))) == (None, None)
    assert ("Portal links removed", 2) in list(upkeep.prune({}))
    lasting.get("/api/endpoints")


def test_ending_takes_one_customers_access_in_one_environment(api, acme, live):
    rival = CustomerApi(api, "rival")
    in_test = CustomerApi(Api(api.user, live.project.environments.get(name="test")), "acme")
    session = customers.redeem(secret_of(acme))
    api.delete("/api/customers/acme/portal-link")
    acme.get("/api/endpoints", expect=401)
    assert customers.actor_for_session(session.secret) is None
    assert rival.ids("/api/endpoints") == in_test.ids("/api/endpoints") == []


@pytest.mark.parametrize(
    "end",
    [
        lambda: ApiKey.objects.update(revoked_at=timezone.now()),
        lambda: ApiKey.objects.update(expires_at=timezone.now()),
        lambda: User.objects.update(is_active=False),
        lambda: User.objects.all().delete(),
    ],
    ids=["revoked", "expired", "deactivated", "deleted"],
)
def test_a_link_ends_with_the_key_that_made_it(api, acme, end):
    session, unused = customers.redeem(secret_of(acme)), CustomerApi(api, "acme")
    end()
    acme.get("/api/endpoints", expect=401)
    assert (customers.actor_for_session(session.secret), customers.redeem(secret_of(unused))) == (None, None)


def test_a_link_promises_no_more_time_than_its_key_has(api):
    ApiKey.objects.update(expires_at=(end := timezone.now() + timedelta(minutes=5)))
    assert abs(parse_datetime(CustomerApi(api, "acme").link["expires_at"]) - end) < timedelta(seconds=1)


def test_a_link_does_not_outlive_its_project_or_an_erasure(api, acme):
    project = Project.objects.create(name="Brief", slug="brief")
    theirs = CustomerApi(Api(api.user, project.environments.get(name="live")), "acme")
    project.delete()
    theirs.get("/api/endpoints", expect=401)
    assert api.post("/api/erasures", {"customer_id": "acme"})["status"] == "done"
    acme.get("/api/endpoints", expect=401)


@pytest.mark.parametrize("customer_id", ["org/7/portal-link", "Müller & Söhne 株", "50%2F?#", " padded ", "x" * 255])
def test_any_customer_id_names_the_same_customer_as_on_a_message(api, acme, customer_id):
    CustomerApi(api, customer_id).endpoint(URL)
    assert len(api.publish(customer_id=customer_id)["deliveries"]) == 1


@pytest.mark.parametrize(
    ("customer_id", "body", "field"),
    [
        ("%20", {}, "customer_id"),
        ("a%09b", {}, "customer_id"),
        ("x" * 256, {}, "customer_id"),
        ("acme", {"expires_in": 7 * 86400 + 1}, "expires_in"),
        ("acme", {"readonly": True}, "readonly"),
    ],
)
def test_a_bad_request_for_a_link_names_its_fault(api, customer_id, body, field):
    assert error_of(api.post(f"/api/customers/{customer_id}/portal-link", body, expect=400))["attr"] == field


def test_the_audit_log_names_the_customer_without_a_whole_address(api, acme):
    acme.endpoint(URL)
    CustomerApi(api, "ada@example.com").endpoint(URL)
    rows = {(row["action"], row["user"]) for row in api.get("/api/audit", customer_id="acme")["results"]}
    assert rows == {
        ("create_portal_link", "admin"),
        *((f"create_{n}", "customer:acme") for n in ("endpoint", "channel")),
    }
    assert "ada@" not in str(api.get("/api/audit"))
