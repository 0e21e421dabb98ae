import pytest

from capture.core.models import Project
from messages_app.models import EventType
from tests.support.api import Api
from tests.support.screens import export, see, submit
from tests.support.working import work


@pytest.fixture
def support(logged_in, user_with):
    return logged_in(user_with("viewer"))


@pytest.fixture
def elsewhere(operator, live):
    """The API of another project's live environment."""
    project = Project.objects.create(name="Platform", slug="platform", plan=live.project.plan)
    return Api(operator, project.environments.get(name="live"))


@pytest.fixture
def one_of_each(api, receiver):
    """A message in each status, whose event type is that status."""
    good, bad = receiver().url, receiver(500).url
    api.endpoint(good, event_types=["succeeded"])
    api.endpoint(bad, event_types=["retrying"], retry_delays=[600])
    api.endpoint(bad, event_types=["failed", "skipped"], retry_delays=[])
    api.endpoint(good, event_types=["pending"], paused=True)
    api.endpoint({"kind": "webhook", "url": good, "filter": "false"}, event_types=["cancelled"])
    statuses = ("succeeded", "retrying", "failed", "skipped", "pending", "cancelled", "no_endpoint")
    messages = {status: api.publish(event_type=status) for status in statuses}
    work()
    api.act("skip", messages["skipped"])
    return messages


def test_every_status_shows_under_all_and_explains_itself(support, one_of_each):
    page = see(support, "/messages")
    assert page.column("Event type") == list(reversed(one_of_each))
    for row in page.rows:
        assert row["Status"].lower().replace(" ", "_") == row["Event type"]
        assert page.facts[row["Status"]].endswith(".")


def test_each_tab_holds_its_own_status(support, one_of_each):
    tabs = see(support, "/messages").links
    for tab in ("Succeeded", "Pending", "Retrying", "Failed", "Skipped", "Cancelled", "No endpoint"):
        assert see(support, f"/messages{tabs[tab]}").column("Status") == [tab]


def test_after_a_day_only_what_is_unresolved_stays_in_the_figures(support, one_of_each, later):
    unresolved = {"Retrying now": "1", "Failed, unresolved": "1"}
    assert see(support, "/messages").tiles == {"Published, 24 h": "7", "Success rate, 24 h": "33.3%"} | unresolved
    later(hours=25)
    assert see(support, "/messages").tiles == {"Published, 24 h": "0", "Success rate, 24 h": "—"} | unresolved


def test_each_reader_sees_the_status_and_figures_of_their_own_endpoint(api, receiver, logged_in, user_with, support):
    good = api.endpoint(receiver().url, name="Ledger", event_types=["invoice.*"])
    bad = api.endpoint(receiver(500).url, name="Warehouse", event_types=["invoice.*"], retry_delays=[])
    api.publish(event_type="unheard.of")
    message = api.publish()
    work()
    lucky, unlucky = (logged_in(user_with("reader", endpoint)) for endpoint in (good, bad))
    for client, statuses, figures in [
        (lucky, ["Succeeded"], ["1", "100%", "0", "0"]),
        (unlucky, ["Failed"], ["1", "0%", "0", "1"]),
        (support, ["Failed", "No endpoint"], ["2", "0%", "0", "1"]),
    ]:
        page = see(client, "/messages")
        assert (page.column("Status"), list(page.tiles.values())) == (statuses, figures)
    assert see(lucky, "/messages", status="failed").rows == []
    assert [row["status"] for row in export(lucky, "/messages.csv")] == ["succeeded"]
    assert "Warehouse" not in see(lucky, f"/messages/{message['id']}").html


def test_a_reader_is_offered_no_event_type_of_other_endpoints(api, live, receiver, logged_in, user_with, support):
    own = api.endpoint(receiver().url, event_types=["invoice.paid"])
    api.endpoint(receiver().url, event_types=["merger.planned"])
    api.publish(event_type="merger.signed")
    EventType.objects.create(project=live.project, name="merger.announced", example_payload="{}")
    html = see(logged_in(user_with("reader", own)), "/messages").html
    assert '<option value="invoice.paid">' in html
    assert "merger" not in html
    assert see(support, "/messages").html.count('<option value="merger.') == 3


def test_one_box_finds_an_id_an_event_type_a_customer_or_a_key(api, support):
    body = {"event_type": "order.shipped", "payload": 1, "customer_id": "Acme Ltd"}
    wanted = api.post("/api/messages", body, headers={"Idempotency-Key": "key-7"})["id"]
    api.publish(customer_id="other")
    for text in (wanted, wanted.upper(), "order.shipped", "Acme Ltd", "key-7"):
        assert see(support, "/messages", q=f" \t{text}\N{NO-BREAK SPACE}\n").column("Message") == [wanted]
    assert "No message in Default · live matches" in see(support, "/messages", q="nothing").text


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/messages", {}),
        ("/messages", {"status": "no_endpoint"}),
        ("/deliveries", {}),
        ("/endpoints", {"q": "Payroll"}),
    ],
)
def test_an_empty_list_says_when_roles_may_hide_a_match(api, receiver, support, logged_in, user_with, path, query):
    reader = logged_in(user_with("reader", api.endpoint(receiver().url)))
    note = "You see only the endpoints on which you have a role."
    assert note in see(reader, path, **query).text
    assert note not in see(support, path, **query).text


