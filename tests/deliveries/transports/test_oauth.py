"""Logging in to a mail server by OAuth. Tokens are kept by a thread of their own, so transactions are real."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from deliveries.models import KeptToken
from deliveries.transports.outbound import oauth, smtp
from deliveries.transports.outcomes import SendError
from deliveries.worker import tokens
from tests.support.admin import Page, url
from tests.support.oauth_provider import CLIENT_SECRET, FIRST_REFRESH_TOKEN, Provider
from tests.support.receivers import Answer, wait_until
from tests.support.working import at_once

pytestmark = pytest.mark.django_db(transaction=True)

REFRESH = {"oauth_refresh_token": FIRST_REFRESH_TOKEN}


@pytest.fixture
def provider(receiver, live):
    return Provider(receiver)


@pytest.fixture
def server(mailbox, certificate, provider):
    return mailbox("starttls", certificate(), ("capture@example.com", "unused"), provider=provider)


@pytest.fixture
def line_with(wire, server, provider):
    return lambda **settings: wire("mail", server, connection=provider.settings | {"password": ""} | settings)


@pytest.fixture
def restart(monkeypatch):
    """What a new process knows."""

    def forget():
        monkeypatch.setattr(oauth, "_known", type(oauth._known)())
        monkeypatch.setattr(smtp, "_pool", smtp._Pool())

    return forget


def need_of(provider, **more):
    settings = provider.settings | more
    return oauth.Need(oauth.Credentials(**{name.removeprefix("oauth_"): value for name, value in settings.items()}))


@pytest.mark.parametrize(("given", "grant"), [({}, "client_credentials"), (REFRESH, "refresh_token")])
def test_a_token_is_kept_until_it_nears_its_end(line_with, provider, restart, later, given, grant):
    line = line_with(oauth_scope="https://mail.example/.default", **given)
    for minutes, fetches in ((0, 1), (50, 1), (6, 2), (60, 3)):
        later(minutes=minutes)
        restart()
        assert (line.send()["status"], len(provider.forms)) == ("succeeded", fetches)
    assert {(form["grant_type"], form["scope"]) for form in provider.forms} == {
        (grant, "https://mail.example/.default")
    }


def test_a_refused_token_is_renewed_once_within_the_attempt(line_with, provider, server):
    line = line_with(**REFRESH)
    line.send()
    provider.valid.clear()
    server.drop_connections()
    delivery = line.send()
    assert (delivery["status"], delivery["attempt_count"], len(provider.forms)) == ("succeeded", 1, 2)


def test_a_login_that_stays_refused_is_the_connection_s_fault(api, line_with, provider):
    line = line_with(username="other@example.com")
    assert (line.send()["status"], len(provider.forms)) == ("pending", 2)
    cause = api.get(f"/api/connections/{line.channel['connection']}")["failing_because"]
    assert "refused the OAuth login (SMTP 535 5.7.8): check the username" in cause


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"oauth_client_secret": "wrong"}, "(HTTP 401): check the client id and the client secret"),
        ({"oauth_refresh_token": "revoked"}, "(HTTP 400): the refresh token has expired or was revoked"),
    ],
)
def test_a_refused_grant_says_what_to_mend(line_with, given, advice):
    delivery = line_with(**given).send()
    assert (delivery["status"], advice in delivery["reason"], "QUOTED" in delivery["reason"]) == (
        "pending",
        True,
        False,
    )


def test_the_token_url_goes_through_the_address_guard(line_with, provider, settings):
    settings.CAPTURE_ALLOWED_NETWORKS = []
    delivery = line_with().send()
    assert (delivery["status"], provider.forms) == ("pending", [])
    assert "token URL could not be reached. The address is not public" in delivery["reason"]


@pytest.mark.parametrize(
    "body", [b"<html>", b"[]", b'{"access_token": "a\\r\\nQUIT"}', b'{"access_token": 1}', b"\xff"]
)
def test_a_reply_that_is_no_token(provider, body):
    provider.server.answer = Answer(200, body)
    with pytest.raises(SendError, match="gave no token"):
        oauth.access_token(need_of(provider), 30)


def test_many_threads_share_one_fetch(provider):
    provider.seconds, provider.expires_in = 0.2, "3599"
    with ThreadPoolExecutor(30) as pool:
        got = set(pool.map(lambda _: oauth.access_token(need_of(provider), 30), range(30)))
    assert (got, len(provider.forms)) == (provider.valid, 1)


def test_several_processes_use_a_refresh_token_once(provider):
    provider.seconds = 0.2
    got = at_once(*[lambda: tokens.shared_token(need_of(provider, **REFRESH)).access_token] * 4)
    assert (set(got), len(provider.forms)) == (provider.valid, 1)


def test_a_new_refresh_token_is_kept_although_nobody_waited_for_it(provider):
    provider.seconds = 0.3
    with pytest.raises(SendError, match="in time"):
        oauth.access_token(need_of(provider, **REFRESH), 0.01)
    wait_until(lambda: not oauth._running)
    assert KeptToken.objects.get().token["refresh_token"] == provider.refresh_token
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM deliveries_kepttoken")
        assert provider.refresh_token not in str(cursor.fetchall())


def test_a_new_client_secret_goes_on_with_the_newest_refresh_token(api, line_with, provider):
    line = line_with(**REFRESH)
    line.send()
    provider.client_secret = "next"
    api.patch(f"/api/connections/{line.channel['connection']}", {"oauth_client_secret": "next"})
    assert (line.send()["status"], len(provider.forms)) == ("succeeded", 2)


def test_an_idle_refresh_token_is_kept_alive_and_a_deleted_connection_s_is_erased(api, line_with, provider, later):
    line = line_with(**REFRESH)
    line.send()
    for days, fetches in ((2, 1), (6, 2)):
        later(days=days)
        tokens.look_after_tokens()
        assert (len(provider.forms), KeptToken.objects.count()) == (fetches, 1)
    api.delete(f"/api/connections/{line.channel['connection']}")
    later(days=2)
    tokens.look_after_tokens()
    assert not KeptToken.objects.exists()


def test_testing_the_connection_does_not_use_up_its_refresh_token(
    logged_in, operator, live, server, provider, line_with, restart, later
):
    admin, path = logged_in(operator), url("connection", "add")
    form = Page(admin.get(path)).values | server.settings | provider.settings | REFRESH | {"environment": live.pk}
    assert "settings below work" in admin.post(path, form | {"_try": ""}).text
    assert "check the client id and" in admin.post(path, form | {"_try": "", "oauth_client_secret": "wrong"}).text
    later(hours=2)
    restart()
    assert line_with(**REFRESH).send()["status"] == "succeeded"


def test_a_server_without_xoauth2(wire, mailbox, certificate, provider):
    line = wire("mail", mailbox("starttls", certificate(), ("capture", "password")), connection=provider.settings)
    assert "offers no OAuth login" in line.send()["reason"]


@pytest.mark.parametrize("missing", ["username", "oauth_token_url", "oauth_client_id", "oauth_client_secret"])
def test_settings_that_are_incomplete(api, server, provider, missing):
    body = server.settings | provider.settings | {"password": "", missing: ""}
    assert [each["attr"] for each in api.post("/api/connections", body, expect=400)["errors"]] == [missing]


@pytest.mark.parametrize(
    "move", [{"host": "localhost"}, {"imap_host": "localhost"}, {"oauth_token_url": "http://localhost/"}]
)
def test_secrets_are_not_read_back_and_do_not_follow_a_move(api, line_with, move):
    path = f"/api/connections/{line_with(**REFRESH).channel['connection']}"
    assert {CLIENT_SECRET, FIRST_REFRESH_TOKEN}.isdisjoint(api.get(path).values())
    needed = {each["attr"] for each in api.patch(path, move, expect=400)["errors"]}
    assert needed == {"oauth_client_secret", "oauth_refresh_token"}
