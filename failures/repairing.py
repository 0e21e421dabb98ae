"""The steps of a bulk resubmit or skip."""

from collections import Counter

from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.http import QueryDict

from capture.core.actors import Actor, Role
from deliveries.models import WAITING, Attempt, Delivery, Pace, Status
from deliveries.models.deliveries import meant_for
from deliveries.queue import transitions
from deliveries.queue.transitions import Refusal
from failures.filters import Events, FailureFilter
from failures.models import FailureEvent, Job
from failures.models.jobs import FORBIDDEN

BATCH = 250


def handle(job: Job, creator: Actor) -> bool:
    """For a locked job, which the caller saves. Returns whether there are more failures to handle."""
    job.status = Job.Status.RUNNING
    if not (remaining := job.total - job.handled):
        return False
    events = list(_matches(job, creator).filter(pk__gt=job.last_event_id).order_by("pk")[: min(BATCH, remaining)])
    if not events:
        job.count_refused({Refusal.NOT_FAILED.value: remaining})  # Resolved by others.
        return False

    pace, is_resubmit = None, job.action == Job.Action.RESUBMIT
    if is_resubmit or job.rate_per_second:
        pace, _ = Pace.objects.get_or_create(pk=job.pk, defaults={"rate_per_second": job.rate_per_second})
    allowed = [e.delivery for e in events if creator.role_on(e) >= Role.CONTRIBUTOR]
    act = transitions.retry if is_resubmit else transitions.skip
    refused = act(allowed, by=creator.name, note=job.note, job_id=job.pk, pace=pace)

    codes = [refusal.value for refusal in refused.values()] + [FORBIDDEN] * (len(events) - len(allowed))
    job.count_refused(Counter(codes))
    job.done += len(events) - len(codes)
    job.unsent += len(events) - len(codes) if is_resubmit else 0
    job.last_event_id = events[-1].pk
    return job.handled < job.total


def _matches(job: Job, creator: Actor) -> Events:
    events = FailureEvent.objects.unresolved().filter(endpoint__in=job.endpoints.all()).exclude(left_out_by=job)
    events = events.filter(meant_for(creator, "delivery__"))
    matches: Events = FailureFilter(QueryDict(job.query), events.select_related("delivery")).qs
    return matches


def resubmitted_by(job: Job) -> Q:
    """Tells the job's own deliveries from those that they had blocked, which share its pace."""
    return Q(retried_at__gte=job.created_at)


def not_yet_tried(job: Job) -> QuerySet[Delivery]:
    return Delivery.objects.at_pace(job.pk).filter(delays_used=0)


def take_back(job: Job, creator: Actor) -> bool:
    """Fail a batch of the job's untried deliveries again, and return whether there were any.

    A cancelled job takes back all of them. A running job takes back only those whose endpoint its creator has lost.
    """
    waiting = not_yet_tried(job).filter(resubmitted_by(job), status__in=WAITING)
    if job.status != Job.Status.CANCELLED:
        waiting = waiting.filter(endpoint__in=list(job.endpoints.beyond(creator).values_list("pk", flat=True)))
    ids = list(waiting.values_list("pk", flat=True)[:BATCH])
    if not (events := list(job.events.filter(delivery__in=ids).select_related("delivery"))):
        return False

    taken = transitions.take_back({event.delivery: (event.status, event.updated_at) for event in events}, job.pk)
    job.events.filter(delivery__in=taken).update(resolved_at=None, resolution="", resolved_by="", note="", job=None)
    job.done -= len(taken)
    job.unsent = max(job.unsent - len(taken), 0)
    if job.status != Job.Status.CANCELLED:
        job.count_refused({FORBIDDEN: len(taken)})
    return True


def untried(job: Job) -> tuple[int, dict[str, int]]:
    """How many still wait, and how many were cancelled instead, by reason."""
    unsent = not_yet_tried(job).filter(resubmitted_by(job), status__in=WAITING).count()
    tried = Attempt.objects.filter(delivery=OuterRef("delivery"), at__gt=OuterRef("resolved_at"))
    cancelled = job.events.filter(~Exists(tried), delivery__status=Status.CANCELLED, delivery__delays_used=0)
    return unsent, dict(cancelled.values_list("delivery__reason").annotate(count=Count("*")))
