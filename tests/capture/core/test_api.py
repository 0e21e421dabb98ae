"""What all of the API's routes share: keys, errors, lists and the schema."""

import io

import pytest
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection
from django.test import Client
from django.utils import timezone

from capture.core.models import ApiKey
from messages_app.models import Message
from tests.support.api import error_of, refusal_of


def status_with(authorization):
    return Client().get("/api/messages", headers={"Authorization": authorization}).status_code


def createkey(*arguments):
    output = io.StringIO()
    call_command("createkey", *arguments, stdout=output)
    return output.getvalue()


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer wrong", "Bearer é\0", "Basic {}", "{}"])
def test_a_missing_or_wrong_key_gets_401(api, authorization):
    assert status_with(authorization.format(api.token)) == 401


def test_a_key_as_people_paste_it(api):
    assert status_with(f"bearer  {api.token} ") == 200


def test_a_login_session_is_not_a_key(logged_in, operator):
    assert logged_in(operator).get("/api/messages").status_code == 401


def test_a_key_stops_when_it_is_revoked_or_its_user_is_deactivated(api, api_as):
    viewer = api_as("viewer")
    ApiKey.objects.filter(user=api.user).update(revoked_at=timezone.now())
    api.get("/api/messages", expect=401)
    viewer.get("/api/messages")
    viewer.user.is_active = False
    viewer.user.save()
    viewer.get("/api/messages", expect=401)


def test_only_a_key_s_digest_and_last_use_are_kept(api, later):
    assert api.token[9:-4] not in str(ApiKey.objects.values().get())
    assert ApiKey.objects.get().last_used_at is None
    api.get("/api/messages")
    first_use = ApiKey.objects.get().last_used_at
    later(minutes=2)
    api.get("/api/messages")
    assert ApiKey.objects.get().last_used_at > first_use


def test_createkey_prints_only_the_key(live):
    [token] = createkey("admin", "--environment", "test").splitlines()
    assert ApiKey.objects.get(digest=ApiKey.digest_of(token)).environment.name == "test"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["nobody"], "no user"),
        (["user1"], "not active"),
        (["admin", "--project", "x"], "no project"),
        (["admin", "--name=a\tb"], "--name"),
    ],
)
def test_createkey_refusals(user_with, arguments, complaint):
    user_with(is_active=False)
    with pytest.raises(CommandError, match=complaint):
        createkey(*arguments)


@pytest.mark.parametrize(
    ("url", "status", "cause"),
    [
        ("/api/messages?q=a%00b", 400, "'q'"),
        ("/api/deliveries?endpoint=%00", 400, "'endpoint'"),
        ("/api/messages?q=caf%e9", 400, "UTF-8"),
        ("/api/messages/a%00b", 400, "NUL"),
        ("/api/messages?statsu=failed", 400, "Did you mean 'status'?"),
        ("/api/deliveries?status=lost", 400, "Choose one of: pending, deferred,"),
        ("/api/messages?status=failed&status=pending", 400, "Give this parameter once"),
        ("/api/endpoints?customer_id=a&customer_id=b", 400, "Give this parameter once"),
        ("/api/messages?event_type=invoice.*", 400, "Name one event type"),
        ("/api/deliveries?event_type=*", 400, "Name one event type"),
        ("/api/deliveries?endpoint=ep_1", 400, "endpoint"),
        ("/api/messages?range=1y", 400, "24h, 7d, 30d, all"),
        ("/api/messages?limit=501", 400, "500"),
        ("/api/messages?limit=0", 400, "limit"),
        ("/api/audit?cursor=x", 400, "cursor"),
        pytest.param("/api/messages?" + "q&" * 1001, 400, "parameters", id="1,001 parameters"),
        ("/api/messages/msg_%ff", 404, "not_found"),
        ("/api/messages/", 404, "trailing slash"),
    ],
)
def test_bad_urls(api, url, status, cause):
    error = error_of(api.request("GET", url, expect=status).json())
    assert cause in " ".join(map(str, error.values()))


@pytest.mark.parametrize(
    ("path", "body", "choices"),
    [
        ("/api/endpoints", {"name": "a", "channels": [{"kind": "email"}]}, "mail"),
        ("/api/sources", {"name": "a", "secret": "s", "provider": "gitlab"}, "alertmanager, grafana"),
        ("/api/failed/search", {"statuses": ["lost"]}, "failed"),
    ],
)
def test_a_wrong_choice_names_the_right_ones(api, path, body, choices):
    detail = error_of(api.post(path, body, expect=400))["detail"]
    assert detail.startswith("Choose one of: ")
    assert choices in detail


@pytest.mark.parametrize("large", [{"payload": "x" * 20}, {"attachments": [{"filename": "a", "content": "eHh4" * 9}]}])
def test_a_batch_names_the_message_that_is_too_large(api, settings, large):
    settings.CAPTURE_MAX_PAYLOAD_BYTES = settings.CAPTURE_MAX_ATTACHMENT_BYTES = 10
    good = {"event_type": "a", "payload": 1}
    answer = api.post("/api/messages/batch", {"messages": [good, good | large, good]}, expect=413)
    assert error_of(answer)["detail"].startswith("messages.1: ")


def test_a_request_without_a_key_is_told_how_to_send_one(client, db):
    answer = client.get("/api/messages")
    assert (answer.status_code, answer["WWW-Authenticate"]) == (401, "Bearer")
    assert "Authorization: Bearer KEY" in error_of(answer.json())["detail"]


def test_a_resubmit_by_pattern_is_refused_since_it_would_match_nothing(api):
    assert refusal_of(api.post("/api/failed/resubmit", {"event_type": "invoice.*"}, expect=400)) == "bad_pattern"


def test_a_wrong_method(api):
    assert refusal_of(api.request("PUT", "/api/messages", expect=405).json()) == "method_not_allowed"


def test_a_list_has_50_rows_unless_asked_for_more(api):
    api.publish_many(range(51))
    assert (len(api.ids("/api/messages")), len(api.ids("/api/messages", limit=500))) == (50, 51)


def test_a_database_that_fails_while_publishing_means_503_and_nothing_stored(api, receiver):
    def fail_on_deliveries(execute, sql, *arguments):
        if sql.startswith("INSERT INTO deliveries_delivery"):
            raise OperationalError("disk I/O error")
        return execute(sql, *arguments)

    api.endpoint(receiver().url)
    with connection.execute_wrapper(fail_on_deliveries):
        answer = api.post("/api/messages", {"event_type": "a", "payload": 1}, expect=503)
    assert refusal_of(answer) == "database_unavailable"
    assert not Message.objects.exists()


def test_the_health_check_needs_no_login_and_no_known_host(db):
    assert Client().get("/healthz", headers={"Host": "balancer"}).status_code == 200


def test_the_schema_is_valid_and_generates_without_warnings(db):
    output = io.StringIO()
    call_command("spectacular", "--validate", "--fail-on-warn", stdout=output)
    assert "/api/messages/batch" in output.getvalue()


def test_the_schema_and_its_reference_need_a_key_or_a_login(api):
    assert Client().get("/api/schema").status_code == 401
    assert Client().get("/api/docs").url.startswith("/login")
    assert b"/api/endpoints/{id}/rotate-secret" in api.request("GET", "/api/schema", expect=200).content
