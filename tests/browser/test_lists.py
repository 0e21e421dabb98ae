"""Each control of each list in turn, and after each the rows, the figures and the export are those of the API."""

import csv
import io
from contextlib import closing
from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from tests.support.mailbox import Mailbox
from tests.support.outages import Outage, search
from tests.support.working import work

LONG = "Payment provider notifications for the European shop"


@pytest.fixture
def world(api, receiver, later):
    """Every filter leaves something out, on its own and after those before it."""
    outage = Outage(api, receiver)
    hooks = [{"kind": "webhook", "name": name, "url": outage.hook.url} for name in ("Ledger", "Archive")]
    billing = api.endpoint(*hooks, name="Billing", retry_delays=[], record_error_detail=True)
    outage.endpoint("Billing copy", event_types=["*"])
    api.endpoint(outage.hook.url, name="Billing paused", paused=True, event_types=["never"])
    api.endpoint(outage.hook.url, name="Crm", event_types=["never"], paused=True)

    usual = {"event_type": "a", "customer_id": "acme", "tags": ["eu"], "source_kind": "alerting", "publisher": "shop"}
    usual |= {"status": 500, "reply": "Ledger closed", "session_id": "s0"}
    others = {"event_type": "b", "customer_id": "other", "tags": [], "source_kind": "api", "publisher": "cron"}
    outage.fail(**usual | {"session_id": None})
    later(days=2)
    changes = [{}, {"status": 204}, {"status": 410}, {"reply": "Busy"}, *({k: v} for k, v in others.items())]
    for number, change in enumerate(changes):
        outage.fail(**usual | change | {"session_id": f"s{number}"})
    return billing


class Walk:
    def __init__(self, browse, user, section):
        self.page, self.filters, self.chosen, self.sizes = browse(user, timezone_id="UTC"), {}, {}, []
        self.settle(self.page.locator(".side").get_by_role("link", name=section).click)

    def settle(self, act):
        self.page.locator("main").evaluate("main => main.dataset.old = 1")
        act()
        expect(self.page.locator("main:not([data-old])")).to_be_attached()
        expect(self.page.locator(".htmx-added, .htmx-settling")).to_have_count(0)

    def select(self, name, value):
        self.settle(lambda: self.page.locator(f"#filter-{name}").select_option(value))
        self.filters[name] = self.chosen[name] = value

    def type(self, name, text):
        self.page.locator(f".filters [name={name}]").fill(text)
        self.settle(self.page.get_by_role("button", name="Apply").click)
        self.filters[name] = self.chosen[name] = text

    def click(self, locator, **filters):
        self.settle(locator.click)
        self.filters |= filters

    def check(self, ids, column="id"):
        rows = self.page.locator("#results tbody tr:not(.continued)")
        shown = rows.evaluate_all("rows => rows.map(row => row.querySelector('a').pathname.split('/').pop())")
        assert shown == ids, self.filters
        url = self.page.get_by_role("link", name="Export CSV").get_attribute("href")
        exported = csv.DictReader(io.StringIO(self.page.request.get(url).body().decode("utf-8-sig")))
        assert [row[column] for row in exported] == ids, self.filters
        for name, value in self.chosen.items():
            expect(self.page.locator(f".filters [name={name}]")).to_have_value(value)
        self.sizes.append(len(ids))

    def remove_each_chip(self):
        while count := (chips := self.page.locator(".chip")).count():
            self.settle(chips.last.click)
            expect(chips).to_have_count(count - 1)
        self.filters, self.chosen = {}, {}

    def assert_each_step_narrowed(self):
        assert self.sizes == sorted(set(self.sizes), reverse=True)
        assert self.sizes[-1]


def test_messages(browse, api, operator, world):
    walk = Walk(browse, operator, "Messages")
    for step in (
        lambda: walk.select("range", "24h"),
        lambda: walk.click(walk.page.locator(".tabs").get_by_text("Failed"), status="failed"),
        lambda: walk.type("q", "eu"),
        lambda: walk.type("event_type", "a"),
        lambda: walk.type("customer_id", "acme"),
    ):
        step()
        walk.check(api.ids("/api/messages", **walk.filters))
    walk.assert_each_step_narrowed()
    failed = len(api.ids("/api/messages", status="failed"))
    expect(walk.page.locator("#failed strong")).to_have_text(str(failed))

    for scope in ("default/test", "default/live"):
        walk.settle(lambda scope=scope: walk.page.get_by_label("Project and environment").select_option(scope))
    walk.check(api.ids("/api/messages", **walk.filters))
    walk.remove_each_chip()
    walk.check(api.ids("/api/messages"))


