"""What a job's page says about how the job went."""

from django.db.models import Case, Count, Value, When
from django.http import QueryDict

from deliveries.models import CalledOff, Delivery, Status, suppressions
from deliveries.queue.transitions import Refusal, removal, throttled, waiting
from failures import backfilling, repairing
from failures.models import Job
from failures.models.jobs import FORBIDDEN, LAPSED

RETRYING = "retrying"
REFUSAL_LABELS = dict(Refusal.choices) | {
    **backfilling.REFUSAL_LABELS,
    FORBIDDEN: "Whoever started the job no longer has the role for it.",
    # Only older jobs have this code.
    "destination_deleted": "Its endpoint, channel or connection was deleted.",
}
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


def lapse_code(reason: str) -> str:
    """The key in `Job.refused` for deliveries that were cancelled with this reason."""
    return LAPSED + _LAPSES.get(reason, "cancelled")


def still_blocked(job: Job) -> int:
    """How many of the deliveries that the job's failures had blocked are not through yet."""
    return 0 if job.is_backfill else Delivery.objects.at_pace(job.pk).exclude(repairing.resubmitted_by(job)).count()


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
    """Each refusal as a sentence, with its count."""
    return [(REFUSAL_LABELS[code], count) for code, count in refused.items() if not code.startswith(LAPSED)]


def lapsed(job: Job) -> list[tuple[str, int]]:
    """Why some of the deliveries that the job queued were never sent, with a count for each reason."""
    reasons = {LAPSED + code: reason for reason, code in _LAPSES.items()}
    return [(reasons.get(code, ""), count) for code, count in job.refused.items() if code.startswith(LAPSED)]


def query_of(job: Job) -> QueryDict:
    """Its filter, without the endpoints that had no match, which whoever sees the job may be unable to read."""
    query = QueryDict(job.query, mutable=True)
    if "endpoints" in query and (matched := list(job.endpoints.values_list("pk", flat=True))):
        query.setlist("endpoints", matched)
    return query
