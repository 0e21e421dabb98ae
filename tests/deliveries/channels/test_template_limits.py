import json
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from deliveries.models import Delivery, Screening
from deliveries.templating import pool
from deliveries.transformations import Event, TransformationError, render
from tests.support.receivers import wait_until
from tests.support.working import work

DOUBLED = "{% set a = [1] %}" + "{% set a = [a, a] %}" * 60
ENDLESS = DOUBLED + DOUBLED.replace("a", "b") + "{{ a == b }}"
ENDLESS_FILTER = "[[[[[payload]*999]*999]*999]*999]*99 == [[[[[payload]*999]*999]*999]*999]*99"


def rendered(template, payload=("private",)):
    return render(template, Event("msg_1", "a", "", json.dumps(payload)))


def rendering_processes():
    children = psutil.Process().children()
    return [child for child in children if "deliveries.templating" in (child.as_dict(["cmdline"])["cmdline"] or [])]


@pytest.fixture
def little_time(monkeypatch):
    monkeypatch.setattr(pool, "SECONDS", 0.2)


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "more work"),
        ("{{ 'a' * 10**9 }}", "more work"),
        ("{{ 'a' * 1000000 }}" * 3, "more than 2,097,152 characters"),
        ("{% for a in range(20) %}{{ payload.extend(payload) }}{% endfor %}", "cannot be used in that way"),
        ("{% include 'other' %}", "cannot include"),
        ("{{ payload[0] | int }}", "not of the type"),
        (ENDLESS, "more time or memory"),
        (DOUBLED + "{{ a }}", "more time or memory"),
        ("{% set n = namespace() %}{% set n.a = n %}{{ n }}", "more time or memory"),
    ],
    ids=lambda value: value[-20:],
)
def test_work_and_output_are_limited_and_no_reason_quotes_the_payload(template, reason, little_time):
    with pytest.raises(TransformationError, match=reason) as refusal:
        rendered(template)
    assert "private" not in str(refusal.value)
    assert rendered("{{ payload[0] }}") == "private"


def test_the_memory_limit_grows_with_the_payload_so_that_the_largest_can_be_passed_on(monkeypatch):
    payload = [{"a": number} for number in range(70_000)]
    monkeypatch.setattr(pool, "MEMORY", 16 * pool.MIB)
    assert json.loads(rendered("{{ payload | tojson }}", payload)) == payload
    monkeypatch.setattr(pool, "MEMORY_PER_MIB", 0)
    with pytest.raises(TransformationError, match="more time or memory"):
        rendered("{{ payload | tojson }}", payload * 3)


def test_a_slow_template_leaves_the_others_their_turn(monkeypatch):
    monkeypatch.setattr(pool, "SECONDS", 0.3)
    with ThreadPoolExecutor(pool.PROCESSES) as senders:
        slow = [senders.submit(rendered, ENDLESS) for _ in range(pool.PROCESSES)]
        wait_until(lambda: any(each.done() for each in slow))
        assert rendered("{{ 1 + 1 }}") == "2"
        assert not all(each.done() for each in slow)


def test_a_filter_that_takes_too_long_holds_up_one_publish_and_fails_its_deliveries(
    api, wire, little_time, monkeypatch
):
    line = wire("webhook", filter=f"payload == 1 and {ENDLESS_FILTER} or payload == 2")
    batch = api.post("/api/messages/batch", {"messages": [{"event_type": "a", "payload": n} for n in (1, 2, 3)]})
    assert set(Delivery.objects.values_list("screening", flat=True)) == {Screening.UNDECIDED}
    work()
    costly, passed, dropped = map(api.delivery, batch["results"])
    assert (costly["status"], costly["reason"]) == ("failed", "The filter takes more time or memory than is allowed.")
    assert (passed["status"], dropped["status"], line.server.payloads) == ("succeeded", "cancelled", [2])


def test_a_process_that_is_killed_while_idle_is_replaced():
    rendered("")
    for process in rendering_processes():
        process.kill()
    wait_until(lambda: not rendering_processes())
    assert rendered("{{ 1 }}") == "1"


def test_a_delivery_is_tried_again_when_its_process_is_killed_at_work(wire):
    line = wire("webhook", template=ENDLESS)
    spent = {process: sum(process.cpu_times()) for process in rendering_processes()}

    def kill_the_busy_one():
        wait_until(lambda: next((each for each in spent if sum(each.cpu_times()) > spent[each] + 0.1), None)).kill()

    with ThreadPoolExecutor(1) as bystander:
        bystander.submit(kill_the_busy_one)
        lost = line.send(1)
    assert lost["status"] == "pending"
    assert lost["reason"] == "The process that applies the template failed (it ended with status -9)."


def test_a_stop_signal_leaves_a_rendering_process_to_the_sends_in_flight():
    rendered("")
    for process in rendering_processes():
        process.send_signal(signal.SIGTERM)
    assert rendered("{{ 1 }}") == "1"
