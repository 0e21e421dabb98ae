"""The system's Chromium."""

import shutil

# The shell comes first, because it draws the same pages for far less processor time.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


def chromium_program():
    return next(filter(None, map(shutil.which, _NAMES)), None)


def launch(playwright, *arguments):
    return playwright.chromium.launch(executable_path=chromium_program(), args=arguments)


def submit(page, label="Save"):
    """Waits for the next page. An admin form is sent only after a check, so the click alone does not."""
    with page.expect_navigation():
        page.get_by_role("button", name=label, exact=True).click()
