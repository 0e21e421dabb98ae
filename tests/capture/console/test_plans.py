import html
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from capture.console import shortening, upkeep
from capture.core.admin.base import admin_url
from capture.core.models import AuditEntry, Plan, Project
from messages_app import quotas
from messages_app.models import Message
from tests.support.api import Api, error_of
from tests.support.working import work


@pytest.fixture
def admin(operator, logged_in):
    return logged_in(operator)


def save_project(client, project, **changes):
    fields = {
        "name": project.name,
        "slug": project.slug,
        "plan": project.plan_id,
    }
    return client.post(admin_url(project), fields | changes)


def confirm(client, page):
    [(name, value)] = re.findall(r'<input type="checkbox" name="([^"]+)" value="([^"]*)"> Yes', page.text)
    return client.post(page.request["PATH_INFO"], page.wsgi_request.POST.dict() | {name: value})


def test_a_new_installation_has_five_plans_with_no_limit(live):
    assert list(Plan.objects.values_list("name", "retention_days", "monthly_limit")) == [
        ("Free", 7, None),
        ("Starter", 30, None),
        ("Business", 90, None),
        ("Pro", 90, None),
        ("Enterprise", 365, None),
    ]
    assert live.project.plan.name == "Starter"


def test_a_new_project_gets_starter_under_any_name_or_else_the_longest_plan(admin):
    def offered():
        return Plan.objects.get(pk=admin.get("/admin/capture/project/add/").context["adminform"].form["plan"].value())

    Plan.objects.filter(name="Starter").update(name="Basic")
    assert offered().name == "Basic"
    Project.objects.update(plan=Plan.objects.get(name="Free"))
    Plan.objects.get(name="Basic").delete()
    assert offered().name == Project.objects.create(name="New", slug="new").plan.name == "Enterprise"
    for name in ("Pro", "Free"):
        admin.post(admin_url(Plan.objects.get(name=name)), {"name": name, "retention_days": 90, "is_default": "on"})
        assert offered() == Plan.objects.get(is_default=True) == Plan.objects.get(name=name)


def test_publishing_past_the_limit_is_refused_whole_until_the_next_month(api, operator, live, receiver, later):
    sandbox = Api(operator, live.project.environments.get(name="test"))
    for each in (api, sandbox):
        each.endpoint(receiver().url)
    Plan.objects.update(monthly_limit=3)
    api.publish()
    sandbox.publish()
    message = {"event_type": "invoice.paid", "payload": 1}

    error = error_of(api.post("/api/messages/batch", {"messages": [message] * 2}, expect=429))
    assert error["code"] == "monthly_limit"
    assert "allows 3 messages a month and 2 are used" in error["detail"]
    api.publish()
    api.post("/api/messages", message, expect=429)
    assert Message.objects.count() == 3
    later(days=31)
    api.publish()


def test_test_sends_repeats_and_unmatched_messages_are_free(api, live, receiver):
    endpoint = api.endpoint(receiver().url, event_types=["invoice.paid"])
    Plan.objects.update(monthly_limit=1)
    for _ in range(2):
        api.post("/api/messages", {"event_type": "invoice.paid", "payload": 1}, headers={"Idempotency-Key": "k"})
    api.post("/api/messages/test", {"endpoint": endpoint["id"], "event_type": "invoice.paid"})
    unmatched = api.publish(event_type="other")
    assert quotas.used_this_month(live.project_id) == 1
    api.endpoint(receiver().url)
    api.post(f"/api/messages/{unmatched['id']}/route", expect=429)


def test_pruning_does_not_lower_the_count(api, live, receiver, time_machine):
    time_machine.move_to("2040-03-01")
    api.endpoint(receiver().url)
    api.publish()
    work()
    Project.objects.update(retention_days=1)
    time_machine.move_to("2040-03-03")
    upkeep.prune_for_a_while()
    assert (Message.objects.count(), quotas.used_this_month(live.project_id)) == (0, 1)


@pytest.fixture
def history(api, receiver, later):
    """Two delivered messages and a failed one from ten days ago, and one from today."""
    api.endpoint(receiver(lambda request: 410 if request.json == 0 else 204).url)
    api.publish_many(range(3))
    work()
    later(days=10)
    api.publish(3)


