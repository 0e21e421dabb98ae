"""Single sign-on against a real provider. The test client is the browser at Capture, and requests at the provider."""

import re
import select
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from django.contrib.auth import get_user
from django.contrib.auth.models import Group
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone

from capture.console import oidc
from capture.core import envvars, identities, people
from capture.core.actors import CAPTURE
from capture.core.models import AuditEntry, Identity, User
from tests.support.access import set_role
from tests.support.admin import Page, url
from tests.support.api import Api, error_of
from tests.support.installation import Installation
from tests.support.openid_provider import CLIENT_ID, CLIENT_SECRET, PASSWORD, OpenIdProvider
from tests.support.receivers import free_port
from tests.support.working import at_once

CALLBACK = "http://testserver/login/sso/callback"


@pytest.fixture(scope="module")
def running_provider(tmp_path_factory):
    with closing(OpenIdProvider(tmp_path_factory.mktemp("provider"), CALLBACK)) as provider:
        yield provider


@pytest.fixture(autouse=True)
def provider(running_provider, settings, live):
    settings.CAPTURE_OIDC_ISSUER = running_provider.issuer
    settings.CAPTURE_OIDC_CLIENT_ID, settings.CAPTURE_OIDC_CLIENT_SECRET = CLIENT_ID, CLIENT_SECRET
    running_provider.describe("ada")
    oidc._tls_context.cache_clear()
    return running_provider


@pytest.fixture
def visit(provider):
    def visit(start, person="ada"):
        """Signs in at the provider, and returns the address that it sends the browser back to."""
        with requests.Session() as browser:
            browser.trust_env, browser.verify = False, str(provider.authority)
            page = browser.get(start["Location"], timeout=30)
            form = {"username": person, "password": PASSWORD, "csrfmiddlewaretoken": browser.cookies["provider_csrf"]}
            answer = browser.post(page.url, form, headers={"Referer": page.url}, allow_redirects=False, timeout=30)
            return browser.send(answer.next, allow_redirects=False, timeout=30).headers["Location"]

    return visit


@pytest.fixture
def sign_on(provider, visit):
    def sign_on(person="ada", **claims):
        provider.describe(person, **claims)
        client = Client()
        assert client.get(visit(client.get("/login/sso"), person))["Location"] == "/"
        return get_user(client)

    return sign_on


def groups_of(user):
    return sorted(user.groups.values_list("name", flat=True))


def actions():
    return list(AuditEntry.objects.order_by("pk").values_list("action", flat=True))


def failures(caplog):
    return [record.fields for record in caplog.records if record.name == oidc.__name__]


def test_a_matching_name_and_address_take_over_nothing(sign_on, operator):
    User.objects.update(email="root@example.com")
    user = sign_on(preferred_username="Admin", email="root@example.com")
    assert (user.username, user.is_superuser, user.is_staff) == ("Admin-2", False, False)
    assert not user.has_usable_password()
    assert sign_on("bob", preferred_username="Admin", email="root@example.com").username == "Admin-3"


def test_a_person_keeps_their_user_when_their_name_and_address_change(sign_on):
    first = sign_on(email="ada@example.com", family_name="Byron")
    again = sign_on(preferred_username="countess", email="countess@example.com", family_name="Lovelace")
    assert (again, again.username, again.email, again.last_name) == (first, "ada", "countess@example.com", "Lovelace")
    assert actions() == ["create_user", "link_identity", "change_user"]


def test_the_same_subject_at_another_issuer_is_someone_else(sign_on):
    first = sign_on()
    Identity.objects.update(issuer="https://other.example.com")
    assert sign_on() != first


@pytest.mark.parametrize(
    ("claims", "username"),
    [
        ({"preferred_username": "CORP\\Zoë O'Neil\0", "email": "none", "given_name": "x" * 200}, "CORP-Zoë-O-Neil"),
        ({"preferred_username": None, "email": "ada@example.com", "groups": ["\0", 7]}, "ada@example.com"),
        ({"preferred_username": 7, "groups": {"a": 1}}, "user"),
    ],
)
def test_claims_that_do_not_fit_keep_nobody_out(sign_on, claims, username):
    assert sign_on(**claims).username == username


