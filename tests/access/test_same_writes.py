"""Each write, through the API and through the admin, stores, refuses and audits the same."""

import re
from types import SimpleNamespace

import pytest
from django.db import transaction

from capture.core.models import AuditEntry
from deliveries.models import Channel, Connection, Endpoint, EndpointUserRole, Member
from messages_app.models import Source
from tests.support.admin import Page, act, url
from tests.support.api import Api

SMTP = {"kind": "smtp", "name": "Mail", "host": "127.0.0.1", "port": 25, "from_address": "a@example.com"}
LOGIN = {"username": "user", "password": "old"}
HOOK = {"kind": "webhook", "url": "https://example.com/a"}
SOURCE = {"name": "CI", "provider": "generic"}


@pytest.fixture
def made(api, user_with):
    connection = api.post("/api/connections", SMTP | LOGIN, expect=201)["id"]
    mail = {"kind": "mail", "connection": connection, "members": ["ada@example.com"]}
    endpoint = api.endpoint(HOOK | {"headers": {"X-Key": "k"}}, mail, customer_id="c1")
    hook, mail = sorted(endpoint["channels"], key=lambda channel: channel["kind"], reverse=True)
    source = api.post("/api/sources", SOURCE | {"secret": "first"}, expect=201)["id"]
    api.post(f"/api/endpoints/{endpoint['id']}/rotate-secret", expect=200)
    return SimpleNamespace(
        environment=api.environment.pk,
        endpoint=endpoint["id"],
        hook=hook["id"],
        mail=mail["id"],
        connection=connection,
        source=source,
        reader=user_with("reader", endpoint),
        newcomer=user_with(),
    )


def form(name, pk, values):
    path = url(name, "change", pk) if pk else url(name, "add")

    def submit(client):
        page = client.get(path)
        return client.post(path, (Page(page).values if page.status_code == 200 else {}) | values)

    return submit


def change(name, pk, body, typed=None):
    return ("PATCH", f"/api/{name}s/{pk}", body), form(name, pk, body if typed is None else typed)


def create(m, name, body, typed=None):
    return ("POST", f"/api/{name}s", body), form(name, None, {"environment": m.environment} | (typed or body))


def new_endpoint(m, channel, **fields):
    typed = {f"channels-0-{name}": value for name, value in channel.items()}
    return create(m, "endpoint", {"name": "New", "channels": [channel]} | fields, {"name": "New"} | fields | typed)


def new_channel(m, body):
    return ("POST", f"/api/endpoints/{m.endpoint}/channels", body), form(
        "channel", None, body | {"endpoint": m.endpoint}
    )


def delete(name, pk):
    return ("DELETE", f"/api/{name}s/{pk}"), lambda client: client.post(url(name, "delete", pk), {"post": "yes"})


def button(m, action, request=None):
    route = ("POST", f"/api/endpoints/{m.endpoint}/{action.replace('_', '-')}")
    return request or route, lambda client: act(client, "endpoint", action, m.endpoint)


def role(m, user, wanted, typed):
    path = f"/api/endpoints/{m.endpoint}/roles/{user.username}"
    return ("PUT", path, {"role": wanted}) if wanted else ("DELETE", path), form("endpoint", m.endpoint, typed)