SHORTENINGS = {
    "the plan's days": lambda client, project: client.post(
        admin_url(project.plan), {"name": "Starter", "retention_days": 7}
    ),
    "an override": lambda client, project: save_project(client, project, retention_days=7),
    "a shorter plan": lambda client, project: save_project(client, project, plan=Plan.objects.get(name="Free").pk),
}


@pytest.mark.parametrize("shorten", SHORTENINGS.values(), ids=SHORTENINGS)
def test_shortening_a_period_first_says_how_much_will_go(history, admin, live, shorten):
    page = shorten(admin, live.project)
    assert "Default will keep messages for 7 days instead of 30, so 2 messages will be removed now" in page.text
    assert Project.objects.get().retention.days == 30

    assert confirm(admin, page).status_code == 302
    assert AuditEntry.objects.filter(action__in=["change_plan", "change_project"]).count() == 1
    upkeep.prune_for_a_while()
    assert Message.objects.count() == 2


def test_a_long_history_is_counted_without_looking_at_each_message(history, admin, live, monkeypatch):
    monkeypatch.setattr(shortening, "EXACT_UP_TO", 2)
    assert "up to 3 messages will be removed" in save_project(admin, live.project, retention_days=1).text


def test_setting_an_age_for_failures_first_says_how_many_will_be_skipped(history, admin, live):
    page = save_project(admin, live.project, skip_failures_after_days=5, name='A "b" <c>')
    assert "1 unresolved failure will be skipped now" in page.text
    confirm(admin, page)
    assert Project.objects.values_list("name", "skip_failures_after_days").get() == ('A "b" <c>', 5)


def test_a_change_that_shortens_nothing_is_saved_at_once(admin, live):
    assert save_project(admin, live.project, retention_days=60).status_code == 302
    assert admin.post(admin_url(live.project.plan), {"name": "Starter", "retention_days": 1}).status_code == 302
    assert Project.objects.get().retention.days == 60


@pytest.mark.parametrize("days", ["0", "-1", "99999999999", "soon"])
def test_an_impossible_period_is_refused_in_the_form(admin, live, days):
    assert "retention_days" in save_project(admin, live.project, retention_days=days).context["adminform"].form.errors


def test_staff_who_are_not_operators_learn_nothing_by_trying_to_shorten(live, user_with, logged_in):
    developer = logged_in(user_with("developer", is_staff=True))
    assert save_project(developer, live.project, retention_days=1).status_code == 403


def test_projects_show_their_usage_and_link_to_what_is_theirs(api, admin, live, receiver):
    api.endpoint(receiver().url)
    api.publish_many(range(2))
    Plan.objects.update(monthly_limit=1000)
    assert "2 of 1,000" in admin.get("/admin/capture/project/").text
    links = re.findall(r'href="(/admin/[^"]+__exact=[^"]+)"', admin.get(admin_url(live.project)).text)
    links += re.findall(r'href="(/admin/[^"]+__exact=[^"]+)"', admin.get(admin_url(live.project.plan)).text)
    assert [admin.get(html.unescape(link)).context["cl"].result_count for link in links] == [1, 1, 2, 0, 0, 0, 1]
    assert "No limit" not in admin.get("/admin/capture/plan/").text


def test_a_project_with_history_cannot_be_deleted(api, admin, live):
    api.publish()
    with CaptureQueriesContext(connection) as queries:
        page = admin.post(admin_url(live.project, "delete"), {"post": "yes"})
        assert not [query for query in queries if "payload" in query["sql"]]
    assert "Default has messages" in page.text
    admin.post("/admin/capture/project/", {"action": "delete_selected", "_selected_action": live.project_id, "post": 1})
    assert Project.objects.exists()


def test_an_unused_project_is_deleted_with_its_keys(api, admin, live):
    assert admin.post(admin_url(live.project, "delete"), {"post": "yes"}).status_code == 302
    assert not Project.objects.exists()
    api.get("/api/messages", expect=401)