def test_deliveries(browse, api, operator, world):
    walk = Walk(browse, operator, "Deliveries")
    for step in (
        lambda: walk.select("endpoint", world["id"]),
        lambda: walk.select("status", "failed"),
        lambda: walk.select("channel", world["channels"][0]["id"]),
        lambda: walk.type("q", "eu"),
        lambda: walk.select("source_kind", "alerting"),
        lambda: walk.select("range", "24h"),
    ):
        step()
        walk.check(api.ids("/api/deliveries", **walk.filters))
    walk.assert_each_step_narrowed()
    walk.settle(walk.page.reload)
    walk.check(api.ids("/api/deliveries", **walk.filters))
    walk.remove_each_chip()
    walk.check(api.ids("/api/deliveries"))


def test_endpoints_and_an_endpoints_tiles(browse, api, operator, world):
    walk, endpoints = Walk(browse, operator, "Endpoints"), api.get("/api/endpoints")["results"]
    walk.select("health", "paused")
    walk.check([each["id"] for each in endpoints if each["paused"]])
    walk.type("q", "billing")
    walk.check([each["id"] for each in endpoints if each["name"] == "Billing paused"])
    walk.remove_each_chip()

    walk.click(walk.page.get_by_role("link", name="Billing", exact=True))
    walk.click(tile := walk.page.locator(".tiles a", has_text="Succeeded"))
    walk.check(succeeded := api.ids("/api/deliveries", endpoint=world["id"], status="succeeded"))
    expect(tile).to_have_text(f"Succeeded{len(succeeded)}")


def test_failed(browse, api, operator, world):
    walk = Walk(browse, operator, "Failed")
    page, soon = walk.page, timezone.now() + timedelta(hours=1)
    since, until = (f"{moment:%Y-%m-%dT%H:%M}" for moment in (soon - timedelta(days=1), soon))

    def check():
        found = search(api, **{name: value for name, value in walk.filters.items() if name not in page_only})
        walk.check([row["event_id"] for row in found["results"]], "event_id")
        expect(page.locator(".toolbar strong")).to_contain_text(f"{found['total']} failure")
        assert sum(map(int, page.locator(".tiles strong").all_inner_texts()[:3])) == found["total"]
        return found["results"][0]

    def choose_endpoint():
        page.get_by_role("button", name="Endpoints: any").click()
        page.get_by_label("Billing", exact=True).check()
        walk.click(page.get_by_role("button", name="Show these"), endpoints=[world["id"]])

    def more(act, name, value):
        page.get_by_text("More filters").click()
        act(name, value)

    page_only = ("project", "environment")
    for step in (
        lambda: walk.click(page.get_by_role("link", name="7d", exact=True), range="7d"),
        choose_endpoint,
        lambda: walk.click(page.get_by_label("Failed", exact=True), statuses=["failed"]),
        lambda: walk.type("error", "closed"),
        lambda: more(walk.type, "since", since),
        lambda: more(walk.type, "event_type", "a"),
        lambda: more(walk.type, "publisher", "shop"),
        lambda: more(walk.type, "session_id", "s0"),
        lambda: more(walk.type, "subscriber", "Ledger"),
    ):
        step()
        row = check()
    walk.assert_each_step_narrowed()

    for name in ("event_id", "last_message_id", "pattern"):
        more(walk.type, name, row[name])
    more(walk.type, "until", until)
    for name, value in (("category", "http_5xx"), ("project", "default"), ("environment", "live")):
        more(walk.select, name, value)
    walk.click(page.locator(".chart a"))
    check()
    expect(page.locator(".chip")).to_have_count(len(walk.filters))  # The bar has one, and the range has none.

    walk.remove_each_chip()
    walk.filters["range"] = "7d"
    check()


def test_long_names_are_whole_and_every_column_and_the_first_failure_are_in_view(browse, api, operator, receiver):
    with closing(Mailbox()) as mailbox:
        smtp = api.post("/api/connections", mailbox.settings, expect=201)
        mailbox.replies["RCPT"] = "550 No such user"
        mail = {
            "kind": "mail",
            "name": LONG,
            "connection": smtp["id"],
            "members": [f"a@{'sub-domain.' * 9}example.com"],
        }
        for place in ("primary", "secondary"):
            api.endpoint(mail, name=f"{LONG} ({place})")
        api.publish(
            None,
            "customer.subscription.pending_update_expired",
            session_id="s" * 60,
            tags=["t" * 60, "INV-2026-000123"],
        )
        work()

    page = browse(operator, viewport={"width": 1280, "height": 800})
    for path in ("/messages", "/deliveries", "/endpoints", "/metrics", "/failed?statuses=dead_lettered"):
        page.goto(path)
        clipped = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.textContent)"
        assert page.locator(".table, .table td").evaluate_all(clipped) == [], path
    expect(page.locator("tbody a").first).to_be_in_viewport(ratio=1)

    page.goto("/deliveries")
    assert page.get_by_text("INV-2026-000123").first.bounding_box()["height"] < 25