def test_groups_follow_the_claim_in_each_of_its_forms(sign_on, settings):
    for name in ("support", "on call", "sales/admins", "admins"):
        Group.objects.create(name=name)
    assert groups_of(sign_on(groups=["/support", "/sales/admins", "unknown"])) == ["sales/admins", "support"]
    assert groups_of(sign_on(groups="on call")) == ["on call"]
    assert groups_of(sign_on(groups=["support"], only_in_userinfo=True)) == ["support"]
    settings.CAPTURE_OIDC_GROUPS_CLAIM = ""
    assert groups_of(sign_on(groups=["admins"])) == ["support"]
    settings.CAPTURE_OIDC_GROUPS_CLAIM = "roles"
    assert groups_of(sign_on(groups=["support"], roles=["admins"])) == ["admins"]
    assert groups_of(sign_on()) == []
    assert (actions().count("join_group"), actions().count("leave_group"), Group.objects.count()) == (5, 5, 4)


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["support"]}}),
        ("realm_access.roles", {"realm_access": {"roles": ["support"]}, "only_in_userinfo": True}),
        ("https://example.com/groups", {"https://example.com/groups": ["support"]}),
    ],
)
def test_a_groups_claim_with_dots(sign_on, settings, name, claims):
    Group.objects.create(name="support")
    settings.CAPTURE_OIDC_GROUPS_CLAIM = name
    assert groups_of(sign_on(**claims)) == ["support"]
    assert groups_of(sign_on(realm_access=["support"])) == []


@pytest.mark.django_db(transaction=True)
def test_simultaneous_first_logins_make_one_user_for_each_person():
    twins = [identities.Person(subject, "ada", {}, frozenset()) for subject in "1122"]
    users = at_once(*(lambda person=person: identities.admit(CAPTURE, person) for person in twins))
    assert sorted(user.username for user in users) == ["ada", "ada", "ada-2", "ada-2"]


def test_too_many_groups_are_not_taken_for_none(sign_on, provider, visit, client):
    Group.objects.create(name="support")
    user = sign_on(groups=["support"])
    provider.describe("ada", _claim_names={"groups": "src1"})
    assert "more groups than" in client.get(visit(client.get("/login/sso"))).text
    assert (get_user(client).is_authenticated, groups_of(user)) == (False, ["support"])


def test_the_operators_group_gives_and_takes(sign_on, settings):
    settings.CAPTURE_OIDC_OPERATOR_GROUP = "platform"
    assert sign_on(groups=["platform"]).is_superuser
    user = sign_on(groups=["/sales/platform"])
    assert (user.is_superuser, user.is_staff) == (False, False)
    assert [action for action in actions() if "role" in action] == ["grant_role", "revoke_role"]


def test_admin_access_comes_and_goes_with_the_developer_role(sign_on, live):
    set_role(Group.objects.create(name="dev"), live.project, "developer")
    assert [sign_on(groups=groups).is_staff for groups in (["dev"], [])] == [True, False]
    User.objects.update(is_staff=True, is_superuser=True)
    assert sign_on().is_superuser
    User.objects.update(is_superuser=False)
    assert sign_on().is_staff


def test_the_admin_shows_the_claim_and_does_not_change_what_a_login_would_undo(sign_on, logged_in, operator):
    Group.objects.create(name="support")
    user, admin = sign_on(groups=["support", "chess club"]), logged_in(operator)
    page = admin.get(url("user", "change", user.pk))
    assert "chess club, support" in page.text
    assert admin.post(url("user", "change", user.pk), Page(page).values | {"groups": []}).status_code == 302
    assert groups_of(user) == ["support"]


@pytest.mark.parametrize("change", [{"is_active": False}, {"is_service_account": True}])
def test_a_closed_account_stays_out(sign_on, visit, client, change):
    User.objects.filter(pk=sign_on().pk).update(**change)
    assert client.get(visit(client.get("/login/sso"))).status_code == 403
    assert not get_user(client).is_authenticated
    denial = AuditEntry.objects.get(denied=True)
    assert (denial.action, denial.subjects.get().name) == ("log_in", "ada")


