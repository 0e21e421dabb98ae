from playwright.sync_api import expect

from capture.core.models import ApiKey
from tests.support.admin import url
from tests.support.browsers import submit


def test_a_service_account_gets_a_publishing_key(browse, operator):
    page = browse(operator)
    page.goto(url("user", "add"))
    page.get_by_label("Username").fill("shop")
    page.get_by_label("Service account").check()
    expect(page.locator("#id_password1")).to_be_hidden()
    submit(page)
    page.get_by_role("link", name="Add a key").click()
    page.get_by_label("Publish:").check()
    page.get_by_label("Name").fill("Shop")
    page.select_option("[name=environment]", index=1)
    page.get_by_label("Expires").select_option("In 90 days")
    submit(page)
    expect(page.get_by_text("shop is not a Developer")).to_be_visible()
    key = ApiKey.objects.get(scope="publish", user__is_service_account=True)
    assert (key.expires_at - key.created_at).days == 90
    page.goto(url("apikey"))
    expect(page.locator(".field-last_use")).to_have_text("Never")
    expect(page.locator(".field-expiry")).to_be_in_viewport(ratio=1)
