"""Carrying out jobs. A job's row holds its progress, so any worker can go on after a crash.

Each action has its own steps, in `repairing`, `backfilling` or `erasing`. A resubmit or a backfill queues its
deliveries at once, under a `Pace` that the drains keep to. The job is done when each delivery has been tried and the
rate holds nothing back. Until then, Cancel takes back the untried deliveries.
"""

import time
from collections import Counter
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone
from django_q.conf import Conf
from django_q.models import OrmQ
from django_q.tasks import async_task

from capture.core import audit
from capture.core.actors import Actor, Role
from capture.core.db.connecting import yield_to_writers
from capture.core.exceptions import Conflict
from capture.core.tasks import TASK_SECONDS
from deliveries.models import Delivery, Pace, Status
from failures import backfilling, erasing, repairing, reports
from failures.models import Job

STALL = timedelta(seconds=5)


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
    """Scheduled, since a job's task may have been lost. If the old task is alive, the new run number ends it."""
    for job in Job.objects.unfinished():
        _resume(job)
    has_job = Exists(Job.objects.unfinished().filter(pk=OuterRef("pk")))
    has_deliveries = Exists(Delivery.objects.filter(pace=OuterRef("pk"), completed_at=None))
    Pace.objects.exclude(has_job | has_deliveries).delete()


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
    creator, steps = job.actor, backfilling if job.is_backfill else repairing
    has_more = steps.take_back(job, creator) or (job.status != Job.Status.CANCELLED and steps.handle(job, creator))
    if not has_more:
        _finish_unless_sending(job)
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
    unfinished = jobs.filter(finished_at=None).exclude(action=Job.Action.ERASE)
    found = list(unfinished.select_related("creator").order_by("pk"))
    for job in found:
        catch_up(job)
    return [job for job in found if not job.finished_at]


def _count_sends(job: Job) -> None:
    """Update `unsent`, and move what was cancelled before its first try from `done` to `refused`."""
    job.unsent, never_sent = backfilling.untried(job) if job.is_backfill else repairing.untried(job)
    found, before = Counter[str](), Counter[str](job.refused)
    for reason, count in never_sent.items():
        found[reports.lapse_code(reason)] += count
    job.refused = before | found
    job.done -= (found - before).total()


def _finish_unless_sending(job: Job) -> None:
    # A rate also holds back automatic retries, and what the failures had blocked.
    left = Delivery.objects.at_pace(job.pk) if job.rate_per_second else repairing.not_yet_tried(job)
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
