"""How fast a backlog drains, and in how much memory."""

import base64
import os
import subprocess
import time
from contextlib import ExitStack
from statistics import median

import psutil

from tests.benchmarks.rig import BASELINE_SETTINGS, ENDPOINTS, PAYLOAD, hammer, memory_of, message, report, seed, stop
from tests.benchmarks.sink import HOSTS
from tests.support.installation import CAPTURE

BACKLOG = 16_000
BASELINE_BACKLOG = 3000
# The django-q2 worker counts that are tried for each receiver. The best one is the baseline.
BASELINE_WORKERS = {"instant": (2, 4, 8), "slow": (24, 32, 48, 64)}
SOAK_MINUTES = 10
ONE_HOST, A_HOST_EACH = "with 5,000 endpoints on one host", "with 5,000 endpoints on a host each"


def drain(rig, capture, count=BACKLOG, endpoints=ENDPOINTS, stem="event", sessions=0, payload_bytes=None):
    """Returns the rate, and the worker's highest memory."""
    seed(capture, "backlog", count, endpoints, stem, sessions, payload_bytes)
    return drain_what_waits(rig, capture, count)


def drain_what_waits(rig, capture, count, look_seconds=2):
    memory, next_look = [], [0]

    def watch():
        if time.monotonic() > next_look[0]:  # Reading it costs enough to show in the rate.
            memory.append(memory_of(capture, capture.started[-1]))
            next_look[0] = time.monotonic() + look_seconds

    rate = rig.rate_of(count, lambda: capture.start("worker"), watch)
    stop(capture, capture.started[-1])
    return rate, max(memory)


def _bare_loop(rig, seconds=3):
    count, started, body = 0, time.monotonic(), PAYLOAD["text"].encode()
    while (elapsed := time.monotonic() - started) < seconds:
        rig.session.post(rig.http, data=body)
        count += 1
    return count / elapsed


def _task_per_delivery(rig, capture, stem, workers):
    seed(capture, "backlog", BASELINE_BACKLOG, ENDPOINTS, stem)
    variables = {"DJANGO_SETTINGS_MODULE": BASELINE_SETTINGS, "BASELINE_WORKERS": str(workers)}
    capture.variables |= variables
    seed(capture, "one_task_per_delivery")

    def start():
        command = [*CAPTURE, "shell", "-c", "from tests.benchmarks import baselines; baselines.run_cluster()"]
        capture.started.append(psutil.Popen(command, env=capture.variables, stdout=subprocess.DEVNULL))

    rate = rig.rate_of(BASELINE_BACKLOG, start)
    stop(capture, capture.started[-1])
    for name in variables:
        del capture.variables[name]
    return rate


def against_baselines(rig):
    with rig.install() as capture:
        for stem, worker_counts in BASELINE_WORKERS.items():
            seed(capture, "endpoints", ENDPOINTS, f"{rig.http}/{stem}", stem)
            workers = max(worker_counts, key=lambda count: _task_per_delivery(rig, capture, stem, count))
            rounds = [
                (*drain(rig, capture, stem=stem), _bare_loop(rig), _task_per_delivery(rig, capture, stem, workers))
                for _ in range(rig.rounds)
            ]
            rates, memory, loops, tasks = zip(*rounds, strict=True)
            report(f"Drain, {stem} receiver", f"{median(rates):,.0f}/s in {max(memory):.0f} MB")
            report(f"… against one task per delivery ({workers} workers)", _ratio(rates, tasks))
            if stem == "instant":
                report("… against a bare keep-alive loop", _ratio(rates, loops))


def _ratio(ours, theirs):
    return f"{median(a / b for a, b in zip(ours, theirs, strict=True)):.2f}× ({median(theirs):,.0f}/s)"


def _drain_to_a_host_each(rig, capture, scheme):
    rig.session.put(f"{rig.http}/{scheme}", timeout=120)
    return drain(rig, capture, endpoints=HOSTS, stem=scheme)


