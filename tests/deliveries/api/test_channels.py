import pytest
from django.db import connection as database

from capture.core.models import AuditEntry, Environment
from deliveries.models import Connection
from tests.deliveries.conftest import ADDRESS
from tests.support.api import Api, error_of
from tests.support.sms_provider import twilio_settings
from tests.support.working import work

SMTP = {"name": "Mail", "kind": "smtp", "host": "127.0.0.1", "port": 587, "from_address": "capture@example.com"}
LOGIN = {"username": "the-user", "password": "the-password"}
TWILIO = {"name": "SMS", "kind": "twilio", "account_sid": "AC1", "auth_token": "t0ken", "from_number": "+12025550100"}


def create(api, settings):
    return f"/api/connections/{api.post('/api/connections', settings, expect=201)['id']}"


def test_a_connection_is_read_back_without_its_secrets(api):
    shown = api.get(create(api, SMTP | LOGIN))
    unset = dict.fromkeys(["max_in_flight", "rate_per_second", "failing_since", "failing_because", "advice"])
    unset |= dict.fromkeys(["oauth_token_url", "oauth_client_id", "oauth_scope", "imap_host"], "")
    unset |= dict.fromkeys(["imap_port", "reports_read_at", "reports_failing_because"])
    unset |= {"imap_security": "tls", "imap_folder": "INBOX"}
    assert shown == SMTP | {"id": shown["id"], "key": None, "security": "starttls"} | unset
    shown = api.get(create(api, TWILIO | {"from_number": "+1 (202) 555-0100", "default_region": "us"}))
    assert (shown["from_number"], shown["default_region"]) == ("+12025550100", "US")
    assert not shown.keys() & {"account_sid", "auth_token", "host"}


def test_developers_may_only_name_connections_and_others_not_even_that(api, api_as):
    api.endpoint("https://example.com")
    path, developer = create(api, SMTP), api_as("developer")
    assert developer.get("/api/connections")["results"] == [developer.get(path)]
    assert developer.get(path).keys() == {"id", "key", "name", "kind"}
    developer.post("/api/connections", SMTP, expect=403)
    developer.patch(path, {"name": "Mine"}, expect=403)
    developer.delete(path, expect=403)
    api_as("viewer").get("/api/connections", expect=403)
    api.get(f"/api/connections/{Connection.objects.get(kind='http').pk}", expect=404)


@pytest.mark.parametrize(
    ("settings", "field", "value"),
    [
        (SMTP, "kind", "http"),
        (SMTP, "host", ""),
        (SMTP, "host", "smtp.example.com:587"),
        (SMTP, "host", "smtp://example.com"),
        (SMTP, "port", 70_000),
        (SMTP, "port", None),
        (SMTP, "from_address", "nobody"),
        (SMTP, "from_address", "A\nBcc: e <a@example.com>"),
        (SMTP, "auth_token", "t0ken"),
        (SMTP | LOGIN, "password", ""),
        (TWILIO, "account_sid", "AC1/../AC2"),
        (TWILIO, "from_number", "202 555 0100"),
        (TWILIO, "base_url", "https://example.com/path"),
        (TWILIO, "base_url", "https://user:password@example.com"),
        (TWILIO, "default_region", "XX"),
    ],
)
def test_bad_settings_are_refused_by_name(api, settings, field, value):
    assert error_of(api.post("/api/connections", settings | {field: value}, expect=400))["attr"] == field


@pytest.mark.parametrize("value", ["a\0b", "a" * 30_000], ids=["NUL", "oversized"])
def test_nul_and_oversized_values_are_refused_everywhere(api, wire, value):
    for settings in (SMTP | LOGIN, TWILIO | {"base_url": "", "default_region": ""}):
        for field in settings:
            assert api.post("/api/connections", settings | {field: value}, expect=400)["errors"][0]["attr"] == field
    line = wire("mail")
    for field in ("name", "connection", "members", "filter", "template", "subject_template", "html_template"):
        change = {field: [value] if field == "members" else value}
        assert api.patch(line.path, change, expect=400)["errors"][0]["attr"].startswith(field)


@pytest.mark.parametrize(
    ("settings", "move", "secret"),
    [
        (SMTP | LOGIN, {"host": "other.example.com"}, "password"),
        (SMTP | LOGIN, {"port": 25}, "password"),
        (SMTP | LOGIN, {"security": "none"}, "password"),
        (TWILIO, {"base_url": "https://other.example.com"}, "auth_token"),
    ],
)
def test_secrets_do_not_follow_a_connection_elsewhere(api, settings, move, secret):
    path = create(api, settings)
    api.patch(path, {name: value for name, value in api.get(path).items() if name != "id"})
    assert error_of(api.patch(path, move, expect=400))["attr"] == secret
    api.patch(path, move | {secret: "another"})
    assert Connection.objects.get().secrets[secret] == "another"


