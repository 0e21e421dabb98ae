"""Keys that expire, and service accounts."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from capture.core.models import ApiKey, User
from failures.alerts import publish_alerts
from messages_app.models import Message
from tests.support.admin import Page, act, save, url
from tests.support.api import Api, error_of

DAY = 24 * 3600


def command(line):
    output, warnings = StringIO(), StringIO()
    call_command(*line.split(), stdout=output, stderr=warnings)
    return output.getvalue().strip(), warnings.getvalue()


def alerted():
    publish_alerts()
    messages = Message.objects.filter(event_type="capture.key.expiring")
    return [json.loads(message.payload)["name"] for message in messages]


def test_an_expired_key_says_so(live, later):
    client = Client(headers={"Authorization": f"Bearer {command('createkey admin --expires-in 60')[0]}"})
    later(seconds=30)
    assert client.get("/api/messages").status_code == 200
    later(seconds=31)
    refusal = client.get("/api/messages")
    assert (refusal.status_code, error_of(refusal.json())["code"]) == (401, "key_expired")
    assert f"expired on {ApiKey.objects.get().expires_at:%Y-%m-%d}" in error_of(refusal.json())["detail"]


def test_an_expiry_is_announced_once_a_week_before(logged_in, operator, user_with, later):
    gone = user_with()
    for name, days in (("shop", 10), ("revoked", 10), ("brief", 7)):
        command(f"createkey admin --name {name} --expires-in {days * DAY}")
    command(f"createkey {gone} --expires-in {10 * DAY}")
    User.objects.filter(pk=gone.pk).update(is_active=False)
    act(logged_in(operator), "apikey", "revoke_api_key", ApiKey.objects.get(name="revoked").pk)
    later(days=2, hours=23)
    assert alerted() == []
    later(hours=2)
    assert alerted() == alerted() == ["shop"]
    page = url("apikey", "change", ApiKey.objects.get(name="shop").pk)
    save(logged_in(operator), page, {"name": "renamed"})
    assert alerted() == ["shop"]
    save(logged_in(operator), page, {"life": "30"})
    assert alerted() == ["shop"]
    later(days=24)
    assert sorted(alerted()) == ["renamed", "shop"]


def test_the_admin_chooses_no_scope_for_you(logged_in, operator, live):
    admin, add = logged_in(operator), url("apikey", "add")
    form = Page(admin.get(add)).values | {"name": "Shop", "user": operator.pk, "environment": live.pk}
    assert list(admin.post(add, form).context["adminform"].form.errors) == ["scope"]


@pytest.mark.parametrize(("scope", "warning"), [("publish", "not a Developer"), ("metrics", "not an operator")])
def test_a_key_that_its_user_cannot_use_comes_with_a_warning(user_with, scope, warning):
    assert warning in command(f"createkey {user_with('viewer')} --scope {scope}")[1]
    assert command(f"createkey admin --scope {scope}")[1] == ""


def test_only_an_operator_s_full_key_comes_with_a_warning_of_its_reach(user_with):
    assert "the audit log and the metrics of every project" in command("createkey admin --environment test")[1]
    assert command(f"createkey {user_with('developer')}")[1] == ""


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("createkey admin --expires-in 0", "--expires-in"),
        (f"createkey admin --expires-in {10**20}", "--expires-in"),
        ("createserviceaccount admin", "already exists"),
        ("createserviceaccount Admin", "already exists"),
        ("createserviceaccount a/b", "valid username"),
        ("createserviceaccount shop --role viewer --project nothing", "no project"),
        ("createserviceaccount shop --role operator --project default", "whole site"),
    ],
)
def test_a_refused_command_makes_nothing(live, line, complaint):
    with pytest.raises(CommandError, match=complaint):
        command(line)
    assert (User.objects.count(), ApiKey.objects.count()) == (1, 0)


def test_a_service_account_holds_roles_and_keys_but_never_a_session(live, logged_in):
    command("createserviceaccount shop --role developer")
    account = User.objects.get(username="shop")
    Api(account, live, scope="publish").publish()
    account.set_password("correct horse")
    account.save()
    assert Client().post("/login", {"username": "shop", "password": "correct horse"}).status_code == 200
    assert logged_in(account).get("/messages").url.startswith("/login")


def test_a_user_who_becomes_a_service_account_is_logged_out_and_keeps_their_keys(logged_in, operator, user_with, live):
    user = user_with("viewer", password="correct horse")
    browser, api = logged_in(user), Api(user, live)
    save(logged_in(operator), url("user", "change", user.pk), {"is_service_account": "on"})
    assert browser.get("/messages").url.startswith("/login")
    assert not User.objects.get(pk=user.pk).has_usable_password()
    api.get("/api/messages")


def test_operators_cannot_make_themselves_service_accounts(logged_in, operator):
    save(logged_in(operator), url("user", "change", operator.pk), {"is_service_account": "on"})
    assert not User.objects.get().is_service_account
