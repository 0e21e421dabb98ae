"""The admin's forms after a second tab, a mistake, Back, a double click or a reload."""

import re
from urllib.parse import urljoin

import pytest
from django.contrib.auth.models import Group
from playwright.sync_api import expect

from capture.core.models import ApiKey, AuditEntry, User
from deliveries.endpoints.roles import grants_of
from deliveries.models import Channel, Connection, Endpoint, Member
from messages_app.models import EventType, Source
from tests.browser.conftest import PASSWORD
from tests.browser.test_first_hour import fill
from tests.support.access import set_role
from tests.support.admin import url
from tests.support.browsers import submit
from tests.support.mailbox import Mailbox
from tests.support.working import work

SMTP = {"kind": "smtp", "name": "Mail", "host": "127.0.0.1", "port": 25, "from_address": "a@example.com"}


@pytest.fixture
def page(browse, operator):
    return browse(operator)


def choose(page, name, text):
    page.locator(f"#id_{name} + .select2").click()
    page.get_by_role("option", name=text).and_(page.locator("li")).click()


def roles_on(endpoint):
    return {holder.username: role for holder, _, role in grants_of(Endpoint.objects.get(pk=endpoint["id"]))}


def test_a_stale_tab_does_not_bring_back_an_operator_or_a_deactivated_user(page, user_with):
    user = user_with(is_superuser=True)
    other = page.context.new_page()
    for tab in (page, other):
        tab.goto(url("user", "change", user.pk))
    other.get_by_label("Operator").uncheck()
    other.get_by_label("Active").uncheck()
    submit(other)
    fill(page, first_name="Ada")
    submit(page)
    expect(page.get_by_text("Active is now off; Operator is now off")).to_be_visible()
    user.refresh_from_db()
    assert (user.first_name, user.is_superuser, user.is_active) == ("Ada", False, False)


def test_back_and_save_does_not_undo_anothers_save(page, user_with):
    user = user_with()
    page.goto(url("user", "change", user.pk))
    page.get_by_label("Operator").check()
    submit(page)
    User.objects.filter(pk=user.pk).update(is_superuser=False, is_active=False)
    page.go_back()
    fill(page, first_name="Ada")
    submit(page)
    user.refresh_from_db()
    assert (user.first_name, user.is_superuser, user.is_active) == ("Ada", False, False)


def test_a_stale_tab_says_what_changed_and_keeps_what_was_typed(page, api):
    endpoint = api.endpoint("https://example.com")
    page.goto(url("endpoint", "change", endpoint["id"]))
    api.patch(f"/api/endpoints/{endpoint['id']}", {"name": "Theirs", "customer_id": "c1"})
    fill(page, name="Mine")
    submit(page)
    expect(page.get_by_text("Name is now “Theirs”")).to_be_visible()
    assert Endpoint.objects.get().name == "Theirs"
    submit(page)
    assert Endpoint.objects.values_list("name", "customer_id").get() == ("Mine", "c1")


def test_a_typed_secret_outlasts_a_mistake_in_another_field(page, api):
    connection = api.post("/api/connections", SMTP | {"username": "user", "password": "leaked"}, expect=201)
    source = api.post("/api/sources", {"name": "CI", "provider": "github", "secret": "leaked"}, expect=201)
    for name, made, field in (("connection", connection, "password"), ("source", source, "new_secret")):
        page.goto(url(name, "change", made["id"]))
        fill(page, name="", **{field: "fresh"})
        submit(page)
        fill(page, name="Corrected")
        submit(page)
    assert (Connection.objects.get().values["password"], Source.objects.get().secret) == ("fresh", "fresh")


