"""A customer whose receiver works again need not wait out the retry delay."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from capture.core.models import CustomerUsage
from deliveries.models import Delivery, Endpoint, Heartbeat, Lane
from messages_app.models import Message
from tests.support.api import CustomerApi
from tests.support.portal import link_for, open_shop, own_endpoint
from tests.support.screens import see
from tests.support.working import work


@pytest.fixture
def hook(live, settings, api, receiver):
    """Has refused three deliveries, which now wait for an hour, and works again."""
    open_shop(live, settings)
    own_endpoint(live, (hook := receiver(500)).url)
    Endpoint.objects.update(retry_delays=[3600])
    for number in range(3):
        api.publish({"n": number}, "invoice.paid", customer_id="acme")
    work()
    hook.answer = 204
    return hook


def endpoint_page(live, **options):
    Heartbeat(cluster="tests", slot=0, started_at=timezone.now()).beat()
    return see(Client(enforce_csrf_checks=True), link_for(live, **options)).follow("Production")


def test_retry_now_sends_only_the_customers_own_and_counts_them(live, hook):
    Message.objects.filter(pk=Message.objects.earliest("pk").pk).update(customer_id="other")
    page = endpoint_page(live)
    assert "2 deliveries are waiting for a retry" in page.text
    assert page.follow("See all that are pending").text.count("The next attempt is at") == 2
    done = page.press("Retry now")
    assert "2 queued" in done.text
    assert "Retry now" not in done.buttons
    work()
    assert sorted(each["n"] for each in hook.payloads[3:]) == [1, 2]
    assert CustomerUsage.objects.get().retries == 2


def test_a_token_does_the_same_within_the_same_quota(api, hook, settings):
    Message.objects.filter(pk=Message.objects.earliest("pk").pk).update(customer_id="other")
    customer, path = CustomerApi(api, "acme"), f"/api/endpoints/{Endpoint.objects.get().pk}/send-waiting"
    settings.CAPTURE_CUSTOMER_RETRIES = 1
    assert customer.post(path, expect=429)["errors"][0]["code"] == "retry_quota"
    settings.CAPTURE_CUSTOMER_RETRIES = 2
    assert customer.post(path, expect=202) == {"count": 2}
    work()
    assert sorted(each["n"] for each in hook.payloads[3:]) == [1, 2]


def test_past_the_quota_they_keep_their_times(live, hook, settings):
    settings.CAPTURE_CUSTOMER_RETRIES = 2
    assert "too few retries left today" in endpoint_page(live).press("Retry now").text
    assert not Delivery.objects.filter(next_attempt_at__lte=timezone.now()).exists()


def test_a_slow_down_still_holds(live, hook):
    Lane.objects.update(slowed_until=timezone.now() + timedelta(minutes=10))
    endpoint_page(live).press("Retry now")
    work()
    assert len(hook.received) == 3


def test_a_read_only_link_tells_when_they_go_and_has_no_button(live, hook):
    page = endpoint_page(live, read_only=True)
    assert page.text.count("The next attempt is at") == 3
    assert "Retry now" not in page.buttons
