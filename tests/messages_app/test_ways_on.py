"""The support pages keep what was typed, and an empty list or a refusal says what is true."""

import pytest
from django.contrib.sessions.models import Session
from django.test import Client

from capture.core.models import Project
from tests.access.conftest import SMTP
from tests.support.access import set_role
from tests.support.screens import see, submit

ADA = "ada@example.com"
BOTH = pytest.mark.parametrize("path", ["/messages", "/deliveries"])


@pytest.fixture
def staff(logged_in, operator):
    return logged_in(operator)


@pytest.fixture
def billing(api, receiver):
    return api.endpoint(receiver().url, event_types=["invoice.paid"])


@pytest.fixture
def shop(live):
    return Project.objects.create(name="Shop", slug="shop", plan=live.project.plan)


@BOTH
@pytest.mark.parametrize(("tag", "typed"), [("48100", "#48100"), ("#48100", "48100"), ("20260001", "#20260001")])
def test_a_tag_is_found_with_or_without_a_number_sign(api, billing, staff, path, tag, typed):
    api.publish(tags=[tag])
    api.publish(tags=["other"])
    page = see(staff, path).press("Apply", q=typed)
    assert (len(page.rows), page.chips) == (1, [f"Search: {typed}"])


@BOTH
def test_a_shortened_id_is_called_that(staff, path):
    assert "That id is shortened" in see(staff, path, q="dlv_…ficj0rh0").text
    assert "That id is shortened" not in see(staff, path, q="48100").text


def test_a_refused_filter_is_named_by_its_label(staff):
    assert "cannot be applied. Event type: " in see(staff, "/messages", expect=400, event_type="invoice.*").text
    assert "cannot be applied. Target: " in see(staff, "/deliveries", expect=400, endpoint="none").text


@pytest.mark.parametrize(("scope", "kept"), [("all", 4), ("default/test", 1)])
def test_a_switch_keeps_the_filters_that_can_still_match(api, billing, staff, scope, kept):
    named = {"endpoint": billing["id"], "channel": billing["channels"][0]["id"], "message": api.publish()["id"]}
    page = see(staff, "/deliveries", event_type="invoice.paid", **named)
    assert page.press("Switch", scope=scope).chips == page.chips[-kept:]


def test_an_older_page_that_has_emptied_leads_to_the_newest(api, billing, staff):
    oldest, newest = api.publish(), api.publish()
    older = see(staff, "/messages", status="pending", limit=1).links["Older"]
    staff.post(f"/messages/{oldest['id']}/cancel")
    assert see(staff, f"/messages{older}").column("Message") == [newest["id"]]


def test_the_search_goes_along_to_messages_without_an_endpoint(api, staff):
    wanted = api.publish(tags=["a&b"])
    api.publish()
    assert see(staff, "/deliveries", q="a&b").follow("matched no endpoint").column("Message") == [wanted["id"]]


def test_a_search_leads_on_to_deleted_endpoints(api, billing, staff):
    api.delete(f"/api/endpoints/{billing['id']}")
    page = see(staff, "/endpoints", q="bill").follow("Look among them")
    assert page.column("Endpoint") == ["Billing (deleted)"]


def test_suppressions_name_the_projects_that_they_leave_out(shop, logged_in, user_with, staff):
    set_role(user := user_with("developer"), shop, "viewer")
    assert "This list leaves out Shop · live," in see(logged_in(user), "/suppressions", scope="all").text
    assert "leaves out" not in see(staff, "/suppressions", scope="all").text


def test_removing_an_entry_in_a_second_tab_returns_to_the_list(api, staff):
    api.post("/api/suppressions", {"recipient": ADA}, expect=201)
    page = see(staff, "/suppressions", cause="manual")
    see(staff, "/suppressions").press("Remove")
    again = page.press("Remove")
    assert "no longer on the list" in again.text
    assert again.chips == page.chips


def test_an_address_outlasts_a_login_without_being_stored_readably(api, live, operator):
    smtp = api.post("/api/connections", {"name": "Mail", **SMTP}, expect=201)
    mail = api.endpoint({"kind": "mail", "connection": smtp["id"], "audience": "message"})
    operator.set_password("secret")
    operator.save()
    for path, typed in {
        "/suppressions/new": {"environment": live.pk, "recipient": ADA},
        "/messages/test": {"endpoint": mail["id"], "event_type": "x", "to": ADA},
    }.items():
        login = submit(Client(), path, **typed)
        assert ADA not in str([session.get_decoded() for session in Session.objects.all()])
        page = login.press("Log in", username=operator.username, password="secret")
        assert f'value="{ADA}"' in page.html
        assert " selected>" in page.html