ALLOWED = {
    "create an endpoint": lambda m: new_endpoint(m, HOOK, timeout_seconds=5),
    "rename it": lambda m: change("endpoint", m.endpoint, {"name": "Renamed", "max_in_flight": 3}),
    "give it every customer": lambda m: change("endpoint", m.endpoint, {"customer_id": None}, {"customer_id": ""}),
    "pause it": lambda m: button(m, "pause", ("PATCH", f"/api/endpoints/{m.endpoint}", {"paused": True})),
    "rotate its secret": lambda m: button(m, "rotate_secret"),
    "end its old secrets": lambda m: button(m, "end_old_secrets"),
    "delete it": lambda m: delete("endpoint", m.endpoint),
    "add a channel": lambda m: new_channel(m, {"kind": "slack", "url": "https://example.com/s"}),
    "filter it": lambda m: change("channel", m.hook, {"filter": "payload.a"}),
    "move it": lambda m: change("channel", m.hook, {"url": "https://example.com/b"}),
    "clear its headers": lambda m: change("channel", m.hook, {"headers": {}}, {"clear_secrets": "on"}),
    "replace a member": lambda m: change(
        "channel", m.mail, {"members": ["bo@b.org"]}, {"add_members": "bo@b.org", "remove_members": "ada@example.com"}
    ),
    "delete a channel": lambda m: delete("channel", m.mail),
    "create a connection": lambda m: create(m, "connection", SMTP | LOGIN | {"max_in_flight": 2}),
    "change its password": lambda m: change("connection", m.connection, {"password": "new", "port": 26}),
    "delete a connection": lambda m: delete("connection", m.connection),
    "create a source": lambda m: create(m, "source", SOURCE | {"secret": "s"}, SOURCE | {"new_secret": "s"}),
    "rename a source": lambda m: change("source", m.source, {"name": "Builds"}),
    "rotate a source's secret": lambda m: (
        ("POST", f"/api/sources/{m.source}/rotate-secret", {"secret": "second"}),
        form("source", m.source, {"new_secret": "second"}),
    ),
    "delete a source": lambda m: delete("source", m.source),
    "grant a role": lambda m: role(m, m.newcomer, "reader", {"add_user": m.newcomer.pk, "add_user_role": "reader"}),
    "change a role": lambda m: role(m, m.reader, "contributor", {f"role_user_{m.reader.pk}": "contributor"}),
    "revoke a role": lambda m: role(m, m.reader, None, {f"role_user_{m.reader.pk}": "none"}),
}
REFUSED = {
    "no event types": lambda m: change("endpoint", m.endpoint, {"event_types": []}, {"event_types": ""}),
    "a bad pattern": lambda m: change("endpoint", m.endpoint, {"event_types": ["in*ce"]}, {"event_types": "in*ce"}),
    "too long a timeout": lambda m: change("endpoint", m.endpoint, {"timeout_seconds": 10**6}),
    "a first channel with no scheme": lambda m: new_endpoint(m, HOOK | {"url": "example.com"}),
    "a mail channel with no connection": lambda m: new_channel(m, {"kind": "mail", "members": ["a@b.org"]}),
    "a broken filter": lambda m: change("channel", m.hook, {"filter": "1 +"}),
    "headers that would follow a move": lambda m: change("channel", m.hook, {"url": "https://example.org"}),
    "a bad member": lambda m: change("channel", m.mail, {"members": ["oops"]}, {"add_members": "oops"}),
    "a password that would follow a move": lambda m: change("connection", m.connection, {"host": "example.org"}),
    "a reserved event type": lambda m: change("source", m.source, {"default_event_type": "capture.x"}),
}


def stored():
    """With what is random or a time reduced to whether it is there."""
    tables = (Endpoint, Channel, Connection, Member, Source, EndpointUserRole)
    rows = [{**row, "id": None, "revision": None} for table in tables for row in table.objects.order_by("pk").values()]
    return anonymous(rows)


def anonymous(rows):
    return re.sub(r"(ep|ch|con|src)_\w{20,}|whsec_[^']+|datetime\.datetime\(.*?\)|\d{4}-\d\d-[^']+", "…", str(rows))


def outcome_of(write):
    """What it stored and audited, which is then undone."""
    with transaction.atomic():
        known = list(AuditEntry.objects.values_list("pk", flat=True))
        response = write()
        entries = AuditEntry.objects.exclude(pk__in=known).order_by("pk")
        audited = [(e.user, e.action, e.denied, e.changes, [s.kind for s in e.subjects.all()]) for e in entries]
        result = SimpleNamespace(response=response, stored=stored(), audited=audited)
        transaction.set_rollback(True)
    return result


def both(case, api, admin):
    request, submit = case
    return outcome_of(lambda: api.request(*request)), outcome_of(lambda: submit(admin))


@pytest.mark.parametrize("name", ALLOWED)
def test_what_is_allowed_is_stored_and_audited_alike(name, made, api, logged_in, operator):
    before = stored()
    by_api, by_admin = both(ALLOWED[name](made), api, logged_in(operator))
    assert by_api.response.status_code < 300, by_api.response.text
    assert by_admin.stored == by_api.stored != before
    assert anonymous(by_admin.audited) == anonymous(by_api.audited) != "[]"


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_refused_is_refused_in_the_same_words(name, made, api, logged_in, operator):
    by_api, by_admin = both(REFUSED[name](made), api, logged_in(operator))
    said = [text for errors in by_admin.response.context["errors"] for text in errors]
    assert said == [error["detail"] for error in by_api.response.json()["errors"]]
    assert (by_api.stored, by_admin.stored, by_api.audited, by_admin.audited) == (stored(), stored(), [], [])


# A form that is refused unread is a change, whatever was in it.
@pytest.mark.parametrize("name", [name for name in ALLOWED if not re.search("role|source's secret", name)])
def test_what_is_denied_is_audited_under_the_name_that_it_has_when_allowed(name, made, api, logged_in, user_with):
    viewer, case = user_with("viewer", is_staff=True), ALLOWED[name](made)
    allowed = outcome_of(lambda: api.request(*case[0])).audited[0][1]
    for outcome in both(case, Api(viewer, api.environment), logged_in(viewer)):
        assert (outcome.response.status_code, outcome.stored) == (403, stored())
        assert outcome.audited[-1][1:3] == (allowed, True)


def test_a_change_of_nothing_is_not_audited(made, api, logged_in, operator):
    names = ("endpoint", "channel", "channel", "connection", "source")
    for name, pk in zip(names, (made.endpoint, made.hook, made.mail, made.connection, made.source), strict=True):
        by_api, by_admin = both(change(name, pk, {}), api, logged_in(operator))
        assert (by_api.response.status_code, by_admin.response.status_code) == (200, 302)
        assert by_api.audited == by_admin.audited == []