def test_a_shorter_period_is_confirmed_above_what_was_typed(page, live, user_with):
    project, user = live.project, user_with()
    page.goto(url("project", "change", project.pk))
    fill(page, name="", retention_days="1")
    choose(page, "add_user", user.username)
    page.select_option("[name=add_user_role]", "viewer")
    submit(page)
    fill(page, name="Shop")
    submit(page)
    expect(page.locator("[name=retention_days]")).to_have_value("1")
    expect(page.locator(".errornote")).to_have_count(0)
    project.refresh_from_db()
    assert (project.name, project.retention_days, list(grants_of(project))) == ("Default", None, [])

    page.get_by_label("Yes, shorten it").check()
    fill(page, retention_days="10")
    submit(page)
    expect(page.locator(".shortening")).to_contain_text("for 10 days")
    page.get_by_label("Yes, shorten it").check()
    submit(page)
    project.refresh_from_db()
    assert (project.name, project.retention_days) == ("Shop", 10)
    assert [(holder, role) for holder, _, role in grants_of(project)] == [(user, "viewer")]


def test_back_after_removing_a_member_removes_nobody_else(page, api):
    connection = api.post("/api/connections", SMTP, expect=201)["id"]
    endpoint = api.endpoint({"kind": "mail", "connection": connection, "members": ["ada@b.org", "alan@b.org"]})
    page.goto(url("channel", "change", endpoint["channels"][0]["id"]))
    fill(page, remove_members="alan@b.org")
    submit(page)
    page.go_back()
    submit(page)
    assert [member.address for member in Member.objects.all()] == ["ada@b.org"]


def test_back_after_removing_a_role_promotes_nobody(page, api, user_with):
    endpoint = api.endpoint("https://example.com")
    leaving, staying = user_with("contributor", endpoint), user_with("reader", endpoint)
    page.goto(url("endpoint", "change", endpoint["id"]))
    page.get_by_label(f"User {leaving}").select_option(label="Remove this role")
    submit(page)
    page.go_back()
    submit(page)
    assert roles_on(endpoint) == {staying.username: "reader"}


def test_stale_and_repeated_roles_give_errors_that_can_be_seen(page, api, user_with):
    endpoint = api.endpoint("https://example.com")
    gone = user_with("reader", endpoint)
    page.goto(url("endpoint", "change", endpoint["id"]))
    api.delete(f"/api/endpoints/{endpoint['id']}/roles/{gone}")
    newcomer = user_with("contributor", endpoint)
    page.get_by_label(f"User {gone}").select_option("contributor")
    submit(page)
    expect(page.get_by_text("Someone removed what you changed")).to_be_visible()
    choose(page, "add_user", newcomer.username)
    page.select_option("[name=add_user_role]", "reader")
    submit(page)
    expect(page.get_by_text(f"{newcomer} is already Contributor")).to_be_visible()
    assert roles_on(endpoint) == {newcomer.username: "contributor"}


def test_more_roles_than_a_request_takes_fields_can_be_saved(page, api, user_with, settings):
    endpoint = api.endpoint("https://example.com")
    users = [user_with("reader", endpoint) for _ in range(25)]
    settings.DATA_UPLOAD_MAX_NUMBER_FIELDS = len(users)
    page.goto(url("endpoint", "change", endpoint["id"]))
    set_role(users[1], Endpoint.objects.get(), "contributor")
    page.get_by_label(f"User {users[0]}:").select_option("contributor")
    fill(page, name="")
    submit(page)
    fill(page, name="Corrected")
    submit(page)
    expect(page.get_by_text(f"User {users[1]} is now “contributor”")).to_be_visible()
    assert roles_on(endpoint) == {user.username: "contributor" if user in users[:2] else "reader" for user in users}


def test_leaving_asks_before_it_drops_a_chosen_group(page, user_with):
    group = Group.objects.create(name="Support")
    page.goto(url("user", "change", (user := user_with()).pk))
    page.get_by_role("option", name="Support").dblclick()
    page.on("dialog", lambda dialog: dialog.dismiss())
    with page.expect_event("dialog"):
        page.get_by_role("link", name="Overview").click(no_wait_after=True)
    submit(page)
    assert user.groups.get() == group


