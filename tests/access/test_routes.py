"""Every role on every route."""

from copy import deepcopy
from dataclasses import dataclass

import pytest
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from capture.core.models import AuditEntry, Project
from tests.access.conftest import SMTP
from tests.support.access import set_role
from tests.support.admin import MODELS, url
from tests.support.api import Api

# "outsider" has admin access and is a Developer, but in another project.
ROLES = ["anonymous", "outsider", "reader", "contributor", "viewer", "developer", "operator"]
LOGIN = "login"


@dataclass(frozen=True)
class Who:
    """The roles that get through, and what the others get."""

    allowed: tuple
    outsider: int = 403
    others: int = 403


ANYONE = Who(tuple(ROLES))
LOGGED_IN = Who(tuple(ROLES[1:]))
READERS = Who(tuple(ROLES[2:]), outsider=404)
CONTRIBUTORS = Who(("contributor", "developer", "operator"), outsider=404)
DEVELOPERS = Who(("developer", "operator"), outsider=404)
OPERATORS = Who(("operator",))
# Where the request names no object, or names it in a filter, there is nothing to hide behind a 404.
NAMING_READERS, NAMING_CONTRIBUTORS, NAMING_DEVELOPERS = (Who(w.allowed) for w in (READERS, CONTRIBUTORS, DEVELOPERS))
ANY_DEVELOPER = Who((*DEVELOPERS.allowed, "outsider"))
CREATOR = Who(("operator",), outsider=404, others=404)
NOBODY = Who(())

WEBHOOK = {"kind": "webhook", "url": "https://example.com"}
MESSAGE = {"event_type": "a.b", "payload": 1}
TEST = {"endpoint": "{endpoint}", "event_type": "a.b"}
ORDER = {"token": "t", "seen_at": "2999-01-01", "confirmed": 1}
SINCE = {"since": "2020-01-01T00:00:00Z"}
ON_ENDPOINT = {"endpoints": ["{endpoint}"]}

# The request, who may make it, the status that they get, and its body.
PAGES = [
    ("GET /", ANYONE, 302),
    ("GET /login", ANYONE, 200),
    ("POST /login/link", ANYONE, 400),
    # Until single sign-on is set up.
    ("GET /login/sso", ANYONE, 404),
    ("GET /login/sso/callback", ANYONE, 404),
    ("POST /logout", ANYONE, 302),
    ("GET /password", LOGGED_IN, 200),
    ("GET /api/docs", LOGGED_IN, 200),
    *((f"GET /{name}", LOGGED_IN, 200) for name in ("messages", "deliveries", "endpoints", "failed", "metrics")),
    *((f"GET /{name}.csv", LOGGED_IN, 200) for name in ("messages", "deliveries", "endpoints", "failed")),
    ("GET /Failed", ANYONE, 302),
    ("GET /deliveries?endpoint={endpoint}", NAMING_READERS, 200),
    ("GET /failed?endpoints={endpoint}", NAMING_READERS, 200),
    ("GET /messages/{message}", READERS, 200),
    ("GET /messages/{message}/payload", READERS, 200),
    ("GET /messages/{message}/attachments/1", READERS, 200),
    ("POST /messages/{message}/route", DEVELOPERS, 302),
    ("POST /messages/{message}/cancel", DEVELOPERS, 302),
    ("POST /messages/test", CONTRIBUTORS, 302, TEST),
    ("GET /deliveries/{delivery}", READERS, 200),
    *((f"POST /deliveries/{{delivery}}/{action}", CONTRIBUTORS, 302) for action in ("retry", "skip", "replay")),
    ("GET /endpoints/{endpoint}", READERS, 200),
    *((f"POST /endpoints/{{endpoint}}/{action}", CONTRIBUTORS, 302) for action in ("pause", "resume", "send-waiting")),
    ("POST /endpoints/{endpoint}/enable", CONTRIBUTORS, 302),
    ("GET /endpoints/{endpoint}/backfill", DEVELOPERS, 200),
    ("POST /endpoints/{endpoint}/backfill", DEVELOPERS, 302, SINCE | {"confirmed": 0}),
    ("GET /suppressions", LOGGED_IN, 200),
    ("GET /suppressions/new", LOGGED_IN, 200),
    ("POST /suppressions/{suppression}/remove", DEVELOPERS, 302),
    ("POST /unsubscribe/forged", ANYONE, 404),
    ("POST /failed/columns", LOGGED_IN, 302),
    *(
        (f"POST /failed/{name}?endpoints={{endpoint}}", NAMING_CONTRIBUTORS, 302, ORDER)
        for name in ("resubmit", "skip")
    ),
    ("GET /jobs/{job}", CREATOR, 200),
    ("POST /jobs/{job}/cancel", CREATOR, 302),
]

