"""Bulk resubmits and skips. A job's row holds its progress, so any worker can carry on after a crash."""

import hashlib
import time
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import Case, Count, Exists, F, OuterRef, Q, Value, When
from django.http import HttpRequest, QueryDict
from django.utils import timezone
from django_q.tasks import async_task

from capture import audit
from capture.models import User, user_of
from deliveries import backend, transitions
from deliveries.access import Role, Roles
from deliveries.models import Channel, ChannelKind, Delivery, Status, with_status
from deliveries.transitions.refusing import Refusal, first_refusal
from failures.filters import Events, FailureFilter
from failures.models import FailureEvent, Job

BATCH = 250
# A task hands over to the next after this long, so that it never keeps a django-q2 worker from a drain.
TASK_SECONDS = 8
FORBIDDEN = "forbidden"
RETRYING = "retrying"
REFUSAL_LABELS = dict(Refusal.choices) | {FORBIDDEN: "Whoever started the job no longer has the role for it."}


@dataclass(frozen=True)
class Order:
    action: Job.Action
    note: str = ""
    rate_per_second: float | None = None
    # Only the oldest so many, as a trial.
    limit: int | None = None
    # Names the form that was submitted, so that submitting it again finds the same job.
    token: str = ""


@dataclass(frozen=True)
class Preview:
    total: int
    refused: Counter[str]
    mails: int = 0
    sms: int = 0

    @property
    def accepted(self) -> int:
        return self.total - self.refused.total()


def preview(action: Job.Action, events: Events, total: int) -> Preview:
    if action == Job.Action.SKIP:
        return Preview(total, Counter())
    deliveries = Delivery.objects.filter(with_status(Status.FAILED), pk__in=events.values("delivery"))
    to_people = Channel.objects.filter(kind__in=[ChannelKind.MAIL, ChannelKind.SMS])
    worth_a_word = Q(refusal__isnull=False) | Q(channel__in=to_people)
    deliveries = deliveries.annotate(refusal=first_refusal()).filter(worth_a_word)
    refused, kinds = Counter[str](), Counter[str]()
    for refusal, kind, count in deliveries.values_list("refusal", "channel__kind").annotate(count=Count("*")):
        if refusal:
            refused[refusal] += count
        else:
            kinds[kind] += count
    return Preview(total, refused, kinds[ChannelKind.MAIL], kinds[ChannelKind.SMS])


def beyond_role(user: User, events: Events) -> Events:
    """Those that the user may not act on."""
    roles = Roles.of(user)
    return events.none() if roles.is_operator else events.exclude(roles.condition(Role.CONTRIBUTOR))


def _worth_trying(action: str, events: Events) -> Events:
    """A trial of failures that are all refused would show nothing, however often it was repeated."""
    if action == Job.Action.SKIP:
        return events
    deliveries = Delivery.objects.filter(pk=OuterRef("delivery")).alias(refusal=first_refusal())
    return events.filter(Exists(deliveries.filter(refusal=None)))


def start(request: HttpRequest, failures: FailureFilter, order: Order) -> Job:
    user = user_of(request)
    if failures.is_empty:
        raise ValidationError('Give a selection or a filter. For every failure, give the range "all".', "required")
    if beyond_role(user, failures.qs).exists():
        raise PermissionDenied("Some of these failures are on endpoints where you are only a Reader.")
    counts = dict(failures.qs.values_list("endpoint").annotate(count=Count("*")))
    total = sum(counts.values())
    if is_trial := order.limit is not None and order.limit < total:
        total = _worth_trying(order.action, failures.qs)[: order.limit].count()
    scope = getattr(getattr(request, "auth", None), "environment_id", None)
    fingerprint = hashlib.sha256(repr((user.pk, failures.values, scope, order)).encode()).hexdigest()
    with transaction.atomic():
        backend.lock_names(backend.LockSpace.IDEMPOTENCY, [fingerprint])
        earlier = Job.objects.filter(fingerprint=fingerprint)
        if job := (earlier if order.token else earlier.unfinished()).first():
            return job
        job = Job.objects.create(
            creator=user,
            action=order.action,
            query=failures.pinned_query().urlencode(),
            endpoint_ids=list(counts),
            note=order.note,
            rate_per_second=order.rate_per_second if order.action == Job.Action.RESUBMIT else None,
            fingerprint=fingerprint,
            total=total,
            is_trial=is_trial,
        )
        audit.record(request, order.action, f"{job.pk}: {job.total} failures; {failures.describe()}")
        async_task(work, job.pk, job.run)
    return job


