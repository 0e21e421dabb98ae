import re

import pytest
from standardwebhooks import Webhook

from capture.core.models import AuditEntry, User
from deliveries.models import Endpoint
from tests.support.access import set_role
from tests.support.admin import act, save, url
from tests.support.working import work

ENDPOINTS = "/admin/deliveries/endpoint/"


@pytest.fixture
def admin(logged_in, operator):
    return logged_in(operator)


def endpoint_form(live, url, **fields):
    return {
        "environment": live.pk,
        "name": "Billing",
        "event_types": "invoice.*, order.paid",
        "timeout_seconds": 15,
        "max_in_flight": 32,
        "channels-TOTAL_FORMS": 1,
        "channels-INITIAL_FORMS": 0,
        "channels-0-kind": "webhook",
        "channels-0-url": url,
    } | fields


def press(client, changelist, action, pk):
    return client.post(changelist, {"action": action, "_selected_action": pk, "from_button": ""}, follow=True)


def test_one_form_makes_a_webhook_endpoint_that_delivers(admin, api, live, receiver):
    hook = receiver()
    form = endpoint_form(live, hook.url, **{"channels-0-headers": "\ufeffX-Key:\xa0k-1\r\n\r\nX-Team:billing"})
    assert admin.post(f"{ENDPOINTS}add/", form).status_code == 302
    api.publish({"n": 1})
    work()
    [request] = hook.received
    secret = press(admin, ENDPOINTS, "reveal_secret", Endpoint.objects.get().pk).context["secret"]
    assert Webhook(secret).verify(request.body, request.headers) == {"n": 1}
    assert (request.headers["x-key"], request.headers["x-team"]) == ("k-1", "billing")
    assert list(AuditEntry.objects.order_by("pk").values_list("action", flat=True)) == [
        "create_endpoint",
        "create_channel",
        "reveal_secret",
    ]


@pytest.mark.parametrize(
    ("typed", "stored"), [("", None), ("none", []), ("5, 300", [5, 300]), ("[5,0.5]", [5, 0.5]), (" 5 60 ", [5, 60])]
)
def test_retry_delays_as_people_type_them(admin, live, typed, stored):
    admin.post(f"{ENDPOINTS}add/", endpoint_form(live, "https://example.com", retry_delays=typed))
    assert Endpoint.objects.get().retry_delays == stored


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("order.paid order.sent", ["order.paid", "order.sent"]),
        ('["a.*", "b"]', ["a.*", "b"]),
        ("['a.*', 'b']", ["a.*", "b"]),
        ("a.b; `c.d` \u201ce.f\u201d", ["a.b", "c.d", "e.f"]),
        ("- a.b \u2022 c.d\u200b\uff0c\ufeffe", ["a.b", "c.d", "e"]),
        ('["caf\\u00e9.opened", "a;b", "\'c\'", "-"]', ["café.opened", "a;b", "'c'", "-"]),
        ('"Order paid", it\'s,\r\n"a \\"b\\", c"', ["Order paid", "it's", 'a "b", c']),
    ],
)
def test_event_types_as_people_type_them_survive_the_next_save(admin, live, typed, stored):
    admin.post(f"{ENDPOINTS}add/", endpoint_form(live, "https://example.com", event_types=typed))
    save(admin, f"{ENDPOINTS}{Endpoint.objects.get().pk}/change/", {"name": "Renamed"})
    assert Endpoint.objects.get().event_types == stored


def test_an_endpoint_that_was_stored_with_no_event_types_can_be_renamed(admin, api):
    endpoint = api.endpoint("https://example.com")
    Endpoint.objects.update(event_types=[])
    save(admin, f"{ENDPOINTS}{endpoint['id']}/change/", {"name": "Renamed"})
    assert Endpoint.objects.values_list("name", "event_types").get() == ("Renamed", [])


