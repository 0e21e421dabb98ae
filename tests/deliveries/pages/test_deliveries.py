import logging
import re
from contextlib import closing

import pytest

from capture.core.models import AuditEntry
from tests.support import sms_provider
from tests.support.api import Api
from tests.support.mailbox import Mailbox
from tests.support.receivers import in_turn
from tests.support.screens import Screen, export, see, submit
from tests.support.working import work


@pytest.fixture
def developer(logged_in, user_with):
    return logged_in(user_with("developer"))


@pytest.fixture
def people(api, receiver):
    """A mail and an SMS channel, each with two members whose masks are the same."""
    with closing(Mailbox()) as mailbox:
        smtp = api.post("/api/connections", mailbox.settings, expect=201)
        twilio = api.post("/api/connections", sms_provider.twilio_settings(receiver(sms_provider.twilio)), expect=201)
        yield api.endpoint(
            {"kind": "mail", "connection": smtp["id"], "members": ["lovelace@example.com", "lamarr@example.com"]},
            {"kind": "sms", "connection": twilio["id"], "members": ["+12025550143", "+13035550143"]},
            name="On call",
        )


def path_of(message):
    return f"/deliveries/{message['deliveries'][0]}"


def test_a_row_says_where_it_went_and_why_it_failed(api, receiver, developer):
    api.endpoint({"kind": "webhook", "name": "Ledger", "url": receiver(410).url})
    message = api.publish(source_kind="flow_builder")
    work()
    page = see(developer, "/deliveries")
    [row] = page.rows
    assert row.pop("Completed").endswith("UTC")
    assert row == {
        "Delivery": message["deliveries"][0],
        "Status": "Failed",
        "Target": "Billing",
        "Channel": "Ledger",
        "Recipient": "—",
        "Event type": "invoice.paid",
        "Attempts": "1 / 8",
        "Source": "FlowBuilder",
    }
    assert api.delivery(message)["reason"] in page.text
    assert see(developer, path_of(message)).links[message["id"]] == f"/messages/{message['id']}"


def test_each_filter_narrows_the_list(api, receiver, developer, later):
    api.endpoint(receiver().url, event_types=["old"])
    api.publish(event_type="old")
    later(days=2)
    warehouse = api.endpoint(receiver(410).url, name="Warehouse", event_types=["new"])
    message = api.publish(event_type="new", source_kind="reporter")
    work()
    for name, value in [
        ("endpoint", warehouse["id"]),
        ("channel", warehouse["channels"][0]["id"]),
        ("status", "failed"),
        ("source_kind", "reporter"),
        ("range", "24h"),
        ("q", " wareH "),
        ("q", message["id"]),
    ]:
        assert submit(developer, "/deliveries", **{name: value}).column("Event type") == ["new"], name


def test_choosing_another_target_lets_go_of_the_old_ones_channel(api, receiver, developer):
    first, second = api.endpoint(receiver().url), api.endpoint(receiver().url, name="Warehouse")
    api.publish()
    page = submit(developer, "/deliveries", endpoint=second["id"], channel=first["channels"][0]["id"])
    assert page.column("Target") == ["Warehouse"]


def test_a_link_to_an_endpoints_deliveries_opens_its_environment(operator, live, receiver, developer):
    trial = Api(operator, live.project.environments.get(name="test"))
    endpoint, message = trial.endpoint(receiver().url), trial.publish()
    for query in ({"endpoint": endpoint["id"]}, {"message": message["id"]}):
        see(developer, "/deliveries", scope="default/live")
        page = see(developer, "/deliveries", **query)
        assert page.column("Delivery") == message["deliveries"]
        assert '<input type="hidden" name="scope" value="default/test">' in page.html


def test_a_reader_gets_the_rows_and_choices_of_one_endpoint(api, receiver, logged_in, user_with):
    own, other = api.endpoint(receiver().url), api.endpoint(receiver().url, name="Warehouse", event_types=["b"])
    message, reader = api.publish(event_type="b"), logged_in(user_with("reader", own))
    page = see(reader, "/deliveries")
    assert page.column("Target") == [row["target"] for row in export(reader, "/deliveries.csv")] == ["Billing"]
    assert "Warehouse" not in page.html
    [hidden] = set(message["deliveries"]) - set(page.column("Delivery"))
    see(reader, f"/deliveries/{hidden}", 404)
    submit(reader, f"/deliveries/{hidden}/retry", 404)
    see(reader, "/deliveries", 400, endpoint="ep_unknown")
    see(reader, "/deliveries", 403, endpoint=other["id"])
    assert AuditEntry.objects.filter(denied=True).count() == 1


