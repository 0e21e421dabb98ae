"""Capture with its defaults, beside a tuned service on graphile-worker that does the same core work."""

import shutil
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from tests.benchmarks.publishing import SECONDS, SINGLES
from tests.benchmarks.rig import ENDPOINTS, hammer, memory_of, message, report
from tests.support.installation import Installation
from tests.support.receivers import wait_until


class Peer(Installation):
    def __init__(self, folder, database_url, source, concurrency):
        super().__init__(folder, database_url, KEY="key")
        self.program, self.key, self.concurrency = ["node", source / "service.mjs"], "key", concurrency

    def command_line(self, command, arguments):
        return [*self.program, command, self.bind.partition(":")[2] if command == "web" else str(self.concurrency)]


@contextmanager
def _peer(rig, concurrency):
    source = rig.folder / "graphile"
    if not source.exists():
        shutil.copytree(Path(__file__).with_name("graphile"), source)
        subprocess.run(["npm", "install", "--silent"], cwd=source, check=True)
    with closing(Peer(tempfile.mkdtemp(dir=rig.folder), rig.database.new_database(), source, concurrency)) as peer:
        yield peer
        peer.kill_all()
        peer.log.unlink()


def _subscribe(system, url, endpoints):
    system.start("web")
    for number in range(endpoints):
        system.endpoint(url, event_types=[f"event.{number}"])


def _backlog(rig, system, *, path, endpoints, count):
    _subscribe(system, rig.http + path, endpoints)
    for _ in range(count // 1000):
        system.post("/api/messages/batch", {"messages": [message(n, endpoints) for n in range(1000)]})
    memory, half = [], rig.arrivals()[0] + count / 2

    def watch():
        if not memory and rig.arrivals()[0] > half:
            memory.append(memory_of(system, system.started[-1]))

    return rig.rate_of(count, partial(system.start, "worker"), watch), *memory


def _live(rig, system):
    def until_all_arrived(seconds):
        (before, _), started = rig.arrivals(), time.monotonic()
        count = len(hammer(system, "/api/messages", SINGLES, seconds=seconds, connections=16))
        wait_until(lambda: rig.arrivals()[0] >= before + count, 120)
        return count / (rig.arrivals()[1] - started)

    _subscribe(system, rig.http, ENDPOINTS)
    worker = system.start("worker")
    until_all_arrived(2)
    return until_all_arrived(SECONDS), memory_of(system, worker)


# Each with the peer's concurrency.
CASES = {
    "A backlog, to a receiver that answers at once": (partial(_backlog, path="/", endpoints=8, count=30_000), 1024),
    "A backlog, 100 ms, 100 endpoints": (partial(_backlog, path="/slow", endpoints=100, count=30_000), 1024),
    "A backlog, 1 s, 200 endpoints": (partial(_backlog, path="/sluggish", endpoints=200, count=30_000), 4096),
    "Single publishes over 16 connections, until they arrive": (_live, 256),
}


def side_by_side(rig):
    for name, (measure, concurrency) in CASES.items():
        rounds = []
        for _ in range(rig.rounds):
            with rig.install() as capture:
                ours = measure(rig, capture)
            with _peer(rig, concurrency) as peer:
                theirs = measure(rig, peer)
            rounds.append((ours[0] / theirs[0], *ours, *theirs))
        ratio, *figures = map(median, zip(*rounds, strict=True))
        report(name, "{:,.0f}/s in {:.0f} MB; the peer {:,.0f}/s in {:.0f} MB; ".format(*figures) + f"{ratio:.2f}×")
