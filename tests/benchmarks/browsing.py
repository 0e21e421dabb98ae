"""How long pages and lists take over a long history, and how long it takes to repair it and to remove it."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from statistics import median

from tests.benchmarks import paths
from tests.benchmarks.publishing import SINGLES
from tests.benchmarks.rig import hammer, percentile, report, seed
from tests.support.installation import CAPTURE

DELIVERIES, FAILURES, AUDIT_ENTRIES, CUSTOMERS = 2_000_000, 40_000, 200_000, 50_000
# Of the 29 days that the history has.
DAYS_KEPT = 27


def fill(rig, capture, fraction):
    seed(capture, "endpoints", 180, rig.http)
    seed(capture, "endpoints", 20, rig.smtp_port, "event mail")
    seed(capture, "busy_customer")
    seed(capture, "history", DELIVERIES // fraction, FAILURES // fraction)
    with ThreadPoolExecutor() as pool:
        counting = pool.submit(seed, capture, "scheduled_work")
        seed(capture, "audit_log", AUDIT_ENTRIES // fraction)
        seed(capture, "customers", CUSTOMERS // fraction, rig.http)
        counting.result()
    return json.loads(seed(capture, "audience"))


def milliseconds(rig, capture, known, user, path):
    posts = path.startswith("/api/failed/")
    options = {
        "headers": known[user] | {"Connection": "close"},
        "json": {} if posts else None,
        "allow_redirects": False,
    }
    url = capture.origin + path.format(portal=known.get(f"{user}_portal"), **known)
    started = time.monotonic()
    response = rig.session.request("POST" if posts else "GET", url, **options)
    assert response.status_code == 200, (user, path, response.status_code)
    return 1000 * (time.monotonic() - started)


def long_history(rig):
    with ExitStack() as stack:
        full, tenth = (stack.enter_context(rig.install()) for _ in range(2))
        with ThreadPoolExecutor() as pool:
            known = dict(zip((full, tenth), pool.map(partial(fill, rig), (full, tenth), (1, 10)), strict=True))
        for capture in known:
            capture.start("web")
        for user in paths.VISITORS:
            _time_pages(rig, known, user)
        _export(rig, known)
        full.start("worker")
        _resubmit(rig, full, known[full])
        _prune(rig, full)


def _time_pages(rig, known, user):
    who, visited = paths.VISITORS[user]
    times, ratios = {}, {}
    for path in visited:
        _, *pairs = [[milliseconds(rig, *each, user, path) for each in known.items()] for _ in range(rig.rounds + 1)]
        times[path], ratios[path] = median(a for a, _ in pairs), median(a / b for a, b in pairs)
    report(f"{len(times)} pages and lists as {who}", _summary(times, "{:.0f} ms"))
    report("… against a tenth of the data", _summary(ratios, "{:.1f}×"))
    for what, text in (("a delivery's id", "q={delivery}"), ("a rare tag", "q=INV-1000"), ("a common tag", "q=eu")):
        if searches := [times[path] for path in times if path.endswith(text)]:
            report(f"… searching for {what}", f"{max(searches):.0f} ms at worst")
    if month := times.get(paths.MONTH_OF_METRICS):
        report("… Metrics over 30 days", f"{month:.0f} ms, or {month / median(times.values()):.1f} median pages")
    for what, these in (("cancelled messages", paths.CANCELLED), ("searching the audit log", paths.AUDIT_SEARCHES)):
        if worst := max(ratios.keys() & these, key=ratios.get, default=None):
            report(f"… {what}, against a tenth", f"{ratios[worst]:.1f}× at worst, in {times[worst]:.0f} ms (`{worst}`)")


def _summary(by_path, unit):
    worst = [f"{unit.format(by_path[path])} (`{path}`)" for path in sorted(by_path, key=by_path.get, reverse=True)[:3]]
    return f"median {unit.format(median(by_path.values()))}, worst {', '.join(worst)}"


def _export(rig, known):
    def rows_and_rate(capture, path):
        started = time.monotonic()
        response = rig.session.get(capture.origin + path, headers=known[capture]["admin"])
        assert response.status_code == 200, (path, response.status_code)
        rows = response.content.count(b"\n") - 1
        return rows, rows / (time.monotonic() - started)

    for path in paths.EXPORTS:
        (rows, rate), (_, of_a_tenth) = (rows_and_rate(capture, path) for capture in known)
        report(f"Exporting {rows:,} rows (`{path}`)", f"{rate:,.0f} a second, {rate / of_a_tenth:.1f}× that of a tenth")


def _resubmit(rig, capture, known):
    (before, _), started = rig.arrivals(), time.monotonic()
    job = capture.post("/api/failed/resubmit", {"range": "all"})
    views = []
    while rig.arrivals()[0] < before + job["total"] and time.monotonic() < started + 900:
        views.append(milliseconds(rig, capture, known, "admin", f"/jobs/{job['id']}"))
        time.sleep(0.5)
    assert rig.arrivals()[0] >= before + job["total"]
    report(f"Resubmitting {job['total']:,} failures, until all have arrived", f"{time.monotonic() - started:.0f} s")
    report("… its page meanwhile", f"median {median(views):.0f} ms, slowest {max(views):.0f} ms")


def _prune(rig, capture):
    before = int(seed(capture, "keep_days", DAYS_KEPT))
    durations, started, (arrived, _) = [], time.monotonic(), rig.arrivals()
    with subprocess.Popen([*CAPTURE, "prune"], env=capture.variables, stdout=subprocess.DEVNULL) as pruning:
        while pruning.poll() is None:
            durations += hammer(capture, "/api/messages", SINGLES, seconds=1, connections=1, pause=0.02)
    arrived = rig.arrivals()[0] - arrived
    elapsed, removed = time.monotonic() - started, before + len(durations) - int(seed(capture, "keep_days", DAYS_KEPT))
    report(
        f"Removing {removed:,} deliveries with their messages and attempts",
        f"{elapsed:.0f} s. Of {len(durations):,} publishes meanwhile, 99% took under "
        f"{1000 * percentile(durations, 99):.0f} ms, and {arrived:,} had arrived by its end",
    )
