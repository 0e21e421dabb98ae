"""Real Chromium against the test's own database. Every test fails on a console error."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.support.browsers import launch
from tests.support.needs import require

PASSWORD = "correct horse battery staple"


def pytest_runtest_setup():
    require("chromium")


@pytest.fixture(scope="package")
def chromium():
    expect.set_options(timeout=30_000)
    # Playwright keeps an event loop running in this thread, which Django would take for asynchronous code.
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield launch(playwright)


@pytest.fixture
def browse(chromium, live_server, live):
    """Logs a user in through the form and returns the page. Options go to Playwright's `new_context`."""
    contexts, errors = [], []

    def log_in(user, **options):
        user.set_password(PASSWORD)
        user.save()
        contexts.append(chromium.new_context(base_url=live_server.url, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto("/login")
        page.get_by_label("Username").fill(user.username)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url("**/messages")
        return page

    yield log_in
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def check_accessibility():
    def check(page):
        violations = Axe().run(page).response["violations"]
        serious = [each for each in violations if each["impact"] in ("serious", "critical")]
        assert [(each["id"], [node["html"] for node in each["nodes"][:3]]) for each in serious] == []

    return check
