"""Every scope on every route and method of the API. The keys are an operator's, so only the scope can refuse."""

import re

import pytest
from django.db import connection, transaction
from django.urls import get_resolver, resolve

from capture.core.api.authentication import KeyAuthentication
from capture.core.models import AuditEntry
from tests.access.test_routes import API, fill, routes
from tests.support.api import Api
from tests.support.working import work

# A new route is for full keys until it is added here.
OPEN = {
    "publish": {"POST messages", "POST messages/batch", "POST messages/*/cancel"},
    "metrics": {"GET metrics"},
    "audit": {"GET audit"},
    "read": {
        *(
            f"GET {name}{one}"
            for name in ("messages", "deliveries", "endpoints", "connections", "sources", "suppressions")
            for one in ("", "/*")
        ),
        *("GET messages/*/payload", "GET messages/*/attachments/*", "GET channels/*", "GET jobs/*", "GET schema"),
        *("POST failed/search", "POST failed/histogram", "POST failed/error-groups"),
        *("GET event-types", "GET event-types/*"),
        *(f"GET {name}/by-key/*" for name in ("endpoints", "connections", "sources")),
    },
}
# They take no key: a login, a provider's signature, or nothing.
KEYLESS = {"api/docs", "api/<provider>/status/<delivery_id>", "^api/"}
PARAMETER = re.compile("<.*?>")


def operations():
    for route in routes(get_resolver().url_patterns):
        if route.startswith(("api/", "^api/")) and route not in KEYLESS:
            path = "/" + PARAMETER.sub("1", route)
            view = resolve(path).func
            assert KeyAuthentication in view.cls.authentication_classes, route
            for method in view.cls.http_method_names:
                actions = getattr(view, "actions", None)
                served = "get" if method == "head" else method
                if method == "options" or (served in actions if actions else hasattr(view.cls, served)):
                    yield method.upper(), path, f"{served.upper()} {PARAMETER.sub('*', route).removeprefix('api/')}"


def tried(api, method, path, body=None, **options):
    """The answer, the actions that were denied, and the tables that were written. It is all undone."""
    written = set()

    def note_writes(execute, sql, *rest):
        written.update(re.findall(r'(?:INSERT INTO|^\s*UPDATE|DELETE FROM) "?(\w+)', sql))
        return execute(sql, *rest)

    with transaction.atomic(), connection.execute_wrapper(note_writes):
        response = api.request(method, path, body, **options)
        denied = list(AuditEntry.objects.filter(denied=True).values_list("action", flat=True))
        transaction.set_rollback(True)
    return response, denied, written


@pytest.mark.parametrize("scope", [*OPEN, "full"])
def test_every_scope_on_every_route(scope, operator, live):
    api, reached, everything = Api(operator, live, scope=scope), set(), set()
    for method, path, name in operations():
        everything.add(name)
        # Building the schema takes seconds, so once is enough.
        if name == "GET schema" and scope in ("read", "full") and (scope, method) != ("read", "GET"):
            reached.add(name)
            continue
        response, denied, _ = tried(api, method, path)
        if response.status_code != 403:
            assert response.status_code not in (401, 500), name
            reached.add(name)
        elif method != "HEAD":
            needed = [each for each, names in OPEN.items() if name in names]
            assert re.findall("`(.*?)`", response.text) == [*needed, "full", scope], name
            assert len(denied) == 1
    assert reached == OPEN.get(scope, everything)


def requests_on(ours):
    for request, _, _, *body in API:
        method, path = fill(request, vars(ours)).split(" ", 1)
        if path.startswith("/api/"):
            yield method, path, fill(body[0], vars(ours)) if body else None


def test_a_read_key_changes_nothing_and_gets_no_secret_even_from_a_stored_answer(api, ours, operator, live):
    reader, secret = Api(operator, live, scope="read"), api.get(f"/api/endpoints/{ours.endpoint}/secret")["secret"]
    for method, path, body in requests_on(ours):
        with transaction.atomic():
            repeat = {"headers": {"Idempotency-Key": "once"}}
            if method == "POST":
                api.request(method, path, body, **repeat)
            response, _, written = tried(reader, method, path, body, **repeat)
            transaction.set_rollback(True)
        assert not re.search(f"s3cret|whsec_|{re.escape(secret)}", response.text), path
        # Reading a job brings its progress up to date.
        assert written <= {"capture_auditentry", "capture_auditsubject", "capture_apikey", "failures_job"}, path


def test_a_refusal_is_audited_under_the_name_that_a_missing_role_has(ours, operator, live, api_as):
    by_scope, by_role = Api(operator, live, scope="metrics"), api_as("viewer")
    for request in requests_on(ours):
        # Only its body tells pausing or enabling from a change, and that is not read.
        if (expected := tried(by_role, *request)[1]) not in ([], ["pause"], ["enable"], ["read_metrics"]):
            assert tried(by_scope, *request)[1] == expected, request


def test_a_scope_adds_nothing_to_the_users_roles(user_with, live):
    Api(user_with("viewer"), live, scope="publish").post("/api/messages", {"event_type": "a", "payload": 1}, 403)
    Api(user_with("developer"), live, scope="metrics").get("/api/metrics", 403)
    Api(user_with("developer"), live, scope="audit").get("/api/audit", 403)
    Api(user_with("developer"), live, scope="read").get("/api/sources", 403)


def test_a_publish_key_learns_nothing_from_a_repeat_or_a_cancellation(api, operator, live, receiver):
    api.endpoint(receiver().url)
    app, message = Api(operator, live, scope="publish"), {"event_type": "a", "payload": 1, "idempotency_key": "k"}
    first = app.post("/api/messages", message)
    work()
    assert api.post("/api/messages", message)["status"] == "succeeded"
    assert app.post("/api/messages", message) == first
    assert app.post("/api/messages/batch", {"messages": [message]})["results"] == [first]
    guesses = [app.post("/api/messages", message | guess, 409) for guess in ({"payload": 2}, {"customer_id": "c"})]
    assert guesses[0] == guesses[1]
    cancel, repeat = f"/api/messages/{api.publish()['id']}/cancel", {"headers": {"Idempotency-Key": "once"}}
    assert api.post(cancel, expect=200, **repeat)["deliveries"]
    app.post(cancel, expect=409, **repeat)
    answer = app.post(cancel, expect=200)
    assert (answer["status"], answer["deliveries"]) == ("cancelled", [])