def test_back_returns_to_the_same_row_of_a_list(api, browse, operator):
    api.post("/api/messages/batch", {"messages": [{"event_type": "a", "payload": 1}] * 50})
    walk = Walk(browse, operator, "Messages")
    last = walk.page.locator("#results tbody a").last
    walk.settle(last.click)
    walk.settle(walk.page.go_back)
    expect(last).to_be_in_viewport()


def test_a_tab_applies_what_was_typed(browse, api, operator, world):
    walk = Walk(browse, operator, "Messages")
    yesterday = f"{timezone.now() - timedelta(days=1):%Y-%m-%dT%H:%M}"
    walk.page.get_by_label("Search").fill("eu")
    walk.click(walk.page.locator(".tabs").get_by_text("Failed"))
    walk.check(api.ids("/api/messages", q="eu", status="failed"))

    walk.page.get_by_label("Before").fill(yesterday)
    walk.click(walk.page.locator(".tabs").get_by_text("All"))
    walk.check(api.ids("/api/messages", q="eu", until=yesterday))
    expect(walk.page.locator(".chip")).to_contain_text(["Search: eu", "Before"])
    expect(walk.page.locator(".tabs [aria-current]")).to_have_text("All")
    walk.assert_each_step_narrowed()

    walk.click(walk.page.locator(".side").get_by_role("link", name="Failed"))
    walk.page.get_by_label("Error contains").fill("closed")
    walk.click(walk.page.locator(".tabs").get_by_text("By endpoint"))
    expect(walk.page.locator(".tabs [aria-current]")).to_have_text("By endpoint")
    expect(walk.page.locator(".chip")).to_contain_text("closed")


def test_a_tile_a_chip_and_the_project_switch_apply_what_was_typed(browse, api, operator, world):
    walk = Walk(browse, operator, "Messages")
    page, chips = walk.page, walk.page.locator(".chip")
    page.get_by_label("Search").fill("eu")
    walk.click(page.locator("#failed strong"))
    walk.check(api.ids("/api/messages", q="eu", status="failed"))

    page.get_by_label("Customer").fill("acme")
    walk.settle(chips.filter(has_text="Status").dblclick)
    expect(chips).to_have_text(["Search: eu", "Customer: acme"])

    page.get_by_label("Search").fill("ada@example.com")
    walk.click(page.get_by_role("link", name="Clear all"))
    expect(chips).to_have_text(["Search: a***@example.com"])

    page.get_by_label("Event type").fill("a")
    walk.settle(lambda: page.get_by_label("Project and environment").select_option("default/test"))
    expect(chips).to_have_text(["Search: a***@example.com", "Event type: a"])
    walk.click(page.locator(".side").get_by_role("link", name="Deliveries"))
    expect(page.get_by_label("Project and environment")).to_have_value("default/test")


def test_the_chart_a_group_and_a_range_apply_what_was_typed(browse, operator, world):
    walk = Walk(browse, operator, "Failed")
    page, chips = walk.page, walk.page.locator(".chip")
    page.get_by_label("Error contains").fill("closed")
    walk.click(page.locator(".chart a"))
    expect(chips).to_contain_text(["Bar", "closed"])

    walk.click(page.locator(".tabs").get_by_text("By endpoint"))
    page.get_by_label("Search").fill("s0")
    walk.click(page.get_by_role("link", name="Billing", exact=True))
    expect(chips).to_contain_text(["Bar", "s0", "Billing", "closed"])

    page.get_by_text("More filters").click()
    page.get_by_label("Until").fill("2020-01-01T00:00")
    page.get_by_label("Search").fill("s3")
    walk.click(page.get_by_role("link", name="7d", exact=True))
    expect(chips).to_have_text(["Search: s3", "Endpoints: Billing", "Error contains: closed"])
    expect(page.locator("[aria-label=Range] [aria-current]")).to_have_text("7d")


def test_a_time_can_be_typed_and_nothing_covers_it(browse, operator):
    page = browse(operator, locale="en-US")
    for path in ("/messages", "/deliveries"):
        page.goto(path)
        (box := page.get_by_label("Before")).press_sequentially("123020260315P")
        expect(box).to_have_value("2026-12-30T15:15")
        for width in (375, 800, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert box.evaluate("box => box.offsetWidth <= box.labels[0].offsetWidth"), (path, width)
