import pytest

from capture.core.actors import Actor, Customer
from capture.core.models import AuditEntry
from deliveries.endpoints.configuration import save_endpoint
from deliveries.models import Endpoint
from failures import disabling
from failures.alerts import publish_alerts
from messages_app.models import EventType
from tests.support.api import refusal_of
from tests.support.working import claim, send, work

HOUR = 3600


@pytest.fixture
def pager(api, receiver):
    hook = receiver()
    api.endpoint(hook.url, name="Pager", event_types=["capture.*"])
    return hook


@pytest.fixture
def own(live, settings):
    """Makes an endpoint as the customer acme, and gives its path in the API."""
    settings.CAPTURE_CUSTOMER_NETWORKS = settings.CAPTURE_ALLOWED_NETWORKS
    EventType.objects.create(project=live.project, name="invoice.paid", example_payload="1", offered=True)

    def make(*hooks, **fields):
        changes = {"name": "Shop", "channels": [{"kind": "webhook", "url": hook.url} for hook in hooks], **fields}
        endpoint = save_endpoint(Actor(customer=Customer(live.pk, "acme")), Endpoint(environment=live), changes)
        return f"/api/endpoints/{endpoint.pk}"

    return make


def settle():
    work()
    disabling.watch()
    publish_alerts()
    work()


def publish(api, payload=None):
    return api.publish(payload, customer_id="acme")


def test_a_410_disables_it_once_and_tells_only_the_team(api, own, pager, receiver):
    bystander = receiver()
    own(bystander, event_types=["capture.*"])
    path = own(receiver(410))
    publish(api)
    settle()
    settle()
    assert (api.get(path)["disabled"], api.get(path)["disabled_because"]) == (True, "gone")
    assert [(each.json["customer_id"], each.json["reason"]) for each in pager.received] == [("acme", "gone")]
    assert not bystander.received
    assert AuditEntry.objects.filter(action="disable").count() == 1
    assert not publish(api)["deliveries"]
    assert api.ids("/api/endpoints", health="disabled") == [api.get(path)["id"]]


def test_what_never_disables(api, own, receiver):
    gone = receiver(410)
    api.endpoint(gone.url, customer_id="acme")
    own(gone, receiver())
    tested = own(gone, event_types=["invoice.other"])
    api.post("/api/messages/test", {"endpoint": api.get(tested)["id"], "event_type": "invoice.paid"})
    publish(api)
    settle()
    assert len(gone.received) == 3
    assert api.ids("/api/endpoints", health="disabled") == []


def test_five_days_of_trying_disable_it_but_pauses_and_lulls_do_not_count(api, own, pager, receiver, later):
    path = own(receiver(500), retry_delays=[10 * HOUR] * 2)

    def try_for_22_hours():
        publish(api)
        for _ in range(3):
            settle()
            later(hours=11)

    try_for_22_hours()
    api.patch(path, {"paused": True})
    publish(api)
    later(days=20)
    api.patch(path, {"paused": False})
    for _ in range(4):
        try_for_22_hours()
        later(days=10)
    assert not api.get(path)["disabled"]
    try_for_22_hours()
    assert api.get(path)["disabled_because"] == "failing"
    assert "in 5 days of trying" in pager.received[0].json["text"]
    assert [each.headers["capture-event-type"] for each in pager.received] == ["capture.endpoint.disabled"]


def test_a_new_url_before_the_watch_comes_saves_it(api, own, receiver):
    path = own(receiver(410))
    publish(api)
    work()
    api.patch(f"/api/channels/{api.get(path)['channels'][0]['id']}", {"url": receiver().url})
    settle()
    assert not api.get(path)["disabled"]


def test_nothing_is_lost_between_disabling_and_repair(api, own, receiver, browser):
    hook = receiver(410)
    path = own(hook)
    first = publish(api, "refused")
    send(claim())
    waiting = publish(api, "waiting")
    disabling.watch()
    publish(api, "missed")
    work()
    assert (len(hook.received), api.status(waiting)) == (1, "failed")
    assert refusal_of(api.act("retry", first, expect=409)) == "endpoint_disabled"
    assert refusal_of(api.post(f"{path}/backfill", {"since": "2020-01-01"}, expect=409)) == "endpoint_disabled"

    hook.answer, page = 204, path.removeprefix("/api")
    assert "Disabled on" in browser.get(page).text
    offer = browser.post(f"{page}/enable", follow=True)
    assert "1 message to send" in offer.text
    assert "2 failed deliveries" in offer.text
    api.post(f"{path}/backfill", {"since": offer.context["missed"].since.isoformat()})
    api.post("/api/failed/resubmit", {"range": "all"})
    settle()
    assert sorted(each.json for each in hook.received[1:]) == ["missed", "refused", "waiting"]
    assert not api.get(path)["disabled"]


def test_the_api_enables_but_does_not_disable(api, own, receiver):
    path = own(receiver(410))
    api.patch(path, {"disabled": True}, expect=400)
    publish(api)
    settle()
    enabled = api.patch(path, {"disabled": False})
    assert (enabled["disabled"], enabled["disabled_at"], enabled["failing_since"]) == (False, None, None)