def harder_cases(rig):
    with ExitStack() as stack:
        plain, paused, many, other = (stack.enter_context(rig.install()) for _ in range(4))
        for capture in (plain, paused, other):
            seed(capture, "endpoints", ENDPOINTS, rig.http)
        seed(many, "many_endpoints", HOSTS, rig.http, "event")
        seed(many, "many_endpoints", HOSTS, rig.http.replace("127.0.0.1", "{host}"), "http")
        seed(many, "many_endpoints", HOSTS, rig.https.replace("127.0.0.1", "{host}"), "https")
        seed(other, "endpoints", ENDPOINTS, rig.https, "secure")
        seed(other, "endpoints", ENDPOINTS, rig.smtp_port, "mail")
        seed(other, "endpoints", ENDPOINTS, rig.http, "shaped", False, '{"said": "{{ payload.text }}"}')
        seed(paused, "endpoints", 1, rig.http, "paused", True)
        seed(paused, "history", 1_000_000, 0, "paused", 0, 1, True)
        cases = {
            "plain": lambda: drain(rig, plain),
            "with a million rows waiting for a paused endpoint": lambda: drain(rig, paused),
            ONE_HOST: lambda: drain(rig, many, endpoints=HOSTS),
            A_HOST_EACH: lambda: _drain_to_a_host_each(rig, many, "http"),
            f"{A_HOST_EACH}, over HTTPS": lambda: _drain_to_a_host_each(rig, many, "https"),
            "with 1,000 sessions": lambda: drain(rig, other, sessions=1000),
            "over HTTPS": lambda: drain(rig, other, stem="secure"),
            "with one template on every channel": lambda: drain(rig, other, stem="shaped"),
            "of mail": lambda: drain(rig, other, BACKLOG // 3, stem="mail"),
        }
        rounds = [{name: case() for name, case in cases.items()} for _ in range(rig.rounds)]
    for name in list(cases)[1:]:
        rates, memory = zip(*(r[name] for r in rounds), strict=True)
        ratio = median(r[name][0] / r["plain"][0] for r in rounds)
        report(
            f"Drain {name}, against the plain case", f"{ratio:.2f}× ({median(rates):,.0f}/s in {max(memory):.0f} MB)"
        )
    apart, together = ([r[name][0] for r in rounds] for name in (A_HOST_EACH, ONE_HOST))
    report(f"Drain {A_HOST_EACH}, against one host", _ratio(apart, together))


def large_payloads(rig):
    with rig.install() as capture:
        seed(capture, "endpoints", ENDPOINTS, f"{rig.http}/slow")
        for count in (1000, 3000):
            rate, memory = drain(rig, capture, count, payload_bytes=1024 * 1024 - 20)
            report(f"Drain of {count:,} payloads of 1 MiB, 100 ms receiver", f"{rate:,.0f}/s in {memory:.0f} MB")


def wide_payloads(rig):
    with rig.install() as capture:
        web = capture.start("web")
        for _ in range(1000):
            capture.endpoint(f"{rig.http}/slow")
        capture.publish(["x" * (1024 * 1024 - 20)] * 2)
        stop(capture, web)
        rate, memory = drain_what_waits(rig, capture, 2000)
        report("Drain of 2 payloads of 1 MiB to 1,000 endpoints, 100 ms receiver", f"{rate:,.0f}/s in {memory:.0f} MB")


def attachment_to_many(rig):
    with rig.install() as capture:
        web = capture.start("web")
        server = {"host": "127.0.0.1", "port": rig.smtp_port, "security": "none", "from_address": "a@example.com"}
        connection = capture.post("/api/connections", {"name": "Mail", "kind": "smtp", **server})
        channel = {"kind": "mail", "connection": connection["id"], "audience": "message"}
        capture.post("/api/endpoints", {"name": "Reports", "channels": [channel]})
        file = {"filename": "report.pdf", "content": base64.b64encode(os.urandom(3_000_000)).decode()}
        capture.publish([PAYLOAD], to=[f"reader{n}@example.com" for n in range(1000)], attachments=[file])
        stop(capture, web)
        rate, memory = drain_what_waits(rig, capture, 1000, look_seconds=0.2)
        report("One message to 1,000 recipients with a 3 MB attachment", f"{rate:,.0f}/s in {memory:.0f} MB")


def soak(rig):
    with rig.install() as capture:
        seed(capture, "endpoints", ENDPOINTS, rig.http)
        capture.start("web")
        worker, memory, sent = capture.start("worker"), [], 0
        batch = {"messages": [message(n) for n in range(100)]}
        for _ in range(SOAK_MINUTES * 12):
            sent += 100 * len(hammer(capture, "/api/messages/batch", [batch], seconds=5, connections=1, pause=0.15))
            memory.append(memory_of(capture, worker))
        first, last = median(memory[6:30]), median(memory[-24:])
        report(
            f"Worker's memory over {SOAK_MINUTES} minutes and {sent:,} deliveries",
            f"{first:.0f} MB at first, {last:.0f} MB at the end, {max(memory):.0f} MB at most",
        )
