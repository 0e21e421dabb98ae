"""Carrying out jobs. A job's row holds its progress, so any worker can go on after a crash.

A resubmit puts its failures back in the queue at once, under a `Pace` that the drains keep to. It is done when each
has been tried and its rate holds nothing back, and until then Cancel takes the untried ones back.
"""

import time
from collections import Counter
from datetime import timedelta

from django.db import transaction
from django.db.models import Case, Count, Exists, F, OuterRef, Q, QuerySet, Value, When
from django.http import QueryDict
from django.utils import timezone
from django_q.conf import Conf
from django_q.models import OrmQ
from django_q.tasks import async_task

from capture.core import audit
from capture.core.actors import Actor, Role
from capture.core.db.connecting import yield_to_writers
from capture.core.exceptions import Conflict
from capture.core.tasks import TASK_SECONDS
from deliveries.models import WAITING, Attempt, CalledOff, Delivery, Pace, Status, suppressions
from deliveries.models.deliveries import meant_for
from deliveries.queue import transitions
from deliveries.queue.transitions import Refusal, removal, throttled, waiting
from failures import backfilling, erasing
from failures.filters import Events, FailureFilter
from failures.models import FailureEvent, Job
from failures.models.jobs import FORBIDDEN

BATCH = 250
STALL = timedelta(seconds=5)
RETRYING = "retrying"
REFUSAL_LABELS = dict(Refusal.choices) | {
    **backfilling.REFUSAL_LABELS,
    FORBIDDEN: "Whoever started the job no longer has the role for it.",
    # As jobs of format 1 counted it.
    "destination_deleted": "Its endpoint, channel or connection was deleted.",
}
# Starts the key in `Job.refused` of those that the job queued, but that were cancelled before their turn.
LAPSED = "lapsed:"
_LAPSES = {
    waiting.EXPIRED: Refusal.EXPIRED.value,
    removal.ENDPOINT_DELETED: Refusal.ENDPOINT_DELETED.value,
    removal.CHANNEL_DELETED: Refusal.CHANNEL_DELETED.value,
    removal.CONNECTION_DELETED: Refusal.CONNECTION_DELETED.value,
    removal.MEMBER_LEFT: Refusal.NOT_A_MEMBER.value,
    # Of the reasons with one code, a job's page gives the last.
    **dict.fromkeys([*suppressions.REASONS.values(), suppressions.OPTED_OUT], Refusal.SUPPRESSED.value),
    Refusal.SUPPRESSED.label: Refusal.SUPPRESSED.value,
    CalledOff.SUPERSEDED.label: Refusal.SUPERSEDED.value,
    CalledOff.CANCELLED.label: Refusal.CANCELLED.value,
    CalledOff.ERASED.label: Refusal.PERSON_ERASED.value,
    waiting.DROPPED: "dropped",
    throttled.THROTTLED: "throttled",
}


def begin(job: Job, steps: int = 1) -> None:
    """The first steps need no worker, so a small job never waits behind a large one."""
    if all(step(job.pk, job.run) for _ in range(steps)):
        async_task(work, job.pk, job.run)
    job.refresh_from_db()


def cancel(actor: Actor, job: Job) -> None:
    """What it has skipped or sent stays so. What it has queued but not sent is failed again, as it was before."""
    actor.require(Role.CONTRIBUTOR, job.endpoints.beyond(actor)[:10], "cancel_job")
    if job.is_erasure:
        raise Conflict(
            "An erasure cannot be cancelled, since it would leave the person half erased.", "not_cancellable"
        )
    catch_up(job)
    with transaction.atomic():
        running = Job.objects.unfinished().filter(pk=job.pk).exclude(status=Job.Status.CANCELLED)
        if running.update(status=Job.Status.CANCELLED):
            Pace.objects.filter(pk=job.pk).update(is_held=True)
            audit.record(actor, "cancel_job", job, *job.endpoints.named())
    job.refresh_from_db()
    work(job.pk, job.run)
    job.refresh_from_db()


def resume_all() -> None:
    """Scheduled, since a job's task may have been lost. One that was not sees the new run number and ends."""
    for job in Job.objects.unfinished():
        _resume(job)
    in_use = Exists(Job.objects.unfinished().filter(pk=OuterRef("pk"))) | Exists(
        Delivery.objects.filter(pace=OuterRef("pk"), completed_at=None)
    )
    Pace.objects.exclude(in_use).delete()


