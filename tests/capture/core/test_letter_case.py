"""Both databases ignore the case of letters outside ASCII too."""

import pytest

from capture.core import identities
from capture.core.actors import CAPTURE
from capture.core.models import User
from tests.support.admin import url
from tests.support.screens import see, submit


@pytest.mark.parametrize(
    ("typed", "is_found"), [("shop ü", True), ("ΟΔΟΣ", True), ("(ü", False), ("ü.", False), ("ü%", False)]
)
def test_a_search_finds_a_name_in_any_case(api, operator, logged_in, typed, is_found):
    api.endpoint("https://example.com", name="Shop Ü οδος")
    assert ("Shop Ü οδος" in see(logged_in(operator), url("endpoint"), q=typed).links) == is_found


def test_a_username_is_taken_in_any_case(operator, logged_in):
    User.objects.create(username="Ümit")
    form = submit(logged_in(operator), url("user", "add"), username="ümit", usable_password="false")
    assert "already exists" in form.text
    people = [identities.Person(name, name, {}, frozenset()) for name in ("ümit", "ümi")]
    assert [identities.admit(CAPTURE, person).username for person in people] == ["ümit-2", "ümi"]
