"""Granting and revoking, in the admin and by API."""

import pytest
from django.contrib.auth.models import Group
from django.test import Client

from capture.core.models import ApiKey, AuditEntry, User
from deliveries.models import EndpointUserRole
from tests.support.access import set_role
from tests.support.admin import Page, act, save, url
from tests.support.api import Api


def role_changes():
    entries = AuditEntry.objects.filter(action__in=["grant_role", "revoke_role", "join_group", "leave_group"])
    return [(e.user, e.action, [s.name for s in e.subjects.all()], e.changes) for e in entries.order_by("pk")]


def granted_and_revoked(role, *names):
    return [
        ("admin", "grant_role", list(names), {"role": {"old": None, "new": role}}),
        ("admin", "revoke_role", list(names), {"role": {"old": role, "new": None}}),
    ]


@pytest.mark.parametrize("holder", ["user", "group"])
@pytest.mark.parametrize(("subject", "role"), [("endpoint", "reader"), ("project", "viewer")])
@pytest.mark.parametrize("way", ["api", "holder's page", "subject's page"])
def test_a_role_works_from_its_grant_to_its_revocation(way, subject, role, holder, admin, api, live, ours, user_with):
    user, group = user_with(), Group.objects.get()
    user.groups.add(group)
    who = user if holder == "user" else group
    theirs, delivery = Api(user, live), f"/api/deliveries/{ours.delivery}"
    where = ours.endpoint if subject == "endpoint" else "default"
    path = f"/api/{subject}s/{where}/{'group-' * (holder == 'group')}roles/{who}"
    parties = [(holder, who.pk), (subject, getattr(ours, subject))]
    (own, own_id), (other, other_id) = parties if way == "holder's page" else reversed(parties)
    page = url(own, "change", own_id)

    theirs.get(delivery, expect=404)
    if way == "api":
        api.request("PUT", path, {"role": role}, expect=200)
    else:
        save(admin, page, {f"add_{other}": other_id, f"add_{other}_role": role})
    theirs.get(delivery)
    if way == "api":
        api.delete(path)
    else:
        save(admin, page, {f"role_{other}_{other_id}": "none"})
    theirs.get(delivery, expect=404)

    assert role_changes() == granted_and_revoked(role, str(who), "Default" if subject == "project" else "ours endpoint")


def test_the_higher_role_applies_until_its_group_is_left(admin, live, ours, staff):
    user, group = staff("reader"), Group.objects.get()
    set_role(group, live.project, "developer")
    theirs, secret = Api(user, live), f"/api/endpoints/{ours.endpoint}/secret"
    save(admin, url("user", "change", user.pk), {"groups": [group.pk]})
    theirs.get(secret)
    save(admin, url("user", "change", user.pk), {"groups": []})
    theirs.get(secret, expect=403)
    assert role_changes() == [("admin", a, [user.username, group.name], {}) for a in ("join_group", "leave_group")]


def test_changing_a_role_replaces_it(admin, ours, staff):
    user = staff("contributor")
    save(admin, url("endpoint", "change", ours.endpoint), {f"role_user_{user.pk}": "reader"})
    assert EndpointUserRole.objects.get().permission.codename == "reader"


def test_a_form_left_open_does_not_bring_a_revoked_role_back(admin, api, ours, staff):
    user, page = staff("reader"), url("endpoint", "change", ours.endpoint)
    stale = Page(admin.get(page)).values
    api.delete(f"/api/endpoints/{ours.endpoint}/roles/{user}")
    assert admin.post(page, stale).status_code == 302
    assert not EndpointUserRole.objects.exists()


def test_a_revoked_role_ends_within_an_open_session(api, ours, staff, logged_in):
    user = staff("reader")
    client, pages = logged_in(user), [f"/messages/{ours.message}", url("message", "change", ours.message)]
    assert [client.get(page).status_code for page in pages] == [200, 200]
    api.delete(f"/api/endpoints/{ours.endpoint}/roles/{user}")
    assert [client.get(page).status_code for page in pages] == [404, 403]


def test_a_key_is_shown_once_and_works_until_it_is_revoked(admin, live, user_with):
    form = {"scope": "read", "life": "never", "name": "Shop", "user": user_with("viewer").pk, "environment": live.pk}
    token = admin.post(url("apikey", "add"), form).context["secret"]
    key, client = ApiKey.objects.get(), Client(headers={"Authorization": f"Bearer {token}"})
    assert token not in admin.get(url("apikey", "change", key.pk)).text
    assert client.get("/api/messages").status_code == 200
    act(admin, "apikey", "revoke_api_key", key.pk)
    assert client.get("/api/messages").status_code == 401
    created, revoked = AuditEntry.objects.order_by("pk")
    assert (created.action, created.changes["user"]["new"]) == ("create_api_key", "viewer1")
    assert (revoked.action, [each.name for each in revoked.subjects.all()]) == ("revoke_api_key", ["Shop", "viewer1"])


def test_no_key_is_issued_to_a_deactivated_user(admin, live, user_with):
    form = {
        "scope": "read",
        "life": "never",
        "name": "Shop",
        "user": user_with(is_active=False).pk,
        "environment": live.pk,
    }
    assert "is not active" in admin.post(url("apikey", "add"), form).text
    assert not ApiKey.objects.exists()


def test_the_roles_and_keys_that_go_with_a_user_or_a_group_are_audited(admin, live, ours, staff):
    user, group = staff("reader"), Group.objects.get()
    set_role(group, live.project, "viewer")
    Api(user, live)
    for name, pk in (("user", user.pk), ("group", group.pk)):
        admin.post(url(name, "delete", pk), {"post": "yes"})
    done = list(AuditEntry.objects.order_by("pk").values_list("action", flat=True))
    assert done[-5:] == ["revoke_role", "revoke_api_key", "delete_user", "revoke_role", "delete_group"]


def test_a_deactivated_user_loses_sessions_and_keys_at_once(admin, live, staff, logged_in):
    user = staff("developer")
    client, theirs = logged_in(user), Api(user, live)
    assert client.get("/admin/").status_code == 200
    save(admin, url("user", "change", user.pk), {"is_active": ""})
    theirs.get("/api/messages", expect=401)
    assert all("login" in client.get(page)["Location"] for page in ("/messages", "/admin/"))


def test_making_and_unmaking_an_operator_is_audited(admin, user_with):
    user = user_with()
    for ticked in ("on", ""):
        save(admin, url("user", "change", user.pk), {"is_superuser": ticked})
    assert role_changes() == granted_and_revoked("operator", "user1")


def test_operators_cannot_shut_themselves_out(admin, operator):
    save(admin, url("user", "change", operator.pk), {"is_superuser": "", "is_active": ""})
    assert admin.post(url("user", "delete", operator.pk), {"post": "yes"}).status_code == 403
    admin.post(url("user"), {"action": "delete_selected", "_selected_action": operator.pk, "post": "yes"})
    assert User.objects.filter(is_superuser=True, is_active=True).get() == operator


def test_an_operator_ends_a_lock_out(admin, user_with):
    user = user_with(password="the right one")

    def log_in(password):
        return Client().post("/login", {"username": user.username, "password": password}).status_code

    for _ in range(5):
        log_in("a wrong one")
    assert log_in("the right one") == 429
    assert "End lock-out" in admin.get(url("user", "change", user.pk)).text
    act(admin, "user", "unlock_user", user.pk)
    assert "End lock-out" not in admin.get(url("user", "change", user.pk)).text
    assert log_in("the right one") == 302