def test_a_double_click_on_save_makes_one_endpoint(page):
    page.goto(url("endpoint", "add"))
    page.select_option("[name=environment]", index=1)
    fill(page, name="Billing", **{"channels-0-url": "https://example.com"})
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    slow = {"offline": False, "latency": 1000, "downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.emulateNetworkConditions", slow)
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request))
    save = page.get_by_role("button", name="Save", exact=True)
    # The second click comes once the login is checked and the form is on its way.
    save.evaluate("""button => {
        button.click();
        button.form.addEventListener("submit", () => setTimeout(() => button.click(), 300), { once: true });
    }""")
    expect(page.get_by_text("was added successfully")).to_be_visible()
    assert (len(posts), Endpoint.objects.count()) == (2, 1)


def test_clicks_while_the_login_is_checked_save_once_with_the_first_button(page):
    page.goto(url("group", "add"))
    page.fill("[name=name]", "Typed")
    methods = []
    page.on("request", lambda request: request.method != "GET" and methods.append(request.method))
    page.locator("#group_form").evaluate("form => { form._continue.click(); form._save.click() }")
    expect(page.get_by_text("You may edit it again below")).to_be_visible()
    assert methods == ["HEAD", "POST"]


def test_reloading_a_new_key_or_secret_shows_the_same_one(page, user_with):
    user = user_with()
    page.goto(url("apikey", "add"))
    page.get_by_label("Read:").check()
    fill(page, name="App")
    choose(page, "user", user.username)
    page.select_option("[name=environment]", index=1)
    submit(page)
    expect(page.get_by_text(f"{user} has no role")).to_be_visible()
    key = page.locator("#secret").inner_text()
    page.reload()
    assert (page.locator("#secret").inner_text(), ApiKey.objects.count()) == (key, 1)

    page.goto(url("source", "add"))
    page.select_option("[name=environment]", index=1)
    page.select_option("[name=provider]", "github")
    fill(page, name="CI")
    submit(page)
    page.reload()
    expect(page.locator("#secret")).to_have_text(Source.objects.get().secret)


def test_test_connection_tries_what_is_on_screen_and_keeps_it(page, api, request):
    server = Mailbox()
    request.addfinalizer(server.close)
    working = server.settings
    connection = api.post("/api/connections", working, expect=201)
    page.goto(url("connection", "change", connection["id"]))
    page.select_option("[name=security]", "tls")
    submit(page, "Test connection")
    expect(page.get_by_text("The settings below do not work")).to_be_visible()
    expect(page.locator("[name=security]")).to_have_value("tls")
    assert Connection.objects.get().values["security"] == working["security"]


def test_preview_uses_what_is_typed_and_what_it_calls_broken_is_not_saved(page, api):
    channel = api.endpoint({"kind": "slack", "url": "https://example.com"}, paused=True)["channels"][0]
    api.publish({"text": "hello"})
    page.goto(url("channel", "change", channel["id"]))
    page.fill("[name=template]", "{{ payload.a.b }}")
    submit(page, "Preview")
    expect(page.locator(".errornote")).to_contain_text("failed on line 1")
    submit(page)
    assert Channel.objects.get().template == ""

    page.fill("[name=template]", "Typed {{ payload.text }}")
    submit(page, "Preview")
    expect(page.locator("pre", has_text="Typed hello")).to_be_visible()
    fill(page, message="not an id")
    submit(page)
    assert Channel.objects.get().template == "Typed {{ payload.text }}"
    assert AuditEntry.objects.get(action="change_channel").changes.keys() == {"template"}


def test_send_test_asks_for_an_event_type_and_sends_its_example(page, api, live, receiver):
    hook = receiver()
    endpoint = api.endpoint({"kind": "webhook", "url": hook.url, "template": '{"n": {{ payload.order.id }}}'})
    EventType.objects.create(project=live.project, name="order.paid", example_payload='{"order": {"id": 7}}')
    page.goto(url("endpoint", "change", endpoint["id"]))
    submit(page, "Send test")
    page.get_by_role("button", name="order.paid").click()
    page.get_by_role("button", name="Send", exact=True).click()
    expect(page.get_by_text("A test was queued")).to_be_visible()
    work()
    assert [request.body for request in hook.received] == [b'{"n": 7}']


