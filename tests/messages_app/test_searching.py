"""A search finds it, or says where it is."""

import re
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from capture.core import filters
from deliveries.transports.kinds.mail import reports
from messages_app.pages import messages
from tests.support.api import Api, error_of
from tests.support.mailbox import Mailbox
from tests.support.outages import found
from tests.support.screens import export, see
from tests.support.working import work

ADA, BO = "ada@example.com", "bo@example.org"
BOTH = pytest.mark.parametrize("path", ["/messages", "/deliveries"])
EVERY_LIST = pytest.mark.parametrize("path", ["/messages", "/deliveries", "/failed"])


@pytest.fixture
def support(logged_in, user_with):
    return logged_in(user_with("viewer"))


@pytest.fixture
def mail(api):
    """Makes an endpoint that mails one person the messages of one event type."""
    with closing(Mailbox()) as mailbox:

        def make(address, event_type, api=api):
            smtp = api.post("/api/connections", mailbox.settings, expect=201)
            api.endpoint({"kind": "mail", "connection": smtp["id"], "members": [address]}, event_types=[event_type])

        yield make


def search(client, path, text):
    return see(client, path).press("Apply", q=text)


def found_by_api(api, path, text):
    return found(api, q=text) if path == "/failed" else api.ids(f"/api{path}", q=text)


def event_types(page):
    return sorted(cell.split()[0] for cell in page.column("Event type"))


@BOTH
@pytest.mark.parametrize("few", [1000, 0], ids=["few matches", "many"])
def test_ids_tags_and_addresses_are_found_in_any_letter_case(api, mail, support, monkeypatch, path, few):
    monkeypatch.setattr(filters, "FEW", few)
    mail(ADA, "wanted")
    mail(BO, "other")
    message = api.publish(1, "wanted", tags=["Straße 7", "eu", "20260142"])
    api.publish(1, "other", tags=["Straße 77", "eu"])
    for text in (message["id"], message["deliveries"][0], "Straße 7", "20260142", ADA, "a***@example.com"):
        for spelling in (text, f" {text.upper()} "):
            assert event_types(search(support, path, spelling)) == ["wanted"], spelling
            assert len(api.ids(f"/api{path}", q=spelling)) == 1
    assert event_types(search(support, path, "EU")) == ["other", "wanted"]
    assert event_types(search(support, path, "Straße")) == []


@BOTH
@pytest.mark.parametrize("text", [f"mailto:{ADA}", f"Ada <MAILTO:{ADA}>"])
def test_a_copied_mail_link_is_shown_as_its_address(support, path, text):
    shown = support.post(path, {"q": text}, follow=True).text
    assert "Search: a***@example.com" in shown


@BOTH
@pytest.mark.parametrize("few", [1000, 0], ids=["few matches", "many"])
def test_an_address_that_is_also_a_customer_finds_both(api, mail, support, monkeypatch, path, few):
    monkeypatch.setattr(filters, "FEW", few)
    mail(ADA, "to_her")
    mail(BO, "about_her")
    api.publish(1, "to_her")
    api.publish(1, "about_her", customer_id=ADA)
    api.publish(1, "about_her", customer_id=BO)
    page = search(support, path, "Ada@Example.com")
    assert event_types(page) == ["about_her", "to_her"]
    assert "example" not in page.url.lower()


@BOTH
def test_a_new_search_replaces_the_last_and_another_filter_keeps_it(api, mail, support, path):
    mail(ADA, "to_ada")
    mail(BO, "to_bo")
    mail("al@example.com", "to_al")
    api.publish(1, "to_ada")
    api.publish(1, "to_al")
    api.publish(1, "to_bo", tags=["INV-1"])
    page = search(support, path, ADA).press("Apply", q="a***@example.com", range="7d")
    assert (event_types(page), page.chips) == (["to_ada"], ["Search: a***@example.com", "Time: Last 7 days"])
    for text in (BO, "INV-1"):
        assert event_types(page.press("Apply", q=text)) == ["to_bo"]
    assert 'value="a***@example.com"' in page.html
    for cleared in (page.follow("Search: a***@example.com"), page.press("Apply", q="")):
        assert event_types(cleared) == ["to_ada", "to_al", "to_bo"]


