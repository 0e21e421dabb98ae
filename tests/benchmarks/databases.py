"""Sending when the database is far away, or cannot clear up after itself."""

import time
import timeit
from contextlib import closing
from functools import partial
from statistics import median

import psycopg

from tests.benchmarks.rig import ENDPOINTS, report, seed, stop
from tests.support.receivers import wait_until
from tests.support.relay import Relay

BACKUP_SECONDS, BACKUP_BACKLOG = 300, 1_400_000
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
    def rate():
        first, began = rig.arrivals()
        time.sleep(20)
        last, ended = rig.arrivals()
        assert last - before < BACKUP_BACKLOG
        return (last - first) / (ended - began)

    with rig.install() as capture:
        seed(capture, "endpoints", ENDPOINTS, rig.http)
        seed(capture, "history", BACKUP_BACKLOG, 0, "event", 0, 1, True)
        (before, _), worker = rig.arrivals(), capture.start("worker")
        wait_until(lambda: rig.arrivals()[0] > before + 10_000)
        plain = rate()
        with psycopg.connect(capture.variables["DATABASE_URL"]) as backup:
            backup.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            backup.execute("SELECT 1")
            time.sleep(BACKUP_SECONDS)
            beside = rate()
            stop(capture, worker)
    report(
        f"A backlog after {BACKUP_SECONDS} s beside one open transaction, against the same backlog before it",
        f"{beside / plain:.2f}× ({beside:,.0f}/s)",
    )
