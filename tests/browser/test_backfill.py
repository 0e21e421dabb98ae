"""A Developer enables a customer's endpoint, and sends it what it missed."""

from django.utils import timezone
from playwright.sync_api import expect

from deliveries.models import Endpoint
from tests.support.working import work


def test_from_a_disabled_endpoint_to_what_it_missed(browse, api, receiver, user_with, check_accessibility):
    hook = receiver()
    api.endpoint(hook.url, customer_id="acme")
    endpoint = Endpoint.objects.get()
    endpoint.disabled_at, endpoint.disabled_because = timezone.now(), "gone"
    endpoint.save()
    api.publish_many(range(3), customer_id="acme")
    page = browse(user_with("developer"), timezone_id="Asia/Kathmandu")
    page.goto("/endpoints")
    page.get_by_label("Customer").fill("acme")
    page.get_by_role("button", name="Apply").click()
    page.wait_for_url("**customer_id=acme*")
    page.get_by_role("link", name="Billing").click()
    page.get_by_role("button", name="Enable").click()
    expect(page.locator("#count")).to_have_text("3 messages to send")
    check_accessibility(page)
    with page.expect_navigation():
        page.get_by_role("button", name="Count").click()
    page.get_by_role("button", name="Send 3").dblclick()
    expect(page.get_by_text("0 of 3 sent")).to_be_visible()
    work()
    expect(page.get_by_text("3 of 3 sent")).to_be_visible()
    assert sorted(request.json for request in hook.received) == [0, 1, 2]