@pytest.mark.parametrize("path", ["/messages", "/admin/deliveries/delivery/", "/admin/messages_app/message/"])
@pytest.mark.parametrize(
    ("typed", "found"),
    [("Lamarr@example.com", 1), ("+1 202 555 0143", 1), ("lamarr@", 0)],
)
def test_an_address_in_another_search_box_gets_into_no_url_either(api, people, logged_in, operator, path, typed, found):
    api.publish()
    client = logged_in(operator)
    assert re.search(r'<form[^>]* method="post"[^>]* role="search"', client.get(path).text)
    response = client.post(path, {"q": typed}, follow=True)
    assert len(set(re.findall(r'href="[^"?]*/((?:msg|dlv)_\w+)', response.text))) == found
    assert not re.search("amarr|555.?0143", f"{response.redirect_chain} {response.text}")


def test_a_mask_finds_all_who_share_it(api, people, developer):
    api.publish()
    for mask in ("l***@example.com", "+1*******143"):
        assert submit(developer, "/deliveries", q=mask).column("Recipient") == [mask, mask]


@pytest.mark.parametrize(
    ("mask", "spellings"),
    [
        ("l***@example.com", [" LoveLace@Example.COM ", "Ada <lovelace@example.com>", "mailto:lovelace@example.com"]),
        ("l***@example.com", ["lovelace@example.com,", "lovelace@example.com.", "Ada <lovelace@example.com>; "]),
        ("+1*******143", ["+12025550143", "+1 (202) 555-0143", "001 202 555 0143", "tel:+1-202-555-0143"]),
    ],
)
def test_a_full_address_finds_one_person_and_leaves_no_trace(api, people, developer, caplog, mask, spellings):
    caplog.set_level(logging.DEBUG)
    api.publish_many([1, 2])
    for spelling in spellings:
        response = developer.post("/deliveries", {"q": spelling}, follow=True)
        [(location, _)] = response.redirect_chain
        assert Screen(response).column("Recipient") == [mask, mask]
        first = see(developer, f"{location}&limit=1")
        second = see(developer, f"/deliveries{first.links['Older']}")
        assert first.rows + second.rows == Screen(response).rows
        exported = export(developer, first.links["Export CSV"])
        assert len(exported) == 2
        traces = [location, first.html, second.html, exported, caplog.text, [*AuditEntry.objects.values()]]
        assert not any(part in str(traces).lower() for part in ("lovelace", "2025550143", "555-0143", "555+0143"))


@pytest.mark.parametrize(
    "text", ["lovelace@example", "lovelace@example.com lamarr@example.com", "lovelacé@a.org", "0555 0143"]
)
def test_a_mistyped_address_stays_out_of_links_too(api, people, developer, text):
    api.publish()
    response = developer.post("/deliveries", {"q": text}, follow=True)
    assert "No delivery in Default · live matches" in Screen(response).text
    assert "not one whole mail address" in Screen(response).text
    assert not re.search(r"lovelac|555\W0143", f"{response.redirect_chain} {Screen(response).html}")


def test_a_target_with_an_at_sign_is_found_by_name(api, receiver, developer):
    api.endpoint(receiver().url, name="Slack @oncall")
    api.publish()
    assert submit(developer, "/deliveries", q="@oncall").column("Target") == ["Slack @oncall"]


def test_an_address_typed_into_the_url_is_replaced(api, people, developer):
    api.publish()
    assert "lovelace" not in developer.get("/deliveries?q=lovelace@example.com")["Location"]
    page = see(developer, f"/endpoints/{people['id']}", q="lovelace@example.com")
    assert len(page.rows) == 1
    assert "lovelace" not in page.html


def test_nothing_found_says_how_far_back_history_goes(live, developer):
    live.project.retention_days = 3
    live.project.save()
    assert "History goes back 3 days" in submit(developer, "/deliveries", q="nobody@example.com").text


