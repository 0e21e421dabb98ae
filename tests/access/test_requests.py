"""What holds on every route of the API: nothing unknown is ignored, and a repeat acts once."""

import pytest
from django.apps import apps
from django.db import transaction

from capture.core.models import AuditEntry
from deliveries.models import Endpoint
from tests.access.test_routes import ANYONE, API, WEBHOOK, fill
from tests.support.api import Api, error_of, refusal_of
from tests.support.working import at_once, work

NEW_ENDPOINT = {"name": "New", "channels": [WEBHOOK]}
KEY = {"headers": {"Idempotency-Key": "order-1042"}}


@pytest.fixture
def requests(ours):
    """The method, the path and the body of a request to each route that takes a key."""
    rows = [(*row, None)[:4] for row in API if row[1] != ANYONE and "/api/schema" not in row[0]]
    return [(*fill(request, vars(ours)).split(" ", 1), fill(body, vars(ours))) for request, _, _, body in rows]


def row_counts():
    models = [model for model in apps.get_models() if model._meta.model_name != "firstanswer"]
    return {model.__name__: model.objects.count() for model in models}


def test_an_unknown_field_or_parameter_is_refused_on_every_route(api, requests):
    before, wrong = row_counts(), []
    for method, path, body in requests:
        answers = [api.request(method, f"{path}{'&' if '?' in path else '?'}dry_run=true", body)]
        if method != "GET":
            answers.append(api.request(method, path, (body or {}) | {"dry_run": True}))
        for answer in answers:
            if answer.status_code != 400 or error_of(answer.json())["attr"] != "dry_run":
                wrong.append(f"{method} {path}: {answer.status_code} {answer.content}")
    assert wrong == []
    assert row_counts() == before


def test_repeating_any_post_with_its_key_gives_the_first_answer_and_does_nothing(api, requests):
    searches = ("/search", "/histogram", "/error-groups", "/backfill/count")
    posts = [(path, body) for method, path, body in requests if method == "POST" and not path.endswith(searches)]
    assert {"/api/endpoints", "/api/connections", "/api/sources", "/api/messages/batch"} <= dict(posts).keys()
    for path, body in posts:
        with transaction.atomic():
            first, after_first = api.request("POST", path, body, **KEY), row_counts()
            again = api.request("POST", path, body, expect=first.status_code, **KEY)
            assert (again.json(), row_counts()) == (first.json(), after_first), path
            transaction.set_rollback(True)


def test_repeating_a_replay_with_its_key_sends_once(api, receiver):
    hook = receiver()
    api.endpoint(hook.url)
    [delivery] = api.publish()["deliveries"]
    work()
    first, again = (api.post(f"/api/deliveries/{delivery}/replay", **KEY) for _ in range(2))
    work()
    assert (again, len(hook.received)) == (first, 2)


def test_a_key_cannot_be_used_for_another_request(api):
    made = api.post("/api/endpoints", NEW_ENDPOINT, 201, **KEY)
    assert api.post("/api/endpoints", dict(reversed(NEW_ENDPOINT.items())), 201, **KEY) == made
    for path, body in [("", NEW_ENDPOINT | {"name": "Other"}), (f"/{made['id']}/channels", WEBHOOK)]:
        assert refusal_of(api.post(f"/api/endpoints{path}", body, 409, **KEY)) == "idempotency_conflict"


def test_a_refused_request_can_be_mended_under_the_same_key(api):
    api.post("/api/endpoints", NEW_ENDPOINT | {"event_types": []}, 400, **KEY)
    assert api.post("/api/endpoints", NEW_ENDPOINT, 201, **KEY)["id"] == Endpoint.objects.get().pk


def test_a_key_gives_nobody_elses_answer(api, api_as, live):
    callers = [api, api_as("developer"), Api(api.user, live.project.environments.get(name="test"))]
    assert len({each.post("/api/endpoints", NEW_ENDPOINT, 201, **KEY)["secret"] for each in callers}) == 3
    api_as("viewer").post("/api/endpoints", NEW_ENDPOINT, 403, **KEY)
    assert AuditEntry.objects.get(denied=True).action == "create_endpoint"


def test_a_key_is_free_again_after_a_day(api, later):
    first = api.post("/api/endpoints", NEW_ENDPOINT, 201, **KEY)
    later(hours=23)
    assert api.post("/api/endpoints", NEW_ENDPOINT, 201, **KEY) == first
    later(hours=2)
    assert api.post("/api/endpoints", NEW_ENDPOINT, 201, **KEY)["id"] != first["id"]


@pytest.mark.django_db(transaction=True)
def test_two_requests_at_once_with_one_key_create_one_endpoint(operator, live):
    callers = [Api(operator, live) for _ in range(2)]
    first, second = at_once(*(lambda api=api: api.post("/api/endpoints", NEW_ENDPOINT, 201, **KEY) for api in callers))
    assert first == second
    assert Endpoint.objects.count() == 1


def test_a_secret_is_not_answered_again_to_someone_who_lost_the_role(api, api_as):
    developer, path = api_as("developer"), f"/api/endpoints/{api.endpoint('https://example.com')['id']}/rotate-secret"
    developer.post(path, expect=200, headers={"Idempotency-Key": "k"})
    api.delete(f"/api/projects/default/roles/{developer.user}")
    assert "whsec_" not in str(developer.post(path, expect=409, headers={"Idempotency-Key": "k"}))
