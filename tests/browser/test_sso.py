from contextlib import closing

import pytest
from django.contrib.auth.models import Group
from playwright.sync_api import expect

from capture.core import logins
from capture.core.actors import CAPTURE
from tests.support.access import set_role
from tests.support.openid_provider import CLIENT_ID, CLIENT_SECRET, PASSWORD, OpenIdProvider


@pytest.fixture
def provider(tmp_path, live_server, settings):
    with closing(OpenIdProvider(tmp_path, f"{live_server.url}/login/sso/callback")) as provider:
        settings.CAPTURE_OIDC_ISSUER = provider.issuer
        settings.CAPTURE_OIDC_CLIENT_ID, settings.CAPTURE_OIDC_CLIENT_SECRET = CLIENT_ID, CLIENT_SECRET
        yield provider


def sign_on(page):
    page.get_by_role("link", name="Use single sign-on").click()
    expect(page).to_have_title("Provider")
    page.get_by_label("Username").fill("ada")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()


def test_a_role_comes_and_goes_with_a_group(chromium, live_server, live, provider, check_accessibility):
    set_role(Group.objects.create(name="payments"), live.project, "developer")
    provider.describe("ada", groups=["payments", "everyone"])
    with closing(chromium.new_context(base_url=live_server.url)) as browser:
        page, errors = browser.new_page(), []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto("/admin/deliveries/endpoint/")
        check_accessibility(page)
        sign_on(page)
        expect(page.get_by_role("link", name="Add endpoint")).to_be_visible()

        provider.describe("ada", groups=["everyone"])
        page.get_by_role("button", name="Log out").click()
        sign_on(page)
        expect(page.get_by_role("heading", name="You have no role yet")).to_be_visible()
        expect(page.get_by_text("Whom to ask: admin")).to_be_visible()
        expect(page.get_by_role("link", name="Admin", exact=True)).to_have_count(0)
        assert errors == []


def test_a_double_click_on_a_login_link_logs_in(chromium, live_server, live, operator):
    with closing(chromium.new_context()) as browser:
        page = browser.new_page()
        page.goto(f"{live_server.url}/login/link?{logins.make_link(CAPTURE, operator).partition('?')[2]}")
        button = page.get_by_role("button", name="Log in as admin")
        assert button.evaluate("button => (button.click(), button.disabled)")
        expect(page.get_by_role("heading", name="Messages", exact=True)).to_be_visible()
