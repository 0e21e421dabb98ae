"""Ordering a backfill: how many messages it would send, and starting it."""

import hashlib
from datetime import UTC, datetime

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import Http404
from django.utils import timezone

from capture.core import audit, customers
from capture.core.actors import Actor
from capture.core.db.locks import LockSpace, lock_names
from capture.core.exceptions import Conflict
from deliveries.models import Endpoint
from deliveries.queue.transitions import Refusal
from failures import jobs
from failures.backfilling import ROLE
from failures.models import Backfill, Job
from messages_app.missed import Missed

ACTION = Job.Action.BACKFILL
EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)


def find(actor: Actor, endpoint: Endpoint, since: datetime, until: datetime | None = None) -> Missed:
    """Its `until` is now at the latest. Pass that to `start`, to leave out what is published after the count."""
    actor.require(ROLE, endpoint, ACTION)
    if endpoint.deleted_at:
        raise Http404
    if endpoint.disabled:
        raise Conflict("The endpoint is disabled. Enable it first.", Refusal.ENDPOINT_DISABLED.value)
    check_span(since, until)
    now = timezone.now()
    return Missed(endpoint, since, min(until or now, now))


def check_span(since: datetime, until: datetime | None) -> None:
    if not EARLIEST <= since <= timezone.now():
        raise ValidationError({"since": ValidationError("Give a time in the past, from 1970 on.", "out_of_range")})
    if until and until <= since:
        raise ValidationError({"until": ValidationError("Give a time after the start.", "out_of_range")})


def under_way(actor: Actor, endpoint: Endpoint) -> list[Job]:
    return jobs.under_way(Job.objects.visible_to(actor).filter(backfill__endpoint=endpoint))


def start(
    actor: Actor,
    endpoint: Endpoint,
    since: datetime,
    until: datetime | None = None,
    rate_per_second: float | None = None,
    confirmed: int | None = None,
) -> Job:
    """While the same backfill is under way, that is the answer. `confirmed` is the count that the person was shown."""
    missed = find(actor, endpoint, since, until)
    total = missed.count()
    order = (actor.customer or actor.name, endpoint.pk, since.timestamp(), until and until.timestamp(), rate_per_second)
    fingerprint = hashlib.sha256(repr(order).encode()).hexdigest()
    with transaction.atomic():
        lock_names(LockSpace.IDEMPOTENCY, [fingerprint])
        if earlier := jobs.under_way(Job.objects.filter(fingerprint=fingerprint)):
            return earlier[0]
        if confirmed is not None and total > confirmed:
            raise Conflict("More can be sent now than you were shown, so nothing was done. Check the new count.")
        if confirmed and not total:
            raise Conflict("None of these is left to send, so nothing was done.")
        customers.count_retries(actor, total or 1)
        job = Job.objects.create(
            **Job.started_by(actor),
            action=ACTION,
            rate_per_second=rate_per_second,
            fingerprint=fingerprint,
            total=total,
        )
        job.endpoints.add(endpoint)
        Backfill.objects.create(job=job, endpoint=endpoint, since=since, until=missed.until)
        audit.record(actor, ACTION, job, endpoint, note=f"from {since.isoformat()} to {missed.until.isoformat()}")
    jobs.begin(job)
    return job
