"""Everything that retention removes, as small steps that the schedule and `capture prune` both take."""

import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.admin.models import LogEntry
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.utils import timezone
from django_q.models import Task
from django_q.tasks import async_task

from capture.core import repeats
from capture.core.db.connecting import yield_to_writers
from capture.core.db.deletion import delete_in_batches
from capture.core.db.ids import first_id
from capture.core.db.limits import SCANNING, time_limits
from capture.core.models import (
    LONGEST_RETENTION_DAYS,
    AuditEntry,
    CustomerUsage,
    Environment,
    FirstAnswer,
    PortalLink,
    Sweep,
)
from capture.core.tasks import TASK_SECONDS
from deliveries.models import Mention
from deliveries.queue.throttling.incidents import MENTIONS_KEPT
from failures.ageing import skip_old_failures
from failures.models import Job
from messages_app import retention

# How often the schedule goes back to the old messages that it had to keep.
REVISIT = timedelta(hours=1)
JOB_RETENTION = timedelta(days=30)

# What was done, and to how many.
Step = tuple[str, int]


def prune_for_a_while() -> None:
    """The scheduled task. With more to do than its time allows, it queues itself again."""
    if not (sweep := Sweep.take()):
        return
    stop_at = time.monotonic() + TASK_SECONDS
    try:
        has_more = any(time.monotonic() >= stop_at for _ in prune(sweep.positions))
        if not has_more and timezone.now() - sweep.started_at >= REVISIT:
            has_more, sweep.positions, sweep.started_at = bool(sweep.positions), {}, timezone.now()
    finally:
        sweep.release()
    if has_more:
        async_task(prune_for_a_while)


def prune(positions: dict[str, str]) -> Iterator[Step]:
    """`positions` holds the id of the last message looked at in each environment, and is kept up to date."""
    started = time.monotonic()
    with time_limits(SCANNING):
        for step in _steps(positions):
            yield_to_writers(time.monotonic() - started)
            yield step
            started = time.monotonic()


def _steps(positions: dict[str, str]) -> Iterator[Step]:
    for count in skip_old_failures():
        yield "Failures skipped", count
    if count := repeats.forget_old_answers():
        yield "Stored answers erased", count
    for name, rows in _outdated_records().items():
        for count in delete_in_batches(rows):
            yield f"{name} removed", count
    for environment in Environment.objects.select_related("project__plan"):
        key, cutoff = str(environment.pk), timezone.now() - environment.project.retention
        for reached, count in retention.prune(environment.pk, cutoff, after=positions.get(key, "")):
            positions[key] = reached
            yield "Messages removed", count


def _outdated_records() -> dict[str, QuerySet[Any]]:
    now = timezone.now()
    audit_cutoff = now - timedelta(days=min(settings.CAPTURE_AUDIT_RETENTION_DAYS, LONGEST_RETENTION_DAYS))
    return {
        "Audit entries": AuditEntry.objects.filter(pk__lt=first_id("aud", audit_cutoff)).order_by("pk"),
        "Admin history entries": LogEntry.objects.filter(action_time__lt=audit_cutoff).order_by(),
        # A job stays for as long as the history of a failure names it.
        "Bulk jobs": Job.objects.filter(finished_at__lt=now - JOB_RETENTION, events=None),
        "Throttles' records of alerts": Mention.objects.filter(at__lt=now - MENTIONS_KEPT),
        "Records of requests": FirstAnswer.objects.filter(remembered_until__lt=now),
        "Portal links": PortalLink.objects.filter(expires_at__lt=now),
        "Customers' daily counts": CustomerUsage.objects.filter(day__lt=now.date()),
        "Login sessions": Session.objects.filter(expire_date__lt=now),
        # django-q2 keeps each with its exception's text, which could quote data. The log has what may be shown.
        "Failed tasks": Task.objects.order_by(),
        "Failed logins": AccessAttempt.objects.filter(attempt_time__lt=now - settings.AXES_COOLOFF_TIME),
    }
