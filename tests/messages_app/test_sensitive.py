import json

import pytest
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext

from capture.console import rotation
from capture.core.db import encryption
from deliveries.models import Delivery
from deliveries.queue import transitions
from deliveries.transports.outcomes import Cause, Outcome, Verdict
from deliveries.worker.memory import SMALL_PAYLOAD
from messages_app import sensitive
from messages_app.models import Message, SealedPayload
from tests.support.api import Api, refusal_of
from tests.support.working import at_once, claim, send, work

CODE = {"text": "Your code is 481-516"}


@pytest.fixture
def hook(receiver):
    return receiver()


@pytest.fixture
def endpoint(api, hook):
    return api.endpoint(hook.url, retry_delays=[])


def is_kept(message):
    sensitive.sweep()
    kept = SealedPayload.objects.filter(pk=message["id"]).exists()
    assert kept == (Message.objects.get(pk=message["id"]).erased_at is None)
    return kept


def failed(api, hook, **fields):
    hook.answer = 500
    message = api.publish(CODE, sensitive=True, **fields)
    work()
    hook.answer = 204
    assert api.status(message) == "failed"
    return message


@pytest.mark.parametrize("payload", [CODE, None, "", "é" * SMALL_PAYLOAD], ids=["code", "null", "empty", "large"])
def test_it_is_delivered_whole_and_then_erased(api, endpoint, hook, payload, logged_in):
    message = api.publish(payload, sensitive=True)
    path = f"/messages/{message['id']}"
    assert is_kept(message)
    assert refusal_of(api.get(f"/api{path}/payload", expect=409)) == "payload_withheld"
    claimed = claim()
    assert claimed[0][0].payload_bytes >= len(json.dumps(payload))
    assert is_kept(message)
    send(claimed)
    sensitive.watch()

    assert hook.received[0].body.decode() == json.dumps(payload)
    assert not SealedPayload.objects.exists()
    assert api.get(f"/api{path}")["erased_at"]
    assert refusal_of(api.get(f"/api{path}/payload", expect=410)) == "payload_erased"
    assert refusal_of(api.act("replay", message, expect=409)) == "payload_erased"
    assert "has been erased" in logged_in(api.user).get(path).text


def test_a_filter_and_a_template_see_it(api, hook):
    api.endpoint({"kind": "webhook", "url": hook.url, "filter": "payload.n > 1", "template": "{{ payload.n }}"})
    api.publish_many([{"n": 1}, {"n": 2}], sensitive=True)
    work()
    assert [request.body for request in hook.received] == [b"2"]


def test_a_throttle_still_counts_by_its_key(api, hook):
    api.endpoint({"kind": "webhook", "url": hook.url, "throttle": {"max": 1, "per_seconds": 60, "key": "payload"}})
    api.publish_many(["a", "a", "b"], sensitive=True)
    work()
    assert sorted(request.body for request in hook.received) == [b'"a"', b'"b"']


def test_a_failure_keeps_it_until_its_retry_arrives(api, endpoint, hook):
    message = failed(api, hook)
    assert is_kept(message)
    api.act("retry", message)
    work()
    assert json.loads(hook.received[-1].body) == CODE
    assert not is_kept(message)


@pytest.mark.parametrize("end", ["skip", "cancel", "expire", "supersede", "delete", "use_up"])
def test_a_failure_that_can_never_be_retried_does_not_keep_it(api, endpoint, hook, later, settings, end):
    message = failed(api, hook, expires_in=600, supersedes_key="code")
    assert is_kept(message)
    {
        "skip": lambda: api.act("skip", message),
        "cancel": lambda: api.post(f"/api/messages/{message['id']}/cancel", expect=200),
        "expire": lambda: later(seconds=601),
        "supersede": lambda: api.publish(supersedes_key="code"),
        "delete": lambda: api.delete(f"/api/endpoints/{endpoint['id']}"),
        "use_up": lambda: Delivery.objects.update(manual_retries=settings.CAPTURE_MAX_MANUAL_RETRIES),
    }[end]()
    assert not is_kept(message)


def test_an_unrouted_one_is_not_kept_for_routing(api, hook):
    message = api.publish(CODE, sensitive=True)
    api.endpoint(hook.url)
    assert refusal_of(api.post(f"/api/messages/{message['id']}/route", expect=409)) == "payload_erased"
    assert not is_kept(message)


