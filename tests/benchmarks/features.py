"""Whether each feature's cost is in step with its work, at the usual size and at ten times that.

A case sets one size up, through the API wherever it can, and does what is to be measured inside `with watch():`.
"""

import json
import os
import statistics
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count

from tests.benchmarks.rig import PAYLOAD, cpu_seconds, report, seed, stop
from tests.support import senders
from tests.support.receivers import wait_until

SUPPRESSIONS = 50_000
EVENTS = 20
PATIENCE_SECONDS = 600


class Site:
    """A running installation. Each case takes new event types and addresses, so none disturbs another."""

    def __init__(self, rig, capture):
        self.rig, self.capture, self._numbers = rig, capture, count()
        server = {"host": "127.0.0.1", "port": rig.smtp_port, "security": "none", "from_address": "capture@example.com"}
        connection = capture.post("/api/connections", {"name": "Mail", "kind": "smtp", **server})
        self.mail, self.hook = {"kind": "mail", "connection": connection["id"]}, {"kind": "webhook", "url": rig.http}

    def name(self):
        return f"case{next(self._numbers)}"

    @contextmanager
    def endpoint(self, event_type, channel, **fields):
        made = self.capture.endpoint(None, event_types=[event_type], channels=[channel], **fields)
        yield made
        self.ask("DELETE", f"/api/endpoints/{made['id']}")

    def ask(self, method, path, **options):
        answer = self.capture.request(method, path, **options)
        assert answer.ok, answer.text

    def publish(self, messages):
        for start in range(0, len(messages), 1000):
            self.capture.post("/api/messages/batch", {"messages": messages[start : start + 1000]})

    @contextmanager
    def arriving(self, expected):
        before, _ = self.rig.arrivals()
        yield
        wait_until(lambda: self.rig.arrivals()[0] - before >= expected, PATIENCE_SECONDS)

    def wait_for_none(self, endpoint, status):
        query = {"endpoint": endpoint["id"], "status": status, "limit": 1}
        wait_until(lambda: not self.capture.get("/api/deliveries", **query)["results"], PATIENCE_SECONDS)


def _inbound(site, watch, provider, event_type, bodies):
    source = site.capture.post("/api/sources", {"name": site.name(), "provider": provider, "secret": senders.SECRET})
    channel = site.mail | {"members": ["on-call@example.com"]}
    with site.endpoint(event_type, channel), watch(), site.arriving(len(bodies)):
        for body in (json.dumps(each).encode() for each in bodies):
            headers = senders.HEADERS[provider](senders.SECRET, body, site.name()) | {"X-GitHub-Event": "push"}
            site.ask("POST", f"/in/{source['id']}", data=body, headers=headers | {"Content-Type": "application/json"})


def github_pushes(site, size, watch):
    person = {"name": "Deploy bot", "email": "deploy@example.com", "username": "deploy"}
    commit = {"message": "Mend the pump\n\nIt leaked.", "author": person, "committer": person, "modified": ["a.py"] * 5}
    commits = [commit | {"id": f"{n:040x}", "url": f"https://example.com/commit/{n:040x}"} for n in range(size)]
    push = {"ref": "refs/heads/main", "commits": commits, "repository": {"full_name": "acme/pumps"}, "pusher": person}
    _inbound(site, watch, "github", "github.push", [push] * EVENTS)


def _alert_group(name, size, status="firing"):
    group = senders.alert(status, name)
    [alert], labels = group["alerts"], group["commonLabels"]
    group["alerts"] = [
        alert | {"labels": labels | {"pod": f"web-{n}"}, "fingerprint": f"{n:016x}", "startsAt": "2030-01-31T09:00:00Z"}
        for n in range(size)
    ]
    return group


def alert_groups(site, size, watch):
    _inbound(site, watch, "alertmanager", "alert.firing", [_alert_group(site.name(), size) for _ in range(EVENTS)])


