"""Pages follow what happens without a reload, and without taking away what a person is in the middle of."""

from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from deliveries.queue.transitions import refusing
from tests.support.receivers import in_turn
from tests.support.working import claim, send, work


def title(page):
    return page.get_by_role("heading", level=1)


@pytest.fixture
def page(browse, user_with):
    return browse(user_with("developer"))


def test_a_retry_beside_another_failure_is_followed_to_its_end(page, api, receiver, monkeypatch):
    api.endpoint(receiver(in_turn(410, 410, 204)).url, name="Billing")
    api.endpoint(receiver(410).url, name="Crm")
    api.publish()
    work()
    page.locator("tbody a").click()
    card = page.locator(".delivery", has_text="Billing")
    retry = card.get_by_role("button", name="Retry")
    retry.click()
    expect(card).to_contain_text("Waiting for a worker")
    claimed = claim()
    expect(card).to_contain_text("Being sent now")
    send(claimed)
    expect(card).to_contain_text("less than a minute ago")
    expect(retry).to_be_disabled()

    monkeypatch.setattr(refusing, "COOL_OFF", refusing.COOL_OFF * 0)
    retry.click()
    expect(card).to_contain_text("Waiting")
    work()
    expect(card.locator(".pill")).to_have_text("Succeeded")
    expect(page.locator(".badge")).to_have_text("1")


def test_an_endpoints_counts_reach_zero_and_the_focus_stays(page, api, receiver):
    endpoint = api.endpoint(receiver().url)
    api.publish_many(range(3))
    page.goto(f"/endpoints/{endpoint['id']}")
    pending = page.locator(".tiles a", has_text="Pending")
    expect(pending).to_have_text("Pending3")
    page.get_by_role("button", name="Pause").focus()
    work()
    expect(pending).to_have_text("Pending0")
    expect(page.get_by_role("button", name="Pause")).to_be_focused()

    page.context.clear_cookies()
    expect(title(page)).to_have_text("Log in")


def test_the_failed_list_waits_while_rows_are_ticked_and_keeps_what_is_typed(page, api, receiver):
    api.endpoint(receiver(410).url)
    api.publish()
    work()
    page.goto("/failed")
    page.get_by_label("Error contains").fill("half typ")
    tick = page.locator("[name=event_ids]")
    tick.check()
    api.publish()
    work()
    expect(page.locator(".badge")).to_have_text("2")
    expect(tick).to_be_checked()
    expect(page.get_by_text("The list holds still")).to_be_visible()

    tick.uncheck()
    expect(tick).to_have_count(2)
    expect(page.get_by_label("Error contains")).to_have_value("half typ")


def test_a_page_that_cannot_refresh_says_so(page, api):
    page.goto(f"/messages/{api.publish()['id']}")
    # In the page, since the browser would log a failed request as an error.
    page.evaluate("() => { window.working = fetch; window.fetch = () => Promise.reject(new TypeError()) }")
    expect(page.get_by_text("This page may be out of date")).to_be_visible()
    page.evaluate("() => { window.fetch = window.working }")
    expect(page.get_by_text("This page may be out of date")).to_be_hidden()


def test_the_endpoints_to_choose_from_stay_current_and_keep_their_ticks(page, api, receiver):
    api.endpoint(receiver(410).url, name="Billing")
    api.publish()
    work()
    page.goto("/failed")
    page.get_by_role("button", name="Endpoints: any").click()
    page.get_by_label("Billing").check()
    page.keyboard.press("Escape")
    api.endpoint(receiver(410).url, name="Crm")
    api.publish()
    work()
    expect(page.locator("#endpoints label")).to_have_text(["Billing", "Crm"])
    expect(page.get_by_label("Billing")).to_be_checked()


def test_a_button_works_after_a_login_in_another_tab(page, api, receiver):
    api.endpoint(receiver(410).url)
    api.publish()
    work()
    page.goto("/failed/skip?range=all")
    page.context.add_cookies([{"name": "csrftoken", "value": "n" * 32, "url": page.url.partition("/failed")[0]}])
    page.get_by_role("button", name="Skip 1").click()
    expect(title(page)).to_contain_text("Skip of 1")


