from playwright.sync_api import expect

from failures.models import Job
from messages_app import sensitive
from tests.support.working import work


def test_an_operator_sees_the_count_and_then_erases(browse, operator, api, receiver, check_accessibility):
    api.endpoint(receiver().url)
    message, _ = api.publish_many([{"text": "Dear Eve"}] * 2, customer_id="eve@example.com")
    page = browse(operator)
    page.goto("/admin/")
    page.get_by_role("link", name="Erasures").first.click()
    page.locator(".object-tools").get_by_role("link", name="Add erasure").click()
    show = page.get_by_role("button", name="Show what would be erased")
    show.click()
    expect(page.locator(".errornote")).to_contain_text("Give either")
    page.get_by_label("Recipient").fill("eve at example")
    show.click()
    expect(page.locator(".errorlist")).to_contain_text("one whole mail address")
    page.get_by_label("Recipient").fill("Eve <EVE@example.com>")
    show.click()
    expect(page.locator("#content")).to_contain_text("2 messages")
    page.get_by_role("button", name="No, take me back").click()
    expect(page.get_by_label("Recipient")).to_have_value("Eve <EVE@example.com>")
    show.click()
    assert not Job.objects.exists()
    page.get_by_role("button", name="Yes, erase").dblclick()
    expect(page.locator("#job h1")).to_contain_text("Done")
    page.reload()
    expect(page.get_by_role("link", name="All erasures")).to_be_visible()
    expect(page.locator("a.back")).to_have_count(0)
    check_accessibility(page)
    assert Job.objects.count() == 1
    assert "eve" not in page.url

    page.goto(f"/messages/{message['id']}")
    expect(page.locator("#payload")).to_contain_text("has been erased")


def test_a_sensitive_message_says_when_it_has_been_erased(browse, operator, api, receiver):
    api.endpoint(receiver().url)
    message = api.publish({"text": "481-516"}, sensitive=True)
    page = browse(operator)
    page.goto(f"/messages/{message['id']}")
    expect(page.locator("#payload")).to_contain_text("once no delivery can still need it")
    work()
    sensitive.watch()
    expect(page.locator("#payload")).to_contain_text("has been erased")
    expect(page.get_by_role("button", name="Replay")).to_be_disabled()
