import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from capture.core.models import Plan
from deliveries.models import Delivery
from failures import alerts
from failures.alerts import publish_alerts
from messages_app import quotas, summaries
from messages_app.models import Message
from tests.support import providers
from tests.support.api import Api
from tests.support.follow_ups import run_queued_tasks
from tests.support.working import work

FAILING, RECOVERED, NEAR = "capture.endpoint.failing", "capture.endpoint.recovered", "capture.quota.near"


def events(hook):
    return [request.headers["capture-event-type"] for request in hook.received]


@pytest.fixture
def pager(api, receiver):
    hook = receiver()
    api.endpoint(hook.url, name="Pager", event_types=["capture.*"])
    return hook


@pytest.fixture
def minutes_pass(later):
    def pass_minutes(count):
        for _ in range(count):
            work()
            publish_alerts()
            work()
            later(seconds=60)

    return pass_minutes


@pytest.fixture
def broken(api, receiver):
    """A receiver that fails, with a delivery that is retried each minute."""
    hook = receiver(500)
    hook.endpoint = api.endpoint(hook.url, retry_delays=[50] * 50)["id"]
    api.publish()
    return hook


def test_failing_and_recovering_are_each_announced_once_per_episode(api, pager, broken, minutes_pass, settings):
    settings.CAPTURE_PUBLIC_URL = "https://capture.example.com"
    minutes_pass(5)
    assert events(pager) == []
    minutes_pass(4)
    assert events(pager) == [FAILING]
    broken.answer = 204
    minutes_pass(3)
    broken.answer = 500
    api.publish()
    minutes_pass(7)

    assert events(pager) == [FAILING, RECOVERED, FAILING]
    assert [(alert["title"], alert["link"]) for alert in pager.payloads[:2]] == [
        ("Billing is failing on its channel Webhook", f"https://capture.example.com/endpoints/{broken.endpoint}"),
        ("Billing has recovered", f"https://capture.example.com/failed?endpoints={broken.endpoint}&range=all"),
    ]
    assert pager.payloads[0]["text"].startswith(f"{pager.payloads[0]['cause']} Every attempt on its channel Webhook")
    assert set(events(broken)) == {"invoice.paid"}


def test_a_recovery_during_the_alert_is_announced(api, pager, broken, minutes_pass, monkeypatch):
    def recover_first(channel):
        monkeypatch.setattr(alerts, "_episodes_beside", episodes_beside)
        broken.answer = 204
        api.publish()
        work()
        return episodes_beside(channel)

    episodes_beside = alerts._episodes_beside
    monkeypatch.setattr(alerts, "_episodes_beside", recover_first)
    minutes_pass(5)
    work()
    Delivery.objects.update(next_attempt_at=timezone.now() + timedelta(days=1))
    publish_alerts()
    api.publish()  # Within a second of the first success, so the lane is not written again.
    minutes_pass(2)
    assert events(pager) == [FAILING, RECOVERED]


def test_a_dead_webhook_beside_a_working_channel_is_announced_by_name(api, pager, receiver, minutes_pass):
    dead, slack = receiver(502), receiver(providers.slack)
    channels = [{"kind": "webhook", "name": "Ledger", "url": dead.url}, {"kind": "slack", "url": slack.url}]
    endpoint = api.endpoint(*channels, retry_delays=[50] * 50)
    for _ in range(8):
        api.publish()
        minutes_pass(1)
    assert (events(pager), len(slack.received)) == ([FAILING], 8)
    [alert], cause = pager.payloads, "The receiver answered HTTP 502 Bad Gateway."
    assert (alert["channel"], alert["cause"]) == (endpoint["channels"][0]["id"], cause)
    assert "its channel Ledger" in alert["text"]
    assert alert["text"].startswith(cause)


def test_an_endpoint_recovers_only_when_its_last_failing_channel_is_mended_or_deleted(
    api, pager, receiver, minutes_pass
):
    first, second = receiver(500), receiver(500)
    endpoint = api.endpoint(first.url, second.url, retry_delays=[50] * 50)
    api.publish()
    minutes_pass(7)
    first.answer = 204
    minutes_pass(2)
    assert events(pager) == [FAILING, FAILING]
    api.delete(f"/api/channels/{endpoint['channels'][1]['id']}")
    minutes_pass(2)
    assert events(pager) == [FAILING, FAILING, RECOVERED]
    last = pager.payloads[-1]
    assert (last["title"], last["channel_deleted"]) == ("Billing no longer has its failing channel Webhook", True)


