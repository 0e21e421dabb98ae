"""What one delivery costs in processor time and on disk, for sizing an installation."""

import json
from pathlib import Path

import psutil

from tests.benchmarks.publishing import SINGLES
from tests.benchmarks.rig import ENDPOINTS, cpu_seconds, hammer, message, report, seed, stop
from tests.support.receivers import wait_until


def per_delivery(rig):
    server = psutil.Process(int((Path(rig.database.folder) / "data/postmaster.pid").read_text().split()[0]))
    with rig.install() as capture:

        def measure(name, process, work):
            def spent():
                return cpu_seconds(capture.family(process)), cpu_seconds([server, *server.children()])

            before, count, after = spent(), work(), spent()
            ours, theirs = (1000 * (end - start) / count for start, end in zip(before, after, strict=True))
            report(f"Processor time {name}", f"{ours:.2f} ms in Capture, {theirs:.2f} ms in PostgreSQL")
            return count

        seed(capture, "endpoints", ENDPOINTS, rig.http)
        web, empty = capture.start("web"), json.loads(seed(capture, "bytes_used"))
        hammer(capture, "/api/messages", SINGLES, seconds=1)
        batch = [{"messages": [message(n) for n in range(100)]}]
        measure("to publish one message", web, lambda: len(hammer(capture, "/api/messages", SINGLES, seconds=5)))
        measure(
            "for each in a batch of 100",
            web,
            lambda: 100 * len(hammer(capture, "/api/messages/batch", batch, seconds=5)),
        )
        stop(capture, web)

        count, (before, _), worker = int(seed(capture, "keep_days", 30)), rig.arrivals(), capture.start("worker")

        def arrived(share):
            return wait_until(lambda: (n := rig.arrivals()[0] - before) >= count * share and n, 300)

        first = arrived(0.1)
        measure("to send one delivery", worker, lambda: arrived(0.9) - first)
        arrived(1)
        stop(capture, worker)
        full = json.loads(seed(capture, "bytes_used"))
        tables, log = ((end - start) / count / 1000 for start, end in zip(empty, full, strict=True))
        report(
            "Disk for one message with one delivery, before vacuum",
            f"{tables:.1f} kB, and {log:.1f} kB of write-ahead log",
        )