def test_history_and_the_audit_search_find_what_the_api_did_under_any_name(admin, api, logged_in, user_with):
    endpoint = api.endpoint("https://example.com", name="First name")
    api.patch(f"/api/endpoints/{endpoint['id']}", {"name": "Second name"})
    api.patch(f"/api/channels/{endpoint['channels'][0]['id']}", {"filter": "payload.private"})
    api.endpoint("https://example.com", name="Other")
    done = ["change_channel", "change_endpoint", "create_channel", "create_endpoint"]
    for name in ("First name", "Second name"):
        found = admin.get(url("auditentry"), {"q": name}).context["cl"].result_list
        assert [entry.action for entry in found] == done
    history = f"{ENDPOINTS}{endpoint['id']}/history/"
    assert [entry.action for entry in admin.get(history).context["page"].rows] == done
    assert "payload.private" in admin.get(history).text
    for_reader = logged_in(user_with("reader", endpoint, is_staff=True)).get(history).text
    assert ("change_channel" in for_reader, "payload.private" in for_reader) == (True, False)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"channels-0-url": ""}, "is required"),
        ({"channels-0-url": "example.com"}, "starts with https://"),
        ({"channels-0-headers": "no colon"}, "Line 1"),
        ({"channels-0-headers": 'X-A: 1\r\n{"X-B": "2"}'}, "Line 2 is not"),
        ({"channels-0-headers": "X-A: 1\r\nx-a: 2"}, "Line 2 repeats"),
        ({"retry_delays": "5, 300, 1,800"}, "1,800 could be one delay or two"),
        ({"event_types": "* a.b * c.d"}, "one event type or several"),
        ({"event_types": "Order paid, Order sent"}, "one event type or several"),
        ({"event_types": '"a.b, c.d'}, "not closed"),
        ({"retry_delays": "soon"}, "Enter seconds"),
        ({"retry_delays": "nan"}, "Use 0 to"),
        ({"event_types": "in*ce"}, "would never match"),
    ],
)
def test_a_bad_form_stores_nothing(admin, live, fields, complaint):
    response = admin.post(f"{ENDPOINTS}add/", endpoint_form(live, "https://example.com", **fields))
    assert complaint in response.text
    assert not Endpoint.objects.exists()


def test_a_channels_secrets_are_write_only(admin, api, receiver):
    hook = receiver()
    endpoint = api.endpoint({"kind": "webhook", "url": f"{hook.url}/s3cret", "headers": {"X-Key": "k-123"}})
    page = f"/admin/deliveries/channel/{endpoint['channels'][0]['id']}/change/"
    html = admin.get(page).text
    assert "127.0.0.1" in html
    assert "s3cret" not in html
    assert "k-123" not in html
    assert admin.post(page, {"name": "Renamed"}).status_code == 302
    api.publish()
    work()
    assert [(request.path, request.headers["x-key"]) for request in hook.received] == [("/hook/s3cret", "k-123")]


def test_deleting_says_what_it_cancels_and_keeps_history(admin, api):
    endpoint = api.endpoint("https://example.com", paused=True)
    first, _ = api.publish_many([1, 2], session_id="s")
    page = f"{ENDPOINTS}{endpoint['id']}/delete/"
    assert "2 waiting deliveries" in admin.get(page).text
    admin.post(page, {"post": "yes"})
    assert api.status(first) == "cancelled"
    assert admin.get(f"/admin/deliveries/delivery/{first['deliveries'][0]}/change/").status_code == 200


def test_history_shows_attempts_and_offers_retry(admin, api, receiver):
    api.endpoint(receiver(500).url, retry_delays=[])
    message = api.publish({"text": "<b>"})
    work()
    [delivery_id] = message["deliveries"]
    assert "&lt;b&gt;" in admin.get(f"/admin/messages_app/message/{message['id']}/change/").text
    assert "HTTP 500" in admin.get(f"/admin/deliveries/delivery/{delivery_id}/change/").text
    assert "1 queued again" in press(admin, "/admin/deliveries/delivery/", "retry", delivery_id).text
    assert "is not failed" in press(admin, "/admin/deliveries/delivery/", "retry", delivery_id).text
    assert api.status(message) == "pending"


def test_history_lists_page_by_cursor(admin, api):
    api.endpoint("https://example.com")
    api.publish_many(range(60))
    for changelist in ("/admin/deliveries/delivery/", "/admin/messages_app/message/"):
        first = admin.get(changelist, {"status": "pending"}).context["cl"]
        second = admin.get(changelist + first.older_link).context["cl"]
        assert (len(first.result_list), len(second.result_list), second.older_link) == (50, 10, None)


@pytest.mark.parametrize(("action", "said"), [("pause", "paused"), ("resume", "no longer"), ("enable", "enabled")])
def test_an_action_on_many_gets_one_message(admin, api, action, said):
    act(admin, "endpoint", action, *(api.endpoint("https://example.com")["id"] for _ in range(3)))
    [message] = admin.get(ENDPOINTS).context["messages"]
    assert str(message).startswith(f"each of 3 endpoints is {said}")


def test_the_list_of_channels_tells_endpoints_of_one_name_apart(admin, api, live):
    api.endpoint("https://example.com", name="Billing")
    assert f"Billing ({live})" in admin.get(url("channel")).text.partition('id="result_list"')[2].split("</table>")[0]


def test_roles_are_listed_by_name(admin, api):
    endpoint = Endpoint.objects.get(pk=api.endpoint("https://example.com")["id"])
    for name in ("cy", "ada", "Bob"):
        set_role(User.objects.create(username=name), endpoint, "reader")
    assert re.findall(r">User (\w+):<", admin.get(url("endpoint", "change", endpoint.pk)).text) == ["ada", "Bob", "cy"]
