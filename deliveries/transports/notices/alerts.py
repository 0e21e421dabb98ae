"""A group of alerts in Alertmanager's webhook format, which Grafana extends."""

import hashlib
from collections.abc import Callable, Container
from dataclasses import replace
from itertools import islice

from deliveries.transports.notices import grafana, plain
from deliveries.transports.notices.fields import (
    BRIEF_LENGTH,
    LINE_LENGTH,
    NAME_LENGTH,
    PASSAGE_LENGTH,
    Fields,
    after,
    counted,
    joined,
    lines,
    one_line,
    phrase,
)
from deliveries.transports.notices.notice import Notice
from deliveries.transports.templating.escapes import readable

LISTED_ALERTS = 5
RANKED_ALERTS = 10_000
READ_LABELS = 100
LISTED_ANNOTATIONS = 8
# Most severe first. Any other word comes after these.
SEVERITIES = (
    *("emergency", "disaster", "fatal", "critical", "crit", "page", "p1", "high", "major", "error", "p2"),
    *("warning", "warn", "medium", "p3", "minor", "low", "p4", "notice", "info", "p5", "debug", "none"),
)
# Labels whose values say where by themselves, the most telling first. In Kubernetes, `instance` is only the exporter.
_PLACES = (
    *("deployment", "statefulset", "daemonset", "persistentvolumeclaim", "pod", "namespace"),
    *("host", "hostname", "node", "instance", "mountpoint", "device", "cluster", "env", "environment", "region"),
)
# Labels that the subject has, or that say how the alert was collected.
_NOT_PLACES = ("alertname", "rulename", "severity", "prometheus", "endpoint", "uid", "datasource_uid", "ref_id")
_WORDINGS = ("summary", "title", "description", "message")
_RUNBOOKS = [f"annotations.{name}" for name in ("runbook_url", "runbook", "playbook_url", "playbook")]

Labels = dict[str, str]


def read(status: str, group: Fields) -> Notice | None:
    if status not in ("firing", "resolved"):
        return None
    # Grafana lets a team send a payload of its own, which may have no list of alerts.
    alerts = group.parts("alerts")
    notice = _describe(status, group, alerts) if alerts else plain.read(f"alert.{status}", group)
    return replace(notice, incident=_incident(group), is_resolved=status == "resolved")


def _describe(status: str, group: Fields, alerts: list[Fields]) -> Notice:
    # A firing group also carries those of its alerts that have just resolved.
    current = [alert for alert in alerts if alert.get("status") == status] or alerts
    ended = [alert for alert in alerts if alert.get("status") != status] if len(current) < len(alerts) else []
    listed = sorted(current[:RANKED_ALERTS], key=lambda alert: _rank(_severity(alert), SEVERITIES))[:LISTED_ALERTS]
    count = len(current) + max(group.number("truncatedAlerts") or 0, 0)
    tally = f"{counted(count, 'alert')} {status}" + (f", {len(ended):,} resolved" if ended else "")

    severity = _severity(listed[0]) or group.line("severity").lower()
    names = one_line(joined(", ", map(_name, listed)), NAME_LENGTH) or "Alert"
    heading = phrase(names, severity and f"({severity})")
    title, message = grafana.title_of(group), grafana.message_of(group)
    subject = title if status in title.lower() else f"[{status.upper()}] {title or heading}"
    opening = "" if names in subject else heading

    shared = _shared_labels(alerts)
    said_of_all = _said_of_all(group, listed)
    runbooks = list(dict.fromkeys(filter(None, (alert.link(*_RUNBOOKS) for alert in listed))))
    text = lines(
        opening,
        message,
        *(said for said in said_of_all if said not in message),
        *(f"Runbook: {url}" for url in runbooks),
        tally,
        *(after("- ", _entry(alert, shared, said_of_all)) for alert in listed),
        f"and {count - len(listed):,} more" if count > len(listed) else "",
        after("Resolved: ", one_line(joined("; ", (_own_labels(alert, shared) for alert in ended[:LISTED_ALERTS])))),
        after("Labels: ", one_line(_pairs({name: shared[name] for name in shared if name not in _NOT_PLACES}))),
    )
    return Notice(
        subject,
        text,
        link=listed[0].link("generatorURL") or group.link("externalURL"),
        brief=lines(opening, _where(listed, shared), _gist(group, listed[0], message), tally),
        runbook=next(iter(runbooks), ""),
        severity=severity,
    )