def resume_stalled() -> None:
    """Sooner than the schedule, for a job whose task has died. One that waits for a free worker is left alone."""
    quiet = Job.objects.unfinished().filter(stepped_at__lt=timezone.now() - STALL)
    stalled = [job for job in quiet if job.is_erasure or job.handled < job.total or job.status == Job.Status.CANCELLED]
    if stalled and not OrmQ.objects.filter(key=Conf.CLUSTER_NAME).exists():
        for job in stalled:
            _resume(job)


def _resume(job: Job) -> None:
    if Job.objects.filter(pk=job.pk, run=job.run).update(run=F("run") + 1, stepped_at=timezone.now()):
        async_task(work, job.pk, job.run + 1)


def work(job_id: str, run: int) -> None:
    ends_at = time.monotonic() + TASK_SECONDS
    while (started := time.monotonic()) < ends_at:
        if not step(job_id, run):
            return
        yield_to_writers(time.monotonic() - started)
    async_task(work, job_id, run)


@transaction.atomic
def step(job_id: str, run: int) -> bool:
    """Handle the next batch. Returns whether there is more to do now."""
    job = Job.objects.unfinished().select_for_update(no_key=True).filter(pk=job_id, run=run).first()
    if job is None:
        return False
    has_more = erasing.step(job) if job.is_erasure else _repair(job)
    job.stepped_at = timezone.now()
    job.save()
    return has_more


def _repair(job: Job) -> bool:
    creator = job.actor
    take_back, handle = (backfilling.take_back, backfilling.handle) if job.is_backfill else (_take_back, _handle)
    has_more = take_back(job, creator) or (job.status != Job.Status.CANCELLED and handle(job, creator))
    if not has_more:
        _review(job)
    return has_more


def catch_up(job: Job) -> None:
    """The drains send for a job without telling it, so whoever shows one brings it up to date first."""
    if job.is_erasure:
        return
    if not job.finished_at and job.status == Job.Status.RUNNING and job.handled == job.total:
        begin(job)
    elif job.finished_at and job.unsent:  # These wait behind other deliveries of their sessions.
        _count_sends(job)
        job.save(update_fields=["done", "unsent", "refused"])


def under_way(jobs: QuerySet[Job]) -> list[Job]:
    found = list(
        jobs.filter(finished_at=None).exclude(action=Job.Action.ERASE).select_related("creator").order_by("pk")
    )
    for job in found:
        catch_up(job)
    return [job for job in found if not job.finished_at]


def _handle(job: Job, creator: Actor) -> bool:
    job.status = Job.Status.RUNNING
    if not (remaining := job.total - job.handled):
        return False
    events = list(_matches(job, creator).filter(pk__gt=job.last_event_id).order_by("pk")[: min(BATCH, remaining)])
    if not events:
        job.refused = Counter(job.refused) + Counter({Refusal.NOT_FAILED.value: remaining})  # Resolved by others.
        return False

    pace, is_resubmit = None, job.action == Job.Action.RESUBMIT
    if is_resubmit or job.rate_per_second:
        pace, _ = Pace.objects.get_or_create(pk=job.pk, defaults={"rate_per_second": job.rate_per_second})
    allowed = [e.delivery for e in events if creator.role_on(e) >= Role.CONTRIBUTOR]
    act = transitions.retry if is_resubmit else transitions.skip
    refused = act(allowed, by=creator.name, note=job.note, job_id=job.pk, pace=pace)

    codes = [refusal.value for refusal in refused.values()] + [FORBIDDEN] * (len(events) - len(allowed))
    job.refused = Counter(job.refused) + Counter(codes)
    job.done += len(events) - len(codes)
    job.unsent += len(events) - len(codes) if is_resubmit else 0
    job.last_event_id = events[-1].pk
    return job.handled < job.total


def _matches(job: Job, creator: Actor) -> Events:
    events = FailureEvent.objects.unresolved().filter(endpoint__in=job.endpoints.all()).exclude(left_out_by=job)
    events = events.filter(meant_for(creator, "delivery__"))
    matches: Events = FailureFilter(QueryDict(job.query), events.select_related("delivery")).qs
    return matches


def _resubmitted_by(job: Job) -> Q:
    """Tells the job's own deliveries from those that they had blocked, which share its pace."""
    return Q(retried_at__gte=job.created_at)


def _untried(job: Job) -> QuerySet[Delivery]:
    return Delivery.objects.at_pace(job.pk).filter(delays_used=0)


