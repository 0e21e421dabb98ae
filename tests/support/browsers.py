"""The system's Chromium."""

import shutil

# The shell comes first, because it draws the same pages for far less processor time.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


def chromium_program():
    return next(filter(None, map(shutil.which, _NAMES)), None)


def launch(playwright, *arguments):
    return playwright.chromium.launch(executable_path=chromium_program(), args=arguments)
