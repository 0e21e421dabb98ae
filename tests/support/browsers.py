"""The system's Chromium."""

import os
import shutil

import pytest

# The shell comes first, because it draws the same pages for far less processor time.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


def launch(playwright, *arguments):
    if not (program := next(filter(None, map(shutil.which, _NAMES)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The browser tests need chromium on the PATH.")
    return playwright.chromium.launch(executable_path=program, args=arguments)