def test_single_sign_on_never_leads_to_a_service_account(sign_on):
    account = people.save_user(CAPTURE, sign_on(), {"is_service_account": True})
    assert sign_on().username == "ada-2"
    with pytest.raises(CommandError, match="service account"):
        call_command("linkuser", "ada", "ada-2")
    with pytest.raises(CommandError):  # It would be deactivated, and its keys would stop.
        call_command("linkuser", "ada-2", "ada")
    assert User.objects.get(pk=account.pk).is_active


def test_a_persons_keys_work_only_while_they_go_on_logging_in(sign_on, operator, live):
    person, with_password = Api(sign_on(), live), Api(operator, live)
    User.objects.update(last_login=timezone.now() - timedelta(days=29, hours=23))
    person.get("/api/endpoints")
    User.objects.update(last_login=timezone.now() - timedelta(days=30))
    assert error_of(person.get("/api/endpoints", 401))["code"] == "login_needed"
    with_password.get("/api/endpoints")
    sign_on()
    person.get("/api/endpoints")


def test_an_operator_links_a_user_from_before(sign_on):
    old = User.objects.create_user("ada", password="an old password")
    assert sign_on().username == "ada-2"
    with pytest.raises(CommandError, match="Name the old user first"):
        call_command("linkuser", "ada-2", "ada")
    call_command("linkuser", "ada", "ada-2")
    user = sign_on()
    assert (user, user.has_usable_password(), User.objects.get(username="ada-2").is_active) == (old, False, False)


def test_two_tabs_each_end_where_they_began_and_a_reload_is_harmless(visit, client):
    pages = ["/failed?range=all&q=a%26b", "/admin/", "https://example.com/", "//example.com"]
    callbacks = [visit(client.get("/login/sso", {"next": page})) for page in pages]
    assert [client.get(callback)["Location"] for callback in callbacks] == [*pages[:2], "/", "/"]
    assert client.get(callbacks[0])["Location"] == "/"


def test_an_answer_counts_only_in_the_browser_that_asked(visit, client):
    callback, other = visit(client.get("/login/sso")), Client()
    assert "another browser" in other.get(callback).text
    # With this browser's own state, it is the provider that refuses the code, for its PKCE verifier.
    [state] = parse_qs(urlsplit(other.get("/login/sso")["Location"]).query)["state"]
    assert "refused Capture" in other.get(re.sub(r"state=\w+", f"state={state}", callback)).text
    assert not get_user(other).is_authenticated


def test_a_token_for_another_login_is_refused(visit, client, caplog):
    start = {"Location": client.get("/login/sso")["Location"].replace("nonce=", "nonce=x")}
    assert client.get(visit(start)).status_code == 400
    assert failures(caplog)[0]["claim"] == "nonce"


def test_the_provider_insists_on_pkce_and_the_redirect_uri(visit, client):
    address = client.get("/login/sso")["Location"]
    assert "error=invalid_request" in visit({"Location": re.sub(r"&code_challenge\w*=[^&]*", "", address)})
    with pytest.raises(KeyError, match="location"):
        visit({"Location": address.replace("callback", "elsewhere")})


def test_a_refusal_by_the_provider_is_a_plain_page(visit, client, settings, caplog):
    cancelled = re.sub(r"code=\w+", "error=access_denied&error_description=quoted", visit(client.get("/login/sso")))
    assert "was cancelled" in client.get(cancelled).text
    settings.CAPTURE_OIDC_CLIENT_SECRET = "a wrong secret"
    assert "refused Capture" in client.get(visit(client.get("/login/sso"))).text
    settings.CAPTURE_OIDC_ISSUER += "/wrong"
    assert client.get("/login/sso").status_code == 502
    logged = [(each["step"], each.get("code", each["status_code"])) for each in failures(caplog)]
    assert logged == [("token", "access_denied"), ("token", "invalid_client"), ("discovery", 404)]
    assert not re.search("quoted|a wrong secret|http:", f"{caplog.text}{failures(caplog)}")