def name_of_group(text_of: Callable[[str], str]) -> str:
    """What all the notifications of one group share, given a function that reads a field of the payload."""
    # Routes to different receivers can share a group key, and each is notified on its own.
    return repr((text_of("receiver"), text_of("groupKey")))


def _incident(group: Fields) -> str:
    return group.text("groupKey") and hashlib.sha256(name_of_group(group.text).encode()).hexdigest()


def _severity(alert: Fields) -> str:
    return alert.line("labels.severity").lower()


def _rank(word: str, order: tuple[str, ...]) -> int:
    return order.index(word) if word in order else len(order) + (not word)


def _name(alert: Fields) -> str:
    return joined(" in ", [alert.line("labels.alertname"), alert.line("labels.rulename")])


def _texts(fields: Fields, length: int) -> dict[str, str]:
    """Names that start with two underscores are the sender's own."""
    items = islice(fields.items(), READ_LABELS)
    texts = {name: one_line(readable(value), length) for name, value in items if isinstance(value, str)}
    return {name: text for name, text in texts.items() if text and not name.startswith("__")}


def _labels(alert: Fields) -> Labels:
    labels = _texts(alert.part("labels"), LINE_LENGTH)
    return {name: labels[name] for name in sorted(labels, key=lambda name: _rank(name, _PLACES))}


def _shared_labels(alerts: list[Fields]) -> Labels:
    first, *others = (alert.part("labels").value for alert in alerts)
    labels = _labels(alerts[0]).items()
    return {name: value for name, value in labels if all(other.get(name) == first.get(name) for other in others)}


def _pairs(labels: Labels, bare: Container[str] = ("alertname", "rulename"), separator: str = ", ") -> str:
    return joined(separator, (value if name in bare else f"{name}={value}" for name, value in labels.items()))


def _apart(alert: Fields, shared: Labels) -> Labels:
    """The labels that tell it from the others."""
    return {name: value for name, value in _labels(alert).items() if name not in shared}


def _own_labels(alert: Fields, shared: Labels) -> str:
    return _pairs(_apart(alert, shared))


def _where(alerts: list[Fields], shared: Labels) -> str:
    """In few words, as in `db-1: /var, /srv`."""
    if not (apart := joined(", ", (_place(_apart(alert, shared)) for alert in alerts))):
        return one_line(_place(shared), BRIEF_LENGTH)
    common = _place({name: shared[name] for name in shared if name in _PLACES})
    return joined(": ", [one_line(common, BRIEF_LENGTH // 2), one_line(apart, BRIEF_LENGTH)])


def _place(labels: Labels) -> str:
    return _pairs({name: labels[name] for name in labels if name not in _NOT_PLACES}, _PLACES, " ")


def _said(alert: Fields) -> list[str]:
    """The sender's own trouble, then what the team wrote in the rule."""
    notes = _texts(alert.part("annotations"), PASSAGE_LENGTH)
    wordings = [notes.pop(name, "") for name in _WORDINGS]
    if grafana.is_about_a_query(alert):
        wordings = [after("The rule watches for: ", joined(" | ", wordings))]
    shown_elsewhere = alert.link(*_RUNBOOKS)
    others = [
        f"{name}: {text}"
        for name, text in notes.items()
        if name not in grafana.TROUBLE_ANNOTATIONS and text != shown_elsewhere
    ]
    return list(dict.fromkeys(filter(None, [grafana.trouble_of(alert), *wordings, *others])))[:LISTED_ANNOTATIONS]


def _said_of_all(group: Fields, alerts: list[Fields]) -> list[str]:
    first, *others = map(_said, alerts)
    said = [text for text in first if all(text in other for other in others)]
    summary = group.line("commonAnnotations.summary", length=PASSAGE_LENGTH)
    is_told = summary in said or any(map(grafana.is_about_a_query, alerts))
    return said if not summary or is_told else [summary, *said]


def _entry(alert: Fields, shared: Labels, said_of_all: list[str]) -> str:
    said = (text for text in _said(alert) if text not in said_of_all)
    parts = [_own_labels(alert, shared), joined(" | ", said), after("Values: ", grafana.values_of(alert))]
    return joined(" | ", map(one_line, parts))


def _gist(group: Fields, alert: Fields, message: str) -> str:
    # An error has its cause at its end, so it gets more room.
    trouble = one_line(grafana.trouble_of(alert), 2 * BRIEF_LENGTH)
    wordings = [message, group.text("commonAnnotations.summary"), *_said(alert), grafana.values_of(alert)]
    return trouble or one_line(next(filter(None, wordings), ""), BRIEF_LENGTH)
