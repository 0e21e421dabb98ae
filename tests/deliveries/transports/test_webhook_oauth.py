"""A webhook that logs in by OAuth."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from deliveries.models import Channel, KeptToken
from deliveries.transports.kind import SendRequest
from deliveries.transports.outbound import oauth
from deliveries.transports.outcomes import SendError, Verdict
from deliveries.transports.transformations import Event
from tests.support.api import error_of
from tests.support.oauth_provider import CLIENT_SECRET, Provider
from tests.support.receivers import Answer, wait_until


@pytest.fixture
def provider(receiver):
    return Provider(receiver)


@pytest.fixture
def line_with(wire, receiver, provider):
    def make(endpoint=None, **more):
        return wire("webhook", receiver(provider.guard), oauth2=provider.oauth2 | more, endpoint=endpoint)

    return make


def sender_of(line):
    channel = Channel.objects.get(pk=line.channel["id"])
    request = SendRequest("dlv_1", Event("msg_1", "a", "", "1"), channel.config)
    return lambda _=None: channel.transport.send(request)


def test_a_token_is_kept_in_memory_until_it_nears_its_end(line_with, provider, later):
    line = line_with(scope="a b", audience="https://api.example")
    for minutes, fetches in ((0, 1), (50, 1), (6, 2)):
        later(minutes=minutes)
        assert (line.send()["status"], len(provider.forms)) == ("succeeded", fetches)
    assert (provider.forms[0]["scope"], provider.forms[0]["audience"]) == ("a b", "https://api.example")
    assert not KeptToken.objects.exists()


@pytest.mark.parametrize(("login", "tries"), [("body", 1), ("basic", 2), ("unencoded basic", 3)])
def test_the_way_to_log_in_is_found_and_used_to_renew_a_refused_token(line_with, provider, login, tries):
    provider.login, line = login, line_with()
    assert (line.send()["status"], len(provider.forms)) == ("succeeded", tries)
    provider.valid.clear()
    delivery = line.send()
    assert (delivery["status"], delivery["attempt_count"], len(provider.forms)) == ("succeeded", 1, tries + 1)


def test_a_token_is_renewed_only_once_and_never_shown(line_with, provider):
    line = line_with({"record_error_detail": True})
    provider.server.answer = Answer(200, b'{"access_token": "short"}')
    line.server.answer = Answer(401, b"Who is short?")
    assert sender_of(line)().detail == "Who is [secret]?"
    assert (len(line.server.received), len(provider.server.received)) == (2, 2)


def test_senders_share_a_fetch_and_a_renewal(line_with, provider):
    line, together = line_with(), Barrier(8, timeout=30)
    line.server.answer = lambda request: (together.wait(), provider.guard(request))[1]
    with ThreadPoolExecutor(8) as pool:
        for fetches in (1, 2):
            statuses = {outcome.status_code for outcome in pool.map(sender_of(line), range(8))}
            assert (statuses, len(provider.forms)) == ({204}, fetches)
            provider.valid.clear()


def test_both_requests_share_the_attempt_s_timeout(line_with):
    line = line_with({"timeout_seconds": 1})
    line.server.answer = lambda request: time.sleep(0.6) or 401
    assert line.send()["reason"] == "No answer within 1 s."


def test_a_silent_token_url_holds_up_only_its_own_channel(line_with, receiver):
    silent = receiver()
    silent.answer = silent.hang
    slow, other = sender_of(line_with(token_url=silent.url)), sender_of(line_with())
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(slow)
        wait_until(lambda: silent.received)
        assert (other().verdict, waiting.done()) == (Verdict.DELIVERED, False)
        silent.closing.set()
        assert isinstance(waiting.exception(), SendError)


@pytest.mark.parametrize(
    ("answer", "advice", "tries"),
    [
        (Answer(401, b'{"error": "invalid_client"}'), "(HTTP 401): check the client id and the client secret", 3),
        (Answer(403, b'{"error": "access_denied"}'), "the audience", 3),
        (Answer(400, b'{"error": "invalid_scope"}'), "check the scope", 1),
        (Answer(410), "check the token URL", 1),
        (Answer(503), "the settings may be right", 1),
    ],
)
def test_a_refusal_says_what_to_check(line_with, provider, answer, advice, tries):
    provider.server.answer, line = answer, line_with()
    delivery = line.send()
    assert advice in delivery["reason"]
    assert (delivery["status"], len(provider.server.received), line.server.received) == ("pending", tries, [])


def test_the_tokens_in_memory_are_bounded(line_with, monkeypatch):
    monkeypatch.setattr(oauth, "_known", type(oauth._known)())
    monkeypatch.setattr(oauth, "MAX_KNOWN", 2)
    assert {sender_of(line_with(scope=scope))().verdict for scope in "abc"} == {Verdict.DELIVERED}
    assert len(oauth._known) == 2


@pytest.mark.parametrize("nothing", [None, {}])
def test_it_is_not_read_back_and_can_be_changed_and_removed(api, line_with, provider, nothing):
    line = line_with()
    assert line.channel["secrets_set"] == ["url", "oauth2"]
    provider.client_secret = "next"
    api.patch(line.path, {"oauth2": {"client_secret": "next"}})
    assert line.send()["status"] == "succeeded"
    shown = str([api.get(line.path), api.get("/api/audit")])
    assert [value for value in provider.oauth2.values() if value in shown] == []
    assert api.patch(line.path, {"oauth2": nothing})["secrets_set"] == ["url"]
    line.send()
    assert "authorization" not in line.server.received[-1].headers


def test_the_client_secret_does_not_follow_a_move(api, wire, provider, receiver):
    line, elsewhere = wire("webhook", headers={"X-Key": "1"}), receiver().url
    api.patch(line.path, {"oauth2": provider.oauth2})
    for move in ({"url": elsewhere, "headers": {}}, {"oauth2": {"token_url": elsewhere}}):
        assert error_of(api.patch(line.path, move, expect=400))["attr"] == "oauth2.client_secret"
    api.patch(line.path, {"oauth2": {"token_url": elsewhere, "client_secret": CLIENT_SECRET}})


def test_settings_that_cannot_work_are_refused(api, wire, provider):
    path = wire("webhook").path
    for body, attr in [
        *(({"oauth2": provider.oauth2 | {name: ""}}, f"oauth2.{name}") for name in provider.oauth2),
        ({"oauth2": provider.oauth2 | {"scopes": "a"}}, "oauth2.scopes"),
        ({"oauth2": "text"}, "oauth2.non_field_errors"),
        ({"oauth2": provider.oauth2, "headers": {"authorization": "Bearer old"}}, "headers"),
    ]:
        assert error_of(api.patch(path, body, expect=400))["attr"] == attr
    assert "no such setting" in error_of(api.patch(wire("ntfy").path, {"oauth2": {"scope": "a"}}, expect=400))["detail"]
