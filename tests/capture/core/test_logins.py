from io import StringIO

import pytest
from django.contrib.auth import get_user
from django.core.management import CommandError, call_command
from django.test import Client

from capture.core.models import AuditEntry, Keyring, User
from tests.support.admin import Page, url

LOGIN = {"username": "admin", "password": "correct horse battery staple"}


@pytest.fixture(autouse=True)
def password(operator):
    operator.set_password(LOGIN["password"])
    operator.save()


def link_for(username):
    return call_command("loginlink", username, stdout=StringIO()).replace("127.0.0.1:8000", "testserver")


def test_a_session_ends_twelve_hours_after_the_login_however_busy(client, later):
    client.post("/login", LOGIN)
    later(hours=11, minutes=59)
    response = client.get("/messages", {"scope": "all", "switch": 1})
    assert response.wsgi_request.user.is_authenticated
    assert response.wsgi_request.session.modified
    later(minutes=2)
    assert client.get("/messages")["Location"] == "/login?next=/messages"


@pytest.mark.parametrize(("name", "value"), [("CAPTURE_PASSWORD_LOGIN", False), ("SESSION_COOKIE_AGE", 60)])
def test_new_rules_end_the_sessions_from_before(client, settings, name, value):
    client.post("/login", LOGIN)
    assert client.get("/messages").status_code == 200
    setattr(settings, name, value)
    assert client.get("/messages").status_code == 302


def test_without_passwords_only_a_link_from_the_command_line_lets_an_operator_in(client, settings, operator):
    settings.CAPTURE_PASSWORD_LOGIN = False
    assert 'type="password"' not in client.get("/admin/", follow=True).text
    assert client.post("/login", LOGIN).status_code == 403
    client.post("/admin/login/", LOGIN)
    link = link_for("admin")
    assert "Log in as admin" in client.get(link).text
    assert not get_user(client).is_authenticated

    client.post(link)
    assert client.get("/admin/").status_code == 200
    for page in ("/password", "/admin/password_change/", f"{url('user')}{operator.pk}/password/"):
        assert "Passwords are not used here" in client.get(page, follow=True).text
    assert Client().post(link).status_code == 400
    done = AuditEntry.objects.filter(denied=False).order_by("pk").values_list("action", flat=True)
    assert list(done) == ["create_login_link", "use_login_link"]


def test_without_passwords_no_new_user_gets_one(settings, logged_in, operator):
    settings.CAPTURE_PASSWORD_LOGIN = False
    admin, typed = logged_in(operator), dict.fromkeys(["password1", "password2"], LOGIN["password"])
    form = admin.get(url("user", "add"))
    assert 'type="password"' not in form.text
    assert admin.post(url("user", "add"), Page(form).values | typed | {"username": "ada"}).status_code == 302
    change = url("user", "change", User.objects.get(username="ada").pk)
    assert admin.post(change, Page(admin.get(change)).values | {"first_name": "Ada"}).status_code == 302

    operator.delete()
    Keyring.objects.all().delete()
    call_command("setup", stdout=(output := StringIO()))
    assert output.getvalue() == "To log in, first run `capture loginlink admin`.\nCapture is set up.\n"
    assert [user.has_usable_password() for user in User.objects.all()] == [False, False]


def test_a_link_is_for_ten_minutes_and_one_user_who_may_log_in(client, later, user_with):
    user = user_with()
    link = link_for(user.username)
    assert client.post(link.replace(user.username, "admin")).status_code == 400
    User.objects.filter(pk=user.pk).update(is_service_account=True)
    assert client.post(link).status_code == 400
    with pytest.raises(CommandError, match="cannot log in"):
        link_for(user.username)
    link = link_for("admin")
    later(minutes=11)
    assert client.post(link).status_code == 400


def test_someone_without_a_role_is_told_whom_to_ask(logged_in, user_with, settings):
    User.objects.update(first_name="<b>Grace</b>", email="grace@example.com")
    client = logged_in(user_with())
    assert '&lt;b&gt;Grace&lt;/b&gt; (<a href="mailto:grace@example.com">' in client.get("/messages").text
    settings.CAPTURE_ACCESS_CONTACT = "#platform-help"
    assert "Whom to ask: #platform-help" in client.get("/messages").text