def test_a_provider_that_hangs_holds_only_half_of_the_threads(client, settings):
    with ThreadPoolExecutor() as pool, socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        settings.CAPTURE_OIDC_ISSUER = f"http://127.0.0.1:{silent.getsockname()[1]}"
        held = [pool.submit(Client().get, "/login/sso") for _ in range(settings.CAPTURE_WEB_THREADS // 2)]
        connections = [silent.accept()[0] for _ in held]
        waiting = [client.get(path) for path in ("/login/sso", "/login/sso/callback")]
        for connection in connections:
            connection.close()
    assert [(page.status_code, page["Refresh"]) for page in waiting] == [(429, "1")] * 2
    assert {page.status_code for page in (*(each.result() for each in held), client.get("/login/sso"))} == {502}


def test_a_provider_that_is_down_is_a_plain_page(visit, client, settings):
    callback = visit(client.get("/login/sso"))
    port = free_port()
    settings.CAPTURE_OIDC_ISSUER = f"http://127.0.0.1:{port}"
    for address in ("/login/sso", callback):
        assert "cannot reach the login provider" in client.get(address).text


def test_the_bundle_and_the_proxy_apply(sign_on, provider, client, settings, receiver):
    def tunnel(request):
        with socket.create_connection(("127.0.0.1", urlsplit(provider.tls_issuer).port)) as far:
            request.socket.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            ends = {far: request.socket, request.socket: far}
            while (ready := select.select(ends, [], [], 5)[0]) and (data := ready[0].recv(65536)):
                ends[ready[0]].sendall(data)

    settings.CAPTURE_OIDC_ISSUER, settings.CAPTURE_ALLOWED_NETWORKS = provider.tls_issuer, []
    assert client.get("/login/sso").status_code == 502
    oidc._tls_context.cache_clear()
    proxy = receiver(tunnel)
    settings.CAPTURE_CA_BUNDLE, settings.CAPTURE_OUTBOUND_PROXY = str(provider.authority), proxy.origin
    assert sign_on(groups=[]).username == "ada"
    assert len(proxy.received) == 4  # Discovery twice, the token and the keys.
    settings.CAPTURE_NO_PROXY = envvars.host_patterns("127.0.0.1")
    assert (sign_on().username, len(proxy.received)) == ("ada", 4)


@pytest.mark.parametrize("ending", ["", "/", "/.well-known/openid-configuration"])
def test_the_issuer_as_providers_show_it(ending):
    assert envvars.issuer(f"https://example.com/staff{ending}") == "https://example.com/staff"


@pytest.mark.parametrize(
    ("variables", "error"),
    [
        ({"CAPTURE_OIDC_CLIENT_ID": "a"}, "set CAPTURE_OIDC_ISSUER and CAPTURE_OIDC_CLIENT_SECRET too"),
        ({"CAPTURE_OIDC_ISSUER": "http://example.com"}, "give an https URL"),
        ({"CAPTURE_PASSWORD_LOGIN": "Off"}, "nobody can log in"),
        ({"CAPTURE_OIDC_OPERATOR_GROUP": "platform"}, "needs CAPTURE_OIDC_ISSUER"),
    ],
)
def test_half_a_set_up_does_not_start(tmp_path, variables, error):
    assert error in Installation(tmp_path, **variables).command("web", "--help", check=False).stderr


def test_starting_does_not_load_authlib(tmp_path):
    script = "import sys, capture.wsgi, capture.urls; print('authlib' in sys.modules)"
    variables = Installation(tmp_path, DJANGO_SETTINGS_MODULE="capture.settings").variables
    assert subprocess.check_output([sys.executable, "-c", script], env=variables, text=True) == "False\n"


def test_the_admin_says_why_groups_cannot_be_changed(sign_on, logged_in, operator):
    page = url("user", "change", sign_on().pk)
    assert "Set at each login" in logged_in(operator).get(page).text