@transaction.atomic
def cancel(request: HttpRequest, job: Job) -> None:
    """What it has already resubmitted or skipped stays so."""
    if Job.objects.unfinished().filter(pk=job.pk).update(status=Job.Status.CANCELLED, finished_at=timezone.now()):
        audit.record(request, "cancel_job", job.pk)
    job.refresh_from_db()


def resume_all() -> None:
    """Scheduled, since a job's task may have been lost. One that was not sees the new run number and ends."""
    for job in Job.objects.unfinished():
        if Job.objects.filter(pk=job.pk, run=job.run).update(run=F("run") + 1):
            async_task(work, job.pk, job.run + 1)


def work(job_id: str, run: int) -> None:
    ends_at = time.monotonic() + TASK_SECONDS
    while (started := time.monotonic()) < ends_at:
        if (wait := step(job_id, run)) is None:
            return
        backend.leave_gap(time.monotonic() - started)
        time.sleep(min(wait, 1))
    async_task(work, job_id, run)


@transaction.atomic
def step(job_id: str, run: int) -> float | None:
    """Handle the next batch. Returns the seconds until there is more to do, or None when there is no more."""
    job = Job.objects.unfinished().select_for_update(no_key=True).filter(pk=job_id, run=run).first()
    if job is None:
        return None
    now, rate = timezone.now(), job.rate_per_second
    size = min(max(int(rate / 4), 1), BATCH) if rate else BATCH
    if job.next_step_at > now:
        return (job.next_step_at - now).total_seconds()
    if rate and _is_ahead_of_sending(job, 4 * size):
        return 0.1
    remaining = job.total - job.handled
    events = list(_matches(job).filter(pk__gt=job.last_event_id).order_by("pk")[: min(size, remaining)])
    job.status = Job.Status.RUNNING
    if events:
        _handle(job, events)
    elif remaining:
        job.refused = Counter(job.refused) + Counter({Refusal.NOT_FAILED.value: remaining})  # Resolved by others.
    if rate:
        job.next_step_at = max(job.next_step_at, now - timedelta(seconds=0.5)) + timedelta(seconds=len(events) / rate)
    if job.handled == job.total:
        job.status, job.finished_at = Job.Status.DONE, now
    job.save()
    return None if job.finished_at else 0


def _matches(job: Job) -> Events:
    events = FailureEvent.objects.unresolved().filter(endpoint__in=job.endpoint_ids).select_related("delivery")
    matches: Events = FailureFilter(QueryDict(job.query), events).qs
    return _worth_trying(job.action, matches) if job.is_trial else matches


def _is_ahead_of_sending(job: Job, allowance: int) -> bool:
    """What piles up in front of a paused or slow endpoint would later reach it all at once, whatever the pace."""
    latest = job.events.order_by("-pk").values_list("delivery__status", "delivery__delays_used")[: 2 * allowance]
    return list(latest).count((Status.PENDING, 0)) >= allowance


def _handle(job: Job, events: list[FailureEvent]) -> None:
    roles = Roles.of(job.creator) if job.creator else Roles()
    allowed = [e.delivery for e in events if roles.at(e.environment_id, e.endpoint_id) >= Role.CONTRIBUTOR]
    act = transitions.retry if job.action == Job.Action.RESUBMIT else transitions.skip
    refused = act(allowed, by=str(job.creator), note=job.note, job_id=job.pk)
    codes = [refusal.value for refusal in refused.values()] + [FORBIDDEN] * (len(events) - len(allowed))
    job.refused = Counter(job.refused) + Counter(codes)
    job.done += len(events) - len(codes)
    job.last_event_id = events[-1].pk


def results(job: Job) -> dict[str, int]:
    """How the deliveries that the job resubmitted stand now, by status."""
    # A whole schedule can take a day, and a trial has to show at once that the receiver still fails.
    has_failed_again = When(delivery__status=Status.PENDING, delivery__delays_used__gt=0, then=Value(RETRYING))
    events = job.events.annotate(standing=Case(has_failed_again, default="delivery__status"))
    counts = dict(events.values_list("standing").annotate(count=Count("*")))
    return {status: counts[status] for status in (*Status.values, RETRYING) if status in counts}