def test_filters_narrow_together_and_survive_a_change_of_tab(api, support, later):
    api.publish(event_type="a", customer_id="acme")
    later(days=2)
    wanted = api.publish(event_type="a", customer_id="acme")["id"]
    api.publish(event_type="b", customer_id="acme")
    api.publish(event_type="a", customer_id="other")
    page = see(support, "/messages", event_type="a", customer_id="acme", range="24h")
    assert page.column("Message") == see(support, f"/messages{page.links['No endpoint']}").column("Message") == [wanted]
    assert len(see(support, "/messages", event_type="a", customer_id="acme", range="7d").rows) == 2


def test_all_projects_shows_what_is_live_and_the_switch_is_remembered(api, elsewhere, operator, live, logged_in):
    api.publish(event_type="here")
    elsewhere.publish(event_type="there")
    Api(operator, live.project.environments.get(name="test")).publish(event_type="trial")
    client = logged_in(operator)
    assert see(client, "/messages").column("Project") == ["Platform", "Default"]
    assert see(client, "/messages", project="platform").column("Event type") == ["there"]
    see(client, "/messages", scope="platform/live")
    assert len(see(client, "/messages").rows) == 2
    page = see(client, "/messages", range="7d").press("Switch", scope="default/test")
    assert page.chips == ["Time: Last 7 days"]
    assert page.column("Event type") == see(client, "/messages").column("Event type") == ["trial"]
    assert "--project default --environment test" in page.text
    assert "curl http://testserver/api/messages" in page.text


def test_a_project_without_a_role_is_neither_offered_nor_shown(elsewhere, support):
    message = elsewhere.publish()
    page = see(support, "/messages", scope="all")
    assert (page.rows, page.choices("scope")) == ([], ["All projects", "Default · live", "Default · test"])
    assert see(support, "/messages", scope="all", project="platform").rows == []
    assert "Platform" not in see(support, "/messages", q=message["id"]).text
    see(support, "/messages", 404, scope="platform/live")
    see(support, f"/messages/{message['id']}", 404)
    see(support, f"/messages/{message['id']}/payload", 404)


def test_a_pasted_id_from_another_environment_is_pointed_out(operator, live, support):
    message = Api(operator, live.project.environments.get(name="test")).publish()
    page = see(support, "/messages", q=message["id"])
    assert page.follow("in Default · test").column("Message") == [message["id"]]


def test_older_pages_keep_their_project_when_another_tab_switches(api, support):
    oldest, _ = api.publish_many([1, 2])
    older = see(support, "/messages", limit=1).links["Older"]
    see(support, "/messages").press("Switch", scope="default/test")
    assert see(support, f"/messages{older}").column("Message") == [oldest["id"]]


def test_a_test_goes_to_one_endpoint_with_the_example_payload(api, live, receiver, logged_in, user_with):
    chosen, other = receiver(), receiver()
    endpoint = api.endpoint(chosen.url, name="Ledger", event_types=["other"])
    api.endpoint(other.url)
    EventType.objects.create(project=live.project, name="invoice.paid", example_payload='{"invoice": 7}')
    client = logged_in(user_with("contributor", endpoint))
    for path in ("/messages", f"/endpoints/{endpoint['id']}"):
        page = see(client, path).follow("Send test")
        assert page.choices("endpoint") == ["Ledger"]
        assert '<option value="invoice.paid">' in page.html
        assert '{"invoice": 7}' in page.text

    assert "invoice.paid Pending Test" in page.press("Send", endpoint=endpoint["id"], event_type=" invoice.paid ").text
    work()
    assert (chosen.payloads, other.payloads) == ([{"invoice": 7}], [])


def test_a_refused_test_says_why_and_keeps_the_form(api, receiver, logged_in, operator, support, settings):
    endpoint, client = api.endpoint(receiver().url)["id"], logged_in(operator)
    api.endpoint(receiver().url, name="All staff")
    assert "Send test" not in see(support, "/messages").links
    assert see(client, "/messages/test").choices("endpoint") == ["Choose one", "All staff", "Billing"]
    submit(support, "/messages/test", 403, endpoint=endpoint, event_type="a")
    for event_type in ("", "capture.alert", "x" * 256, "a\0b"):
        page = submit(client, "/messages/test", endpoint=endpoint, event_type=event_type)
        assert "No test was sent. Event type:" in page.text
    settings.CAPTURE_MAX_TEST_SENDS = 1
    submit(client, "/messages/test", endpoint=endpoint, event_type="a")
    page = submit(client, "/messages/test", endpoint=endpoint, event_type="a")
    assert "No test was sent." in page.text
    for html in (page.html, see(client, page.url).html):
        assert f'<option value="{endpoint}" selected>' in html
        assert 'name="event_type" value="a"' in html
    assert len(api.ids("/api/messages")) == 1
