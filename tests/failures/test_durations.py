"""Prometheus's histograms, and the example alert rules under the real promtool."""

import os
import re
import shutil
import subprocess
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from deliveries.models import Attempt
from failures import tallies
from tests.support.installation import CHECKOUT
from tests.support.working import work

EXAMPLES = CHECKOUT / "examples/prometheus"
ATTEMPTS, DELIVERIES = "capture_attempt_duration_seconds", "capture_time_to_delivery_seconds"

needs_promtool = pytest.mark.skipif(
    not (shutil.which("promtool") or os.environ.get("CI")),
    reason="Install promtool, from Debian's or conda-forge's prometheus package, to run this test. CI requires it.",
)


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


@needs_promtool
def test_the_example_rules_are_valid_and_fire_when_they_should():
    promtool("check", "rules", "alerts.yml")
    promtool("test", "rules", "alerts.test.yml")


@needs_promtool
def test_the_metrics_are_valid_and_hold_all_that_the_rules_name(api, outage, billing):
    outage.fail(status=204)
    metrics = scrape(api)
    promtool("check", "metrics", text=metrics)
    named = set(re.findall(r"capture_\w+", (EXAMPLES / "alerts.yml").read_text()))
    assert f"{DELIVERIES}_bucket" in named
    assert named <= set(re.findall(r"^\w+", metrics, re.MULTILINE))
