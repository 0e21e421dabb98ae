"""Configuration from a script."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from django.db import connection

from capture.core.actors import Actor, Customer
from capture.core.models import Environment
from deliveries.endpoints.channels import save_channel
from deliveries.models import Channel, Endpoint
from deliveries.models.endpoints import new_secret
from deliveries.transports.kinds import KINDS
from messages_app.models import Source
from tests.access.conftest import SMTP
from tests.support import providers, sms_provider
from tests.support.admin import url
from tests.support.api import Api, error_of

HOOK = {"kind": "webhook", "name": "main", "url": "https://example.com/hook"}
MAIL = {"kind": "mail", "name": "mail", "connection": "relay", "members": ["Ada <Ada@Example.COM>", "bo@example.com"]}
RELAY = {"name": "Relay", **SMTP}
PLAIN = {
    "endpoints": {"name": "Billing", "channels": [HOOK, MAIL]},
    "connections": RELAY,
    "sources": {"name": "Builds", "provider": "generic", "secret": "s" * 32},
}
AUTHORITY = trustme.CA()
LOGINS = {
    "oauth2": {"token_url": "https://example.com/token", "client_id": "capture", "client_secret": "s", "scope": "a b"},
    "client_certificate": AUTHORITY.issue_cert("example.org").private_key_and_cert_chain_pem.bytes().decode(),
    "ca_certificate": AUTHORITY.cert_pem.bytes().decode().replace("\n", "\r\n"),
}
# Many of these are stored in another spelling.
EXTRAS = {
    "endpoints": {
        "event_types": [" invoice.* "],
        "customer_id": "acme",
        "secret": f" {new_secret()}\n",
        "retry_delays": [1, 2.5],
        "timeout_seconds": 5,
        "max_in_flight": 3,
        "rate_per_second": 10,
        "record_error_detail": True,
        "channels": [
            HOOK
            | LOGINS
            | {"headers": {"X-B": " 2 ", "X-A": "1"}, "filter": "payload.a", "template": "{{ payload }}\r\n"},
            MAIL | {"throttle": {"max": 1, "per_seconds": 60, "key": ""}, "from_name": " Ada ", "unsubscribe": True},
        ],
    },
    "connections": {"username": " me ", "password": " p ", "imap_host": "IMAP.Example.com", "max_in_flight": 2},
    "sources": {"kind": "reporter", "default_event_type": "build.done"},
}
each_sort = pytest.mark.parametrize("sort", PLAIN)


def put(api, body, expect=200, sort="endpoints", key="billing"):
    return api.request("PUT", f"/api/{sort}/by-key/{key}", body, expect=expect).json()


def with_channels(*channels, **fields):
    return {"name": "Billing", "channels": channels, **fields}


def writes_of(request):
    statements = []
    with connection.execute_wrapper(lambda execute, sql, *rest: statements.append(sql) or execute(sql, *rest)):
        request()
    assert statements
    return [sql for sql in statements if sql.lstrip().startswith(("INSERT", "UPDATE", "DELETE"))]


@pytest.fixture
def relay(api):
    return put(api, RELAY, 201, "connections", "relay")


@each_sort
def test_the_same_declaration_again_writes_nothing(api, relay, sort):
    body = PLAIN[sort] | EXTRAS[sort]
    made = put(api, body, 201, sort)
    assert writes_of(lambda: put(api, body, 200, sort)) == []
    made.pop("secret", None)
    assert put(api, body, 200, sort) == made == api.get(f"/api/{sort}/by-key/billing")


@pytest.mark.parametrize("kind", KINDS)
def test_a_repeat_writes_nothing_for_any_kind(api, relay, receiver, kind):
    texts = sms_provider.twilio_settings(receiver()) | {"default_region": "us"}
    put(api, texts, 201, "connections", "texts")
    shared = {"mail": MAIL, "sms": {"kind": "sms", "connection": "texts", "members": ["(202) 555-0143"]}}
    own = {"kind": kind, "url": " HTTPS://Example.com/topic ", **providers.SETTINGS.get(kind, {})}
    put(api, body := with_channels(shared.get(kind, own)), 201)
    assert writes_of(lambda: (put(api, body), put(api, texts, 200, "connections", "texts"))) == []


def test_a_run_undoes_a_customers_url_and_keeps_the_channel(api):
    [channel] = put(api, body := with_channels(HOOK, customer_id="acme", disabled=False), 201)["channels"]
    customer = Actor(customer=Customer(api.environment.pk, "acme"))
    save_channel(customer, Channel.objects.get(), {"url": "https://example.org/theirs"})
    assert put(api, body)["channels"] == [channel]
    assert not Channel.objects.get().connection.set_by_customer


@each_sort
def test_a_field_that_is_dropped_goes_back_to_its_default(api, relay, sort):
    def stored(answer):
        if sort == "endpoints":
            channels = Endpoint.objects.get(pk=answer["id"]).active_channels
            answer["channels"] = [
                (c.config.settings, c.option_values, c.filter, c.template, c.throttle) for c in channels
            ]
        return {name: answer[name] for name in answer.keys() - {"id", "key", "url", "secret", "created_at"}}

    put(api, PLAIN[sort] | EXTRAS[sort], 201, sort)
    assert stored(put(api, PLAIN[sort], 200, sort)) == stored(put(api, PLAIN[sort], 201, sort, "fresh"))


@each_sort
def test_a_key_is_one_environments_and_is_freed_by_deletion(api, relay, operator, logged_in, sort):
    first = put(api, PLAIN[sort], 201, sort)
    page = logged_in(operator).get(f"{url(sort[:-1])}{first['id']}/change/")
    assert '<div class="readonly">billing</div>' in page.text
    elsewhere = Api(operator, Environment.objects.get(name="test"))
    elsewhere.get(f"/api/{sort}/by-key/billing", 404)
    put(elsewhere, RELAY, 201, "connections", "relay")
    put(elsewhere, PLAIN[sort], 201, sort)
    api.delete(f"/api/{sort}/by-key/billing")
    api.delete(f"/api/{sort}/by-key/billing", 404)
    assert put(api, PLAIN[sort], 201, sort)["id"] != first["id"]


def test_a_run_leaves_a_pause_and_a_rotated_secret_alone(api):
    path = f"/api/endpoints/{put(api, with_channels(HOOK), 201)['id']}"
    api.patch(path, {"paused": True})
    secret = api.post(f"{path}/rotate-secret", expect=200)
    assert put(api, with_channels(HOOK, timeout_seconds=9))["paused"]
    assert api.get(f"{path}/secret") == secret
    assert not put(api, with_channels(HOOK, paused=False))["paused"]


@pytest.mark.parametrize(("sort", "model"), [("endpoints", Endpoint), ("sources", Source)])
def test_another_secret_is_a_rotation_that_the_next_run_does_not_cut_short(api, relay, sort, model):
    old, new = new_secret(), new_secret()
    put(api, PLAIN[sort] | {"secret": old}, 201, sort)
    for _ in range(2):
        put(api, PLAIN[sort] | {"secret": new}, 200, sort)
        assert model.objects.get().working_secrets == [new, old]


@pytest.mark.parametrize(
    ("sort", "model", "how"),
    [
        *(("endpoints", Endpoint, how) for how in ("rotate", "rotate and end")),
        *(("sources", Source, how) for how in ("rotate", "rotate and end", "patch")),
    ],
)
def test_a_run_does_not_bring_back_a_replaced_secret(api, relay, sort, model, how):
    leaked = new_secret()
    path = f"/api/{sort}/{put(api, PLAIN[sort] | {'secret': leaked}, 201, sort)['id']}"
    for new in new_secret(), new_secret():
        if how == "patch":
            api.patch(path, {"secret": new})
        else:
            api.post(f"{path}/rotate-secret", {"secret": new}, expect=200)
        if how == "rotate and end":
            api.post(f"{path}/end-old-secrets", expect=200)
        refusal = put(api, PLAIN[sort] | {"secret": leaked, "name": "Renamed"}, 409, sort)
        assert refusal["errors"][0]["code"] == "secret_replaced"
        stored = model.objects.get()
        assert (stored.secret, stored.name) == (new, PLAIN[sort]["name"])
        assert (leaked in str(stored.replaced_secrets)) == (how == "rotate")
        put(api, PLAIN[sort] | {"secret": new}, 200, sort)

    api.post(f"{path}/rotate-secret", {"secret": leaked}, expect=200)
    put(api, PLAIN[sort] | {"secret": leaked}, 200, sort)


def test_channels_are_matched_by_name(api):
    main, _ = put(api, with_channels(HOOK, HOOK | {"name": "old"}), 201)["channels"]
    api.post(f"/api/endpoints/{main['endpoint']}/channels", HOOK, expect=201)
    message = api.publish()
    unnamed = {"kind": "webhook", "url": "https://example.com"}
    body = with_channels(unnamed, HOOK | {"url": "https://example.org"})
    kept, added = put(api, body)["channels"]
    assert (kept["id"], kept["host"], added["name"]) == (main["id"], "example.org", "Webhook")
    assert put(api, body)["channels"] == [kept, added]
    statuses = [api.get(f"/api/deliveries/{each}")["status"] for each in message["deliveries"]]
    assert sorted(statuses) == ["cancelled", "cancelled", "pending"]


@pytest.mark.parametrize(
    ("channels", "attr"),
    [
        ([], "channels.non_field_errors"),
        ([HOOK, HOOK | {"name": " main "}], "channels.1.name"),
        ([HOOK | {"name": ""}, HOOK | {"name": "Webhook"}], "channels.1.name"),
        ([HOOK | {"kind": "slack"}], "channels.0.kind"),
        ([{"kind": "webhook", "name": "main"}], "channels.0.url"),
        ([HOOK | {"name": "new"}, MAIL | {"connection": "other"}], "channels.1.connection"),
        ([MAIL | {"connection": None}], "channels.0.connection"),
        ([MAIL | {"members": None}], "channels.0.members"),
    ],
)
def test_a_refused_declaration_changes_nothing(api, relay, channels, attr):
    put(api, PLAIN["endpoints"], 201)
    message = api.publish()

    def state():
        return [api.get(path) for path in ("/api/endpoints", "/api/audit", f"/api/messages/{message['id']}")]

    before = state()
    assert error_of(put(api, with_channels(*channels, name="Renamed"), 400))["attr"] == attr
    assert state() == before


@pytest.mark.parametrize(
    ("typed", "key"),
    [("team/billing.v2", None), ("secret", None), ("a/roles/b", None), ("a%2Fb", "a/b"), ("caf%C3%A9%0D", "café")],
)
def test_keys_as_people_write_them(api, typed, key):
    assert put(api, with_channels(HOOK), 201, key=typed)["key"] == (key or typed)


@pytest.mark.parametrize("typed", ["team/", "/billing", "%20", "a%09b", pytest.param("k" * 256, id="long")])
def test_a_key_that_is_a_slip_is_refused(api, typed):
    assert error_of(put(api, with_channels(HOOK), 400, key=typed))["attr"] == "key"


@pytest.mark.django_db(transaction=True)
def test_first_declarations_at_once_make_one_endpoint(operator, live):
    scripts, together = [Api(operator, live) for _ in range(4)], threading.Barrier(4)

    def run(api):
        together.wait(10)
        try:
            return api.request("PUT", "/api/endpoints/by-key/billing", with_channels(HOOK)).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(run, scripts)) == [200, 200, 200, 201]
    assert (Endpoint.objects.count(), Channel.objects.count()) == (1, 1)


@each_sort
def test_a_script_takes_over_what_was_made_without_a_key(api, relay, sort):
    first, second = (f"/api/{sort}/{api.post(f'/api/{sort}', PLAIN[sort], expect=201)['id']}" for _ in range(2))
    adopted = api.patch(first, {"key": " billing "})
    assert put(api, PLAIN[sort], 200, sort) == adopted == api.patch(first, {"key": "billing"})
    for slip in ("billing", "team/", ""):
        assert error_of(api.patch(second, {"key": slip}, expect=400))["attr"] == "key"
    api.patch(first, {"key": None})
    assert api.patch(second, {"key": "billing"})["key"] == "billing"


def test_a_script_does_not_bring_an_erased_member_back(api, relay):
    def members_after(channel):
        [saved] = put(api, with_channels(channel))["channels"]
        return saved["id"], saved["members"]

    put(api, with_channels(MAIL), 201)
    api.post("/api/erasures", {"recipient": "ada@example.com"})
    assert members_after(MAIL | {"name": "renamed"})[1] == ["b***@example.com"]
    channel, members = members_after(MAIL)
    assert members == ["b***@example.com"]
    api.patch(f"/api/channels/{channel}", {"members": [*members, "ada@example.com"]})
    assert len(members_after(MAIL)[1]) == 2
