import pytest
from playwright.sync_api import expect

from deliveries.models import Channel, Member
from deliveries.queue.opt_outs import link_for
from tests.access.conftest import SMTP
from tests.support.browsers import submit
from tests.support.working import work

ADDRESS, MASK = "ada.lovelace@example.com", "a***@example.com"


@pytest.fixture
def news(api):
    connection = api.post("/api/connections", {"name": "Mail", **SMTP}, expect=201)
    return api.endpoint({"kind": "mail", "connection": connection["id"], "members": [ADDRESS]}, name="News")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("width", [1280, 390])
def test_suppressing_an_address_and_undoing_it(api, news, browse, user_with, check_accessibility, width):
    page = browse(user_with("developer"), viewport={"width": width, "height": 800})
    page.get_by_role("link", name="Suppressions").click()
    page.get_by_role("link", name="Suppress an address").click()
    page.get_by_label("Mail address or phone number").fill("ada.lovelace@example")
    page.get_by_role("button", name="Suppress").click()
    expect(page.get_by_role("alert")).to_contain_text("is not a mail address")
    page.get_by_label("Mail address or phone number").fill(f"Ada <{ADDRESS}>")
    page.get_by_role("button", name="Suppress").dblclick()
    expect(page.get_by_text(f"{MASK} is suppressed now.")).to_be_visible()
    page.get_by_label("Search").fill(ADDRESS)
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("link", name=f"Search: {MASK}")).to_be_visible()
    expect(page.get_by_role("cell", name="It was added by hand")).to_be_visible()
    assert "lovelace" not in page.url
    assert fits(page)
    check_accessibility(page)

    [delivery] = api.publish()["deliveries"]
    work()
    page.goto(f"/endpoints/{news['id']}")
    expect(page.get_by_text("Mail sends nothing to 1 suppressed member")).to_be_visible()
    page.goto(f"/deliveries/{delivery}")
    assert fits(page)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_text(f"{MASK} is not suppressed.")).to_be_visible()


def test_a_recipient_unsubscribes_on_a_phone(api, news, browse, operator, live_server, settings, check_accessibility):
    page = browse(operator, viewport={"width": 390, "height": 800})
    page.goto(f"/admin/deliveries/channel/{news['channels'][0]['id']}/change/")
    page.get_by_label("Let recipients unsubscribe").check()
    submit(page)
    page.context.clear_cookies()

    settings.CAPTURE_PUBLIC_URL = live_server.url
    page.goto(link_for(Channel.objects.get(), Member.objects.get().digest))
    check_accessibility(page)
    assert api.ids("/api/suppressions") == []
    page.get_by_role("button", name="Unsubscribe").click()
    expect(page.get_by_role("heading", name="You are unsubscribed")).to_be_visible()
    [entry] = api.ids("/api/suppressions")

    api.delete(f"/api/suppressions/{entry}")
    page.reload()
    expect(page.get_by_role("button", name="Unsubscribe")).to_be_visible()
    assert api.ids("/api/suppressions") == []
