"""An erasure's stages. Each goes from the newest row to the oldest, a batch for each transaction.

The first ones only stop what waits, so nothing more goes out while the later ones wait for a send in flight.
"""

from collections.abc import Callable, Collection
from enum import Enum, auto
from functools import partial
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from deliveries.endpoints import erasing as recipients
from deliveries.models import Attempt, CalledOff, Delivery
from deliveries.models.event_types import SUMMARY
from deliveries.queue import transitions
from failures.models import Erasure, FailureEvent, Job
from failures.patterns import pattern_of
from messages_app import erasing as messages
from messages_app import retention
from messages_app.people import Person

DELIVERIES = 500
MESSAGES = 50


class Next(Enum):
    BATCH = auto()
    STAGE = auto()
    # A send is in flight, or a summary is due. The supervisor starts the job again shortly.
    WAIT = auto()


def step(job: Job) -> bool:
    """For a locked job, which the caller saves. Returns whether there is more to do now."""
    erasure, job.status = job.erasure, Job.Status.RUNNING
    following = STAGES[erasure.stage](erasure, Person(**erasure.person))
    if following == Next.STAGE:
        erasure.stage, erasure.position = erasure.stage + 1, ""
    if erasure.stage == len(STAGES):
        erasure.person, job.fingerprint = {}, ""
        job.status, job.finished_at, job.done = Job.Status.DONE, timezone.now(), job.total
    erasure.save()
    return not job.finished_at and following != Next.WAIT


def _through_deliveries(erasure: Erasure, person: Person, *, erases: bool) -> Next:
    ids = _next_ids(erasure, person.deliveries(), "pk", DELIVERIES)
    batch = Delivery.objects.filter(pk__in=ids)
    transitions.call_off_for_erasure(batch)
    if erases:
        if batch.filter(completed_at=None).exists():
            return Next.WAIT
        # Each summary is for one recipient alone, and quotes what was held back from them.
        messages.erase_whole(list(batch.filter(message__event_type=SUMMARY).values_list("message", flat=True)))
        recipients.remove_recipients(batch)
        _count(erasure.job, len(ids))
    return _move_on(erasure, ids, is_last=len(ids) < DELIVERIES)


def _through_messages(erasure: Erasure, person: Person, *, as_customer: bool, erases: bool) -> Next:
    rows, column = (person.messages(), "pk") if as_customer else (person.addressees(), "message_id")
    if not (found := _next_ids(erasure, rows, column, MESSAGES)):
        return Next.STAGE
    # As many as fit in one transaction. No delivery has an empty id, so no message is left out.
    ids = next(retention.batches_without(Q(pk=""), found))
    if erases and not as_customer and recipients.end_periods_of_others(ids, person.digest):
        return Next.WAIT
    own, shared = _own_and_shared(ids, person, as_customer=as_customer)
    deliveries = Delivery.objects.filter(message__in=own)
    if transitions.call_off_for_erasure(deliveries.exclude(called_off=CalledOff.ERASED)[:DELIVERIES]) == DELIVERIES:
        return Next.BATCH
    if erases:
        if deliveries.filter(completed_at=None).exists():
            return Next.WAIT
        messages.erase_whole(own)
        messages.erase_shared(shared, person.digest)
        _remove_from_failures(own + shared)
        _count(erasure.job, len(ids))
    return _move_on(erasure, ids, is_last=ids == found and len(found) < MESSAGES)


def _own_and_shared(ids: list[str], person: Person, *, as_customer: bool) -> tuple[list[str], list[str]]:
    """Locks these and the summaries that quote them. The shared ones are still owed to other people."""
    summaries = messages.summaries_quoting(ids)
    locked = messages.lock([*ids, *summaries])
    shared = {pk for pk, is_addressed in summaries.items() if not is_addressed}
    if not as_customer:
        shared |= messages.naming_others(locked, person.digest)
    return [pk for pk in locked if pk not in shared], [pk for pk in locked if pk in shared]


def _remove_the_rest(erasure: Erasure, person: Person) -> Next:
    """Last, since a send that was in flight may have put the address on the suppression list."""
    recipients.remove_periods(person.digest, person.environments)
    recipients.reduce_to_digests(person.suppressions())
    person.portal_links().delete()
    # They become like the jobs of a deleted user. A fingerprint is a plain hash that the customer's id went into.
    started = Job.objects.filter(person.is_customer, customer_environment__in=person.environments)
    started.update(customer_id="", customer_environment=None, fingerprint="")
    return Next.STAGE


STAGES: list[Callable[[Erasure, Person], Next]] = [
    partial(_through_deliveries, erases=False),
    partial(_through_messages, as_customer=True, erases=False),
    partial(_through_messages, as_customer=False, erases=False),
    partial(_through_messages, as_customer=True, erases=True),
    partial(_through_messages, as_customer=False, erases=True),
    partial(_through_deliveries, erases=True),
    _remove_the_rest,
]


def _next_ids(erasure: Erasure, rows: QuerySet[Any], column: str, size: int) -> list[str]:
    older = rows.filter(**{f"{column}__lt": erasure.position}) if erasure.position else rows
    return list(older.order_by(f"-{column}").values_list(column, flat=True)[:size])


def _move_on(erasure: Erasure, ids: list[str], *, is_last: bool) -> Next:
    if is_last:
        return Next.STAGE
    erasure.position = ids[-1]
    return Next.BATCH


def _count(job: Job, count: int) -> None:
    job.done = min(job.done + count, job.total)


def _remove_from_failures(message_ids: Collection[str]) -> None:
    """A failure copies its session, and after its attempt's reason it may quote a reply, which may echo the payload."""
    events = FailureEvent.objects.filter(delivery__message__in=message_ids)
    events.filter(delivery__session_id="").exclude(session_id="").update(session_id="")
    attempts = Attempt.objects.filter(delivery__in=events.values("delivery"), succeeded=False).order_by()
    for reason in attempts.values_list("reason", flat=True).distinct():
        quoting = events.filter(error__startswith=f"{reason} ", delivery__attempts__reason=reason)
        quoting.update(error=reason, folded_error=reason.casefold(), pattern=pattern_of(reason))