@BOTH
def test_it_says_which_environment_or_filter_hides_a_match(api, operator, live, mail, support, path):
    trial = Api(operator, live.project.environments.get(name="test"))
    mail(ADA, "tried", trial)
    message = trial.publish(1, "tried", tags=["INV-1"])
    for text in (message["id"], message["deliveries"][0], ADA, "a***@example.com", "inv-1"):
        assert event_types(search(support, path, text).follow("in Default · test")) == ["tried"]

    hidden = see(support, path, scope="default/test", q="INV-1", status="failed")
    assert event_types(hidden.follow("without the other filters")) == ["tried"]
    assert "The search" not in search(support, path, "INV-2").text.replace("The search needs", "")


@pytest.mark.parametrize(
    ("path", "name"),
    [
        *((path, "q") for path in ("/messages", "/deliveries", "/endpoints", "/admin/capture/user/")),
        ("/messages", "customer_id"),
        *(("/failed", name) for name in ("error", "session_id", "subscriber")),
    ],
)
@pytest.mark.parametrize("typed", ["lovelace@example.com", "Ada <+1 (202) 555-0143>"])
def test_no_search_box_puts_an_address_in_a_url(logged_in, operator, path, name, typed):
    client = logged_in(operator)
    assert re.search(r'<form[^>]* method="post"[^>]* role="search"', client.get(path).text)
    for send in (client.post, client.get):
        response = send(path, {name: typed}, follow=True)
        assert response.status_code == 200
        assert not re.search("ovelace|555.0143", f"{response.redirect_chain} {response.text}")


def test_a_search_outlasts_a_login_without_showing_in_its_url(client, live):
    [_, (login, _)] = client.post("/messages", {"q": ADA}, follow=True).redirect_chain
    assert login.startswith("/login?next=/messages%3Fq%3Dsealed.")


def test_a_link_from_another_installation_is_refused_and_can_be_cleared(support, settings):
    url = search(support, "/messages", ADA).url
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "another" * 10, [settings.SECRET_KEY]
    page = see(support, url, 400)
    assert "can no longer be read" in page.text
    assert page.follow("Search: not usable").chips == []


def test_recipient_takes_an_address_and_keeps_it_out_of_the_next_link(api, mail):
    mail(ADA, "a")
    mail(BO, "a")
    api.publish_many([1, 2], "a")
    for spelling in (ADA, "ADA@example.com", "a***@example.com"):
        first = api.get("/api/deliveries", recipient=spelling, limit=1)
        second = api.client.get(first["next"]).json()
        assert [row["recipient"] for row in first["results"] + second["results"]] == ["a***@example.com"] * 2
        assert "ada" not in first["next"].lower().partition("sealed.")[0]
    assert error_of(api.get("/api/deliveries", expect=400, recipient="ada"))["attr"] == "recipient"


def test_tags_are_shown_and_exported(api, receiver, support):
    api.endpoint(receiver().url)
    message = api.publish(tags=[" INV-1007 ", "eu", "EU"])
    assert api.get(f"/api/messages/{message['id']}")["tags"] == ["INV-1007", "eu"]
    for path, pk in (("/messages", message["id"]), ("/deliveries", message["deliveries"][0])):
        assert see(support, path).column("Event type") == ["invoice.paid INV-1007 eu"]
        assert see(support, f"{path}/{pk}").facts["Tags"] == "INV-1007 eu"
        assert [row["tags"] for row in export(support, f"{path}.csv")] == ["INV-1007, eu"]


@pytest.mark.parametrize("tags", [list("abcdefghijk"), ["x" * 256], ["a\nb"], [""], "a", [None]])
def test_unusable_tags_are_refused(api, tags):
    answer = api.post("/api/messages", {"event_type": "a", "payload": 1, "tags": tags}, expect=400)
    assert error_of(answer)["attr"].startswith("tags")