API = [
    *((f"GET /api/{name}", LOGGED_IN, 200) for name in ("messages", "deliveries", "endpoints")),
    # Getting as far as the choice of methods proves the login, without the seconds that building the schema takes.
    ("POST /api/schema", LOGGED_IN, 405),
    ("GET /api/audit", OPERATORS, 200),
    ("GET /api/metrics", OPERATORS, 200),
    ("POST /api/messages", NAMING_DEVELOPERS, 202, MESSAGE),
    ("POST /api/messages/batch", NAMING_DEVELOPERS, 202, {"messages": [MESSAGE]}),
    ("POST /api/messages/test", NAMING_CONTRIBUTORS, 202, TEST),
    ("GET /api/messages/{message}", READERS, 200),
    ("GET /api/messages/{message}/payload", READERS, 200),
    ("GET /api/messages/{message}/attachments/1", READERS, 200),
    ("POST /api/messages/{message}/route", DEVELOPERS, 409),
    ("POST /api/messages/{message}/cancel", DEVELOPERS, 200),
    ("GET /api/deliveries?endpoint={endpoint}", NAMING_READERS, 200),
    ("GET /api/deliveries/{delivery}", READERS, 200),
    ("POST /api/deliveries/{delivery}/retry", CONTRIBUTORS, 202),
    ("POST /api/deliveries/{delivery}/skip", CONTRIBUTORS, 202),
    ("POST /api/deliveries/{delivery}/replay", CONTRIBUTORS, 409),
    ("POST /api/endpoints", NAMING_DEVELOPERS, 201, {"name": "New", "channels": [WEBHOOK]}),
    ("GET /api/endpoints/{endpoint}", READERS, 200),
    ("PATCH /api/endpoints/{endpoint}", CONTRIBUTORS, 200, {"paused": True}),
    ("PATCH /api/endpoints/{endpoint}", DEVELOPERS, 200, {"paused": True, "name": "New"}),
    ("DELETE /api/endpoints/{endpoint}", DEVELOPERS, 204),
    ("POST /api/endpoints/{endpoint}/channels", DEVELOPERS, 201, WEBHOOK),
    ("GET /api/endpoints/{endpoint}/secret", DEVELOPERS, 200),
    ("POST /api/endpoints/{endpoint}/rotate-secret", DEVELOPERS, 200),
    ("POST /api/endpoints/{endpoint}/end-old-secrets", DEVELOPERS, 200),
    ("POST /api/endpoints/{endpoint}/send-waiting", CONTRIBUTORS, 202),
    ("PATCH /api/endpoints/{endpoint}", CONTRIBUTORS, 200, {"disabled": False}),
    ("POST /api/endpoints/{endpoint}/backfill", DEVELOPERS, 202, SINCE),
    ("POST /api/endpoints/{endpoint}/backfill/count", DEVELOPERS, 200, SINCE),
    ("GET /api/channels/{channel}", READERS, 200),
    ("PATCH /api/channels/{channel}", DEVELOPERS, 200, {"name": "New"}),
    ("DELETE /api/channels/{channel}", DEVELOPERS, 204),
    ("POST /api/customers/acme/portal-link", NAMING_DEVELOPERS, 201),
    ("DELETE /api/customers/acme/portal-link", NAMING_DEVELOPERS, 204),
    ("GET /api/event-types", LOGGED_IN, 200),
    ("GET /api/event-types/ours.example", Who(tuple(ROLES[3:]), outsider=404, others=404), 200),
    ("PUT /api/event-types/ours.example", NAMING_DEVELOPERS, 200, {"offered": True}),
    ("DELETE /api/event-types/ours.example", NAMING_DEVELOPERS, 204),
    ("GET /api/connections", NAMING_DEVELOPERS, 200),
    ("POST /api/connections", OPERATORS, 201, {"name": "New", **SMTP}),
    ("GET /api/connections/{connection}", NAMING_DEVELOPERS, 200),
    ("PATCH /api/connections/{connection}", OPERATORS, 200, {"name": "New"}),
    ("DELETE /api/connections/{connection}", OPERATORS, 204),
    *(
        row
        for name, who, body in (
            ("endpoints", NAMING_DEVELOPERS, {"name": "New", "channels": [WEBHOOK]}),
            ("connections", OPERATORS, {"name": "New", **SMTP}),
            ("sources", OPERATORS, {"name": "New", "provider": "generic", "secret": "s" * 32}),
        )
        for row in (
            (f"PUT /api/{name}/by-key/new", who, 201, body),
            (f"GET /api/{name}/by-key/new", who, 404),
            (f"DELETE /api/{name}/by-key/new", who, 404),
        )
    ),
    ("GET /api/suppressions", NAMING_DEVELOPERS, 200),
    ("POST /api/suppressions", NAMING_DEVELOPERS, 201, {"recipient": "ada@example.com"}),
    ("GET /api/suppressions/{suppression}", NAMING_DEVELOPERS, 200),
    ("DELETE /api/suppressions/{suppression}", NAMING_DEVELOPERS, 204),
    ("GET /api/sources", OPERATORS, 200),
    ("POST /api/sources", OPERATORS, 201, {"name": "New", "provider": "generic", "secret": "s" * 32}),
    ("GET /api/sources/{source}", OPERATORS, 200),
    ("PATCH /api/sources/{source}", OPERATORS, 200, {"name": "New"}),
    ("DELETE /api/sources/{source}", OPERATORS, 204),
    ("POST /api/sources/{source}/rotate-secret", OPERATORS, 200, {"secret": "s" * 32}),
    ("POST /api/sources/{source}/end-old-secrets", OPERATORS, 200),
    *(
        row
        for subject, role in (("endpoints/{endpoint}", "reader"), ("projects/default", "viewer"))
        for holder in ("roles/admin", "group-roles/ours group")
        for row in (
            (f"PUT /api/{subject}/{holder}", OPERATORS, 200, {"role": role}),
            (f"DELETE /api/{subject}/{holder}", OPERATORS, 204),
        )
    ),
    *((f"POST /api/failed/{n}", NAMING_READERS, 200, ON_ENDPOINT) for n in ("search", "histogram", "error-groups")),
    *((f"POST /api/failed/{name}", NAMING_CONTRIBUTORS, 202, ON_ENDPOINT) for name in ("resubmit", "skip")),
    ("POST /api/erasures", OPERATORS, 202, {"recipient": "ada@example.com"}),
    ("GET /api/jobs/{job}", CREATOR, 200),
    ("POST /api/jobs/{job}/cancel", CREATOR, 200),
    # These take a sender's own proof, for which no role stands in.
    ("POST /in/{source}", ANYONE, 401, {}),
    ("POST /api/twilio/status/{delivery}", ANYONE, 401),
    ("GET /api/nothing", ANYONE, 404),
    ("GET /in/", ANYONE, 404),
]