def test_attempts_are_counted_against_the_settings_as_they_are_now(api, receiver, developer, later):
    endpoint, message = f"/api/endpoints/{api.endpoint(receiver(500).url)['id']}", api.publish()

    def shown():
        [count] = see(developer, "/deliveries").column("Attempts")
        assert f"Attempts {count} ·" in see(developer, f"/messages/{message['id']}").text
        return count

    for _ in range(3):
        work()
        later(minutes=10)
    assert shown() == "3 / 8"
    api.patch(endpoint, {"retry_delays": [1, 1, 1]})
    later(hours=1)
    work()
    assert shown() == "4 / 4"
    api.act("retry", message)
    work()
    assert shown() == "5, 3 automatic tries left"
    api.patch(endpoint, {"retry_delays": [1]})
    assert (shown(), api.delivery(message)["max_attempts"]) == ("5, 1 automatic try left", None)
    api.delete(endpoint)
    assert shown() == "5"


def test_a_contributor_retries_and_replays_and_a_reader_cannot(api, receiver, logged_in, user_with, later):
    hook = receiver(in_turn(410, 204))
    endpoint, path = api.endpoint(hook.url), path_of(api.publish())
    work()
    reader, contributor = (logged_in(user_with(role, endpoint)) for role in ("reader", "contributor"))
    page = see(reader, path)
    assert "Retry" not in page.buttons
    assert "needs the Contributor role" in page.text
    submit(reader, f"{path}/retry", 403)
    assert "Retry" in see(contributor, path).buttons
    assert "back in the queue" in submit(contributor, f"{path}/retry").text
    assert "The delivery is not failed" in submit(contributor, f"{path}/retry").text
    work()
    later(minutes=2)
    assert "Replay" in see(contributor, path).buttons
    copy = submit(contributor, f"{path}/replay?next=//example.com&back=//example.com/failed").facts["Delivery id"]
    work()
    assert [request.headers["webhook-id"] for request in hook.received] == [path.rpartition("/")[2]] * 2 + [copy]
    assert "It was replayed" not in see(reader, f"/deliveries/{copy}").text
    assert "It was replayed" in see(reader, path).text
    assert copy in see(reader, path).follow("See it on the message's page").html


def test_a_retry_that_would_be_refused_says_why_before_the_click(api, receiver, developer, later, settings):
    endpoint, message = api.endpoint(receiver(410).url), api.publish(expires_in=3600)

    def check(why):
        for path in (path_of(message), f"/messages/{message['id']}"):
            page = see(developer, path)
            assert f"Retry is not possible. {why}" in page.text
            assert "Retry" not in page.buttons
        assert f"Nothing was done. {why}" in submit(developer, f"{path_of(message)}/retry").text

    work()
    api.act("retry", message)
    work()
    check("It was sent again by hand less than a minute ago.")
    settings.CAPTURE_MAX_MANUAL_RETRIES = 1
    check("It has been sent again by hand as often as is allowed.")
    later(hours=2)
    check("Its message is past its expiry.")
    api.delete(f"/api/channels/{endpoint['channels'][0]['id']}")
    check("Its channel was deleted.")
    for path in ("/deliveries", "/failed?range=all", path_of(message), f"/endpoints/{endpoint['id']}"):
        assert "Webhook (deleted)" in see(developer, path).text
    api.delete(f"/api/endpoints/{endpoint['id']}")
    check("Its endpoint was deleted.")


def test_sending_again_warns_of_a_second_sms_and_of_a_member_who_left(api, people, developer):
    path = f"/messages/{api.publish()['id']}"
    work()
    api.patch(f"/api/channels/{people['channels'][0]['id']}", {"members": ["lamarr@example.com"]})
    page = see(developer, path)
    assert page.text.count("Its recipient has left the channel.") == 1
    assert page.text.count("Twilio bills it again") == 2
    assert "The mail server took it" in page.text
    assert "lamarr" not in page.html


def test_a_deferred_delivery_links_to_the_one_that_holds_it_up(api, receiver, developer):
    api.endpoint(receiver(410).url)
    first, second = api.publish_many([1, 2], session_id="order-1")
    work()
    assert path_of(first) in see(developer, path_of(second)).links.values()
    assert see(developer, "/deliveries", behind=first["deliveries"][0]).column("Delivery") == second["deliveries"]
