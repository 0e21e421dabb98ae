import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import pytest

from deliveries.endpoints import screening
from deliveries.models import Delivery, Lane, Screening
from deliveries.transports.outcomes import SendError
from deliveries.transports.templating import pool, sharing
from deliveries.transports.transformations import Event, TransformationError, on_behalf_of, render
from tests.support.receivers import wait_until
from tests.support.working import work

DOUBLED = "{% set a = [1] %}" + "{% set a = [a, a] %}" * 60
ENDLESS = DOUBLED + DOUBLED.replace("a", "b") + "{{ a == b }}"
ENDLESS_FILTER = "[[[[[payload]*999]*999]*999]*999]*99 == [[[[[payload]*999]*999]*999]*999]*99"


def rendered(template, payload=("private",)):
    return render(template, Event("msg_1", "a", "", json.dumps(payload)))


def rendering_processes():
    children = psutil.Process().children()
    return [
        child
        for child in children
        if "deliveries.transports.templating" in (child.as_dict(["cmdline"])["cmdline"] or [])
    ]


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
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "calls itself too deep"),
        ("{% block b %}{{ self.b() }}{% endblock %}", "calls itself too deep"),
        ("{% for a in [1] recursive %}{{ loop([[a]]) }}{% endfor %}", "calls itself too deep"),
        ("{{ range(100001) }}", "more than 100,000 numbers"),
        ("{{ 1 // 0 }}", "divides by zero"),
        (ENDLESS, "more time"),
        (DOUBLED + "{{ a }}", "more (time|memory)"),
        ("{% set n = namespace() %}{% set n.a = n %}{{ n }}", "nests a value too deep"),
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
    with pytest.raises(TransformationError, match="more memory"):
        rendered("{{ payload | tojson }}", payload * 3)


@contextmanager
def while_busy(channel_id, senders=1):
    """The channel's deliveries are at an endless template, which is ended afterwards."""

    def occupy():
        with on_behalf_of(channel_id, 0.5), suppress(SendError):
            rendered(ENDLESS)

    spent = spent_so_far()
    with ThreadPoolExecutor(senders) as threads, pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool, "SECONDS", 30)
        occupying = [threads.submit(occupy) for _ in range(senders)]
        busy = wait_until(lambda: first_to_spend_more(spent))
        yield occupying
        wait_until(lambda: sum(not each.done() for each in occupying) == 1)  # Or the next would take its turn.
        busy.kill()


def spent_so_far():
    rendered("", "x" * pool.LONGEST_SHARED_PAYLOAD)  # So the process for a slow call is among them.
    return {process: sum(process.cpu_times()) for process in rendering_processes()}


def first_to_spend_more(spent):
    for process, before in spent.items():
        with suppress(psutil.NoSuchProcess):
            if sum(process.cpu_times()) > before + 0.1:
                return process
    return None


def test_a_channel_with_a_slow_template_leaves_the_others_their_turn(wire):
    line = wire("webhook", template="{{ payload }}")
    with while_busy("ch_other", senders=pool.PROCESSES + 1) as occupying:
        assert line.send(1)["status"] == "succeeded"
        assert not all(each.done() for each in occupying)


@pytest.mark.parametrize(("timeout", "expires_in"), [(1, None), (60, 1)])
def test_the_wait_for_a_turn_ends_with_the_timeout_or_the_expiry(api, wire, timeout, expires_in):
    line = wire("webhook", template="{{ payload }}", endpoint={"timeout_seconds": timeout})
    with while_busy(line.channel["id"]):
        message = api.publish(expires_in=expires_in)
        work()
    assert (api.delivery(message)["status"] in ("pending", "cancelled"), line.server.received) == (True, [])
    assert Lane.objects.get().window == Lane.FIRST_WINDOW


def test_a_filter_that_takes_too_long_is_left_to_the_worker_and_fails_there(api, wire, little_time):
    line = wire("webhook", filter=f"payload == 1 and {ENDLESS_FILTER} or payload == 2")
    batch = api.post("/api/messages/batch", {"messages": [{"event_type": "a", "payload": n} for n in (1, 2, 3)]})
    assert set(Delivery.objects.values_list("screening", flat=True)) == {Screening.UNDECIDED}
    work()
    costly, passed, dropped = map(api.delivery, batch["results"])
    assert (costly["status"], costly["reason"]) == ("failed", "The filter takes more time than is allowed.")
    assert (passed["status"], dropped["status"], line.server.payloads) == ("succeeded", "cancelled", [2])