# For each model in the admin: who may list, view one, add and delete.
ADMIN_MODELS = {
    "endpoint": (LOGGED_IN, READERS, ANY_DEVELOPER, DEVELOPERS),
    "channel": (ANY_DEVELOPER, DEVELOPERS, ANY_DEVELOPER, DEVELOPERS),
    **dict.fromkeys(["message", "delivery", "failureevent"], (LOGGED_IN, READERS, NOBODY, NOBODY)),
    "job": (LOGGED_IN, CREATOR, NOBODY, NOBODY),
    "erasure": (OPERATORS, OPERATORS, OPERATORS, NOBODY),
    "auditentry": (OPERATORS, OPERATORS, NOBODY, NOBODY),
    **dict.fromkeys(
        ["connection", "source", "eventtype", "user", "group", "apikey", "project", "portal", "plan"], (OPERATORS,) * 4
    ),
}
AUTOCOMPLETE = "GET /admin/autocomplete/?app_label={}&model_name={}&field_name={}"
ADMIN = [
    ("GET /admin/", LOGGED_IN, 200),
    ("GET /admin/login/", ANYONE, 302),
    ("POST /admin/logout/", ANYONE, 302),
    ("GET /admin/password_change/", LOGGED_IN, 302),
    ("GET /admin/password_change/done/", LOGGED_IN, 200),
    ("GET /admin/jsi18n/", LOGGED_IN, 200),
    ("GET /admin/deliveries/", LOGGED_IN, 200),
    ("GET /admin/nothing/", LOGGED_IN, 404),
    (AUTOCOMPLETE.format("deliveries", "channel", "endpoint"), LOGGED_IN, 200),
    (AUTOCOMPLETE.format("capture", "apikey", "user"), OPERATORS, 200),
    ("GET /admin/capture/user/{user}/password/", OPERATORS, 200),
    ("GET /admin/deliveries/delivery/?endpoint__id__exact={endpoint}", NAMING_READERS, 200),
    *(
        row
        for name, (listing, viewing, adding, deleting) in ADMIN_MODELS.items()
        for row in (
            (f"GET {url(name)}", listing, 200),
            (f"GET {url(name)}add/", adding, 200),
            (f"GET {url(name)}{{{name}}}/", LOGGED_IN, 302),
            (f"GET {url(name)}{{{name}}}/change/", viewing, 200),
            (f"GET {url(name)}{{{name}}}/history/", viewing, 200),
            (f"GET {url(name)}{{{name}}}/delete/", deleting, 200),
        )
    ),
]


