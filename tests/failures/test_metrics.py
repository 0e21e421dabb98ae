"""The Metrics page, and the tallies behind it."""

from collections import Counter
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from capture.console import upkeep
from deliveries.models import Attempt, Delivery
from deliveries.queue import transitions
from deliveries.transports.kind import ProviderReport
from failures import tallies
from failures.models import Tally
from failures.tally_sources import ATTEMPT, bin_of, percentiles
from tests.support import sms_provider
from tests.support.follow_ups import run_queued_tasks
from tests.support.receivers import Answer
from tests.support.screens import see
from tests.support.working import work


def figures(browser, **query):
    overall = browser.get("/metrics", query).context["overall"]
    return *(overall.counts[name] for name in ("accepted", "delivered", "failed")), overall.success_rate


def count_on_schedule(clock):
    for _ in range(2):
        tallies.count_new_history()
        run_queued_tasks()
        clock.shift(60)


def test_a_failure_counts_until_it_has_arrived_and_then_as_repaired(clock, api, outage, billing, browser):
    outage.fail(1, status=204)
    repaired, skipped, _ = outage.fail(3)
    api.post(f"/api/deliveries/{skipped}/skip")
    for _ in range(2):  # It fails again, and is still one failure.
        count_on_schedule(clock)
        api.post(f"/api/deliveries/{repaired}/retry")
        assert figures(browser) == (4, 1, 3, 0.25)
        work()
        assert figures(browser) == (4, 1, 3, 0.25)

    outage.end()
    clock.shift(61)
    api.post(f"/api/deliveries/{repaired}/retry")
    work()
    for _ in range(2):
        assert figures(browser) == (4, 2, 2, 0.5)
        assert see(browser, "/metrics").tiles["Repaired"] == "1"
        count_on_schedule(clock)


def test_retention_changes_no_figure(clock, api, live, outage, billing, logged_in):
    live.project.retention_days = 1
    live.project.save()
    outage.fail(1, status=204)
    api.post(f"/api/deliveries/{outage.fail()[0]}/skip")
    count_on_schedule(clock)
    clock.shift(timedelta(days=2))
    upkeep.prune_for_a_while()
    assert api.ids("/api/deliveries") == []
    assert figures(logged_in(api.user), range="30d") == (2, 1, 1, 0.5)


@pytest.mark.parametrize(("answer", "arrived", "wanted"), [(201, False, (1, 0, 1, 0)), (500, True, (1, 1, 0, 1))])
def test_a_providers_later_word_replaces_the_attempts(api, receiver, browser, answer, arrived, wanted):
    provider = receiver(Answer(answer, b'{"sid": "SM1"}'))
    twilio = api.post("/api/connections", sms_provider.twilio_settings(provider), expect=201)
    api.endpoint({"kind": "sms", "connection": twilio["id"], "members": ["+12025550143"]}, retry_delays=[])
    api.publish()
    work()
    tallies.count_everything()
    transitions.take_report(Delivery.objects.get(), ProviderReport("SM1", arrived, "Reported."))
    assert figures(browser) == wanted
    tallies.count_everything()
    assert figures(browser) == wanted


def test_figures_are_the_same_before_while_and_after_they_are_tallied(clock, outage, billing, browser, monkeypatch):
    outage.fail(3, status=204)
    outage.fail(2)
    with monkeypatch.context() as patch:
        patch.setattr(tallies, "BATCH", 2)
        assert "still being counted" in browser.get("/metrics").text
        count_on_schedule(clock)
        assert "still being counted" not in browser.get("/metrics").text
    assert Tally.objects.count() == len(Tally.Grain)
    outage.fail(3, status=204)
    for _ in range(3):
        assert figures(browser) == figures(browser, range="30d") == (8, 6, 2, 0.75)
        count_on_schedule(clock)


def test_many_endpoints_are_stored_a_few_at_a_time(api, receiver, browser, monkeypatch):
    monkeypatch.setattr(tallies, "STORED_AT_ONCE", 2)
    for _ in range(5):
        api.endpoint(receiver().url)
    for wanted in (5, 10):
        api.publish()
        with CaptureQueriesContext(connection) as queries:
            tallies.count_everything()
        assert max(query["sql"].count("ep_") for query in queries if query["sql"].startswith("INSERT")) == 2
        assert [figures(browser, range=name)[0] for name in ("24h", "7d", "30d")] == [wanted] * 3