def test_kinds_cannot_change(api, wire):
    line = wire("mail")
    assert error_of(api.patch(line.path, {"kind": "sms"}, expect=400))["attr"] == "kind"
    path = f"/api/connections/{line.channel['connection']}"
    assert error_of(api.patch(path, {"kind": "twilio"}, expect=400))["attr"] == "kind"


def test_a_channel_needs_a_fitting_connection_of_its_own_environment(api, operator):
    elsewhere = create(Api(operator, Environment.objects.get(name="test")), SMTP)
    deleted, twilio, smtp = create(api, SMTP), create(api, TWILIO), create(api, SMTP)
    api.delete(deleted)
    api.get(elsewhere, expect=404)
    api.endpoint("https://example.com")

    def refused(**channel):
        body = {"name": "A", "channels": [{"kind": "mail", "members": [ADDRESS], **channel}]}
        return error_of(api.post("/api/endpoints", body, expect=400))["attr"].removeprefix("channels.0.")

    for path in (elsewhere, deleted, twilio, Connection.objects.get(kind="http").pk):
        assert refused(connection=path.rpartition("/")[2]) == "connection"
    assert refused() == "connection"
    assert refused(connection=smtp.rpartition("/")[2], members=[" , "]) == "members"
    assert refused(connection=smtp.rpartition("/")[2], url="https://example.com") == "url"
    assert refused(kind="slack", url="https://example.com") == "members"


def test_members_are_masked_encrypted_and_only_for_editors(api, api_as, wire):
    line = wire("sms", connection={"default_region": "US"}, members=["(202) 555-0143; +1 202 555 0143"])
    assert api_as("developer").get(line.path)["members"] == ["+1*******143"]
    hidden = api_as("contributor", line.endpoint).get(line.path)
    assert (hidden["members"], hidden["connection"], hidden["template"]) == (None, None, None)
    api.patch(line.path, {"members": ["+1*******143", "202 555 0199"]})
    assert api.get(line.path)["members"] == ["+1*******143", "+1*******199"]
    with database.cursor() as cursor:
        cursor.execute("SELECT * FROM deliveries_member")
        stored = str([cursor.fetchall(), list(AuditEntry.objects.values())])
    assert "2025550" not in stored
    assert "555 0" not in stored


def test_a_mask_that_could_be_anyone_is_refused(api, wire):
    line = wire("mail", members=["ada@example.com", "alan@example.com"])
    api.patch(line.path, {"members": api.get(line.path)["members"]})
    for mask, complaint in (("a***@example.com", "several members"), ("z***@example.com", "is masked"), (" ", "blank")):
        assert complaint in error_of(api.patch(line.path, {"members": [mask]}, expect=400))["detail"]
    assert len(api.get(line.path)["members"]) == 2


def test_removing_a_member_cancels_what_waited_for_them_alone(api, wire):
    line = wire("mail", members=["ada@example.com", "bo@example.com"], endpoint={"paused": True})
    api.publish_many([1, 2], session_id="s")
    api.patch(line.path, {"members": ["Bo <BO@example.com>"]})
    cancelled = api.get("/api/deliveries", status="cancelled")["results"]
    assert [(d["recipient"], d["reason"]) for d in cancelled] == [
        ("a***@example.com", "Its recipient left the channel.")
    ] * 2
    api.patch(f"/api/endpoints/{line.endpoint['id']}", {"paused": False})
    work()
    assert [mail.recipients for mail in line.server.mails] == [["bo@example.com"]] * 2


def test_retry_is_refused_while_the_recipient_is_not_a_member(api, wire):
    line = wire("mail")
    line.server.replies["RCPT"] = "550 no"
    retry = f"/api/deliveries/{line.send()['id']}/retry"
    api.patch(line.path, {"members": []})
    assert error_of(api.post(retry, expect=409))["code"] == "not_a_member"
    api.patch(line.path, {"members": [ADDRESS.upper()]})
    api.post(retry)


def test_deleting_a_connection_erases_it_and_fails_its_deliveries_until_there_is_another(api, wire):
    line = wire("sms")
    message, path = api.publish(), f"/api/connections/{line.channel['connection']}"
    api.patch(path, {"auth_token": "new-token"})
    api.delete(path)
    work()
    assert (api.status(message), line.server.received) == ("failed", [])
    assert api.get(f"/api/endpoints/{line.endpoint['id']}")["failing_since"]
    assert Connection.objects.get().secrets == {}
    entries = AuditEntry.objects.filter(action__endswith="_connection").order_by("pk")
    _, changed, deleted = entries
    assert changed.changes == {"auth_token": "changed"}
    assert [subject.kind for subject in deleted.subjects.all()] == ["connection", "channel", "endpoint"]

    api.act("retry", message, expect=409)
    api.patch(line.path, {"connection": api.post("/api/connections", twilio_settings(line.server), expect=201)["id"]})
    api.act("retry", message)
    work()
    assert len(line.server.received) == 1
    assert api.get(f"/api/endpoints/{line.endpoint['id']}")["failing_since"] is None
