from django.utils import timezone
from playwright.sync_api import expect

from deliveries.models import Channel, Period
from messages_app import summaries
from tests.browser.test_first_hour import save
from tests.support import sms_provider
from tests.support.browsers import submit
from tests.support.working import work


def test_an_sms_channel_is_offered_a_throttle(browse, operator, api, receiver):
    api.post("/api/connections", sms_provider.twilio_settings(receiver()), expect=201)
    page = browse(operator)
    page.goto("/admin/deliveries/endpoint/add/")
    most, seconds, key = (
        page.locator(f"[aria-label='{name}']:visible") for name in ("Most messages", "Seconds", "Key")
    )
    page.select_option("[name=environment]", index=1)
    page.fill("[name=name]", "On call")
    for kind, offered in (("sms", "5"), ("slack", ""), ("sms", "5")):
        page.select_option("[name=channels-0-kind]", kind)
        expect(most).to_have_value(offered)
    page.select_option("[name=channels-0-connection]", index=1)
    page.fill("[name=channels-0-members]", "+12025550143")
    save(page)
    assert Channel.objects.get().throttle == {"max": 5, "per_seconds": 600}

    form = f"/admin/deliveries/channel/{Channel.objects.get().pk}/change/"
    page.goto(form)
    most.fill("0")
    key.fill("{{ payload.host }}")
    submit(page)
    expect(page.locator(".field-throttle .errorlist")).to_contain_text("A key is a bare expression")
    key.fill("payload.host")
    save(page)
    assert Channel.objects.get().throttle == {"max": 0, "per_seconds": 600, "key": "payload.host"}

    page.goto(form)
    api.patch(f"/api/channels/{Channel.objects.get().pk}", {"throttle": {"max": 1, "per_seconds": 60}})
    page.fill("[name=name]", "Texts")
    submit(page)
    assert Channel.objects.get().throttle == {"max": 1, "per_seconds": 60}

    page.goto(form)
    seconds.fill("")
    submit(page)
    expect(page.locator(".field-throttle .errorlist")).to_contain_text("needs both")
    most.fill("")
    save(page)
    assert Channel.objects.get().throttle is None


def test_a_summary_leads_to_what_was_held_back(browse, operator, api, receiver, settings, live_server):
    settings.CAPTURE_PUBLIC_URL, hook = live_server.url, receiver()
    api.endpoint({"kind": "webhook", "url": hook.url, "throttle": {"max": 1, "per_seconds": 600}})
    api.publish_many([{"title": "Pump stopped"}] * 4)
    work()
    Period.objects.update(ends_at=timezone.now())
    summaries.sum_up_more()
    work()
    page = browse(operator)
    page.goto(hook.received[-1].json["link"])
    expect(page.get_by_text("The channel's throttle held it back.")).to_have_count(3)
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#results tbody")).to_have_count(3)
