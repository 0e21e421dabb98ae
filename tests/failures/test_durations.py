"""Prometheus's histograms, and the example alert rules under the real promtool."""

import re
import subprocess
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from deliveries.models import Attempt, Endpoint
from failures import tallies
from tests.support.follow_ups import run_queued_tasks
from tests.support.installation import CHECKOUT
from tests.support.receivers import in_turn
from tests.support.working import work

EXAMPLES = CHECKOUT / "examples/prometheus"
ATTEMPTS, DELIVERIES = "capture_attempt_duration_seconds", "capture_time_to_delivery_seconds"


def scrape(api):
    tallies.count_everything()
    return api.request("GET", "/api/metrics", expect=200).text


def histogram(api, name, kind="webhook"):
    """Its buckets by their bounds, with "count" and "sum"."""
    [family] = [each for each in text_string_to_metric_families(scrape(api)) if each.name == name]
    samples = [each for each in family.samples if (each.labels["project"], each.labels["kind"]) == ("default", kind)]
    return {each.labels.get("le", each.name.rpartition("_")[2]): each.value for each in samples}


def promtool(*arguments, text=""):
    done = subprocess.run(
        ["promtool", *arguments], input=text, cwd=EXAMPLES, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_attempt_is_added_once_and_stays(clock, api, outage, billing, receiver):
    api.endpoint({"kind": "discord", "url": receiver().url}, name="Chat", event_types=["chat"])
    outage.fail(1, "chat")
    outage.fail(2)
    Attempt.objects.update(duration_ms=100)
    assert histogram(api, ATTEMPTS)["count"] == 2
    [arrived] = outage.fail(status=204)
    Attempt.objects.filter(delivery=arrived).update(duration_ms=101)
    attempts = histogram(api, ATTEMPTS)
    assert [attempts[name] for name in ("0.05", "0.1", "0.25", "+Inf", "count", "sum")] == [0, 2, 3, 3, 3, 0.301]
    assert histogram(api, DELIVERIES)["count"] == histogram(api, ATTEMPTS, "discord")["count"] == 1

    api.delete(f"/api/endpoints/{billing['id']}")
    clock.shift(timedelta(days=400))
    call_command("prune")
    tallies.count_new_history()
    assert not Attempt.objects.filter(delivery=arrived).exists()
    assert histogram(api, ATTEMPTS) == attempts


@pytest.mark.parametrize("hours", [1, -1])
def test_lateness_starts_when_a_delivery_is_due(clock, api, receiver, hours):
    api.endpoint(receiver().url)
    api.publish(send_at=(timezone.now() + timedelta(hours=hours)).isoformat())
    clock.shift(timedelta(hours=max(hours, 0), seconds=20))
    work()
    Attempt.objects.update(duration_ms=500)
    lateness = histogram(api, DELIVERIES)
    assert (lateness["10.0"], lateness["30.0"], lateness["sum"]) == (0, 1, 20.5)


def test_a_retry_counts_from_publishing_and_a_replay_or_backfill_from_queueing(clock, api, receiver):
    api.endpoint(receiver(in_turn(503, 204, 204)).url, retry_delays=[5])
    [delivery] = api.publish()["deliveries"]
    work()
    clock.shift(timedelta(seconds=20))
    work()
    clock.shift(timedelta(hours=1))
    api.post(f"/api/deliveries/{delivery}/replay")
    api.post(f"/api/endpoints/{api.endpoint(receiver().url)['id']}/backfill", {"since": "2020-01-01T00:00:00Z"})
    run_queued_tasks()
    clock.shift(timedelta(seconds=2))
    work()
    Attempt.objects.update(duration_ms=0)
    lateness = histogram(api, DELIVERIES)
    assert (histogram(api, ATTEMPTS)["count"], lateness["count"], lateness["sum"]) == (4, 3, 20 + 2 + 2)


@pytest.mark.needs("promtool")
def test_customers_endpoints_have_series_of_their_own(api, outage, billing):
    theirs = outage.endpoint("Theirs")
    api.publish_many([{"status": 500, "reply": ""}] * 2, "theirs.paid")
    Endpoint.objects.filter(pk=theirs["id"]).update(made_by_customer=True)
    outage.fail(1)
    promtool("check", "metrics", text=(metrics := scrape(api)))
    assert {
        'capture_attempts_total{result="failed"} 1.0',
        'capture_attempts_total{made_by="customer",result="failed"} 2.0',
        'capture_failure_backlog{status="failed"} 1.0',
        'capture_failure_backlog{made_by="customer",status="failed"} 2.0',
        'capture_oldest_due_seconds{made_by="customer"} 0.0',
        f'{ATTEMPTS}_count{{kind="webhook",project="default"}} 1.0',
        f'{ATTEMPTS}_count{{kind="webhook",made_by="customer",project="default"}} 2.0',
    } <= set(metrics.splitlines())


@pytest.mark.needs("promtool")
def test_the_example_rules_are_valid_and_fire_when_they_should():
    promtool("check", "rules", "alerts.yml")
    promtool("test", "rules", "alerts.test.yml")


@pytest.mark.needs("promtool")
def test_the_metrics_are_valid_and_hold_all_that_the_rules_name(api, outage, billing):
    outage.fail(status=204)
    metrics = scrape(api)
    promtool("check", "metrics", text=metrics)
    named = set(re.findall(r"capture_\w+", (EXAMPLES / "alerts.yml").read_text()))
    assert f"{DELIVERIES}_bucket" in named
    assert named <= set(re.findall(r"^\w+", metrics, re.MULTILINE))