def test_a_late_bounce_cannot_be_resubmitted(api, endpoint):
    message = api.publish(CODE, sensitive=True)
    work()
    assert not is_kept(message)
    bounce = Outcome(Verdict.PERMANENT, "It bounced.", Cause.RECIPIENT_REFUSED)
    assert transitions.fail_after_acceptance(message["deliveries"][0], "", bounce)
    assert refusal_of(api.act("retry", message, expect=409)) == "payload_erased"
    assert api.post("/api/failed/resubmit", {"range": "all"})["refused"] == {"payload_erased": 1}


@pytest.mark.parametrize("is_erased", [False, True])
def test_a_repeat_is_still_compared(api, endpoint, is_erased):
    body = {"event_type": "a.b", "payload": CODE, "sensitive": True, "idempotency_key": "k"}
    first = api.post("/api/messages", body)
    if is_erased:
        work()
    assert is_kept(first) != is_erased
    assert api.post("/api/messages", json.dumps(body, indent=2).encode())["id"] == first["id"]
    for change in ({"payload": {"text": "Your code is 481-517"}}, {"sensitive": False}):
        assert refusal_of(api.post("/api/messages", body | change, expect=409)) == "idempotency_conflict"
    assert SealedPayload.objects.count() == (not is_erased)


def test_those_that_wait_do_not_hide_the_ones_behind_them(api, endpoint, monkeypatch):
    monkeypatch.setattr(sensitive, "MESSAGES_PER_LOOK", 2)
    messages = api.publish_many(range(7), sensitive=True)
    api.post(f"/api/messages/{messages[-1]['id']}/cancel", expect=200)
    assert [is_kept(message) for message in messages] == [True] * 6 + [False]


def test_a_new_key_opens_it(api, endpoint, hook, settings):
    api.publish(CODE, sensitive=True)
    old, new = encryption.read_keys(), encryption.new_key()
    settings.CAPTURE_ENCRYPTION_KEYS = [new, *old]
    rotation.encrypt_again()
    settings.CAPTURE_ENCRYPTION_KEYS = [new]
    encryption.cipher.cache_clear()
    work()
    assert json.loads(hook.received[0].body) == CODE


def test_other_messages_cost_no_query_more(api, endpoint):
    with CaptureQueriesContext(connection) as queries:
        api.publish(CODE, idempotency_key="k")
        work()
    assert [query["sql"] for query in queries if '"messages_app_sealedpayload"' in str(query["sql"])] == []


@pytest.mark.django_db(transaction=True)
def test_a_replay_at_the_same_moment_is_refused_or_sent_whole(api, endpoint, hook):
    if connection.vendor != "postgresql":
        pytest.skip("On SQLite a transaction holds the whole database.")
    for _ in range(10):
        message = api.publish(CODE, sensitive=True)
        work()
        answer, _ = at_once(lambda message=message: api.act("replay", message, expect=None), sensitive.sweep)
        assert is_kept(message) == ("errors" not in answer)
        work()
    assert {request.body.decode() for request in hook.received} == {json.dumps(CODE)}


@pytest.mark.django_db(transaction=True)
def test_it_is_not_erased_under_a_replay_that_has_not_committed(api, endpoint):
    if connection.vendor != "postgresql":
        pytest.skip("On SQLite a transaction holds the whole database.")
    message = api.publish(CODE, sensitive=True)
    work()
    with transaction.atomic():
        transitions.replay(Delivery.objects.get())
        at_once(sensitive.sweep)
    assert is_kept(message)


def test_another_developer_cannot_guess_a_code_by_repeating_its_key(api, api_as, operator, live, endpoint):
    body = {"event_type": "a.b", "payload": CODE, "sensitive": True, "idempotency_key": "k"}
    first, other = api.post("/api/messages", body), api_as("developer")
    right, wrong = (other.post("/api/messages", body | {"payload": guess}, expect=409) for guess in (CODE, "000"))
    assert right == wrong
    assert Api(operator, live).post("/api/messages", body)["id"] == first["id"]


@pytest.mark.parametrize("flag", ["sensitive", "person_erased"])
def test_the_database_refuses_a_withheld_message_with_its_payload(api, flag):
    api.post("/api/messages", {"event_type": "a", "payload": 1})
    with pytest.raises(IntegrityError, match="withheld_payload_is_empty"), transaction.atomic():
        Message.objects.update(**{flag: True})