def test_a_reader_learns_nothing_of_a_message_that_the_filter_dropped(api, mail, receiver, logged_in, user_with):
    mail(ADA, "invoice.paid")
    endpoint = api.endpoint({"kind": "webhook", "url": receiver().url, "filter": "payload"})
    api.publish(False, tags=["merger"], customer_id=BO)
    api.publish(True)
    reader = logged_in(user_with("reader", endpoint))
    assert "merger" not in see(reader, "/deliveries").html
    for path in ("/messages", "/deliveries"):
        assert [search(reader, path, text).rows for text in ("merger", ADA, BO)] == [[], [], []]


@BOTH
def test_a_customers_address_is_found_however_it_was_stored(api, mail, support, path):
    mail(BO, "about_her")
    api.publish(1, "about_her", customer_id="Ada@Example.com")
    api.publish(1, "about_her", customer_id=BO)
    with CaptureQueriesContext(connection) as queries:
        assert event_types(search(support, path, ADA)) == ["about_her"]
    if connection.vendor == "sqlite":
        by_customer = [query["sql"] for query in queries if "LOWER(" in query["sql"]]
        plan = connection.cursor().execute(f"EXPLAIN QUERY PLAN {by_customer[0]}").fetchall()
        assert "message_by_lower_customer" in str(plan)


@BOTH
@pytest.mark.parametrize("tag", ["20260001234", "2026-000123"])
def test_a_numeric_tag_can_be_read_and_corrected(api, mail, support, path, tag):
    mail(ADA, "wanted")
    api.publish(1, "wanted", tags=[tag])
    mistyped = search(support, path, f"{tag}9")
    assert (mistyped.chips, f'value="{tag}9"' in mistyped.html, tag in mistyped.url) == (
        [f"Search: {tag}9"],
        True,
        False,
    )
    assert event_types(mistyped.press("Apply", q=tag)) == ["wanted"]


@BOTH
def test_invisible_marks_around_a_pasted_search_are_ignored(api, mail, support, path):
    mail(ADA, "wanted")
    message = api.publish(1, "wanted", tags=["INV-7"])
    for text in ("INV-7\u200e", f"\u202a {message['id']}\u202c "):
        assert event_types(search(support, path, text)) == ["wanted"], text


def test_a_message_shows_first_the_delivery_to_the_address_that_found_it(api, mail, support, monkeypatch):
    monkeypatch.setattr(messages, "DELIVERIES_SHOWN", 2)
    alike = ["ann@example.com", "amy@example.com", ADA]
    for address in alike:
        mail(address, "wanted")
    message = api.publish(1, "wanted", tags=["INV-7"])
    for address in alike:
        page = search(support, "/messages", address).follow(message["id"])
        assert re.findall(r'aria-label="Delivery (\w+)"', page.html)[:1] == api.ids("/api/deliveries", q=address)
        assert page.text.count("Matches your search") == 1
    assert "Matches your search" not in search(support, "/messages", "INV-7").follow(message["id"]).text
    for unreadable in ("sealed.gAAAAAB" + "x" * 90, "%00"):
        see(support, f"/messages/{message['id']}", back=f"/messages?q={unreadable}")


@BOTH
def test_a_list_starts_at_a_time_in_the_viewers_zone(time_machine, api, receiver, support, path):
    api.endpoint(receiver().url)
    for hour in (8, 9, 10):
        time_machine.move_to(datetime(2026, 1, 15, hour, tzinfo=UTC))
        api.publish(event_type=f"at.{hour}")
    support.cookies["capture_zone"] = "Europe/Berlin"
    page = see(support, path).press("Apply", until="2026-01-15T10:30")
    assert (event_types(page), parse_qs(urlsplit(page.url).query)["until"]) == (
        ["at.8", "at.9"],
        ["2026-01-15T09:30:00Z"],
    )
    assert 'name="until" value="2026-01-15T10:30:00"' in page.html
    assert len(export(support, page.links["Export CSV"])) == 2
    assert len(api.ids(f"/api{path}", until="2026-01-15T08:30:00Z")) == 1
    assert error_of(api.get(f"/api{path}", 400, until="soon"))["attr"] == "until"