def test_a_publish_that_has_waited_long_enough_leaves_the_other_filters_to_the_worker(api, wire, monkeypatch):
    monkeypatch.setattr(screening, "PUBLISH_SECONDS", 1e-9)
    monkeypatch.setattr(screening, "SECONDS_PER_FILTER", 0)
    line = wire("webhook", filter="payload == 3")
    batch = api.post("/api/messages/batch", {"messages": [{"event_type": "a", "payload": n} for n in (1, 2, 3)]})
    assert [each["status"] for each in batch["results"]] == ["cancelled", "pending", "pending"]
    work()
    assert line.server.payloads == [3]


def rendered_for(owner, template, payload):
    with on_behalf_of(owner, 60):
        try:
            return rendered(template, payload)
        except TransformationError as error:
            return str(error)


@pytest.mark.parametrize(
    ("template", "answer"),
    [
        ("{{ 1 // 0 }}", "The template failed on line 1: a calculation divides by zero or gets too large."),
        ("{% for a in range(20000) %}{% endfor %}slow", "slow"),
        ("{% set n = namespace() %}{% set n.a = n %}{{ n }}", "The template nests a value too deep."),
        (ENDLESS, "The template takes more time than is allowed."),
    ],
    ids=["fault", "slow", "crash", "endless"],
)
def test_calls_that_share_a_round_trip_get_their_own_answers(template, answer, little_time):
    calls = [(f"ch_{number % 7}", "{{ payload }}", number) for number in range(300)]
    calls[150] = (f"ch_{answer}", template, 0)
    with ThreadPoolExecutor(100) as senders:
        answers = list(senders.map(lambda call: rendered_for(*call), calls))
    assert answers == [answer if number == 150 else str(number) for number in range(300)]


def test_only_the_channel_that_ends_the_shared_process_is_kept_from_it(monkeypatch):
    monkeypatch.setattr(sharing, "SLOW_SECONDS", 1)
    monkeypatch.setattr(sharing, "EXCLUDED_SECONDS", 600)
    shared, limits = sharing.SharedProcess(), (2, pool.MEMORY)

    def ask(owner, function, *arguments):
        return shared.ask(owner, (function, arguments, *limits), time.monotonic() + 60)

    with ThreadPoolExecutor(20) as senders:  # They line up while the process starts.
        for number in range(20):
            senders.submit(ask, f"ch_{number}", *((os.abort,) if number == 10 else (abs, 1)))
    answers = [ask(f"ch_{number}", abs, -number) for number in range(20)]
    assert answers == [sharing.TURNED_AWAY if number == 10 else number for number in range(20)]
    shared._process.close()


def test_a_channel_with_many_quick_calls_leaves_the_others_their_turn(monkeypatch):
    monkeypatch.setattr(sharing, "SLOW_SECONDS", 1)
    monkeypatch.setattr(sharing, "MOST_CALLS", 4)
    shared = sharing.SharedProcess()

    def answered_at(owner):
        return shared.ask(owner, (time.monotonic_ns, (), 2, pool.MEMORY), time.monotonic() + 60)

    answered_at("ch_first")
    process, calls = psutil.Process(shared._process._process.pid), []
    process.suspend()
    with ThreadPoolExecutor(21) as senders:
        for owner in ["ch_busy"] * 20 + ["ch_other"]:
            calls.append(senders.submit(answered_at, owner))
            wait_until(lambda: len(shared._line) == len(calls))
        process.resume()
    *busy, other = (call.result() for call in calls)
    assert sum(at < other for at in busy) <= 5
    shared._process.close()


def test_a_process_that_is_killed_while_idle_is_replaced():
    rendered("")
    for process in (idle := rendering_processes()):
        process.kill()
    wait_until(lambda: all(process.status() == psutil.STATUS_ZOMBIE for process in idle))
    assert rendered("{{ 1 }}") == "1"


def test_a_delivery_is_tried_again_when_its_process_is_killed_at_work(wire):
    line = wire("webhook", template=ENDLESS)
    spent = spent_so_far()

    with ThreadPoolExecutor(1) as bystander:
        bystander.submit(lambda: wait_until(lambda: first_to_spend_more(spent)).kill())
        lost = line.send(1)
    assert lost["status"] == "pending"
    assert lost["reason"] == "The process that applies the template failed (it ended with status -9)."


def test_a_stop_signal_leaves_a_rendering_process_to_the_sends_in_flight():
    rendered("")
    for process in rendering_processes():
        process.send_signal(signal.SIGTERM)
    assert rendered("{{ 1 }}") == "1"