def mail_with_to(site, size, watch):
    name = site.name()
    to = [f"gone{n}@example.com" if n % 10 == 0 else f"Person {n} <{name}.{n}@example.com>" for n in range(size)]
    with site.endpoint(name, site.mail | {"audience": "message"}), watch(), site.arriving(size * 9 // 10):
        site.capture.post("/api/messages", {"event_type": name, "payload": PAYLOAD, "to": to})


def _storm(site, watch, messages, throttle, summaries):
    channel = site.hook | {"throttle": {"max": 0, "per_seconds": 3600, **throttle}}
    with site.endpoint(messages[0]["event_type"], channel) as endpoint, watch(), site.arriving(summaries):
        site.publish(messages)
        site.wait_for_none(endpoint, "pending")
        site.ask("PATCH", f"/api/channels/{endpoint['channels'][0]['id']}", json={"throttle": None})


def storm(site, size, watch):
    name = site.name()
    alerts = [{"event_type": "alert.firing", "payload": _alert_group(f"{name}-{n % 50}", 1)} for n in range(size)]
    _storm(site, watch, alerts, {}, summaries=1)


def storm_with_keys(site, size, watch):
    name = site.name()
    messages = [{"event_type": name, "payload": {"title": "Pump stopped", "pump": n % size}} for n in range(2 * size)]
    _storm(site, watch, messages, {"key": "payload.pump"}, summaries=size)


def _backfill(site, watch, size, channel, **fields):
    name, since = site.name(), datetime.now(UTC).isoformat()
    site.publish([{"event_type": name, "payload": PAYLOAD, **fields}] * size)
    with site.endpoint(name, channel) as endpoint, watch(), site.arriving(size):
        site.capture.post(f"/api/endpoints/{endpoint['id']}/backfill", {"since": since})


def backfill(site, size, watch):
    _backfill(site, watch, size, site.hook)


def backfill_with_to(site, size, watch):
    _backfill(site, watch, size, site.mail | {"audience": "message"}, to=["someone@example.com"])


def erasure(site, size, watch):
    name = site.name()
    address = f"{name}@example.com"
    own = {"event_type": name, "payload": PAYLOAD, "to": [address], "tags": ["eu"]}
    messages = [own | {"idempotency_key": f"{n} {address}"} for n in range(size // 2)]
    with site.endpoint(name, site.mail | {"audience": "message"}, paused=True):
        site.publish(messages + [own | {"to": [address, "other@example.com"]}] * (size // 2))
        with watch():
            job = site.capture.post("/api/erasures", {"recipient": address})
            wait_until(lambda: site.capture.get(f"/api/jobs/{job['id']}")["status"] == "done", PATIENCE_SECONDS)


def declaration(site, size, watch):
    name = site.name()
    channels = [site.hook | {"name": f"Hook {n}"} for n in range(size // 2)]
    channels += [site.mail | {"name": f"Mail {n}", "members": ["a@example.com"]} for n in range(size // 2)]
    body = {"name": name, "event_types": [name], "channels": channels}
    with watch():
        for _ in range(2):
            site.ask("PUT", f"/api/endpoints/by-key/{name}", json=body)


def pasted_members(site, size, watch):
    with site.endpoint(site.name(), site.mail | {"members": ["first@example.com"]}) as endpoint, watch():
        for start in (0, size // 2):
            rows = "\n".join(f"Person {n}\tperson{n}@example.com\tSales" for n in range(start, start + size))
            members = {"members": [f"Name\tEmail\tTeam\n{rows}"]}
            site.ask("PATCH", f"/api/channels/{endpoint['channels'][0]['id']}", json=members)


def send(site, size, watch):
    arguments = ["send", site.name(), "--url", site.capture.origin, "--key", site.capture.key]
    with watch():
        site.capture.command(*arguments, input=json.dumps({"text": "x" * 1000 * size}))


# With each one's usual size, and whether it is quick enough to be repeated.
CASES = [
    (f"{EVENTS} GitHub pushes of {{}} commits, until their mails arrive", github_pushes, 20, True),
    (f"{EVENTS} Alertmanager groups of {{}} alerts, until their mails arrive", alert_groups, 20, True),
    (f"A mail to {{}} people, with {SUPPRESSIONS:,} suppressions, until all arrive", mail_with_to, 100, False),
    ("A throttled storm of {} alerts, until its summary arrives", storm, 500, False),
    ("A throttled storm with {} keys, until their summaries arrive", storm_with_keys, 20, False),
    ("A backfill of {} messages, until all arrive", backfill, 500, False),
    ("A backfill of {} mails with `to`, until all arrive", backfill_with_to, 100, False),
    ("Erasing a person with {} messages", erasure, 200, False),
    ("Declaring an endpoint with {} channels, and repeating that", declaration, 10, True),
    ("Pasting {} members, and replacing half of them", pasted_members, 100, True),
    ("`capture send` of {} kB", send, 1, True),
]


class Watch:
    """Notes the time, and the processor time of Capture, its commands and PostgreSQL."""

    def __init__(self, rig, capture):
        self.rig, self.capture, self.seconds, self.cpu_seconds = rig, capture, [], []

    def _spent(self):
        serving = [member for process in self.capture.started for member in self.capture.family(process)]
        return cpu_seconds([*serving, *self.rig.database.processes()]) + sum(os.times()[2:4])

    @contextmanager
    def __call__(self):
        spent, started = self._spent(), time.monotonic()
        yield
        self.seconds.append(time.monotonic() - started)
        self.cpu_seconds.append(self._spent() - spent)


def _compare(title, database, size, usual, large):
    seconds = statistics.median(usual.seconds)
    cpu, large_cpu = statistics.mean(usual.cpu_seconds), statistics.mean(large.cpu_seconds)
    ratios = (
        f"{statistics.median(large.seconds) / seconds / 10:.2f}× the time, {large_cpu / cpu / 10:.2f}× the processor"
    )
    report(
        f"{title.format(f'{size:,}')}, on {database}",
        f"{1000 * seconds:,.0f} ms, {1000 * cpu:,.0f} ms of processor time. For each at ten times the size: {ratios}",
    )


def _through_the_api(rig, capture, database):
    seed(capture, "suppressions", SUPPRESSIONS)
    running = [capture.start("web"), capture.start("worker")]
    site = Site(rig, capture)
    for title, case, size, is_quick in CASES:
        usual, large = Watch(rig, capture), Watch(rig, capture)
        case(site, min(size, 10), Watch(rig, capture))  # Warms the processes up.
        for _ in range(rig.rounds if is_quick else 1):
            case(site, size, usual)
            case(site, 10 * size, large)
        _compare(title, database, size, usual, large)
    for process in running:
        stop(capture, process)


def _through_commands(rig, capture, database, size=2000):
    backups, prunes = [Watch(rig, capture), Watch(rig, capture)], [Watch(rig, capture), Watch(rig, capture)]
    seed(capture, "endpoints", 1, rig.http)
    for messages, backup, prune in zip((size, 10 * size), backups, prunes, strict=True):
        seed(capture, "past_retention", messages)
        if database == "SQLite":
            with backup():
                capture.command("backup", capture.folder / f"{messages}.sqlite3")
        with prune():
            assert f"Messages removed: {messages:,}" in capture.command("prune").stdout
    if database == "SQLite":
        _compare("`capture backup` of {} messages", database, size, *backups)
    _compare("`capture prune` of {} messages", database, size, *prunes)


def at_ten_times(rig):
    for database in ("PostgreSQL", "SQLite"):
        with rig.install(sqlite=database == "SQLite") as capture:
            _through_commands(rig, capture, database)
            _through_the_api(rig, capture, database)
