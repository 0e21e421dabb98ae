"""What holds for every provider."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import call_command
from django.db import connection

from capture.core.models import Plan
from messages_app.models import Message, Provider, RepeatKey, SourceRequest
from tests.support.api import error_of
from tests.support.senders import HEADERS, OTHER_SECRET, SECRET, Sender
from tests.support.working import work

EVENT_TYPES = {
    "alertmanager": "alert.firing",
    "grafana": "alert.firing",
    "github": "github.issues",
    "stripe": "stripe.invoice.paid",
    "standard_webhooks": "invoice.paid",
    "generic": "generic.event",
}


@pytest.fixture(params=Provider.values)
def sender(request, api):
    return Sender(api, request.param)


def at_once(act, times=8):
    start = threading.Barrier(times)

    def run(number):
        try:
            start.wait(30)
            return act(number)
        finally:
            connection.close()

    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(run, range(times)))


def test_a_request_is_delivered_byte_for_byte(api, sender, receiver):
    hook = receiver()
    api.endpoint(hook.url)
    body = b" " + sender.body()[:-1] + ', "z":1.10, "big":1e999, "a": "é\\u0000" }\r\n'.encode()
    message = api.get(f"/api/messages/{sender.post(body)['id']}")
    work()
    assert [request.body for request in hook.received] == [body]
    assert message["event_type"] == EVENT_TYPES[sender.provider]
    assert (message["source"], message["publisher"], message["source_ip"]) == (sender.id, "Upstream", "127.0.0.1")
    assert message["source_kind"] == ("alerting" if sender.provider in ("alertmanager", "grafana") else "api")


def test_a_wrong_or_missing_proof_stores_nothing(sender):
    assert error_of(sender.post(secret=OTHER_SECRET, expect=401))["code"] == "authentication_failed"
    assert error_of(sender.post(headers={}, expect=401))["code"] == "not_authenticated"
    proof = HEADERS[sender.provider](SECRET, sender.body(), "e-1")
    for junk in ("", "é", "Basic é", "Basic Og==", "Bearer", "t=,v1=", "t=²,v1=é", "v1,", "9" * 5000, "=,=,"):
        sender.post(headers=dict.fromkeys(proof, junk), expect=401)
    assert not Message.objects.exists()


def test_a_repeat_gets_the_first_id_but_only_from_its_own_source(api, sender):
    first = sender.post()["id"]
    assert sender.post()["id"] == first
    sender.post(secret=OTHER_SECRET, expect=401)
    sender.post(event_id="e-2")
    Sender(api, sender.provider).post()
    api.publish(idempotency_key="e-1")
    assert Message.objects.count() == 4


@pytest.mark.parametrize("provider", ["github", "stripe", "standard_webhooks", "generic"])
def test_a_repeat_is_known_whatever_its_body_for_as_long_as_the_message_is_kept(api, later, provider):
    sender = Sender(api, provider)
    first = sender.post()["id"]
    later(days=300)
    assert sender.post({"id": "e-1"} if provider == "stripe" else b"not JSON")["id"] == first
    call_command("prune")
    assert not RepeatKey.objects.exists()
    assert sender.post()["id"] != first


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("provider", ["alertmanager", "github"])
def test_repeats_that_arrive_together_make_one_message(api, provider):
    sender = Sender(api, provider)
    assert set(at_once(lambda _: sender.post()["id"])) == {Message.objects.get().pk}


@pytest.mark.parametrize(
    ("body", "status", "complaint"),
    [
        (b"", 400, "line 1"),
        (b'{\n"a": }', 400, "line 2"),
        (b'{"a": "\xe9"}', 400, "UTF-8"),
        (b"[" * 101 + b"]" * 101, 400, "100 deep"),
        (b"[" * 100_000, 400, "100 deep"),
        (b'"' + b"x" * 2**20 + b'"', 413, "1048576 bytes"),
    ],
    ids=["empty", "broken", "latin-1", "deep", "bottomless", "large"],
)
def test_an_unusable_body_is_refused_with_its_cause(sender, settings, body, status, complaint):
    settings.CAPTURE_MAX_GITHUB_BYTES = settings.CAPTURE_MAX_PAYLOAD_BYTES
    error = error_of(sender.post(body, expect=status))
    assert complaint in error["detail"]
    assert error["attr"] is None
    assert not Message.objects.exists()


def test_a_request_over_the_monthly_limit_can_be_sent_again_later(api, sender):
    api.endpoint("https://example.com/hook")
    Plan.objects.update(monthly_limit=1)
    first = sender.post()["id"]
    assert error_of(sender.post(event_id="e-2", expect=429))["code"] == "monthly_limit"
    assert sender.post()["id"] == first
    Plan.objects.update(monthly_limit=2)
    sender.post(event_id="e-2")
    assert Message.objects.count() == 2


def test_after_a_rotation_both_secrets_work_for_a_day(api, sender, later):
    for _ in range(2):
        assert api.post(f"{sender.api_path}/rotate-secret", {"secret": OTHER_SECRET}, 200)["previous_secret_until"]
    later(hours=23)
    sender.post(secret=SECRET)
    sender.post(secret=OTHER_SECRET)
    later(hours=2)
    sender.post(secret=SECRET, expect=401)
    sender.post(secret=OTHER_SECRET)


@pytest.mark.parametrize("path", ["/in/src_unknown", "/in/{}/", "/in/"])
def test_a_wrong_url_gets_the_apis_404(api, client, path):
    response = client.post(path.format(Sender(api, "generic").id))
    assert (response.status_code, error_of(response.json())["code"]) == (404, "not_found")


def test_the_accept_header_does_not_matter(api):
    sender = Sender(api, "generic")
    assert sender.post(headers={"Authorization": f"Bearer {SECRET}", "Accept": "text/plain"})["id"]


def test_a_flood_of_refusals_neither_grows_the_log_nor_pushes_out_what_was_accepted(api, monkeypatch):
    monkeypatch.setattr(SourceRequest, "KEPT", 3)
    sender, other = Sender(api, "generic"), Sender(api, "generic")
    other.post(headers={}, expect=401)
    for number in range(5):
        sender.post(event_id=f"e-{number}")
    for _ in range(10):
        sender.post(headers={}, expect=401)
    sender.post(method="PUT", expect=405)
    log = SourceRequest.objects.order_by("pk").values_list("status_code", flat=True)
    assert list(log.filter(source=sender.id)) == [202, 202, 202, 401, 401, 405]
    assert list(log.filter(source=other.id)) == [401]


@pytest.mark.django_db(transaction=True)
def test_the_log_stays_bounded_when_refusals_arrive_together(api, monkeypatch):
    monkeypatch.setattr(SourceRequest, "KEPT", 3)
    sender = Sender(api, "generic")
    at_once(lambda _: [sender.post(headers={}, expect=401) for _ in range(5)])
    sender.post(headers={}, expect=401)
    assert SourceRequest.objects.count() == 3
