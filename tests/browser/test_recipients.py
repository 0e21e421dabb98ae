import base64
from contextlib import closing

from playwright.sync_api import expect

from deliveries.models import Channel
from tests.browser.test_first_hour import save
from tests.support import sms_provider
from tests.support.browsers import submit
from tests.support.mailbox import Mailbox
from tests.support.working import work


def test_a_channel_is_opened_to_anyone_tested_and_sent_a_file(api, operator, browse, check_accessibility):
    with closing(Mailbox()) as mailbox:
        connection = api.post("/api/connections", mailbox.settings, expect=201)
        endpoint = api.endpoint("https://example.com", event_types=["receipt.*"])
        api.delete(f"/api/channels/{endpoint['channels'][0]['id']}")
        page = browse(operator)
        page.goto(f"/admin/deliveries/channel/add/?endpoint={endpoint['id']}")
        expect(page.get_by_label("Delivers to")).to_be_hidden()
        page.get_by_label("Kind").select_option("mail")
        page.get_by_label("Connection:").select_option(connection["id"])
        page.get_by_label("Delivers to").select_option("message")
        submit(page, "Save and continue editing")
        expect(page.get_by_text("was added successfully")).to_be_visible()
        assert Channel.objects.get(deleted_at=None).audience == "message"

        page.goto(f"/messages/test?endpoint={endpoint['id']}")
        page.get_by_label("Event type to send").fill("receipt.issued")
        page.get_by_label("To, for").fill("ada@example")
        page.get_by_role("button", name="Send", exact=True).click()
        expect(page.get_by_text("is not a mail address")).to_be_visible()
        expect(page.get_by_label("To, for")).to_have_value("ada@example")
        assert "ada" not in page.url.replace(endpoint["id"], "")
        page.get_by_label("To, for").fill("Ada <ada@example.com>")
        page.get_by_role("button", name="Send", exact=True).click()
        expect(page.get_by_text("A test was queued")).to_be_visible()
        work()
        assert mailbox.mails[0].recipients == ["ada@example.com"]

    file = {"filename": "März <b>.html", "content": base64.b64encode(b"<p>Hi").decode()}
    message = api.publish({}, "receipt.issued", to=["bo@example.org", "+12025550143"], attachments=[file])
    page.goto(f"/messages/{message['id']}")
    expect(page.get_by_text("No channel could use +1*******143")).to_be_visible()
    check_accessibility(page)
    for path in (page.url, f"/admin/messages_app/message/{message['id']}/change/"):
        page.goto(path)
        with page.expect_download() as download:
            page.get_by_role("link", name="März <b>.html").click()
        assert download.value.path().read_bytes() == b"<p>Hi"


def test_a_channel_for_login_codes_has_no_member_boxes_and_no_throttle(api, operator, browse, receiver):
    api.post("/api/connections", sms_provider.twilio_settings(receiver()), expect=201)
    page = browse(operator)
    page.goto("/admin/deliveries/endpoint/add/")
    audience, members, most = (page.locator(f"[name=channels-0-{n}]") for n in ("audience", "members", "throttle_max"))
    expect(members).to_be_hidden()
    page.select_option("[name=environment]", index=1)
    page.select_option("[name=channels-0-kind]", "sms")
    page.select_option("[name=channels-0-connection]", index=1)
    members.fill("+12025550143")
    for choice, offered in (("message", ""), ("members", "5"), ("message", "")):
        audience.select_option(choice)
        expect(most).to_have_value(offered)
        expect(members).to_be_visible(visible=choice == "members")
    submit(page)
    expect(page.locator(".field-name .errorlist")).to_be_visible()
    expect(members).to_be_hidden()
    page.fill("[name=name]", "Codes")
    save(page)
    channel = Channel.objects.get()
    assert (channel.audience, channel.throttle, channel.members.count()) == ("message", None, 0)

    form = f"/admin/deliveries/channel/{channel.pk}/change/"
    page.goto(form)
    expect(page.locator(".form-row[class*=member]:visible")).to_have_count(0)
    page.get_by_label("Delivers to").select_option("members")
    page.get_by_label("Add members").fill("+12025550143")
    save(page)
    assert (Channel.objects.get().throttle, channel.members.count()) == (None, 1)

    page.goto(form)
    page.get_by_label("Delivers to").select_option("message")
    expect(page.get_by_label("Add members")).to_be_hidden()
    page.get_by_label("Remove members").fill(page.locator(".field-member_masks .readonly").inner_text())
    save(page)
    assert (Channel.objects.get().audience, channel.members.count()) == ("message", 0)