def _take_back(job: Job, creator: Actor) -> bool:
    """All that is untried once the job is cancelled, and before that, what its creator has lost the role for."""
    untried = _untried(job).filter(_resubmitted_by(job), status__in=WAITING)
    if job.status != Job.Status.CANCELLED:
        untried = untried.filter(endpoint__in=list(job.endpoints.beyond(creator).values_list("pk", flat=True)))
    ids = list(untried.values_list("pk", flat=True)[:BATCH])
    if not (events := list(job.events.filter(delivery__in=ids).select_related("delivery"))):
        return False

    taken = transitions.take_back({event.delivery: (event.status, event.updated_at) for event in events}, job.pk)
    job.events.filter(delivery__in=taken).update(resolved_at=None, resolution="", resolved_by="", note="", job=None)
    job.done -= len(taken)
    job.unsent = max(job.unsent - len(taken), 0)
    if job.status != Job.Status.CANCELLED:
        job.refused = Counter(job.refused) + Counter({FORBIDDEN: len(taken)})
    return True


def _count_sends(job: Job) -> None:
    job.unsent, never_sent = backfilling.untried(job) if job.is_backfill else _untried_resubmits(job)
    found, before = Counter[str](), Counter[str](job.refused)
    for reason, count in never_sent.items():
        found[LAPSED + _LAPSES.get(reason, "cancelled")] += count
    job.refused = before | found
    job.done -= (found - before).total()


def _untried_resubmits(job: Job) -> tuple[int, dict[str, int]]:
    """How many still wait, and how many were cancelled instead, by reason."""
    unsent = _untried(job).filter(_resubmitted_by(job), status__in=WAITING).count()
    tried = Attempt.objects.filter(delivery=OuterRef("delivery"), at__gt=OuterRef("resolved_at"))
    cancelled = job.events.filter(~Exists(tried), delivery__status=Status.CANCELLED, delivery__delays_used=0)
    return unsent, dict(cancelled.values_list("delivery__reason").annotate(count=Count("*")))


def _review(job: Job) -> None:
    # A rate also holds back automatic retries, and what the failures had blocked.
    left = Delivery.objects.at_pace(job.pk) if job.rate_per_second else _untried(job)
    is_sending = job.status != Job.Status.CANCELLED and left.exclude(status=Status.DEFERRED).exists()
    if job.action != Job.Action.SKIP:
        _count_sends(job)
    if is_sending:
        return
    job.status = Job.Status.CANCELLED if job.status == Job.Status.CANCELLED else Job.Status.DONE
    job.finished_at = timezone.now()
    job.left_out.clear()
    if job.status == Job.Status.CANCELLED:
        # The pace ends with the job. What could not be taken back goes on, behind live traffic.
        Pace.objects.filter(pk=job.pk).update(is_held=False, rate_per_second=None)


def still_blocked(job: Job) -> int:
    """How many of the deliveries that the job's failures had blocked are not through yet."""
    return 0 if job.is_backfill else Delivery.objects.at_pace(job.pk).exclude(_resubmitted_by(job)).count()


def results(job: Job) -> dict[str, int]:
    """How the deliveries that the job queued stand now, by status."""
    resubmitted = Delivery.objects.filter(failure_events__job=job)
    # A whole schedule can take a day, and a trial has to show at once that the receiver still fails.
    has_failed_again = When(status=Status.PENDING, delays_used__gt=0, then=Value(RETRYING))
    queued = backfilling.made_by(job) if job.is_backfill else resubmitted
    standings = queued.annotate(standing=Case(has_failed_again, default="status"))
    counts = dict(standings.values_list("standing").annotate(count=Count("*")))
    return {status: counts[status] for status in (*Status.values, RETRYING) if status in counts}


def explained(refused: dict[str, int]) -> list[tuple[str, int]]:
    return [(REFUSAL_LABELS[code], count) for code, count in refused.items() if not code.startswith(LAPSED)]


def lapsed(job: Job) -> list[tuple[str, int]]:
    """Why some that it queued were never sent."""
    reasons = {LAPSED + code: reason for reason, code in _LAPSES.items()}
    return [(reasons.get(code, ""), count) for code, count in job.refused.items() if code.startswith(LAPSED)]


def query_of(job: Job) -> QueryDict:
    """Its filter, without the endpoints that had no match, which whoever sees the job may be unable to read."""
    query = QueryDict(job.query, mutable=True)
    if "endpoints" in query and (matched := list(job.endpoints.values_list("pk", flat=True))):
        query.setlist("endpoints", matched)
    return query
