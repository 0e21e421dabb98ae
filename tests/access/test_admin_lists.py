"""What holds for every model's list and forms."""

from urllib.parse import quote

import pytest
from django.contrib.auth.models import Group
from django.db import connection
from django.test.utils import CaptureQueriesContext

from capture.console.site import MENU
from capture.core.models import Project, User
from tests.access.conftest import populate
from tests.support.access import set_role
from tests.support.admin import MODELS, Page, act, url
from tests.support.api import Api
from tests.support.junk import HUGE_NUMBER, HUGE_TEXT, JUNK, junk_that_breaks

# The web server refuses a request line of more than 4,094 bytes.
LONGEST_IN_A_URL = 1100


def test_the_menu_has_every_model():
    assert sorted(name.lower() for names in MENU.values() for name in names) == sorted(MODELS)


def test_more_rows_take_no_more_queries(admin, operator, ours, staff, logged_in, refusing_url):
    developer = staff("developer")
    clients = {"operator": admin, "developer": logged_in(developer)}
    paths = ["/admin/", *(url(name) for name in MODELS), *(url(name, "add") for name in MODELS)]

    def queries():
        counts = {}
        for role, client in clients.items():
            for path in paths:
                with CaptureQueriesContext(connection) as captured:
                    client.get(path)
                counts[role, path] = len(captured)
        return counts

    before = queries()
    for slug in ("second", "third"):
        project = Project.objects.create(name=slug, slug=slug)
        set_role(developer, project, "developer")
        populate(Api(operator, project.environments.get(name="live")), slug, refusing_url)
    assert {page: (before[page], count) for page, count in queries().items() if count > before[page]} == {}


def test_history_lists_count_nothing(admin, ours):
    for name in ("message", "delivery", "failureevent", "auditentry", "job"):
        with CaptureQueriesContext(connection) as captured:
            admin.get(url(name))
        assert [query["sql"] for query in captured if query["sql"].startswith("SELECT COUNT")] == []


def test_every_filter_and_order_that_a_list_offers_works(admin, ours, foreign):
    for name in MODELS:
        offered = {link.partition("=")[0]: link for link in sorted(Page(admin.get(url(name))).links) if link[0] == "?"}
        assert [link for link in offered.values() if admin.get(url(name) + link).status_code != 200] == [], name


def test_junk_in_a_lists_query_or_selection_is_never_a_server_error(admin, ours, foreign):
    admin.raise_request_exception = False
    statuses = {}
    for name in MODELS:
        changelist = admin.get(url(name)).context["cl"]
        filters = [spec.expected_parameters()[0] for spec in changelist.filter_specs]
        action = next(iter(changelist.model_admin.actions or ()), "delete_selected")
        for junk in (HUGE_NUMBER, HUGE_TEXT[:LONGEST_IN_A_URL]):
            for query in (*([each] for each in ("q", *filters)), ["o", "p", "cursor"]):
                statuses[name, *query, junk[:9]] = admin.get(url(name), dict.fromkeys(query, junk)).status_code
            statuses[name, "id", junk[:9]] = admin.get(f"{url(name)}{quote(junk)}/change/").status_code
        for junk in JUNK:
            selection = {"action": action, "_selected_action": junk, "from_button": ""}
            statuses[name, "selection", junk[:9]] = admin.post(url(name), selection).status_code
    assert [case for case, status in statuses.items() if status >= 500] == []


def test_a_search_past_the_limit_names_it(admin):
    assert "at most 500 characters" in admin.get(url("endpoint"), {"q": "a " * 300}).text


def test_autocomplete_refuses_what_is_no_field(admin):
    query = {"app_label": "deliveries", "model_name": "endpoint", "field_name": "deliveries"}
    assert admin.get("/admin/autocomplete/", query).status_code == 403


@pytest.mark.parametrize(
    "name", ["endpoint", "channel", "connection", "source", "eventtype", "user", "group", "apikey", "project", "plan"]
)
def test_junk_in_a_form_is_never_a_server_error(name, admin, ours, staff):
    staff("reader")
    staff("viewer")
    add, change = url(name, "add"), url(name, "change", getattr(ours, name))
    initial_values = dict.fromkeys(Page(admin.get(add)).names, HUGE_NUMBER + "x")
    assert admin.get(add, initial_values).status_code == 200
    assert junk_that_breaks(admin, add, one_at_a_time=False) == []
    assert junk_that_breaks(admin, change) == []


def test_a_deletion_names_what_goes_with_it_or_stands_in_its_way(admin, user_with, live):
    user = user_with("viewer")
    group = user.groups.create(name="Support")
    for name, pk in (("group", group.pk), ("user", user.pk)):
        assert f"{user} in Support" in admin.get(url(name, "delete", pk)).text
        assert f"{user} in Support" in act(admin, name, "delete_selected", pk).text
    assert "because it is in use" in admin.get(url("plan", "delete", live.project.plan_id)).text


def test_deleting_more_than_a_form_can_post_is_refused_before_the_question(admin):
    first, *_ = Group.objects.bulk_create(Group(name=f"Team {n}") for n in range(1001))
    chosen = {"action": "delete_selected", "_selected_action": first.pk, "select_across": 1, "index": 0}
    assert "Delete at most 900 at a time" in admin.post(url("group"), chosen, follow=True).text
    assert "Are you sure" in admin.post(f"{url('group')}?q=99", chosen).text


def test_deleting_several_users_says_that_one_of_them_is_oneself(admin, operator):
    other = User.objects.create(username="ada")
    chosen = {"action": "delete_selected", "_selected_action": [operator.pk, other.pk], "post": "yes"}
    assert "admin is your own account" in admin.post(url("user"), chosen).text
    assert User.objects.filter(pk__in=[operator.pk, other.pk]).count() == 2
