"""Failures by category and pattern."""

import re
from html import unescape

import pytest

from failures import groups
from failures.patterns import pattern_of
from tests.support.follow_ups import run_queued_tasks
from tests.support.outages import found
from tests.support.receivers import free_port


def groups_of(api, **fields):
    return api.post("/api/failed/error-groups", fields, expect=200)


@pytest.mark.parametrize(
    ("error", "pattern"),
    [
        ("HTTP 503 after 15 s", "HTTP 503 after <n> s"),
        ("SMTP 550 5.1.1", "SMTP 550 5.1.1"),
        ("Order 999, order 1000, total 12,345.60", "Order <n>, order <n>, total <n>"),
        ("req 100, req 404, req_7 took 1.5ms at 10.4.0.1", "req <n>, req <n>, req_<n> took <n>ms at <n>"),
        ("HTTP 400 Bad Request (error 21999).", "HTTP 400 Bad Request (error 21999)."),
        ('{"statusCode": 409, "code":7, "try": 3}', '{"statusCode": 409, "code":7, "try": <n>}'),
        ("v2 returned 504, then 502 Bad Gateway (503)", "v2 returned 504, then 502 Bad Gateway (503)"),
        ("550-5.7.26 after 3 tries, error 12345678", "550-5.7.26 after <n> tries, error <n>"),
        ("No 3F2504E0-4F89-11D3-9A0C-0305E82C3301 here", "No <id> here"),
        ("No cus_9s6XKzkNRiz8i3 or deadbeef01", "No <id> or <id>"),
        ("Locked since 2026-06-10T12:20:05.123+02:00.", "Locked since <time>."),
        ("Until Wed, 10 Jun 2026 12:20:05 GMT or 9:05", "Until <time> or <time>"),
        ("""No "Ada", 'Bo', `Cy` or “Di”""", "No <value>, <value>, <value> or <value>"),
        ("The receiver's queue isn't there", "The receiver's queue isn't there"),
        ('{"error": "No plan \\"gold\\"", "user": "ada"}', '{"error": "No plan <value>", "user": <value>}'),
    ],
)
def test_a_pattern_keeps_the_cause_and_drops_what_varies(error, pattern):
    assert pattern_of(error) == pattern


def test_failures_are_grouped_by_cause_and_each_group_can_be_listed(api, outage, billing):
    for number in (1001, 1002, 1003):
        outage.fail(reply=f"Order {number} is locked")
    outage.fail(status=503)
    outage.fail(2, status=404)
    port = free_port()
    api.endpoint(f"http://127.0.0.1:{port}/", event_types=["away"], retry_delays=[])
    outage.fail(1, "away")
    answer = groups_of(api)
    counts = [
        (each["category"], each["count"], [p["count"] for p in each["patterns"]]) for each in answer["categories"]
    ]
    assert counts == [("http_5xx", 4, [3, 1]), ("http_4xx", 2, [2]), ("connection", 1, [1])]
    assert (answer["total"], answer["truncated"]) == (7, False)
    for group in answer["categories"]:
        for each in group["patterns"]:
            assert len(found(api, category=group["category"], pattern=each["pattern"])) == each["count"]


def test_past_the_cap_counts_and_actions_still_cover_every_match(api, outage, billing, browser, monkeypatch):
    monkeypatch.setattr(groups, "MAX_PATTERNS", 2)
    outage.fail(3, reply="red")
    outage.fail(2, reply="green")
    assert not groups_of(api)["truncated"]
    outage.fail(1, reply="blue")
    answer = groups_of(api)
    [category] = answer["categories"]
    assert (answer["truncated"], answer["total"], category["count"]) == (True, 6, 6)
    assert [each["count"] for each in category["patterns"]] == [3, 2]
    assert "commonest patterns are listed" in browser.get("/failed?view=error").text
    api.post("/api/failed/skip", {"category": category["category"]})
    run_queued_tasks()
    assert found(api) == []


def test_each_level_has_actions_that_keep_to_the_filter(outage, billing, browser):
    outage.fail(3, reply="a&b=c #1 + 100%", publisher="shop")
    outage.fail(2, reply="other", publisher="shop")
    outage.fail(1, status=404, publisher="shop")
    outage.fail(1, reply="other")
    text = browser.get("/failed?view=error&publisher=shop").text
    for action in ("resubmit", "skip"):
        links = re.findall(rf'href="(/failed/{action}\?[^"]+)"', text)
        assert [browser.get(unescape(link)).context["preview"].total for link in links] == [6, 5, 3, 2, 1, 1]