def test_each_range_holds_its_own_history_and_old_tallies_go(clock, outage, billing, logged_in):
    for days in (20, 20, 3):
        outage.fail(status=204)
        count_on_schedule(clock)
        clock.shift(timedelta(days=days))
    outage.fail(status=204)
    count_on_schedule(clock)
    browser = logged_in(outage.api.user)
    assert [figures(browser, range=name)[0] for name in ("24h", "7d", "30d")] == [1, 2, 3]
    assert Counter(Tally.objects.values_list("grain", flat=True)) == {"hour": 1, "day": 3, "24h": 1, "7d": 1, "30d": 1}


@pytest.mark.parametrize(("name", "step"), [("24h", timedelta(hours=23)), ("30d", timedelta(days=29))])
def test_a_range_moves_on_whether_or_not_its_sums_are_made_again(clock, outage, billing, logged_in, name, step):
    def failures_by_bar():
        bars = logged_in(outage.api.user).get("/metrics", {"range": name}).context["chart"].bars
        counts = [bar.column.counts["failed"] for bar in bars]
        return counts[0], sum(counts[1:-1]), counts[-1]

    for count, wanted in ((1, (0, 0, 1)), (2, (1, 0, 2)), (3, (2, 0, 3))):
        outage.fail(count)
        assert failures_by_bar() == wanted
        count_on_schedule(clock)
        assert failures_by_bar() == wanted
        clock.shift(step)


def test_durations_are_shown_by_endpoint_and_kind(clock, api, outage, billing, receiver, browser):
    api.endpoint({"kind": "discord", "url": receiver().url}, name="Chat", event_types=["chat"])
    outage.fail(1, "chat")
    api.publish_many([{"status": 204, "reply": ""}] * 10, "billing.paid")
    clock.shift(30)
    work()
    attempts = Attempt.objects.filter(delivery__endpoint=billing["id"])
    attempts.update(duration_ms=100)
    attempts.filter(pk=attempts.last().pk).update(duration_ms=5000)
    page = browser.get("/metrics").context
    (endpoint, kind, webhook), (_, other_kind, _) = page["by_endpoint"]
    assert (endpoint.name, kind, other_kind) == ("Billing", "Webhook", "Discord")
    assert webhook.durations == pytest.approx([100, 5000, 30_100, 35_000], rel=0.05)
    assert {kind: each.counts["delivered"] for kind, each in page["by_kind"]} == {"Webhook": 10, "Discord": 1}


def test_a_day_has_its_own_date_west_of_greenwich(clock, outage, billing, browser):
    outage.fail()
    browser.cookies["capture_zone"] = "America/Los_Angeles"
    today = browser.get("/metrics?range=7d").context["chart"].bars[-1]
    assert (today.axis_label, today.column.counts["failed"]) == ("10 Jun", 1)


def test_what_a_filter_dropped_is_not_counted(api, outage, browser):
    api.endpoint({"kind": "webhook", "url": outage.hook.url, "filter": "false"})
    outage.fail()
    assert figures(browser) == (0, 0, 0, None)


def test_someone_with_no_role_sees_no_figures(outage, billing, user_with, logged_in):
    outage.fail()
    assert figures(logged_in(user_with())) == (0, 0, 0, None)


@given(st.lists(st.integers(1, 10**9), min_size=1))
def test_a_median_is_right_to_within_five_per_cent(durations):
    counts = Counter(bin_of(ATTEMPT, each) for each in durations) + Counter(accepted=5)
    exact = sorted(durations)[(len(durations) - 1) // 2]
    assert percentiles(counts, ATTEMPT, 0.5) == pytest.approx([exact], rel=0.05)


def test_an_empty_range_offers_a_longer_one_only_if_there_is_one(billing, browser):
    longest = see(browser, "/metrics").follow("See the last 30 days")
    assert "the endpoints that you can read in Default · live" in longest.text
    assert "See the last 30 days" not in longest.links


def test_among_all_projects_an_endpoint_is_named_with_its_own(outage, billing, browser):
    outage.fail()
    assert see(browser, "/metrics", scope="all").rows[-1]["Endpoint"] == "Billing Webhook · Default"
