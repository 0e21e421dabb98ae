"""What holds for the Messages, Deliveries and Endpoints pages alike."""

import re

import pytest

from capture.core.models import AuditEntry
from capture.core.pages import lists
from deliveries.queue.filters import DeliveryFilter, EndpointFilter
from messages_app.filters import MessageFilter
from tests.support.screens import export, queries_for, see, submit
from tests.support.working import work

LISTS = {"/messages": MessageFilter, "/deliveries": DeliveryFilter, "/endpoints": EndpointFilter}
EXPORTS = [f"{path}.csv" for path in LISTS]
MARKUP = '"><i>{{ 7 }}'
JUNK = ["a@\0", " -1 ", f"%_\\'{MARKUP}\r\n\N{BELL}".encode() + b"\xff\xed\xa0\x80", "9" * 5000]


@pytest.fixture
def developer(logged_in, user_with):
    return logged_in(user_with("developer"))


@pytest.fixture
def endpoint(api, receiver):
    channels = ({"kind": "webhook", "name": f"{status}{MARKUP}", "url": receiver(status).url} for status in (204, 410))
    return api.endpoint(*channels, name=MARKUP)


def details_of(message, endpoint):
    return [f"/messages/{message['id']}", f"/deliveries/{message['deliveries'][0]}", f"/endpoints/{endpoint['id']}"]


def test_pages_need_a_login_send_a_strict_policy_and_keep_text_as_text(api, endpoint, client, developer):
    message = api.publish(MARKUP, MARKUP, customer_id=MARKUP, session_id=MARKUP, publisher=MARKUP)
    work()
    for path in (*LISTS, *details_of(message, endpoint)):
        assert client.get(path)["Location"] == f"/login?next={path}"
        response = developer.get(path)
        assert "default-src 'self'" in response["Content-Security-Policy"]
        assert "unsafe" not in response["Content-Security-Policy"]
        assert "no-store" in response["Cache-Control"]
        assert "&lt;i&gt;" in response.text
        assert not re.search(r"<i>|<style|<script(?! src)| style=| on\w+=", response.text)
    for path in (*EXPORTS, f"/messages/{message['id']}/payload"):
        assert client.get(path)["Location"] == f"/login?next={path}"


def test_empty_pages_say_what_to_do_next(logged_in, user_with, developer):
    stranger = logged_in(user_with())
    for path in LISTS:
        assert f"No {path[1:]} yet" in see(developer, path).text
        assert export(stranger, f"{path}.csv") == []
    for path in (*LISTS, "/failed", "/metrics", "/failed/resubmit?range=all"):
        page = see(stranger, path)
        assert "You have no role yet" in page.text
        assert (page.tiles, "Nothing to" in page.text, "Admin" in page.links) == ({}, False, False)


def test_more_rows_take_no_more_queries(api, endpoint, receiver, developer):
    def counts():
        message = api.publish()
        work()
        return {path[:14]: queries_for(developer, path) for path in (*LISTS, *EXPORTS, *details_of(message, endpoint))}

    few, url = counts(), receiver().url
    for number in range(4):
        api.endpoint(url, url, name=f"Copy {number}")
    api.publish_many(range(3))
    assert counts() == few


def test_older_pages_neither_repeat_nor_miss_a_row_while_more_arrive(api, receiver, developer):
    api.endpoint(receiver().url)
    api.publish_many(range(5))
    for path, heading in (("/messages", "Message"), ("/deliveries", "Delivery")):
        wanted, page = api.ids(f"/api{path}"), see(developer, path, limit=2)
        seen = page.column(heading)
        while "Older" in page.links:
            api.publish()
            page = see(developer, path + page.links["Older"])
            seen += page.column(heading)
        assert seen == wanted


def test_an_export_streams_every_match_in_batches(api, developer, monkeypatch):
    monkeypatch.setattr(lists, "EXPORT_BATCH", 2)
    wanted = [message["id"] for message in api.publish_many(range(5), "größe")]
    api.publish()
    rows = export(developer, see(developer, "/messages", event_type="größe", limit=1).links["Export CSV"])
    assert [(row["id"], row["event_type"]) for row in rows] == [(each, "größe") for each in reversed(wanted)]
    assert AuditEntry.objects.filter(action="export").count() == 1
    assert max(chunk.count(b"msg_") for chunk in developer.get("/messages.csv").streaming_content) == 2


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@A1", "'@A1"),
        ("＝1", "'＝1"),
        ("a;=1", "a;'=1"),
        ("a-b", "a-b"),
    ],
)
def test_no_cell_can_become_a_formula(api, receiver, developer, text, cell):
    api.endpoint(receiver().url, name=text)
    api.publish(customer_id=text)
    for path, column in zip(EXPORTS, ("customer_id", "target", "name"), strict=True):
        assert [row[column] for row in export(developer, path)] == [cell]


@pytest.mark.parametrize("path", [*LISTS, "/deliveries.csv", "/endpoints/{id}"])
def test_junk_in_any_parameter_is_refused_or_finds_nothing(api, endpoint, developer, path):
    api.publish()
    for name in ("scope", "cursor", "limit", *LISTS.get(path, DeliveryFilter).base_filters):
        for value in JUNK:
            response = developer.get(path.format(**endpoint), {name: value}, follow=True)
            assert response.status_code in (200, 400, 404), (name, value)
            assert b"<i>" not in response.getvalue() or response.streaming


def test_junk_in_the_posted_search_or_an_id_is_no_server_error(endpoint, developer):
    for value in JUNK:
        for fields in ({"q": value}, {"endpoint": value, "channel": value}):
            assert developer.post("/deliveries", fields, follow=True).status_code in (200, 400)
    for path in LISTS:
        see(developer, f"{path}/{'é' * 500}", 404)


def test_a_refused_filter_is_named(developer):
    assert "Status: Select a valid choice. lost is not" in see(developer, "/messages", 400, status="lost").text
    assert "Limit: Ensure this value is less than or equal to 500" in see(developer, "/endpoints", 400, limit=501).text
    assert "at most 500 characters" in submit(developer, "/deliveries", 400, q="x" * 501).text
    assert "That search is too long" in submit(developer, "/deliveries", q="x" * 50_000).text
