import pytest
from django.contrib.auth.models import Group
from django.db import IntegrityError

from capture.core import audit, audit_search
from capture.core.actors import CAPTURE, Actor
from capture.core.models import ApiKey, AuditEntry, User
from deliveries.endpoints import roles
from deliveries.models import Endpoint
from tests.support.access import set_role
from tests.support.admin import act, save, url


def test_a_row_says_who_when_from_where_what_and_whether_it_was_denied(api, api_as, ours):
    reader = api_as("reader", {"id": ours.endpoint})
    path = f"/api/deliveries/{ours.delivery}/retry"
    reader.post(path, expect=403, REMOTE_ADDR="192.0.2.7")
    api.post(path, REMOTE_ADDR="2001:db8::1")
    done, denied = api.get("/api/audit", limit=2)["results"]
    assert denied["at"] <= done["at"]
    about = f"delivery {ours.delivery}, endpoint {ours.endpoint} (ours endpoint)"
    assert [(row["user"], row["ip"], row["denied"], row["detail"]) for row in (denied, done)] == [
        ("reader1", "192.0.2.7", True, f"{about}; POST {path}"),
        ("admin", "2001:db8::1", False, about),
    ]
    assert api.ids("/api/audit", action="retry") == [done["id"], denied["id"]]
    assert api.ids("/api/audit", user="reader1") == [denied["id"]]


def test_a_denial_leaves_out_the_query(api_as):
    api_as().get("/api/audit", expect=403, user="ann@example.com")
    assert AuditEntry.objects.get().detail == "GET /api/audit"


def test_the_admin_finds_rows_by_user_address_id_result_and_time(admin, api_as, ours, later):
    api_as().post("/api/messages", {}, expect=403, REMOTE_ADDR="192.0.2.7")

    def found(**query):
        return [entry.user for entry in admin.get(url("auditentry"), query).context["cl"].result_list]

    assert found(q="USER1") == found(q="192.0.2.7") == found(result="denied") == ["user1"]
    assert found(action="create_endpoint") == ["admin"]
    assert found(q=ours.endpoint) == found(q="ours endpoint") == ["admin"] * 2  # The endpoint, and its channel.
    later(days=2)
    assert (found(time="last_24_hours"), found(time="last_7_days")) == ([], found())


@pytest.mark.parametrize("few", [0, 1, 1000])
def test_a_search_finds_every_row_however_many_match(api, receiver, monkeypatch, few):
    monkeypatch.setattr(audit_search, "FEW", few)
    for name in ("Old warehouse", "Other warehouse"):
        path = f"/api/endpoints/{api.endpoint(receiver().url, name=name)['id']}"
        api.patch(path, {"name": "Depot"})
        api.patch(path, {"timeout_seconds": 7})
    of_endpoints = api.ids("/api/audit")[:8]
    audit.record(CAPTURE, "export", note="100% of the WAREHOUSES")
    audit.record(Actor(ip="2001:db8::1"), "export")
    by_address, noted = api.ids("/api/audit")[:2]

    assert api.ids("/api/audit", q="arehous") == [noted, *of_endpoints]
    assert api.ids("/api/audit", q="old ware") == of_endpoints[4:]
    assert api.ids("/api/audit", q="EXPORT") == [by_address, noted]
    assert api.ids("/api/audit", q="xpor") == [by_address, noted]
    assert api.ids("/api/audit", q="Change endpoint") == api.ids("/api/audit", action="change_endpoint") != []
    assert api.ids("/api/audit", q="2001:DB8:0::1") == [by_address]
    assert api.ids("/api/audit", q="%") == [noted]
    assert api.ids("/api/audit", q="nothing") == []


def test_a_row_cannot_be_changed_and_outlives_its_user(admin, api_as):
    theirs = api_as()
    theirs.get("/api/audit", expect=403)
    admin.post(url("user", "delete", theirs.user.pk), {"post": "yes"})
    entry = AuditEntry.objects.get(denied=True)
    assert (entry.user, AuditEntry.objects.latest("pk").action) == ("user1", "delete_user")
    with pytest.raises(TypeError):
        entry.delete()
    with pytest.raises(IntegrityError):
        entry.save()