def test_choosing_a_range_applies_what_was_typed(page):
    page.goto("/failed?since=2026-01-01T00:00Z")
    page.get_by_label("Error contains").fill("timeout")
    page.get_by_role("link", name="3d", exact=True).click()
    expect(page.locator(".chip")).to_have_text(["Error contains: timeout"])
    expect(page.locator(".ranges [aria-current]")).to_have_text("3d")


def test_retrying_moves_no_card(page, api, receiver):
    for name, status in (("Arrives", 204), ("Billing", 410), ("Crm", 410)):
        api.endpoint(receiver(status).url, name=name)
    message = api.publish()
    work()
    page.goto(f"/messages/{message['id']}")
    names = page.locator(".delivery h3 a")
    before = names.all_inner_texts()
    page.get_by_role("button", name="Retry").first.click()
    expect(page.locator(".delivery", has_text="Waiting for")).to_be_visible()
    assert (names.all_inner_texts(), before[-1]) == (before, "Arrives")


def test_a_button_acts_each_time_that_it_is_shown_anew(page, api):
    page.goto(f"/endpoints/{api.endpoint('https://example.com')['id']}")
    for pressed, shown in (("Pause", "Resume"), ("Resume", "Pause"), ("Pause", "Resume")):
        page.get_by_role("button", name=pressed).click()
        expect(page.get_by_role("button", name=shown)).to_be_visible()


def test_a_scheduled_message_is_called_off_from_its_page(page, api, receiver, check_accessibility):
    api.endpoint(receiver().url)
    message = api.publish(send_at=(timezone.now() + timedelta(days=2)).isoformat(), supersedes_key="reminder-7")
    page.goto(f"/messages/{message['id']}")
    expect(page.locator(".delivery")).to_contain_text("Waiting for its scheduled time")
    check_accessibility(page)
    button = page.get_by_role("button", name="Cancel message")
    page.once("dialog", lambda dialog: dialog.dismiss())
    button.click()
    assert api.status(message) == "pending"
    page.once("dialog", lambda dialog: dialog.accept())
    button.click()
    expect(page.locator(".delivery")).to_contain_text("Its message was cancelled.")
    page.reload()
    expect(title(page)).to_contain_text("Cancelled")
    expect(button).to_have_count(0)


@pytest.mark.parametrize("path", ["/messages", "/deliveries", "/failed"])
def test_an_export_never_passes_over_a_typed_filter(page, api, receiver, path):
    api.endpoint(receiver(410).url)
    wanted, other = (api.publish()["id"] for _ in range(2))
    work()
    page.goto(path)
    page.get_by_label("Search").fill(wanted)
    page.get_by_role("link", name="Export CSV").click()
    expect(page.locator(".chip")).to_contain_text(["Search"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    exported = download.value.path().read_text()
    assert (wanted in exported, other in exported) == (True, False)


def test_ticks_outlast_going_back_from_the_question(page, api, receiver):
    api.endpoint(receiver(410).url)
    for _ in range(3):
        api.publish()
    work()
    page.goto("/failed")
    chosen = page.locator("[name=event_ids]").nth(1)
    chosen.check()
    page.get_by_role("button", name="Skip ticked").click()
    expect(page.get_by_role("heading", name="Skip 1 failure?")).to_be_visible()
    page.go_back()
    expect(chosen).to_be_checked()
    expect(page.locator("[name=event_ids]:checked")).to_have_count(1)


@pytest.mark.parametrize("action", ["Skip all…", "Resubmit all…", "Skip category…", "Resubmit…"])
def test_a_bulk_action_never_passes_over_a_typed_filter(page, api, receiver, action):
    api.endpoint(receiver(410).url)
    for session in "ab":
        api.publish(session_id=session)
    work()
    page.goto("/failed?view=error")
    page.get_by_label("Search").fill("a")
    page.get_by_role("link", name=action).click()
    expect(page.locator(".chip")).to_have_text(["Search: a"])
    page.get_by_role("link", name=action).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(" 1 failure?")
