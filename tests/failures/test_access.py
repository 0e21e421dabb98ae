"""Who sees and repairs which failures, and what the audit log says of it."""

import pytest
from django.test import Client

from capture.core.models import AuditEntry
from deliveries.models import Endpoint
from failures.models import Job
from tests.support.access import set_role
from tests.support.api import Api, refusal_of
from tests.support.follow_ups import run_queued_tasks
from tests.support.outages import found, search
from tests.support.screens import see

ROUTES = ["search", "histogram", "error-groups", "resubmit", "skip"]
ORDER = {"token": "t", "seen_at": "2999-01-01", "confirmed": 3}
PAGES = ["/failed", "/failed.csv", "/failed/resubmit", "/failed/skip"]


@pytest.fixture
def crm(outage):
    return outage.endpoint("Crm")


def audited(**fields):
    return list(AuditEntry.objects.filter(**fields).order_by("pk").values_list("action", flat=True))


def test_a_reader_sees_nothing_of_other_endpoints(api_as, logged_in, outage, billing, crm):
    mine, [other] = outage.fail(2), outage.fail(1, "crm.lead", status=410)
    reader = api_as("reader", billing)
    assert (set(found(reader)), found(reader, event_id=other)) == (set(mine), [])
    assert search(reader, since="2999-01-01T00:00Z")["older"] == 2
    assert reader.post("/api/failed/error-groups", {}, expect=200)["total"] == 2
    buckets = reader.post("/api/failed/histogram", {"split": "endpoint"}, expect=200)["buckets"]
    assert {pk for bucket in buckets for pk in bucket["counts"]} == {billing["id"]}
    browser = logged_in(reader.user)
    for path in ("/failed?split=endpoint", "/failed?view=endpoint", "/failed?view=error", "/metrics"):
        text = browser.get(path).text
        assert '<span class="badge">2</span>' in text
        assert "Billing" in text
        assert not any(word in text for word in ("Crm", crm["id"], "HTTP 410", "/failed/resubmit?", "/failed/skip"))
    assert other.encode() not in b"".join(browser.get("/failed.csv").streaming_content)


def test_naming_an_unreadable_endpoint_is_refused_and_audited(api_as, logged_in, billing, crm):
    theirs, named = api_as("contributor", billing), {"endpoints": [billing["id"], crm["id"]]}
    for route in ROUTES:
        theirs.post(f"/api/failed/{route}", named, expect=403)
        unknown = theirs.post(f"/api/failed/{route}", {"endpoints": ["ep_unknown"]}, expect=400)
        assert refusal_of(unknown) == "does_not_exist"
    assert audited(denied=True, user=theirs.user.username) == ["search_events"] * 3 + ["resubmit", "skip"]
    browser = logged_in(theirs.user)
    assert [browser.get(path, named).status_code for path in PAGES] == [403] * 4
    details = AuditEntry.objects.filter(denied=True).values_list("detail", flat=True)
    assert [detail.startswith(f"endpoint {crm['id']} (Crm); ") for detail in details] == [True] * 9


@pytest.mark.parametrize("action", ["resubmit", "skip"])
def test_one_match_beyond_the_role_refuses_the_whole_action(api, api_as, logged_in, outage, billing, crm, action):
    outage.fail(2)
    only_read = outage.fail(1, "crm.lead")
    theirs = api_as("contributor", billing)
    set_role(theirs.user, Endpoint.objects.get(name="Crm"), "reader")
    browser = logged_in(theirs.user)
    theirs.post(f"/api/failed/{action}", {"range": "all"}, expect=403)
    assert browser.post(f"/failed/{action}?range=all", ORDER).status_code == 403
    assert (Job.objects.count(), audited(denied=True)) == (0, [action] * 2)

    see(browser, f"/failed/{action}", range="all").follow("Leave those out").press(f"{action.title()} 2")
    run_queued_tasks()
    assert found(api) == only_read


def test_a_selection_cannot_reach_an_unreadable_failure(api, api_as, outage, billing, crm):
    ids = outage.fail(1, "crm.lead")
    assert api_as("contributor", billing).post("/api/failed/skip", {"event_ids": ids})["total"] == 0
    run_queued_tasks()
    assert found(api) == ids


def test_a_key_keeps_to_its_environment(api, operator, live, outage, billing):
    testing = Api(operator, live.project.environments.get(name="test"))
    outage.endpoint(api=testing)
    real, trial = outage.fail(), outage.fail(api=testing)
    assert (found(api), found(testing)) == (real, trial)
    testing.post("/api/failed/search", {"endpoints": [billing["id"]]}, expect=400)
    testing.post("/api/failed/skip", {"range": "all"})
    run_queued_tasks()
    assert (found(api), found(testing)) == (real, [])
    job = api.post("/api/failed/skip", {"range": "all"})["id"]
    testing.get(f"/api/jobs/{job}", expect=404)
    testing.post(f"/api/jobs/{job}/cancel", expect=404)


def test_searches_groupings_and_actions_are_audited_without_their_free_text(api, outage, billing, browser):
    outage.fail()
    AuditEntry.objects.all().delete()
    for route in ("search", "error-groups"):
        api.post(f"/api/failed/{route}", {"error": "ada@example.com", "endpoints": [billing["id"]]}, expect=200)
    for view in ("list", "endpoint", "error"):
        browser.get("/failed", {"view": view, "error": "ada@example.com"}, follow=True)
    job = api.post("/api/failed/resubmit", {"range": "all"})["id"]
    browser.post("/failed/skip?range=all", ORDER | {"confirmed": 0})
    assert audited(user="admin", denied=False) == ["search_events"] * 5 + ["resubmit", "skip"]
    details = str(api.get("/api/audit"))
    assert (billing["id"] in details, job in details, "ada@" in details) == (True, True, False)


def test_everything_needs_a_login_or_a_key(db):
    for path in (*PAGES, "/metrics", "/jobs/job_1"):
        assert Client().get(path).url.startswith("/login")
    for route in ROUTES:
        assert Client().post(f"/api/failed/{route}", {}, "application/json").status_code == 401


def test_a_page_that_refreshes_itself_is_audited_once_an_hour(clock, billing, browser):
    for minutes in (0, 30, 31):
        clock.shift(60 * minutes)
        browser.get("/failed", headers={"Capture-Refresh": "1"})
    browser.get("/failed?statuses=failed", headers={"Capture-Refresh": "1"})
    assert audited(action="search_events") == ["search_events"] * 3


def test_the_rest_of_a_keys_job_keeps_to_its_environment(api, operator, live, outage, billing, browser):
    testing = Api(operator, live.project.environments.get(name="test"))
    outage.endpoint(api=testing)
    outage.fail(5)
    outage.fail(3, api=testing)
    page = see(browser, f"/jobs/{testing.post('/api/failed/skip', {'range': 'all', 'limit': 1})['id']}")
    assert "Environment: Test" in page.chips
    assert "Skip 2 failures?" in page.follow("Skip the rest…").text