def test_the_api_only_reads_the_log(api):
    assert {api.request(method, "/api/audit").status_code for method in ("POST", "PUT", "PATCH", "DELETE")} == {405}


def test_no_row_holds_a_secret_an_address_or_a_payload(admin, api, ours, user_with):
    channel = {"kind": "mail", "connection": ours.connection, "members": ["first-s3cret@example.com"]}
    mail = api.post(f"/api/endpoints/{ours.endpoint}/channels", channel, expect=201)["id"]
    api.patch(f"/api/channels/{ours.channel}", {"url": "https://a.example/s3cret", "headers": {"K": "s3cret"}})
    api.post("/api/failed/search", {"error": "s3cret@example.com"}, expect=200)
    save(admin, url("channel", "change", mail), {"members": "second-s3cret@example.com"})
    save(admin, url("channel", "change", ours.channel), {"url": "https://b.example/s3cret", "headers": "K: s3cret"})
    save(admin, url("connection", "change", ours.connection), {"password": "new-s3cret"})
    save(admin, url("source", "change", ours.source), {"new_secret": "new-s3cret-0123456789", "keep_previous": ""})
    password = dict.fromkeys(["password1", "password2"], "a long s3cret phrase")
    save(admin, f"{url('user')}{user_with().pk}/password/", password)
    for action in ("reveal_secret", "rotate_secret"):
        act(admin, "endpoint", action, ours.endpoint)
    admin.post("/messages/test", {"endpoint": ours.endpoint, "event_type": "ours.example"})
    admin.get("/deliveries.csv", {"q": "first-s3cret@example.com"})

    rows = [(row["action"], str(row)) for row in api.get("/api/audit", limit=500)["results"]]
    changes = {f"change_{name}" for name in ("channel", "connection", "source", "user")}
    assert changes | {"search_events", "reveal_secret", "rotate_secret", "send_test"} <= dict(rows).keys()
    secrets = ["s3cret", "ours payload", api.token, *Endpoint.objects.get().working_secrets]
    assert [row for row in rows if any(secret in row[1] for secret in secrets)] == []


def test_a_row_names_the_key_the_object_its_endpoint_and_each_change(api, ours):
    api.patch(f"/api/channels/{ours.channel}", {"name": "Ledger", "kind": "webhook", "headers": {"X-Key": "another"}})
    [row] = api.get("/api/audit", action="change_channel")["results"]
    assert row["key"] == f"tests (cap_live_…{api.token[-4:]})"
    assert row["subjects"] == [
        {"kind": "channel", "id": ours.channel, "name": "Ledger"},
        {"kind": "endpoint", "id": ours.endpoint, "name": "ours endpoint"},
    ]
    assert row["changes"] == {"name": {"old": "ours channel", "new": "Ledger"}, "headers": "changed"}


def test_an_endpoints_id_finds_all_that_was_done_to_it(api, ours, neighbour):
    api.patch(f"/api/endpoints/{ours.endpoint}", {"paused": True})
    api.post(f"/api/deliveries/{ours.delivery}/skip")
    api.request("PUT", f"/api/endpoints/{ours.endpoint}/roles/admin", {"role": "reader"}, expect=200)
    api.delete(f"/api/channels/{ours.channel}")
    actions = [row["action"] for row in api.get("/api/audit", subject=ours.endpoint)["results"]]
    assert actions == ["delete_channel", "grant_role", "skip", "pause", "create_channel", "create_endpoint"]


def test_saving_what_is_there_already_writes_no_row(api, ours, refusing_url, staff):
    reader, before = staff("reader"), api.ids("/api/audit")
    api.patch(f"/api/endpoints/{ours.endpoint}", {})
    api.patch(f"/api/endpoints/{ours.endpoint}", {"name": "ours endpoint", "paused": False, "customer_id": None})
    api.patch(f"/api/channels/{ours.channel}", {"url": refusing_url, "headers": {"X-Key": "header-s3cret"}})
    api.patch(f"/api/connections/{ours.connection}", {"port": 2525, "password": "password-s3cret"})
    api.patch(f"/api/sources/{ours.source}", {"name": "ours source", "secret": "source-s3cret-0123456789"})
    api.post(f"/api/endpoints/{ours.endpoint}/end-old-secrets", expect=200)
    api.request("PUT", f"/api/endpoints/{ours.endpoint}/roles/{reader}", {"role": "reader"}, expect=200)
    api.delete(f"/api/projects/default/roles/{reader}")
    assert api.ids("/api/audit") == before