def test_a_sources_page_on_a_phone(browse, operator, api, client):
    source = api.post("/api/sources", {"name": "CI", "provider": "generic", "secret": "s"}, expect=201)
    client.post(Source.objects.get().receiving_path)
    page = browse(operator, viewport={"width": 375, "height": 700}, timezone_id="Asia/Tokyo")
    page.goto(url("source", "change", source["id"]))
    expect(page.get_by_role("button", name="Log out")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name=re.compile("^Copy"))).to_have_count(2)
    expect(page.locator("table time")).to_contain_text("JST")


def test_a_button_beside_a_form_asks_before_it_drops_what_was_typed(page, api, receiver):
    page.goto(url("endpoint", "change", api.endpoint(receiver().url)["id"]))
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    submit(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    page.wait_for_load_state()
    page.fill("[name=name]", "Typed")
    with page.expect_event("dialog"):
        page.get_by_role("button", name="Resume").click(no_wait_after=True)
    submit(page)
    expect(page.get_by_text("was changed successfully")).to_be_visible()
    assert (asked, Endpoint.objects.get().name, Endpoint.objects.get().paused) == (["beforeunload"], "Typed", True)


def test_a_form_outlives_its_login(page, operator):
    page.goto(url("group", "add"))
    page.fill("[name=name]", "Typed")
    page.context.clear_cookies()
    page.get_by_role("button", name="Save", exact=True).click()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Log in again in a new tab").click()
    opened.value.get_by_label("Username").fill(operator.username)
    opened.value.get_by_label("Password").fill(PASSWORD)
    submit(opened.value, "Log in")
    submit(page)
    expect(page.get_by_text("The group “Typed” was added")).to_be_visible()


def test_a_form_outlives_its_object(chromium, page, api, receiver):
    channel = api.endpoint(receiver().url)["channels"][0]["id"]
    # A context of its own, since the browser logs the 404 as an error.
    with chromium.new_context(storage_state=page.context.storage_state()) as context:
        tab = context.new_page()
        tab.goto(urljoin(page.url, url("channel", "delete", channel)))
        tab.get_by_role("link", name="No, take me back").click()
        tab.fill("[name=template]", "Typed")
        api.delete(f"/api/channels/{channel}")
        tab.get_by_role("button", name="Preview").click()
        expect(tab.get_by_text("this was deleted meanwhile")).to_be_visible()
        expect(tab.locator("[name=template]")).to_have_value("Typed")


def test_a_filter_keeps_a_search_that_was_typed(page):
    page.goto(url("endpoint"))
    page.fill("#searchbar", "billing")
    page.get_by_role("link", name="Paused").click()
    page.wait_for_url("**state=paused&q=*")
    expect(page.locator("#searchbar")).to_have_value("billing")


def test_a_form_waits_while_capture_is_down(chromium, page):
    # A context of its own, since the browser logs the failed request as an error.
    with chromium.new_context(storage_state=page.context.storage_state()) as context:
        tab = context.new_page()
        tab.goto(urljoin(page.url, url("group", "add")))
        tab.fill("[name=name]", "Typed")
        context.set_offline(True)
        tab.get_by_role("button", name="Save", exact=True).click()
        expect(tab.get_by_text("Capture cannot be reached")).to_be_visible()
        context.set_offline(False)
        submit(tab)
        expect(tab.get_by_text("The group “Typed” was added")).to_be_visible()


def test_a_new_user_s_password_survives_a_mistake(page):
    page.goto(url("user", "add"))
    for name, value in {
        "username": "a b",
        "password1": "a long pass phrase",
        "password2": "a long pass phrase",
    }.items():
        page.fill(f"[name={name}]", value)
    submit(page)
    expect(page.locator(".errornote")).to_be_visible()
    page.fill("[name=username]", "ab")
    submit(page)
    expect(page.get_by_text("was added successfully")).to_be_visible()
    assert User.objects.get(username="ab").check_password("a long pass phrase")
