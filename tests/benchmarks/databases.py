"""Sending when the database is far away, or cannot clear up after itself."""

import time
import timeit
from contextlib import closing
from functools import partial
from statistics import median

import psycopg

from tests.benchmarks.draining import drain
from tests.benchmarks.rig import ENDPOINTS, report, seed, stop
from tests.support.relay import Relay

BACKUP_SECONDS = 300
FAR_SECONDS = 0.005


def _round_trip(url):
    with psycopg.connect(url, autocommit=True) as database:
        return median(timeit.repeat(lambda: database.execute(""), number=1, repeat=100))


def one_session(rig):
    with rig.install() as capture:
        seed(capture, "endpoints", 1, rig.http)
        direct = capture.variables["DATABASE_URL"]
        with closing(Relay(direct, round_trip_seconds=FAR_SECONDS)) as relay:
            relay.round_trip_seconds -= _round_trip(relay.url) - FAR_SECONDS  # The relay itself takes some time.
            far = f"{_round_trip(relay.url) * 1000:.1f} ms away"
            for name, url, count in (("on loopback", direct, 1500), (far, relay.url, 300)):
                rates = []
                for _ in range(rig.rounds):
                    seed(capture, "backlog", count, 1, "event", 1)
                    capture.variables["DATABASE_URL"] = url
                    # Without watching its memory, which would hold up the relay in this process.
                    rates.append(rig.rate_of(count, partial(capture.start, "worker")))
                    stop(capture, capture.started[-1])
                    capture.variables["DATABASE_URL"] = direct
                report(f"One session, with the database {name}", f"{median(rates):.0f}/s")


def beside_a_backup(rig):
    with rig.install() as capture:
        seed(capture, "endpoints", ENDPOINTS, rig.http)
        plain = median(drain(rig, capture)[0] for _ in range(rig.rounds))
        seed(capture, "history", int(plain * (BACKUP_SECONDS + 40)), 0, "event", 0, 1, True)
        with psycopg.connect(capture.variables["DATABASE_URL"]) as backup:
            backup.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            backup.execute("SELECT 1")
            (before, _), worker = rig.arrivals(), capture.start("worker")
            time.sleep(BACKUP_SECONDS)
            first, began = rig.arrivals()
            time.sleep(20)
            last, ended = rig.arrivals()
            stop(capture, worker)
    rate = (last - first) / (ended - began)
    report(
        f"A backlog, after {BACKUP_SECONDS} s and {first - before:,} deliveries beside one open transaction",
        f"{rate / plain:.2f}× ({rate:,.0f}/s)",
    )
