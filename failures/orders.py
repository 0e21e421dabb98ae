"""From a filter to a job: what a bulk action would do, and starting exactly that."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import CharField, Count, Q, QuerySet, Value

from capture.core import audit, customers
from capture.core.actors import Actor, Role
from capture.core.db import bulk
from capture.core.db.locks import LockSpace, lock_names
from capture.core.exceptions import Conflict, Denied
from deliveries.models import Channel, Delivery, Endpoint, Status, with_status
from deliveries.queue import transitions
from deliveries.queue.transitions.refusing import Refusal, cooled_off_at, first_refusal
from deliveries.transports.kind import Kind
from deliveries.transports.kinds import KINDS
from failures import jobs
from failures.filters import Events, FailureFilter
from failures.models import FailureEvent, Job


@dataclass(frozen=True)
class Order:
    action: Job.Action
    note: str = ""
    rate_per_second: float | None = None
    # Act on only this many of the oldest matches, as a trial.
    limit: int | None = None
    # Names the form that was submitted, so that submitting it again finds the same job.
    token: str = ""
    # When that form was shown, and how many it said would be acted on.
    seen_at: datetime | None = None
    confirmed: int | None = None


@dataclass(frozen=True)
class Preview:
    total: int
    refused: Counter[str]
    # Later deliveries of the failures' sessions, which then go out too.
    blocked: int
    # How many go to people, for each kind that has members.
    to_people: Sequence[tuple[Kind, int]] = ()
    # When none is too soon any more.
    too_soon_until: datetime | None = None

    @property
    def accepted(self) -> int:
        return self.total - self.refused.total()


def preview(action: Job.Action, events: Events, total: int, seen_at: datetime | None = None) -> Preview:
    accepted = _judged(action, events.exclude(session_id=""), seen_at).filter(refusal__isnull=True)
    blocked = transitions.blocked_by(accepted).count()
    if action == Job.Action.SKIP:
        return Preview(total, Counter(), blocked)

    to_people = Channel.objects.filter(kind__in=[kind.name for kind in KINDS.values() if kind.address])
    worth_a_word = _judged(action, events, seen_at).filter(Q(refusal__isnull=False) | Q(channel__in=to_people))
    refused, kinds = Counter[str](), Counter[str]()
    for refusal, kind, count in worth_a_word.values_list("refusal", "channel__kind").annotate(count=Count("*")):
        if refusal:
            refused[refusal] += count
        else:
            kinds[kind] += count
    until = cooled_off_at(worth_a_word.filter(refusal=Refusal.TOO_SOON)) if Refusal.TOO_SOON in refused else None
    return Preview(total, refused, blocked, [(kind, kinds[name]) for name, kind in KINDS.items() if kinds[name]], until)


def _judged(action: Job.Action, events: Events, seen_at: datetime | None) -> QuerySet[Any]:
    """The failures' deliveries, each with its `refusal`."""
    refusal = first_refusal(seen_at=seen_at) if action == Job.Action.RESUBMIT else Value(None, CharField())
    failed = Delivery.objects.filter(with_status(Status.FAILED), pk__in=events.values("delivery"))
    return failed.annotate(refusal=refusal)


def beyond_role(actor: Actor, events: Events) -> QuerySet[Endpoint]:
    """The endpoints of those that the actor may not act on."""
    return Endpoint.objects.beyond(actor).filter(pk__in=events.values("endpoint"))


def rivals(actor: Actor, failures: FailureFilter, endpoint_ids: list[str]) -> list[Job]:
    """The jobs under way that have taken some of the filter's failures, or that act on the same endpoints."""
    if not (running := jobs.under_way(_jobs_in_the_way(actor))):
        return []
    taken = failures.applied_to(FailureEvent.objects.visible_to(actor).filter(job__in=running))
    return [
        job for job in running if job.endpoints.filter(pk__in=endpoint_ids).exists() or taken.filter(job=job).exists()
    ]


def _jobs_in_the_way(actor: Actor) -> QuerySet[Job]:
    return (Job.objects.visible_to(actor) if actor.customer else Job.objects.all()).repairs()


def start(actor: Actor, failures: FailureFilter, order: Order) -> Job:
    actor.require(Role.CONTRIBUTOR, (), order.action)  # Read-only access starts no job, even one that matches nothing.
    if failures.is_empty:
        raise ValidationError('Give a selection or a filter. For every failure, give the range "all".', "required")
    if beyond := list(beyond_role(actor, failures.qs)[:10]):
        raise Denied("Some of these failures are on endpoints where you are only a Reader.", beyond, order.action)

    counts = dict(failures.qs.values_list("endpoint").annotate(count=Count("*")))
    refused = _refusals_by_event(order, failures.qs)
    accepted = sum(counts.values()) - len(refused)
    # A trial passes over the refused, or it would show nothing, however often it was repeated.
    is_trial = order.limit is not None and order.limit < sum(counts.values())
    asked = (actor.customer or actor.name, failures.values, failures.bounds, order)
    fingerprint = hashlib.sha256(repr(asked).encode()).hexdigest()
    seen_at = order.seen_at
    # Most rivals are found here, outside the lock, since that reads the failures and may take a job a step further.
    has_new_rival = seen_at and any(job.created_at > seen_at for job in rivals(actor, failures, list(counts)))

    with transaction.atomic():
        lock_names(LockSpace.IDEMPOTENCY, ["starting a bulk action"])
        earlier = Job.objects.filter(fingerprint=fingerprint)
        if found := list(earlier) if order.token else jobs.under_way(earlier):
            return found[0]
        unfinished = _jobs_in_the_way(actor).filter(finished_at=None, endpoints__in=list(counts))
        if has_new_rival or (seen_at and unfinished.filter(created_at__gt=seen_at).exists()):
            raise Conflict("Another job has started since you were asked, so nothing was done. Check it first.")
        if order.confirmed is not None and accepted > order.confirmed:
            raise Conflict("More can be sent now than you were shown, so nothing was done. Check the new figures.")
        if order.confirmed and not counts:
            raise Conflict("These failures have been dealt with since you were asked, so nothing was done.")

        # A job that matches nothing is stored all the same, so it counts as one.
        customers.count_retries(actor, min(order.limit or accepted, accepted) or 1)
        job = Job.objects.create(
            **Job.started_by(actor),
            action=order.action,
            query=failures.pinned_query().urlencode(),
            note=order.note,
            rate_per_second=order.rate_per_second,
            fingerprint=fingerprint,
            total=min(order.limit or accepted, accepted) if is_trial else accepted + len(refused),
            refused={} if is_trial else Counter(refused.values()),
            is_trial=is_trial,
        )
        job.endpoints.add(*counts)
        bulk.insert([job.left_out.through(job_id=job.pk, failureevent_id=pk) for pk in refused])
        audit.record(actor, order.action, job, *job.endpoints.named(), note=failures.describe())
    jobs.begin(job)
    return job


def _refusals_by_event(order: Order, events: Events) -> dict[str, str]:
    if order.action == Job.Action.SKIP:
        return {}
    refused = _judged(order.action, events, order.seen_at).filter(
        refusal__isnull=False, failure_events__resolved_at=None
    )
    return dict(refused.values_list("failure_events", "refusal"))
