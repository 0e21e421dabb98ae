"""How fast messages are accepted, and how soon they arrive."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tests.benchmarks.rig import BASELINE_SETTINGS, ENDPOINTS, hammer, message, percentile, report, seed, stop
from tests.support.receivers import wait_until

SECONDS = 5
SINGLES = [message(n) for n in range(ENDPOINTS)]


def _per_second(capture, path, bodies):
    hammer(capture, path, bodies, seconds=1)
    started = time.monotonic()
    return len(hammer(capture, path, bodies, seconds=SECONDS)) / (time.monotonic() - started)


def throughput(rig):
    rounds = []
    with rig.install() as capture:
        place = json.loads(seed(capture, "endpoints", ENDPOINTS, rig.http))
        for _ in range(rig.rounds):
            capture.variables["DJANGO_SETTINGS_MODULE"] = BASELINE_SETTINGS
            web = capture.start("web")
            bare = _per_second(capture, "/bare", [message(0, place=place)])
            stop(capture, web)
            del capture.variables["DJANGO_SETTINGS_MODULE"]
            web = capture.start("web")
            single = _per_second(capture, "/api/messages", SINGLES)
            batched = 100 * _per_second(
                capture, "/api/messages/batch", [{"messages": [message(n) for n in range(100)]}]
            )
            stop(capture, web)
            rounds.append((single, single / bare, batched, batched / single))
    single, to_bare, batched, to_single = map(median, zip(*rounds, strict=True))
    report("Single publishes, against a bare view that inserts two rows", f"{to_bare:.2f}× ({single:,.0f}/s)")
    report("Messages in batches of 100, against single publishes", f"{to_single:.1f}× ({batched:,.0f}/s)")


def among_many_customers(rig):
    def rate(capture, count):
        """While one of their endpoints is being changed ten times a second."""
        customers = random.Random(1).choices(range(count), k=2000)
        [edited] = capture.get("/api/endpoints", customer_id="customer-1")["results"]
        ended = threading.Event()

        def edit():
            while not ended.wait(0.1):
                assert capture.request("PATCH", f"/api/endpoints/{edited['id']}", json={"name": str(time.time())}).ok

        with ThreadPoolExecutor() as pool:
            editing = pool.submit(edit)
            try:
                return _per_second(
                    capture, "/api/messages", [message(0, customer_id=f"customer-{n}") for n in customers]
                )
            finally:
                ended.set()
                editing.result()

    with rig.install() as few, rig.install() as many:
        for capture, count in ((few, 50), (many, 50_000)):
            seed(capture, "customers", count, rig.http)
            capture.start("web")
        rounds = [(rate(many, 50_000), rate(few, 50)) for _ in range(rig.rounds)]
    report(
        "Single publishes among 50,000 customers' endpoints while one is being edited, against 50",
        f"{median(a / b for a, b in rounds):.2f}× ({median(a for a, _ in rounds):,.0f}/s)",
    )


def idle_latency(rig):
    with rig.install() as capture:
        seed(capture, "endpoints", ENDPOINTS, rig.http)
        capture.start("run")
        waits = []
        for n in range(220):
            (before, _), started = rig.arrivals(), time.monotonic()
            capture.post("/api/messages", message(n))
            time.sleep(0.06)
            wait_until(lambda: rig.arrivals()[0] > before)  # noqa: B023
            waits.append(1000 * (rig.arrivals()[1] - started))
    report(
        "Publish to arrival when idle, median and 95%",
        f"{median(waits[20:]):.0f} and {percentile(waits[20:], 95):.0f} ms",
    )


def beside_a_drain_on_sqlite(rig):
    backlog, slowest, rates = 30_000, [], []
    with rig.install(sqlite=True) as capture:
        seed(capture, "endpoints", ENDPOINTS, rig.http)
        capture.start("web")
        for _ in range(rig.rounds):
            seed(capture, "backlog", backlog, ENDPOINTS)
            (before, _), worker, durations = rig.arrivals(), capture.start("worker"), []
            wait_until(lambda: rig.arrivals()[0] > before + 1000)  # noqa: B023
            (first, began) = rig.arrivals()
            while (now := rig.arrivals())[0] < before + backlog * 0.9:
                durations += hammer(capture, "/api/messages", SINGLES, seconds=1, connections=1, pause=0.01)
            slowest.append(1000 * percentile(durations, 99))
            rates.append((now[0] - first) / (now[1] - began))
            wait_until(lambda: not capture.deliveries("pending"), 120)
            stop(capture, worker)
    report("On SQLite, 99% of publishes beside a drain", f"{median(slowest):.0f} ms (draining {median(rates):,.0f}/s)")
