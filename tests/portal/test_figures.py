"""The portal's choices and counts agree with its lists."""

from datetime import timedelta

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from deliveries.models import Endpoint
from failures.models import Job
from messages_app.models import EventType
from tests.support.portal import link_for, open_shop, own_endpoint
from tests.support.screens import see
from tests.support.working import work


@pytest.fixture
def hook(live, settings, receiver):
    open_shop(live, settings)
    return receiver(400)


def fail(api, *event_types):
    for each in event_types:
        api.publish({}, each, customer_id="acme")
    work()


def test_a_resubmit_keeps_the_filters_of_its_list(live, api, hook):
    chosen, _ = (own_endpoint(live, hook.url, name=name) for name in ("Chosen", "Other"))
    fail(api, "invoice.paid")
    with time_machine.travel(timezone.now() + timedelta(days=2)):
        fail(api, "invoice.paid", "order.shipped")
        page = see(Client(), link_for(live)).follow("Deliveries")
        query = {}
        for narrower, count in (
            ({}, 6),
            ({"event_type": "invoice.paid"}, 4),
            ({"endpoint": chosen.pk}, 2),
            ({"range": "24h"}, 1),
        ):
            query |= narrower
            listed = see(page.client, page.url, status="failed", **query)
            offer = listed.follow("Resubmit failures…")
            assert (listed.html.count('<li class="delivery">'), offer.buttons[-1]) == (count, f"Resubmit {count}")
        offer = offer.press("Count", count="1", **offer.times)
        hook.answer, tried = 204, len(hook.received)
        offer.press("Resubmit 1", **offer.times)
        work()
        assert [each.headers["capture-event-type"] for each in hook.received[tried:]] == ["invoice.paid"]
        see(page.client, offer.url.partition("?")[0], 400, event_type="invoice.*")


@pytest.mark.parametrize(("link", "button"), [("Resubmit failures…", "Resubmit 1"), ("Send missed events…", "Send 1")])
def test_a_stale_confirmation_makes_no_empty_job(live, api, hook, link, button):
    fail(api, "invoice.paid")
    own_endpoint(live, hook.url)
    fail(api, "invoice.paid")
    page, hook.answer = see(Client(), link_for(live)).follow("Production"), 204
    first, stale = page.follow(link), page.follow(link)
    first.press(button, **first.times)
    work()
    refused = stale.press(button, **stale.times)
    assert ("so nothing was done" in refused.text, "Nothing to send" in refused.text) == (True, True)
    assert Job.objects.count() == 1


def test_an_endpoint_that_staff_made_has_its_own_choices(live, api, hook):
    api.endpoint(hook.url, name="Theirs", customer_id="acme", event_types=["audit.*", "refund.made"])
    fail(api, "audit.done")
    api.publish({}, "audit.other", customer_id="rival")
    page = see(Client(), link_for(live))
    types = page.follow("Deliveries").choices("event_type")
    assert types == ["Any", "audit.done", "invoice.paid", "order.shipped", "refund.made"]
    assert "All event types" not in page.follow("Theirs").follow("Edit").text
    Endpoint.objects.update(event_types=["*"])
    assert "All event types" in page.follow("Theirs").follow("Edit").text


def test_nothing_is_advised_that_cannot_be_done(live, hook):
    page = see(Client(), link_for(live, read_only=True))
    assert "Add a URL" not in page.text
    assert "send an example" not in page.follow("Deliveries").text
    EventType.objects.update(offered=False)
    form = see(Client(), link_for(live)).follow("Add endpoint")
    assert "Only those ticked" not in form.text
    added = form.press("Add endpoint", name="New", receives="all", **{"channel-url": hook.url})
    assert ("is added" in added.text, "Send an example" in added.text) == (True, False)


def test_the_test_environment_says_why_live_endpoints_are_missing(live, hook):
    own_endpoint(live, hook.url)
    page = see(Client(), link_for(live.project.environments.get(name="test")))
    assert ("No endpoints yet" in page.text, "This is the test environment" in page.text) == (True, True)
    assert "test environment" not in see(Client(), link_for(live)).text


def test_staff_have_a_way_on_from_an_error(live, hook, logged_in, operator):
    refused = see(logged_in(operator), f"/portal/{own_endpoint(live, hook.url).pk}/endpoints/new", 403)
    assert "Production" in refused.follow("Leave the customer's portal").text
