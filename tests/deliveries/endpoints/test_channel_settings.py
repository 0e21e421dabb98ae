"""Kinds whose channels have settings of their own. Only those on a loopback server are sent to."""

import pytest
from drf_spectacular.generators import SchemaGenerator

from deliveries.models import Channel
from tests.deliveries.admin.test_endpoints import ENDPOINTS, endpoint_form
from tests.support.admin import Page, save, url
from tests.support.providers import BOT_TOKEN, CHAT_ID, NTFY_TOKEN, ROUTING_KEY, SETTINGS

every_kind = pytest.mark.parametrize("kind", list(SETTINGS))
HERE = "https://pager.example.com"


def stored():
    return Channel.objects.get().connection.values


@pytest.mark.parametrize(
    ("kind", "name", "typed", "kept"),
    [
        ("telegram", "chat_id", -1001234567890, "-1001234567890"),
        ("telegram", "chat_id", 42, "42"),
        ("telegram", "chat_id", " \u22121001234567890\n", "-1001234567890"),
        ("telegram", "chat_id", "@boiler_room", "@boiler_room"),
        ("telegram", "chat_id", "boiler_room", "@boiler_room"),
        ("telegram", "chat_id", "https://t.me/boiler_room", "@boiler_room"),
        ("telegram", "thread_id", "7", 7),
        ("telegram", "bot_token", f" bot{BOT_TOKEN} ", BOT_TOKEN),
        ("telegram", "url", f"{HERE}/", HERE),
        ("telegram", "url", "", "https://api.telegram.org"),
        ("pagerduty", "url", f"{HERE}/", f"{HERE}/v2/enqueue"),
        ("pagerduty", "url", "", "https://events.pagerduty.com/v2/enqueue"),
        ("ntfy", "token", f"Bearer {NTFY_TOKEN}", NTFY_TOKEN),
    ],
)
def test_settings_as_people_paste_them(api, kind, name, typed, kept):
    api.endpoint({"kind": kind, "url": f"{HERE}/topic", **SETTINGS[kind], name: typed})
    assert stored()[name] == kept


@pytest.mark.parametrize(
    ("kind", "name", "typed", "words"),
    [
        *(("telegram", "chat_id", each, "@name") for each in ("-1.00123E+12", 1.5, "My group", "t.me/+AbCd", 0)),
        ("telegram", "chat_id", "", "required"),
        ("telegram", "thread_id", 0, "from 1"),
        ("telegram", "bot_token", "123:abc/../x", "BotFather"),
        ("telegram", "url", f"{HERE}/bot{BOT_TOKEN}/sendMessage", "only the server"),
        ("telegram", "url", f"{HERE}?a=b", "only the server"),
        ("telegram", "token", "abc", "no such setting"),
        ("pagerduty", "routing_key", "u+AnApiKeyOf20Letter", "32 letters"),
        ("pagerduty", "headers", {"A": "b"}, "no such setting"),
        ("ntfy", "url", "", "required"),
        ("ntfy", "url", HERE, "topic"),
        ("ntfy", "url", f"{HERE}/one,two", "topic"),
        ("ntfy", "token", "tk_é", "access token"),
    ],
)
def test_a_bad_setting_is_refused_by_name(api, kind, name, typed, words):
    channel = {"kind": kind, "url": f"{HERE}/topic", **SETTINGS[kind], name: typed}
    [error] = api.post("/api/endpoints", {"name": "x", "channels": [channel]}, expect=400)["errors"]
    assert error["attr"] == f"channels.0.{name}"
    assert words in error["detail"]


@every_kind
def test_a_secret_does_not_follow_a_changed_url(api, wire, kind):
    line, secret = wire(kind), next(iter(SETTINGS[kind]))
    assert {secret, "url"}.isdisjoint(api.get(line.path))
    for elsewhere in (f"{HERE}/topic", f"{line.server.origin}/other/topic", *[""] * (kind != "ntfy")):
        [error] = api.patch(line.path, {"url": elsewhere}, expect=400)["errors"]
        assert (error["attr"], "enter it again" in error["detail"]) == (secret, True)
    api.patch(line.path, {"url": f"{HERE}/topic", **SETTINGS[kind]})


def test_a_token_stays_for_another_topic_of_its_server(api, wire):
    line = wire("ntfy")
    api.patch(line.path, {"url": f"{line.server.origin}/private"})
    assert line.send()["status"] == "succeeded"


def test_another_chat_starts_afresh_and_needs_no_token(api, wire):
    line = wire("telegram", chat_id=42)
    line.send()
    assert "chat id" in api.get(line.path)["failing_because"]
    api.patch(line.path, {"chat_id": CHAT_ID})
    assert (api.get(line.path)["failing_since"], api.get(line.path)["chat_id"]) == (None, CHAT_ID)


def test_the_schema_says_what_a_name_means_for_each_kind():
    schemas = SchemaGenerator().get_schema(public=True)["components"]["schemas"]
    fields = schemas["ChannelRequest"]["properties"]
    assert "`ntfy`: Topic URL, required" in fields["url"]["description"]
    assert "`pagerduty`: Events URL, optional" in fields["url"]["description"]
    assert fields["chat_id"]["oneOf"] == [{"type": "string"}, {"type": "integer"}]
    assert {"url", "routing_key", "bot_token", "token"}.isdisjoint(schemas["Channel"]["properties"])


@every_kind
def test_a_new_endpoints_form_takes_the_kinds_own_url_and_shows_its_fault_there(logged_in, operator, live, kind):
    admin, own = logged_in(operator), f"channels-0-{kind}_url"
    typed = {f"channels-0-{name}": value for name, value in {"kind": kind, **SETTINGS[kind]}.items()}
    form = endpoint_form(live, f"{HERE}/left-behind", **typed)
    refused = admin.post(f"{ENDPOINTS}add/", form | {own: "nowhere"})
    assert list(refused.context["inline_admin_formsets"][0].formset.errors[0]) == [f"{kind}_url"]
    save(admin, f"{ENDPOINTS}add/", form | {own: f"{HERE}/own"})
    assert stored()["url"] == f"{HERE}/own"


def test_the_admin_goes_back_to_the_default_url_only_with_the_key(wire, logged_in, operator):
    admin, path = logged_in(operator), url("channel", "change", wire("pagerduty").channel["id"])
    page = admin.get(path)
    assert "Remove the events URL" in page.text
    assert "enter it again" in admin.post(path, Page(page).values | {"clear_secrets": "on"}).text
    save(admin, path, {"clear_secrets": "on", "routing_key": ROUTING_KEY})
    assert Channel.objects.get().host == "events.pagerduty.com"
    assert "clear_secrets" not in Page(admin.get(path)).names


@every_kind
def test_preview_shows_the_text_and_no_secret(wire, logged_in, operator, kind):
    line, admin = wire(kind), logged_in(operator)
    line.send({"oven": 3})
    path = url("channel", "change", line.channel["id"])
    page = admin.post(path, Page(admin.get(path)).values | {"template": "Oven {{ payload.oven }}", "_try": "1"})
    assert "Oven 3" in page.context["parts"].values()
    assert not any(secret in page.text for secret in (ROUTING_KEY, BOT_TOKEN, NTFY_TOKEN, "T0KEN-IN-PATH"))