@BOTH
def test_a_range_counts_back_from_an_earlier_time(time_machine, api, receiver, support, path):
    api.endpoint(receiver().url)
    for day in (10, 12, 15):
        time_machine.move_to(datetime(2026, 1, day, 9, tzinfo=UTC))
        api.publish(event_type=f"on.{day}")
    page = see(support, path).press("Apply", range="24h", until="2026-01-12T10:00")
    assert event_types(page) == ["on.12"]
    assert page.chips[0] == page.chips[1].replace("Before:", "Time: 24 hours before")
    assert page.choices("range") == ["All time", "24 hours before", "7 days before", "30 days before"]
    assert len(api.ids(f"/api{path}", range="7d", until="2026-01-12T10:00:00Z")) == 2

    page = see(support, path).press("Apply", range="24h", until="2026-02-01T00:00")
    assert (event_types(page), page.chips[0]) == (["on.15"], "Time: Last 24 hours")
    assert see(support, path, 400, range="24h", until="soon").chips == ["Time: Last 24 hours", "Before: not usable"]


@EVERY_LIST
@pytest.mark.parametrize("few", [1000, 0], ids=["few matches", "many"])
def test_a_session_id_finds_its_rows_through_an_index(api, receiver, support, monkeypatch, path, few):
    monkeypatch.setattr(filters, "FEW", few)
    api.endpoint(receiver(lambda request: 415).url)
    for event_type, session in (("first", "order-7"), ("other", "order-8"), ("second", "order-7")):
        api.publish(event_type=event_type, session_id=session)
    work()
    assert event_types(search(support, path, "order-7")) == ["first", "second"]
    with CaptureQueriesContext(connection) as queries:
        assert len(found_by_api(api, path, "order-7")) == 2
    if connection.vendor == "sqlite" and few:
        [by_session, *_] = [query["sql"] for query in queries if "IN ('order-7')" in query["sql"]]
        assert "message_by_session" in str(connection.cursor().execute(f"EXPLAIN QUERY PLAN {by_session}").fetchall())


def test_failed_passes_a_search_for_a_tag_on_to_deliveries(api, receiver, support):
    api.endpoint(receiver(lambda request: 415).url)
    for event_type, tag in (("wanted", "INV #7"), ("other", "INV")):
        api.publish(1, event_type, tags=[tag])
    work()
    assert event_types(search(support, "/failed", "INV #7").follow("search the failed deliveries")) == ["wanted"]


def test_a_bulk_action_keeps_to_a_search(api, receiver):
    api.endpoint(receiver(lambda request: 415).url)
    [_, other] = [api.publish(session_id=session) for session in ("order-7", "order-8")]
    work()
    api.post("/api/failed/skip", {"q": "order-7"}, expect=202)
    work()
    assert found(api) == other["deliveries"]


@EVERY_LIST
def test_a_mails_message_id_finds_its_delivery(api, support, path):
    with closing(Mailbox()) as mailbox:
        mailbox.replies["RCPT"] = "550 No such user"
        smtp = api.post("/api/connections", mailbox.settings, expect=201)
        api.endpoint({"kind": "mail", "connection": smtp["id"], "members": [ADA]})
        message, _ = api.publish(1, "wanted"), api.publish(1, "other")
        work()
    [delivery_id] = message["deliveries"]
    quoted = reports.message_id_of(delivery_id, "capture@example.com")
    for text in (quoted, quoted.strip("<>"), f"Message-ID: {quoted.upper()}", delivery_id, message["id"]):
        page = search(support, path, text)
        assert (event_types(page), page.chips) == (["wanted"], [f"Search: {text}"])
        assert len(found_by_api(api, path, text)) == 1
    assert found(api, event_id=quoted) == [delivery_id]
    assert "q=sealed." in search(support, path, f"To: {ADA} Message-ID: {quoted}").url
