"""Ordering an erasure: what it would reach, and starting it."""

from dataclasses import asdict, dataclass

from django.db import transaction

from capture.core import audit
from capture.core.actors import Actor, Role
from capture.core.db.locks import LockSpace, lock_names
from capture.core.models import Environment, keyed_digest
from deliveries.endpoints.erasing import remove_members
from failures import erasing, jobs
from failures.models import Erasure, Job
from messages_app.people import Person

ACTION = "create_erasure"


@dataclass(frozen=True)
class Extent:
    messages: int
    deliveries: int
    waiting: int
    channels: int
    suppressions: int


def find(actor: Actor, environment: Environment | None, recipient: str = "", customer_id: str = "") -> Person:
    """In one environment, or with None in all."""
    environments = [environment] if environment else list(Environment.objects.order_by("pk"))
    actor.require(Role.OPERATOR, environments, ACTION)
    return Person.named([each.pk for each in environments], recipient, customer_id)


def extent_of(person: Person) -> Extent:
    return Extent(
        messages=person.count_messages(),
        deliveries=person.deliveries().count(),
        waiting=person.deliveries().filter(completed_at=None).count(),
        channels=person.members().count(),
        suppressions=person.suppressions().in_force().count(),
    )


def start(actor: Actor, environment: Environment | None, recipient: str = "", customer_id: str = "") -> Job:
    """While an erasure of the same person is under way, that is the answer."""
    person = find(actor, environment, recipient, customer_id)
    total, fingerprint = person.count_messages() + person.deliveries().count(), keyed_digest(repr(person))
    with transaction.atomic():
        lock_names(LockSpace.IDEMPOTENCY, [fingerprint])
        if earlier := Job.objects.filter(fingerprint=fingerprint).first():
            return earlier
        job = Job.objects.create(creator=actor.user, action=Job.Action.ERASE, fingerprint=fingerprint, total=total)
        Erasure.objects.create(job=job, environment=environment, person=asdict(person))
        channels = remove_members(person.members())
        note = f"{'a recipient' if recipient else 'a customer'}, in {environment or 'every environment'}"
        audit.record(actor, ACTION, job, *channels, note=note)
    jobs.begin(job, steps=len(erasing.STAGES))
    return job
