"""What every measurement needs: PostgreSQL, the sink, installations, and ways to load and watch them."""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
import requests
import trustme

from tests.benchmarks.sink import host_groups
from tests.support.installation import CAPTURE, CHECKOUT, Installation
from tests.support.postgresql import postgresql
from tests.support.receivers import free_port, wait_until

PAYLOAD = {"text": "x" * 1000}
ENDPOINTS = 8
BASELINE_SETTINGS = "tests.benchmarks.baseline_settings"


def report(measure, value):
    print(f"| {measure} | {value} |", flush=True)


def percentile(values, percent):
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]


class Rig(ExitStack):
    def __init__(self, rounds):
        super().__init__()
        self.rounds = rounds
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="capture-bench-")))
        self.database = self.enter_context(postgresql())
        authority, ports = trustme.CA(), [free_port() for _ in range(3)]
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        for hosts in [["127.0.0.1"], *host_groups()]:
            authority.issue_cert(*hosts).private_key_and_cert_chain_pem.write_to_path(self.folder / f"{hosts[0]}.pem")
        command = [sys.executable, Path(__file__).with_name("sink.py"), *map(str, ports), self.folder]
        self.callback(self.enter_context(subprocess.Popen(command)).kill)
        self.http, self.https, self.smtp_port = (
            f"http://127.0.0.1:{ports[0]}",
            f"https://127.0.0.1:{ports[1]}",
            ports[2],
        )
        self.session = self.enter_context(requests.Session())
        self.session.trust_env = False
        wait_until(self._sink_listens)

    def _sink_listens(self):
        with suppress(requests.ConnectionError):
            return self.session.get(self.http).ok
        return False

    def arrivals(self):
        """How many have arrived in all, and when the last one did."""
        count, at = self.session.get(self.http).text.split()
        return int(count), float(at)

    @contextmanager
    def install(self, *, sqlite=False, program=CAPTURE):
        url = None if sqlite else self.database.new_database()
        variables = {"CAPTURE_CA_BUNDLE": str(self.folder / "ca.pem"), "PYTHONPATH": str(CHECKOUT)}
        variables["CAPTURE_ALLOWED_NETWORKS"] = "127.0.0.1/32,127.1.0.0/16"
        with closing(Installation(tempfile.mkdtemp(dir=self.folder), url, **variables)) as capture:
            capture.program = program
            yield capture.set_up()
            for process in capture.started:
                stop(capture, process)
            if "Traceback" not in capture.log.read_text():
                capture.log.unlink()
        if url:
            self.database.run("dropdb", *self.database.address, "--force", url.rpartition("/")[2])

    def rate_of(self, backlog, start, watch=lambda: None):
        """Deliveries a second over the middle of a backlog, once `start` has been called."""
        before, _ = self.arrivals()
        start()

        def passes(share):
            # At a steady pace, since `wait_until` slows down and would miss a peak of memory.
            gives_up_at = time.monotonic() + 900
            while time.monotonic() < gives_up_at:
                watch()
                if (seen := self.arrivals())[0] - before >= backlog * share:
                    return seen
                time.sleep(0.05)
            raise TimeoutError(f"only {seen[0] - before} of {backlog} arrived")

        (first, began), (last, ended) = passes(0.1), passes(0.9)
        passes(1)
        return (last - first) / (ended - began)


def stop(capture, process):
    if process.poll() is None:
        capture.family(process)
        process.terminate()
        process.wait(120)


def seed(capture, function, *arguments):
    """Run one of `seeding`'s functions inside the installation."""
    code = f"from tests.benchmarks import seeding; print(seeding.{function}(*{arguments!r}))"
    return capture.command("shell", "-v0", "-c", code).stdout.strip()


def memory_of(capture, process):
    """In MB, with each shared page divided among the processes that share it."""
    total = 0
    for member in capture.family(process):
        with suppress(psutil.Error):
            total += member.memory_full_info().pss
    return total / 1e6


def cpu_seconds(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # With that of the children which have ended.
    return total


def message(number, endpoints=ENDPOINTS, **fields):
    return {"event_type": f"event.{number % endpoints}", "payload": PAYLOAD, **fields}


def hammer(capture, path, bodies, *, seconds, connections=8, pause=0):
    """POST the bodies in turn over kept-alive connections, for so long. Returns each request's duration."""
    head = f"POST {path} HTTP/1.1\r\nHost: {capture.bind}\r\nAuthorization: Bearer {capture.key}\r\n"
    encoded = [json.dumps(body).encode() for body in bodies]
    posts = [f"{head}Content-Type: application/json\r\nContent-Length: {len(b)}\r\n\r\n".encode() + b for b in encoded]
    durations, ends_at = [], time.monotonic() + seconds

    async def client():
        reader, writer = await asyncio.open_connection(*capture.bind.split(":"))
        while (started := time.monotonic()) < ends_at:
            writer.write(posts[len(durations) % len(posts)])
            answer = await reader.readuntil(b"\r\n\r\n")
            assert answer.startswith(b"HTTP/1.1 202"), answer
            await reader.readexactly(int(answer.partition(b"Content-Length:")[2].partition(b"\r")[0]))
            durations.append(time.monotonic() - started)
            await asyncio.sleep(pause)
        writer.close()

    async def all_clients():
        await asyncio.gather(*(client() for _ in range(connections)))

    asyncio.run(all_clients())
    return durations
