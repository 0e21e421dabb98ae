"""Fetching the reports that providers leave for a connection, rather than post to Capture."""

import time
from dataclasses import replace
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone
from django_q.tasks import async_task

from capture.core.models import keyed_digest
from capture.core.tasks import TASK_SECONDS
from deliveries.models import Connection, Delivery, Inbox, TakenReport
from deliveries.queue import transitions
from deliveries.queue.suppressing import suppress_by_digest
from deliveries.transports.kind import FetchedReport
from deliveries.transports.outcomes import SuppressionCause

FETCH_SECONDS = 15
# Shorter than the schedule's minute, so that no run is missed, and longer than a fetch, so that it serves as a lease.
GAP = timedelta(seconds=25)
# Servers lock an account that keeps logging in with a wrong password.
LONGEST_GAP = timedelta(minutes=15)


def fetch_reports() -> None:
    """The scheduled task. With more to do than its time allows, it queues itself again."""
    wanted = [each.pk for each in Connection.objects.shared() if each.has_inbox]
    Inbox.objects.bulk_create([Inbox(connection_id=pk) for pk in wanted], ignore_conflicts=True)
    inboxes, stop_at = Inbox.objects.filter(pk__in=wanted), time.monotonic() + TASK_SECONDS
    due = inboxes.filter(due_at__lte=timezone.now()).order_by("due_at")
    has_more = False
    for pk in list(due.values_list("pk", flat=True)):
        if time.monotonic() >= stop_at:
            has_more = True
            break
        if due.filter(pk=pk).update(due_at=timezone.now() + GAP):
            has_more |= _fetch(inboxes.select_related("connection").get(pk=pk))
    if has_more:
        async_task(fetch_reports)


def _fetch(inbox: Inbox) -> bool:
    """True if there is more to fetch."""
    connection = inbox.connection
    assert connection.transport.inbox
    fetched = connection.transport.inbox.fetch(connection.values, inbox.position, FETCH_SECONDS)
    for report in fetched.reports:
        _take(connection, report)
    now = timezone.now()
    state: dict[str, datetime | None]
    if fetched.fault:
        since = inbox.failing_since or now
        state = {"failing_since": since, "due_at": now + min(max(now - since, GAP), LONGEST_GAP)}
    else:
        state = {"failing_since": None, "read_at": now, "due_at": now if fetched.has_more else inbox.due_at}
    # Unless new settings were saved meanwhile, of which this says nothing.
    unchanged = Inbox.objects.filter(pk=inbox.pk, due_at=inbox.due_at)
    unchanged.update(position=fetched.position, fault=fetched.fault, **state)
    return fetched.has_more


@transaction.atomic
def _take(connection: Connection, fetched: FetchedReport) -> None:
    if fetched.address and keyed_digest(fetched.address) != fetched.recipient_digest:
        return
    if fetched.environment_id != connection.environment_id:
        return
    delivery, report = Delivery.objects.filter(pk=fetched.delivery_id).select_related("channel").first(), fetched.report
    if delivery and not TakenReport.objects.get_or_create(delivery=delivery, fingerprint=fetched.fingerprint)[1]:
        return
    if delivery and delivery.recipient_digest:
        transitions.take_report(delivery, replace(report, provider_id=delivery.provider_id or report.provider_id))
    elif report.suppresses == SuppressionCause.COMPLAINT:
        suppress_by_digest(fetched.environment_id, fetched.recipient_digest, report.suppresses)
