import pkgutil
import re

import pytest
from django.core.management import get_commands

from tests.support.installation import CHECKOUT

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/*.md"))]
REFERENCE = (CHECKOUT / "docs/settings.md").read_text()
SETTINGS = (CHECKOUT / "capture/settings.py").read_text()


def test_the_documented_variables_are_those_that_the_settings_read():
    read = set(re.findall(r'env\.(?:read|count|secret)\(\s*"(\w+)"', SETTINGS))
    assert set(re.findall(r"^\| `([A-Z_]+)` \|", REFERENCE, re.MULTILINE)) == read


def test_the_documented_numbers_are_the_defaults(settings):
    numbers = dict(re.findall(r"^\| `(CAPTURE_\w+)` \| (\d+)[ ,]", REFERENCE, re.MULTILINE))
    del numbers["CAPTURE_DRAINS"]  # Depends on the database.
    assert len(numbers) > 10
    assert numbers == {name: str(getattr(settings, name)) for name in numbers}


def test_every_command_is_documented():
    ours = {name for name, app in get_commands().items() if app.startswith(("capture", "deliveries", "messages_app"))}
    assert set(re.findall(r"`capture (\w+)", REFERENCE)) - {"help"} == ours


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_modules_and_files_that_are_named_exist(page):
    text = page.read_text()
    for name in re.findall(r"`((?:capture\.co(?:re|nsole)|deliveries|failures|messages_app)(?:\.\w+)+)`", text):
        assert pkgutil.resolve_name(name)
    for path in re.findall(r"`((?:capture|deliveries|failures|messages_app|templates|tests)/[\w./]*)`", text):
        assert (CHECKOUT / path).exists(), path
