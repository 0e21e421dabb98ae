from contextlib import closing

from playwright.sync_api import expect

from capture.core.models import AuditEntry
from tests.support.browsers import submit
from tests.support.mailbox import Mailbox
from tests.support.working import work


def add(page, menu_entry):
    page.get_by_role("row").filter(has=page.get_by_role("link", name=menu_entry, exact=True)).get_by_role(
        "link", name="Add"
    ).click()
    page.wait_for_url("**/add/")


def fill(page, **fields):
    for name, value in fields.items():
        page.locator(f"[name$='{name}']:visible").first.fill(str(value))


def pick(page, name, text):
    """From an autocomplete."""
    page.locator(f"[name='{name}'] + .select2").click()
    page.locator(".select2-results").get_by_role("option", name=text).click()


def save(page, button="Save"):
    submit(page, button)
    expect(page.locator(".messagelist .success")).to_be_visible()


def test_an_operators_first_hour_needs_only_the_admin(browse, operator, client):
    page = browse(operator)
    page.get_by_role("link", name="Admin", exact=True).click()
    expect(page.get_by_role("heading", name="Your first delivery")).to_be_visible()

    add(page, "Projects")
    fill(page, name="Shop")
    save(page)

    add(page, "Users")
    fill(page, username="shop-backend", password1="a long first password", password2="a long first password")
    pick(page, "add_project", "Shop")
    page.locator("[name='add_project_role']").select_option(label="Developer")
    save(page)

    add(page, "API keys")
    page.get_by_label("Full: all").check()
    fill(page, name="Shop backend")
    pick(page, "user", "shop-backend")
    page.get_by_label("Environment").select_option(label="Shop · live")
    submit(page)
    key = page.locator("#secret").inner_text()

    with closing(Mailbox()) as mailbox:
        add(page, "Connections")
        page.get_by_label("Environment").select_option(label="Shop · live")
        page.get_by_label("Kind").select_option("smtp")
        page.get_by_label("Security:", exact=True).select_option("none")
        fill(page, name="Mail server", host="127.0.0.1", port=mailbox.port, from_address="capture@example.com")
        save(page)

        add(page, "Endpoints")
        page.get_by_label("Environment").select_option(label="Shop · live")
        page.locator("[name='channels-0-kind']").select_option("mail")
        page.locator("[name='channels-0-connection']").select_option(index=1)
        fill(page, name="On call", members="oncall@example.com")
        save(page, "Save and continue editing")

        page.get_by_role("button", name="Send test").click()
        page.get_by_label("Event type to send").fill("test.ping")
        page.get_by_role("button", name="Send", exact=True).click()
        expect(page.get_by_text("A test was queued")).to_be_visible()
        work()
        expect(page.locator("main")).to_contain_text("Succeeded")

        message = {"event_type": "order.paid", "payload": {}}
        published = client.post(
            "/api/messages", message, "application/json", headers={"Authorization": f"Bearer {key}"}
        )
        assert published.status_code == 202
        work()
        assert [mail.recipients for mail in mailbox.mails] == [["oncall@example.com"]] * 2

    page.get_by_role("link", name="Admin", exact=True).click()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    expect(page.get_by_role("heading", name="Your first delivery")).to_be_hidden()
    assert list(AuditEntry.objects.order_by("pk").values_list("action", flat=True)) == [
        "create_project",
        "create_user",
        "grant_role",
        "create_api_key",
        "create_connection",
        "create_endpoint",
        "create_channel",
        "send_test",
    ]
