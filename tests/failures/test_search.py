"""Finding failures, through the API and on the page."""

import csv
import io
from datetime import timedelta
from html import unescape

import pytest
from django.utils import timezone

from capture.core.models import Project
from failures.filters import RANGES
from tests.support.api import Api
from tests.support.outages import found, search
from tests.support.screens import see


def listed(response):
    return [event.delivery_id for event in reversed(response.context["page"].rows)]


def test_each_field_finds_the_same_failure_in_the_api_and_on_the_page(api, outage, billing, browser):
    crm = outage.endpoint("Crm", channel="Sales desk")
    outage.fail(2, reply="100 per cent down")
    [wanted] = outage.fail(
        1, "crm.lead", status=410, reply="Straße 100% ÉTÉ a_b 12345", session_id="s-1", publisher="shop"
    )
    [row] = search(api, event_id=wanted)["results"]
    assert row["pattern"].endswith("a_b <n>")
    for field in (
        {"endpoints": [crm["id"]]},
        {"statuses": ["dead_lettered", "unsupported"]},
        {"event_type": "crm.lead"},
        {"event_id": f" {wanted}\n"},
        {"last_message_id": api.get(f"/api/deliveries/{wanted}")["message"]},
        {"session_id": "s-1"},
        {"publisher": "shop"},
        {"subscriber": "Sales desk"},
        {"error": "STRASSE"},
        {"error": "été"},
        {"error": "100%"},
        {"error": "_"},
        {"category": "http_4xx"},
        {"pattern": row["pattern"]},
    ):
        page = browser.get("/failed", field)
        assert found(api, **field) == listed(page) == [wanted], field
        assert all(f'name="{name}"' in page.text for name in field)
    assert found(api, publisher="shop", statuses=["failed"]) == []
    assert len(found(api, publisher=None, session_id=None)) == 3


def test_the_page_spans_projects_and_environments_and_filters_by_them(operator, outage, browser):
    ids = {}
    for environment in (
        *Project.objects.get().environments.all(),
        Project.objects.create(name="Shop", slug="shop").environments.get(name="live"),
    ):
        api = Api(operator, environment)
        outage.endpoint(api=api)
        [ids[environment.project.slug, environment.name]] = outage.fail(api=api)
    assert listed(browser.get("/failed")) == list(ids.values())
    assert listed(browser.get("/failed?project=shop")) == [ids["shop", "live"]]
    assert listed(browser.get("/failed?environment=test")) == [ids["default", "test"]]


def test_a_range_includes_its_start_and_counts_what_is_older(clock, api, outage, billing):
    now, lengths = timezone.now(), [length for length in RANGES.values() if length]
    for length in reversed(lengths):
        for moment in (now - length - timedelta.resolution, now - length):
            clock.move_to(moment)
            outage.fail()
    clock.move_to(now)
    counts = {name: search(api, range=name) for name in RANGES}
    assert {name: (each["total"], each["older"]) for name, each in counts.items()} == {
        "1h": (1, 11),
        "12h": (3, 9),
        "1d": (5, 7),
        "3d": (7, 5),
        "7d": (9, 3),
        "30d": (11, 1),
        "all": (12, 0),
    }
    assert search(api)["total"] == 5
    exact = search(api, since=(now - timedelta(hours=12)).isoformat(), until=(now - timedelta(hours=1)).isoformat())
    assert (exact["total"], exact["older"]) == (2, 9)


@pytest.mark.parametrize(("days", "holding"), [(2, "3d"), (2.9999, "7d"), (45, "all")])
def test_the_notice_leads_to_a_range_that_holds_the_older_matches(clock, outage, billing, logged_in, days, holding):
    old = outage.fail(2, publisher="shop")
    outage.fail()
    clock.shift(timedelta(days=days))
    browser = logged_in(outage.api.user)
    page = browser.get("/failed?publisher=shop")
    assert "2 more failures match from before this range" in page.text
    assert '<span class="badge">3</span>' in page.text
    clock.shift(60)
    wider = browser.get(page.context["older"]["link"])
    assert (wider.context["failures"].range, sorted(listed(wider))) == (holding, sorted(old))
    assert "from before this range" not in wider.text


def test_paging_passes_every_failure_once_even_when_they_failed_together(clock, api, outage, billing):
    ids, seen, cursor = outage.fail(7), [], None
    for _ in range(3):
        page = search(api, limit=3, cursor=cursor)
        seen, cursor = seen + [row["event_id"] for row in page["results"]], page["next"]
    assert (sorted(seen), cursor, page["total"]) == (sorted(ids), None, 7)


def test_typed_times_mean_the_same_to_a_colleague_in_another_zone(clock, outage, billing, browser):
    ids = outage.fail()
    browser.cookies["capture_zone"] = "Europe/Berlin"
    page = browser.get("/failed?since=2026-06-10T14:00&until=2026-06-10T15:00&view=endpoint", follow=True)
    [(copied, _)] = page.redirect_chain
    browser.cookies["capture_zone"] = "America/New_York"
    page = browser.get(copied)
    assert (listed(page), page.context["view_name"]) == (ids, "endpoint")
    assert 'name="since" value="2026-06-10T08:00:00"' in page.text