def routes(patterns, prefix=""):
    for pattern in patterns:
        route = prefix + str(pattern.pattern).removeprefix("^" if prefix else "")
        yield from routes(pattern.url_patterns, route) if isinstance(pattern, URLResolver) else [route]


def fill(template, ids):
    if isinstance(template, dict):
        return {name: fill(value, ids) for name, value in template.items()}
    if isinstance(template, list):
        return [fill(value, ids) for value in template]
    return template.format_map(ids) if isinstance(template, str) else template


def test_the_table_has_every_route():
    ids = dict.fromkeys([*MODELS, "suppression"], "1")
    paths = [fill(request, ids).split(" ", 1)[1].partition("?")[0] for request, *_ in (*PAGES, *API, *ADMIN)]
    # The portal takes no roles, and its own tests walk its routes.
    for_staff = {route for route in routes(get_resolver().url_patterns) if not route.startswith("portal/")}
    assert for_staff - {resolve(path).route for path in paths} == set()


@pytest.mark.parametrize("role", ROLES)
def test_every_role_on_every_route(role, ours, foreign, staff, operator, live, logged_in):
    user = operator if role == "operator" else staff(role if role in READERS.allowed else None)
    if role == "outsider":
        set_role(user, Project.objects.get(pk=foreign.project), "developer")
    api = Api(user, live)
    if role == "anonymous":
        api.client = Client()
    ids = vars(ours) | {"user": staff().pk}
    browser = Client() if role == "anonymous" else logged_in(user)
    cookies = deepcopy(browser.cookies)
    wrong = []
    for row in (*PAGES, *API, *ADMIN):
        request, who, granted, body = (*row, None)[:4]
        method, path = fill(request, ids).split(" ", 1)
        if role in who.allowed:
            expected = granted
        elif role == "anonymous":
            expected = 401 if row in API else LOGIN
        else:
            expected = who.outsider if role == "outsider" else who.others
        with transaction.atomic():
            if row in API:
                response = api.request(method, path, fill(body, ids))
            else:
                browser.cookies = deepcopy(cookies)  # Undoes a logout.
                response = getattr(browser, method.lower())(path, fill(body, ids))
            denials = list(AuditEntry.objects.filter(denied=True).values_list("user", flat=True))
            transaction.set_rollback(True)
        got = LOGIN if who != ANYONE and "login" in response.get("Location", "") else response.status_code
        if (got, denials) != (expected, [user.username] * (expected == 403)):
            wrong.append(f"{request}: {got} with denials {denials}, but expected {expected}")
    assert not wrong, "\n".join(wrong)
