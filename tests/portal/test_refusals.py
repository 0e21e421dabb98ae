"""What the portal says when it refuses, and what it keeps of the customer's input."""

import pytest
from django.test import Client
from django.utils import timezone

from capture.core.exceptions import Conflict
from capture.core.models import FirstAnswer
from capture.portal.visits import ZONE_COOKIE
from deliveries.endpoints import configuration
from deliveries.models import Endpoint
from failures.models import Job
from messages_app.models import EventType
from tests.support.portal import link_for, open_shop, own_endpoint
from tests.support.screens import see
from tests.support.working import work


@pytest.fixture
def hook(receiver):
    return receiver(500)


@pytest.fixture
def endpoint(live, settings, hook):
    open_shop(live, settings)
    return own_endpoint(live, hook.url)


@pytest.fixture
def page(live, endpoint):
    return see(Client(enforce_csrf_checks=True), link_for(live)).follow("Production")


def test_only_a_repeat_is_already_done(page, monkeypatch):
    page.press("Pause")
    FirstAnswer.objects.update(answer_until=timezone.now())
    assert "Already done This was sent before" in page.press("Pause", 409).text

    def refuse(*_):
        raise Conflict("Its channel is busy.")

    monkeypatch.setattr(configuration, "delete_endpoint", refuse)
    refusal = page.follow("Delete…").press("Delete endpoint", 409)
    assert "Nothing was done Its endpoint is busy." in refusal.text
    assert "Already done" not in refusal.text
    assert "Capture" not in refusal.text


def test_a_refused_secret_stays_in_its_field(page):
    refused = page.follow("Reveal or rotate").press("Rotate secret", secret="whsec_abc")
    assert "24 to 64 bytes" in refused.text
    assert "<details open>" in refused.html
    assert 'value="whsec_abc"' in refused.html
    assert "End the old secrets now" in refused.press("Rotate secret").press("Rotate secret").buttons


def test_a_new_url_asks_for_the_headers_again_and_is_untried(page, endpoint, api, hook, receiver):
    channel, typed = endpoint.active_channels[0].pk, {"name": "Production", "receives": "all"}
    page.follow("Edit").press("Save", **typed | {f"{channel}-headers": "X-Key: 1"})
    api.publish({}, "invoice.paid", customer_id="acme")
    work()
    moved = page.follow("Edit").press("Save", **typed | {f"{channel}-url": receiver().url})
    assert "It would now be sent to another address" in moved.text
    typed[f"{channel}-url"] = f"{hook.url}/other"
    refused = page.follow("Edit").press("Save", **typed)
    assert "The URL has changed, so enter this again or remove it." in refused.text
    for misleading in ("Leave it empty to keep it", "Capture", "channel"):
        assert misleading not in refused.text
    saved = refused.press("Save", **typed | {f"{channel}-headers": "X-Key: 1"})
    assert "Production URL not tried yet" in saved.text
    assert "1 failed delivery" in saved.text


@pytest.mark.parametrize(("link", "button"), [("Resubmit failures…", "Resubmit"), ("Send missed events…", "Send")])
def test_a_job_over_the_quota_can_be_narrowed_to_the_oldest(page, api, hook, settings, link, button):
    settings.CAPTURE_CUSTOMER_RETRIES = 1
    EventType.objects.update(offered=button == "Resubmit")
    times = {"typed-since": "2020-01-01T00:00"}
    for age in ("old", "new"):
        times["typed-until"] = timezone.now().isoformat()
        api.publish(age, "invoice.paid", customer_id="acme")
        work()
    EventType.objects.update(offered=True)
    hook.answer, tried = 204, len(hook.received)
    whole = times | {"typed-until": ""}
    refused = see(page.client, page.url).follow(link).press("Count", count="1", **whole).press(f"{button} 2", **whole)
    assert "end the time range earlier" in refused.text

    backwards = refused.press("Count", count="1", **times | {"typed-until": "2019-01-01T00:00"})
    assert ("To: Give a time after the start" in backwards.text, backwards.buttons) == (True, ["Count"])
    narrowed = refused.press(f"{button} 2", **times)
    assert ("You changed the times" in narrowed.text, Job.objects.exists()) == (True, False)
    narrowed.press(f"{button} 1", **narrowed.times)
    work()
    assert hook.payloads[tried:] == ["old"]


def test_a_time_in_the_hour_that_repeats_is_not_taken_for_a_change(page, api):
    EventType.objects.update(offered=False)
    api.publish({}, "invoice.paid", customer_id="acme")
    EventType.objects.update(offered=True)
    page.client.cookies[ZONE_COOKIE] = "Europe/Berlin"
    counted = see(page.client, page.links["Send missed events…"], since="2020-10-25T00:30Z")
    assert counted.times["typed-since"] == "2020-10-25T02:30:00"
    assert "0 of 1 sent" in counted.press("Send 1", **counted.times).text


def test_a_refusal_is_told_once(page, api):
    EventType.objects.update(offered=False)
    api.publish({}, "invoice.paid", customer_id="acme")
    EventType.objects.update(offered=True)
    counted = page.follow("Send missed events…")
    Endpoint.objects.update(disabled_at=timezone.now(), disabled_because="gone")
    assert counted.press("Send 1", **counted.times).text.count("Enable it first") == 1
