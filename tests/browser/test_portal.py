"""A customer goes from the link to a repaired failure."""

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from capture.core.models import Portal, PortalLink
from deliveries.models import Endpoint
from tests.support.portal import link_for, open_shop, own_endpoint
from tests.support.receivers import Answer
from tests.support.working import work


@pytest.fixture
def page(chromium, live_server, live, settings):
    open_shop(live, settings)
    context = chromium.new_context(base_url=live_server.url)
    yield context.new_page()
    context.close()


def embed(page, host, url):
    """Another site's page, with third-party cookies blocked."""
    host.answer = Answer(
        200, f'<iframe width=900 height=700 src="{url}"></iframe>'.encode(), {"Content-Type": "text/html"}
    )
    blocked = {
        "enableThirdPartyCookieRestriction": True,
        "disableThirdPartyCookieMetadata": True,
        "disableThirdPartyCookieHeuristics": True,
    }
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    session.send("Network.setCookieControls", blocked)
    page.goto(host.url)
    return page.frame_locator("iframe")


@pytest.mark.parametrize("is_framed", [False, True], ids=["alone", "framed"])
def test_from_the_link_to_a_repaired_failure(is_framed, page, live, live_server, api, receiver, check_accessibility):
    hook, host, errors = receiver(500), receiver(), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    Portal.objects.create(project=live.project, name="Shop", colour="#ffe600", frame_origins=[host.origin])
    if is_framed:
        portal = embed(page, host, live_server.url + link_for(live))
    else:
        portal = page
        page.goto(link_for(live))

    def press(name, role="button"):
        if not is_framed:
            check_accessibility(page)
        portal.get_by_role(role, name=name).first.click()

    press("Add endpoint", "link")
    portal.get_by_label("Name").fill("Production")
    portal.get_by_label("URL", exact=True).fill(hook.url)
    portal.get_by_label("invoice.paid").check()
    portal.get_by_role("button", name="Add endpoint").dblclick()
    expect(portal.get_by_role("heading", level=1)).to_contain_text("Production")
    [endpoint] = Endpoint.objects.all()
    assert endpoint.event_types == ["invoice.paid"]
    api.patch(f"/api/endpoints/{endpoint.pk}", {"retry_delays": []})
    for number in range(3):
        api.publish({"number": number}, "invoice.paid", customer_id="acme")
    work()
    hook.answer = 204

    press("3 failed deliveries", "link")
    expect(portal.get_by_role("heading", level=1)).to_have_text("Deliveries")
    press("invoice.paid", "link")
    expect(portal.get_by_text("HTTP 500", exact=True)).to_be_visible()
    press("Retry")
    expect(portal.get_by_text("It was queued again")).to_be_visible()
    work()
    expect(portal.get_by_role("heading", level=1)).to_contain_text("Succeeded")
    press("All deliveries", "link")
    press("Resubmit failures", "link")
    portal.get_by_label("From").fill("2020-01-01T00:00")
    press("Resubmit 2")
    expect(portal.get_by_text("You changed the times")).to_be_visible()
    press("Resubmit 2")
    expect(portal.get_by_text("0 of 2 sent")).to_be_visible()
    work()
    expect(portal.get_by_text("2 succeeded")).to_be_visible()
    assert len(hook.received) == 6
    assert errors == []


def test_a_site_that_is_not_listed_cannot_frame_it(page, live, live_server, receiver):
    Portal.objects.create(project=live.project, frame_origins=["https://app.example.com"])
    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        portal = embed(page, receiver(), live_server.url + link_for(live))
    expect(portal.get_by_text("No endpoints yet")).to_have_count(0)


def test_two_tabs_keep_their_own_customers(page, live, receiver):
    tabs, links = {"acme": page, "rival": page.context.new_page()}, {}
    for name, tab in tabs.items():
        own_endpoint(live, receiver().url, name, f"Of {name}")
        links[name] = link_for(live, name)
        tab.goto(links[name])
    page.goto(links["acme"])
    page.get_by_role("link", name="Of acme").click()
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    tabs["rival"].reload()
    expect(tabs["rival"].locator(".rows")).to_contain_text("Of rival URL not tried yet")


@pytest.mark.parametrize("has_scripts", [True, False])
def test_the_last_choice_of_event_types_counts(has_scripts, page, chromium, live, live_server, receiver):
    with chromium.new_context(base_url=live_server.url, java_script_enabled=has_scripts) as context:
        page = context.new_page()
        page.goto(link_for(live))
        page.get_by_role("link", name="Add endpoint").click()
        page.get_by_label("Name").fill("Production")
        page.get_by_label("URL", exact=True).fill(receiver().url)
        page.get_by_label("invoice.paid").check()
        page.get_by_role("button", name="Add endpoint").click()
        expect(page.locator(".facts")).to_contain_text("invoice.paid")
        for _ in ("from some", "from all"):
            page.get_by_role("link", name="Edit").click()
            if has_scripts:
                page.get_by_label("order.shipped").check()
            page.get_by_label("All event types").check()
            page.get_by_role("button", name="Save").click()
            expect(page.locator(".facts")).to_contain_text("All event types")


def test_after_back_the_filters_are_those_of_the_list(page, live):
    page.goto(link_for(live))
    page.get_by_role("link", name="Deliveries").click()
    page.get_by_label("Status").select_option("failed")
    expect(page.get_by_text("No delivery matches")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("No deliveries yet")).to_be_visible()
    expect(page.get_by_label("Status")).to_have_value("")


def test_after_back_the_time_is_that_of_the_count(page, live):
    page.goto(link_for(live))
    page.get_by_role("link", name="Deliveries").click()
    page.get_by_role("link", name="Resubmit failures").click()
    since = page.get_by_label("From")
    counted_since = since.input_value()
    since.fill("2099-01-01T00:00")
    with page.expect_navigation():
        page.get_by_role("button", name="Count").click()
    page.go_back()
    expect(page.get_by_role("heading", name="Nothing to send")).to_be_visible()
    expect(since).to_have_value(counted_since)


def test_a_disabled_endpoint_can_be_tried_but_not_backfilled(page, live, receiver):
    own_endpoint(live, (hook := receiver()).url)
    page.goto(link_for(live))
    page.get_by_role("link", name="Production").click()
    expect(page.get_by_role("link", name="Send missed events")).to_be_visible()
    Endpoint.objects.update(disabled_at=timezone.now(), disabled_because="gone")
    expect(page.get_by_role("link", name="Send missed events")).to_have_count(0)
    page.get_by_role("button", name="Send example").click()
    expect(page.get_by_text("Disabled since")).to_be_visible()
    expect(page.get_by_text("The example is on its way")).to_be_visible()
    work()
    assert hook.payloads == [{"id": 1}]


def test_a_form_stays_on_the_screen_when_its_link_has_expired(page, live, receiver):
    page.goto(link_for(live))
    page.get_by_role("link", name="Add endpoint").click()
    page.get_by_label("Name").fill("Production")
    page.get_by_label("URL", exact=True).fill(url := receiver().url)
    PortalLink.objects.update(expires_at=timezone.now())
    page.set_viewport_size({"width": 390, "height": 500})
    page.get_by_label("Name").press("Enter")
    expect(page.get_by_text("your link has expired")).to_be_in_viewport()
    expect(page.get_by_label("URL", exact=True)).to_have_value(url)
    assert not Endpoint.objects.exists()
