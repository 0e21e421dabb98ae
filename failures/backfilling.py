"""A backfill's steps. It queues its messages at once, under a `Pace`, and `jobs` follows them as for a resubmit."""

from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from capture.core.actors import Actor, Role
from capture.core.db.ids import first_id
from deliveries.models import WAITING, Delivery, Pace, Status, with_status
from deliveries.queue import transitions
from deliveries.queue.transitions import Refusal
from deliveries.queue.transitions.waiting import WITHDRAWN
from failures.models import Backfill, Job
from failures.models.jobs import FORBIDDEN
from messages_app.missed import Missed

# As for Route, since it shows messages to the endpoint's Readers and can use the project's quota.
ROLE = Role.DEVELOPER
BATCH = 250
_NOT_BEGUN = (*WAITING, Status.CANCELLED)
OVER_QUOTA, NOT_MISSED = "monthly_limit", "not_missed"
REFUSAL_LABELS = {
    OVER_QUOTA: "It had matched no endpoint, so it counts now, and the project has reached its monthly limit.",
    NOT_MISSED: "When its turn came, the endpoint had it already, or it was no longer there to send.",
}


def handle(job: Job, creator: Actor) -> bool:
    """For a locked job, which the caller saves. Returns whether there is more to queue."""
    job.status, backfill = Job.Status.RUNNING, job.backfill
    # It never sends more than it counted, even if the endpoint has subscribed to more since.
    if not (remaining := job.total - job.handled):
        return False
    if obstacle := _obstacle(job, creator):
        job.count_refused({obstacle: remaining})
        return False

    pace, _ = Pace.objects.get_or_create(pk=job.pk, defaults={"rate_per_second": job.rate_per_second})
    step = Missed(backfill.endpoint, backfill.since, backfill.until).queue(backfill.position, remaining, pace)
    gone = 0 if step.reached else remaining - step.queued - step.over_quota
    job.count_refused({OVER_QUOTA: step.over_quota, NOT_MISSED: gone})
    job.done, job.unsent = job.done + step.queued, job.unsent + step.queued
    backfill.position = step.reached
    backfill.save(update_fields=["position"])
    return job.handled < job.total


def _obstacle(job: Job, creator: Actor) -> str:
    endpoint = job.backfill.endpoint
    if endpoint.deleted_at:
        return Refusal.ENDPOINT_DELETED.value
    if endpoint.disabled:
        return Refusal.ENDPOINT_DISABLED.value
    return FORBIDDEN if creator.role_on(endpoint) < ROLE else ""


def take_back(job: Job, creator: Actor) -> bool:
    """All that is untried, once the job is cancelled or its creator has lost the role. Another backfill can send it."""
    is_cancelled = job.status == Job.Status.CANCELLED
    if not is_cancelled and creator.role_on(job.backfill.endpoint) >= ROLE:
        return False
    # A message that one channel has begun would be lost to the others.
    begun = _deliveries_of(job).filter(message=OuterRef("message")).exclude(attempt_count=0, status__in=_NOT_BEGUN)
    whole = _waiting(job).filter(~Exists(begun))
    if not (ids := set(whole.values_list("message", flat=True)[:BATCH])):
        return False
    transitions.cancel(_waiting(job).filter(message__in=ids), WITHDRAWN)
    job.done -= len(ids)
    job.unsent = max(job.unsent - len(ids), 0)
    if not is_cancelled:
        job.count_refused({FORBIDDEN: len(ids)})
    return True


def _waiting(job: Job) -> QuerySet[Delivery]:
    return Delivery.objects.at_pace(job.pk).filter(attempt_count=0, status__in=WAITING)


def _deliveries_of(job: Job) -> QuerySet[Delivery]:
    """Without those that are scheduled for later, or were retried by hand since."""
    return Delivery.objects.filter(pace=job.pk)


def _made_since(job: Job) -> QuerySet[Delivery]:
    """The stretch of its endpoint's index that holds the job's deliveries."""
    return Delivery.objects.filter(endpoint=job.backfill.endpoint_id, pk__gte=first_id("dlv", job.created_at))


def made_by(job: Job) -> QuerySet[Delivery]:
    """A later retry or resubmit replaces their pace. They are then known as late deliveries of the job's messages."""
    backfill = job.backfill
    is_late = Q(message__gt=first_id("msg", backfill.since), message__lte=first_id("msg", backfill.until))
    if job.finished_at:
        is_late &= Q(pk__lt=first_id("dlv", job.finished_at))
    is_of_a_backfill = Q(pace__in=Backfill.objects.filter(endpoint=backfill.endpoint_id).values("pk"))
    return _made_since(job).filter(Q(pace=job.pk) | (is_late & ~is_of_a_backfill), is_replay=False)


def untried(job: Job) -> tuple[int, dict[str, int]]:
    """How many messages still wait, and how many had every delivery cancelled instead, by the first one's reason."""
    siblings = _deliveries_of(job).filter(message=OuterRef("message"))
    cancelled = _made_since(job).filter(
        with_status(Status.CANCELLED),
        ~Exists(siblings.exclude(status=Status.CANCELLED, attempt_count=0)),
        ~Exists(siblings.filter(reason=WITHDRAWN)),
        ~Exists(siblings.filter(pk__lt=OuterRef("pk"))),
        pace=job.pk,
    )
    unsent = _waiting(job).values("message").distinct().count() + _unsent_at_other_paces(job)
    return unsent, dict(cancelled.values_list("reason").annotate(count=Count("*")))


def _unsent_at_other_paces(job: Job) -> int:
    """Messages that are still untried, behind a failure that someone has retried or resubmitted."""
    waiting = made_by(job).filter(attempt_count=0, status__in=WAITING, send_at=None)
    own = waiting.filter(pace=job.pk).values("message")
    return waiting.exclude(message__in=own).values("message").distinct().count()