@pytest.mark.parametrize(
    ("action", "method", "path", "body"),
    [
        ("change_endpoint", "PATCH", "endpoints/{endpoint}", {"name": "New"}),
        ("pause", "PATCH", "endpoints/{endpoint}", {"paused": True}),
        ("rotate_secret", "POST", "endpoints/{endpoint}/rotate-secret", None),
        ("reveal_secret", "GET", "endpoints/{endpoint}/secret", None),
        ("grant_role", "PUT", "endpoints/{endpoint}/roles/admin", {"role": "reader"}),
        ("delete_channel", "DELETE", "channels/{channel}", None),
        ("change_connection", "PATCH", "connections/{connection}", {"name": "New"}),
        ("rotate_secret", "POST", "sources/{source}/rotate-secret", {"secret": "another"}),
        ("delete_source", "DELETE", "sources/{source}", None),
    ],
)
def test_a_denied_action_has_the_name_and_the_object_of_an_allowed_one(api, api_as, ours, action, method, path, body):
    path = f"/api/{path.format_map(vars(ours))}"
    api_as("viewer").request(method, path, body, expect=403)
    api.request(method, path, body)
    rows = api.get("/api/audit", action=action, subject=path.split("/")[3])["results"]
    assert [(row["user"], row["denied"]) for row in rows] == [("admin", False), ("viewer1", True)]


def test_the_roles_and_keys_that_go_with_a_group_or_a_user_are_recorded(api, api_as, ours, live):
    user, group = api_as("reader", {"id": ours.endpoint}).user, Group.objects.get()
    key = ApiKey.objects.get(user=user)
    user.groups.add(group)
    set_role(group, live.project, "viewer")
    for party in (group, user):
        roles.delete_with_access(Actor(api.user), party)
    rows = reversed(api.get("/api/audit", limit=6)["results"])
    assert [(row["action"], [each["name"] for each in row["subjects"]]) for row in rows] == [
        ("revoke_role", ["ours group", "Default"]),
        ("leave_group", ["reader1", "ours group"]),
        ("delete_group", ["ours group"]),
        ("revoke_role", ["reader1", "ours endpoint"]),
        ("revoke_api_key", [key.name, "reader1"]),
        ("delete_user", ["reader1"]),
    ]


def test_a_change_of_members_says_who_was_added_and_who_was_removed():
    changes = {"members": {"old": ["a***@example.com"], "new": ["b***@example.com"]}}
    assert list(audit.describe(changes, 100)) == [
        'members removed: ["a***@example.com"]',
        'members added: ["b***@example.com"]',
    ]


def test_the_list_names_the_key_that_acted(admin, api_as):
    theirs = api_as()
    theirs.get("/api/audit", expect=403)
    assert ApiKey.objects.get(user=theirs.user).hint in admin.get(url("auditentry"), {"result": "denied"}).text


def test_a_denied_visit_to_the_admin_says_so(client, db):
    client.force_login(User.objects.create(username="ada"))
    assert client.get("/admin/").status_code == 403
    assert AuditEntry.objects.values_list("action", "detail").get() == ("read_admin", "GET /admin/")


def test_a_new_channel_s_row_has_only_what_its_kind_has(api):
    throttle = {"max": 2, "per_seconds": 60}
    channel = {"kind": "slack", "url": "https://example.com/hook", "throttle": throttle}
    api.endpoint(channel)
    changes = AuditEntry.objects.get(action="create_channel").changes
    assert changes.keys() == {"endpoint", "kind", "name", "url", "throttle"}
    assert changes["throttle"] == {"old": None, "new": throttle}
