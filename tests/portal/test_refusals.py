"""What the portal says when it refuses, and what it keeps of the customer's input."""

import pytest
from django.test import Client
from django.utils import timezone

from capture.core.exceptions import Conflict
from capture.core.models import FirstAnswer
from deliveries.endpoints import configuration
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


def test_a_job_over_the_quota_says_how_to_send_fewer(page, api, settings):
    settings.CAPTURE_CUSTOMER_RETRIES = 1
    for _ in range(2):
        api.publish({}, "invoice.paid", customer_id="acme")
    work()
    refused = see(page.client, page.url).follow("Resubmit failures…").press("Resubmit 2")
    assert "choose a later time" in refused.text
