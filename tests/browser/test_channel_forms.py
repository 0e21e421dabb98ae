from playwright.sync_api import expect

from deliveries.models import Channel, Connection, Member
from tests.browser.test_first_hour import fill, save
from tests.support import providers, sms_provider
from tests.support.api import Api
from tests.support.browsers import submit


def test_a_form_shows_and_sends_only_the_fields_of_the_chosen_kind(browse, operator):
    page = browse(operator)
    page.goto("/admin/deliveries/connection/add/")
    page.select_option("[name=environment]", index=1)
    fill(page, name="SMS", host="left behind")
    page.select_option("[name=kind]", "twilio")
    expect(page.locator("[name=host]")).to_be_hidden()
    fill(page, account_sid=sms_provider.ACCOUNT_SID, auth_token=sms_provider.AUTH_TOKEN, from_number="+12025550100")
    save(page)
    assert (Connection.objects.get().kind, "host" in Connection.objects.get().settings) == ("twilio", False)

    page.goto("/admin/deliveries/endpoint/add/")
    page.get_by_text("Add another Channel").click()
    page.select_option("[name=channels-1-kind]", "sms")
    for shown, hidden in (("0-url", "0-members"), ("1-members", "1-url")):
        expect(page.locator(f"[name=channels-{shown}]")).to_be_visible()
        expect(page.locator(f"[name=channels-{hidden}]")).to_be_hidden()


def test_each_kind_has_its_own_url_field(browse, operator, api, receiver):
    endpoint, server = api.endpoint({"kind": "webhook", "url": receiver().url}), receiver(providers.telegram)
    api.publish({"title": "Boiler", "text": "It is cold"})
    page = browse(operator)
    page.goto(f"/admin/deliveries/channel/add/?endpoint={endpoint['id']}")
    page.select_option("[name=kind]", "webhook")
    page.get_by_label("URL:", exact=True).fill(f"{server.url}/left-behind")
    for kind, shown, required in [
        ("pagerduty", ["Integration key:", "Events URL:"], ["Integration key:"]),
        ("ntfy", ["Topic URL:", "Access token:"], ["Topic URL:"]),
        ("telegram", ["Bot token:", "Chat id:", "Thread id:", "Server URL:"], ["Bot token:", "Chat id:"]),
    ]:
        page.select_option("[name=kind]", kind)
        settings = page.locator("fieldset").first
        expect(settings.locator("label:visible")).to_have_text(["Endpoint:", "Kind:", "Name:", *shown, "Throttle:"])
        expect(settings.locator("label.required:visible")).to_have_text(["Endpoint:", "Kind:", *required])
    expect(page.get_by_label("Server URL")).to_be_empty()
    expect(page.get_by_label("Bot token")).to_have_attribute("type", "password")

    fill(page, bot_token=providers.BOT_TOKEN, chat_id=" https://t.me/boiler_room ", telegram_url="localhost")
    press_save(page)
    expect(page.locator(".form-row.errors:visible")).to_contain_text(["starts with https://"])
    page.get_by_label("Server URL").fill(server.origin)
    submit(page, "Preview")
    expect(page.locator("pre.payload").first).to_have_text("Boiler\nIt is cold")
    save(page)
    values = Channel.objects.get(kind="telegram").connection.values
    assert values == {
        "bot_token": providers.BOT_TOKEN,
        "chat_id": "@boiler_room",
        "thread_id": None,
        "url": server.origin,
    }


def test_only_the_connections_that_fit_are_offered(browse, operator, api, live, receiver):
    smtp = {"name": "Mail", "kind": "smtp", "host": "127.0.0.1", "port": 587, "from_address": "a@example.com"}
    api.post("/api/connections", smtp, expect=201)
    api.post("/api/connections", sms_provider.twilio_settings(receiver()) | {"name": "Texts"}, expect=201)
    Api(operator, live.project.environments.get(name="test")).post("/api/connections", smtp, expect=201)
    page = browse(operator)
    page.goto("/admin/deliveries/endpoint/add/")
    page.select_option("[name=environment]", str(live.pk))
    page.fill("[name=name]", "On call")
    choice = page.locator("[name=channels-0-connection]")
    for kind, offered in (("sms", f"Texts (Twilio, {live})"), ("mail", f"Mail (SMTP, {live})")):
        page.select_option("[name=channels-0-kind]", kind)
        expect(choice).to_have_value("")
        expect(choice.locator("option:not([hidden])")).to_have_text(["---------", offered])
        choice.select_option(label=offered)
    page.fill("[name=channels-0-members]", "ada@example.com")
    save(page)
    page.goto(f"/admin/deliveries/channel/{Channel.objects.get().pk}/change/")
    expect(page.locator("[name=connection] option:not([value=''])")).to_have_text([offered])


def members():
    return sorted(member.address for member in Member.objects.all())


def press_save(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Save", exact=True).dblclick()


def test_a_pasted_table_is_shown_as_understood_before_it_is_saved(browse, operator, api):
    smtp = {"name": "Mail", "kind": "smtp", "host": "mail.example.com", "port": 587, "from_address": "a@example.com"}
    api.post("/api/connections", smtp, expect=201)
    page = browse(operator)
    page.goto("/admin/deliveries/endpoint/add/")
    page.select_option("[name=environment]", index=1)
    page.fill("[name=name]", "Finance")
    page.select_option("[name=channels-0-kind]", "mail")
    page.select_option("[name=channels-0-connection]", index=1)
    page.fill("[name=channels-0-members]", "Name\tEmail\nAda <b>Lind</b>\tAda@example.com\nCy\t")
    press_save(page)
    rows = page.locator(".paste tbody tr")
    expect(rows).to_have_text(["Left outName, Email", "Left outCy", "ada@example.comAda <b>Lind</b>, Ada@example.com"])
    expect(rows.last).to_be_in_viewport()
    page.reload()
    assert members() == []
    press_save(page)
    assert members() == ["ada@example.com"]

    page.goto(f"/admin/deliveries/channel/{Member.objects.get().channel_id}/change/")
    for name in ("cy", "bo"):  # Another paste has to be checked again.
        page.get_by_label("Add members").fill(f"To: Berg, Bo <{name}@example.com>;")
        press_save(page)
        expect(rows).to_contain_text([f"{name}@example.com"])
        assert members() == ["ada@example.com"]
    press_save(page)
    assert members() == ["ada@example.com", "bo@example.com"]