def test_times_in_the_wrong_order_are_explained_and_kept_for_correcting(browser):
    page = browser.get("/failed?since=2026-06-10T14:00&until=2026-06-10T13:00")
    assert page.status_code == 400
    assert "It must be later than since" in page.text
    assert 'name="until" value="2026-06-10T13:00"' in page.text


def test_the_blocked_chip_opens_what_is_waiting(api, outage, billing, browser):
    holder, *waiting = outage.fail(3, session_id="order-7")
    [unsupported] = outage.fail(status=415, session_id="order-8")
    assert {row["event_id"]: row["blocked"] for row in search(api)["results"]} == {holder: 2, unsupported: 0}
    page = see(browser, "/failed").follow("2 blocked")
    assert set(page.column("Delivery")) == set(waiting)
    assert page.follow(holder).facts["Delivery id"] == holder


def test_showing_older_failures_adds_as_many_as_it_said(clock, outage, billing, browser):
    for count in (3, 2, 4):
        outage.fail(count)
        clock.shift(3600)
    page = see(browser, "/failed", since="2026-06-10T13:00Z", until="2026-06-10T14:00Z")
    assert "3 more failures match" in page.text
    assert len(page.follow("Show them too").rows) == 5


def test_a_bar_never_reaches_beyond_the_typed_times_and_new_times_replace_it(clock, outage, billing, browser):
    for count in (3, 2, 4):
        outage.fail(count)
        clock.shift(1200)
    bar = "2026-06-10T12:00Z/2026-06-10T13:00Z"
    assert len(see(browser, "/failed", span=bar, since="2026-06-10T12:30Z").rows) == 2

    page = see(browser, "/failed", span=bar)
    assert (len(page.rows), page.tiles["Failed"]) == (5, "5")
    assert len(page.press("Apply", since="", until="", statuses="failed").rows) == 5
    page = page.press("Apply", since="2026-06-10T12:30", until="")
    assert (len(page.rows), page.chips) == (6, ["Since: 10 Jun 2026, 12:30:00 UTC"])
    assert "Resubmit 6 failures?" in page.follow("Resubmit all…").text


def test_the_tiles_and_the_table_of_endpoints_agree(clock, outage, billing, browser):
    crm = outage.endpoint("Crm")
    outage.fail(3)
    clock.shift(3600)
    outage.fail(1, status=415)
    outage.fail(1, "crm.lead", status=410)
    page = browser.get("/failed?view=endpoint")
    assert page.context["totals"] == {"failed": 3, "dead_lettered": 1, "unsupported": 1}
    assert (page.context["affected"], page.context["busiest"]) == (2, 3)
    rows = [(endpoint.name, *counts.values(), total) for endpoint, counts, total in page.context["by_endpoint"]]
    assert rows == [("Billing", 3, 0, 1, 4), ("Crm", 0, 1, 0, 1)]
    assert f'href="?endpoints={crm["id"]}&statuses=dead_lettered"' in unescape(page.text)


def test_the_chosen_columns_are_remembered(outage, billing, browser):
    outage.fail(reply="Out of paper", publisher="shop")
    browser.post("/failed/columns", {"columns": ["from"], "next": "/failed"})
    text = browser.get("/failed").text
    assert "<th>From</th>" in text
    assert "<th>Session</th>" not in text
    assert "Out of paper" not in text


def test_a_reply_is_text_on_the_page_and_absent_from_the_export(outage, billing, browser):
    [delivery] = outage.fail(reply="<b>Out of paper</b>")
    for view in ("list", "error"):
        assert "&lt;b&gt;Out of paper" in browser.get("/failed", {"view": view}).text
    export = b"".join(browser.get("/failed.csv").streaming_content).decode("utf-8-sig")
    assert [row["event_id"] for row in csv.DictReader(io.StringIO(export))] == [delivery]
    assert "paper" not in export


def test_the_capitalised_address_keeps_its_filters(browser):
    assert browser.get("/Failed?range=7d").url == "/failed?range=7d"


def test_a_search_with_an_older_match_is_not_blamed(clock, outage, billing, browser):
    [failed] = outage.fail()
    clock.shift(2 * 24 * 3600)
    page = see(browser, "/failed", q=failed)
    assert "needs a whole id" not in page.text
    assert "1 failure" in page.follow("Show it too").text


def test_the_chart_tells_endpoints_of_one_name_apart(live, operator, outage, billing, browser):
    testing = Api(operator, live.project.environments.get(name="test"))
    outage.endpoint(api=testing)
    outage.fail(2)
    outage.fail(api=testing)
    series = browser.get("/failed?split=endpoint").context["chart"].series
    assert [each.label for each in series] == ["Billing — Default · live", "Billing — Default · test"]