@pytest.mark.parametrize("throttle", [None, {"max": 1, "per_seconds": 600}, {"max": 0, "per_seconds": 60}])
def test_a_recovery_resolves_the_incident_in_pagerduty(api, receiver, broken, minutes_pass, throttle):
    hook = receiver(providers.pagerduty)
    channel = {"kind": "pagerduty", "url": hook.url, "throttle": throttle, **providers.SETTINGS["pagerduty"]}
    api.endpoint(channel, name="Pager", event_types=["capture.*"])
    minutes_pass(8)
    summaries.sum_up_more()
    broken.answer = 204
    minutes_pass(2)
    sent = [(event["event_action"], event["dedup_key"]) for event in hook.payloads]
    assert sent == [("trigger", broken.endpoint), ("resolve", broken.endpoint)]
    assert "is failing" in hook.payloads[0]["payload"]["summary"]


def test_one_failed_attempt_and_then_silence_is_not_failing(api, pager, receiver, minutes_pass):
    api.endpoint(receiver(410).url)
    api.publish()
    minutes_pass(7)
    assert events(pager) == []


def test_a_success_starts_the_five_minutes_again(api, pager, broken, minutes_pass):
    broken.answer = lambda request: 204 if request.json == "fine" else 500
    minutes_pass(4)
    api.publish("fine")
    minutes_pass(4)
    assert events(pager) == []


def test_alerts_stay_in_their_environment(operator, live, receiver, pager, broken, minutes_pass):
    elsewhere = receiver()
    Api(operator, live.project.environments.get(name="test")).endpoint(elsewhere.url, event_types=["capture.*"])
    minutes_pass(7)
    assert (events(pager), events(elsewhere)) == ([FAILING], [])


def test_a_deleted_endpoint_is_not_said_to_have_recovered(api, pager, broken, minutes_pass):
    minutes_pass(7)
    api.delete(f"/api/endpoints/{broken.endpoint}")
    minutes_pass(2)
    assert events(pager) == [FAILING]


def test_a_receiver_that_refuses_some_alerts_does_not_keep_them_coming(api, receiver, broken, minutes_pass):
    picky = receiver(lambda request: 500 if request.headers["capture-event-type"] == RECOVERED else 204)
    api.endpoint(picky.url, name="Picky", event_types=["capture.*"], retry_delays=[50] * 50)
    minutes_pass(7)
    broken.answer = 204
    minutes_pass(10)
    assert events(picky).count(RECOVERED) > 6
    assert Message.objects.filter(publisher="Capture").count() == 2


def test_nearing_the_limit_is_announced_once_per_month_and_limit(api, live, receiver, pager, minutes_pass, later):
    api.endpoint(receiver().url)
    Plan.objects.update(monthly_limit=10)
    api.publish_many(range(7))
    minutes_pass(1)
    assert events(pager) == []
    api.publish_many(range(3))
    minutes_pass(2)
    assert events(pager) == [NEAR]
    assert quotas.used_this_month(live.project_id) == 10

    Plan.objects.update(monthly_limit=12)
    minutes_pass(2)
    later(days=31)
    minutes_pass(1)
    api.publish_many(range(11))
    minutes_pass(2)
    assert [(alert["used"], alert["limit"]) for alert in pager.payloads] == [(10, 10), (10, 12), (11, 12)]
    assert pager.payloads[0]["link"] == "http://127.0.0.1:8000/admin/"


@pytest.fixture
def two_alerts_due(api, pager, broken, later):
    Plan.objects.update(monthly_limit=1)
    work()
    later(minutes=6)
    work()


def test_a_task_that_runs_out_of_time_queues_the_rest(two_alerts_due, pager, monkeypatch):
    monkeypatch.setattr(alerts, "TASK_SECONDS", 0)
    publish_alerts()
    work()
    assert events(pager) == [FAILING]
    run_queued_tasks()
    work()
    assert events(pager) == [FAILING, NEAR]


@pytest.mark.django_db(transaction=True)
def test_two_hosts_publish_each_alert_once(two_alerts_due, pager, broken, later, monkeypatch):
    together, due = threading.Barrier(2, timeout=10), alerts._due

    def found_by_both():
        found = list(due())
        together.wait()
        return found

    def host(_):
        publish_alerts()
        connection.close()

    monkeypatch.setattr(alerts, "_due", found_by_both)
    with ThreadPoolExecutor() as pool:
        list(pool.map(host, range(2)))
        broken.answer = 204
        later(minutes=1)
        work()
        list(pool.map(host, range(2)))
    work()
    assert sorted(events(pager)) == [FAILING, RECOVERED, NEAR]
