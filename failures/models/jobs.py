from collections import Counter
from collections.abc import Mapping
from typing import Any

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.urls import reverse
from django.utils import timezone

from capture.core.actors import Actor, Customer, Role
from capture.core.db.encryption import EncryptedField
from capture.core.db.ids import IdField
from capture.core.models import Environment, User
from deliveries.models import Endpoint

NOTE_LENGTH = 1000
# In deliveries a second.
MIN_RATE, MAX_RATE = 0.001, 100_000
# In `Job.refused`, for what its creator has lost the role for.
FORBIDDEN = "forbidden"
# The prefix, in `Job.refused`, for deliveries that the job queued but that were cancelled before their first try.
LAPSED = "lapsed:"


class JobQuerySet(models.QuerySet["Job"]):
    def visible_to(self, actor: Actor) -> "JobQuerySet":
        """Those whose endpoints the user can all read. One that matched nothing is its creator's alone.

        A customer sees only those that they started.
        """
        covered = Endpoint.objects.filter(jobs=OuterRef("pk"))
        if actor.customer:
            jobs = self.filter(customer_environment=actor.customer.environment_id, customer_id=actor.customer.id)
        else:
            jobs = self if actor.is_operator else self.filter(Q(creator=actor.user) | Exists(covered))
        jobs = jobs.filter(Q(erasure=None) | actor.reach("erasure__environment")) if actor.key else jobs
        return jobs.exclude(Exists(covered.beyond(actor, Role.READER)))

    def repairs(self) -> "JobQuerySet":
        return self.exclude(action=Job.Action.ERASE)

    def unfinished(self) -> "JobQuerySet":
        return self.filter(finished_at=None)


class Job(models.Model):
    """A bulk resubmit or skip, with its filter and its own place in the matches, or else a backfill or an erasure."""

    class Action(models.TextChoices):
        RESUBMIT = "resubmit"
        SKIP = "skip"
        BACKFILL = "backfill"
        ERASE = "erase"

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        CANCELLED = "cancelled"

    id = IdField("job")
    creator = models.ForeignKey(User, models.SET_NULL, null=True, related_name="jobs")
    # In place of the creator, if a customer started it.
    customer_id = models.TextField(blank=True)
    customer_environment = models.ForeignKey(Environment, models.CASCADE, null=True, related_name="+")
    action = models.CharField(max_length=10, choices=Action)
    query = models.TextField()
    # Where the matches were. The job keeps to these, whatever its creator's roles become.
    endpoints = models.ManyToManyField(Endpoint, related_name="jobs")
    is_trial = models.BooleanField(default=False)
    note = models.TextField(blank=True)
    rate_per_second = models.FloatField(null=True)
    # Two requests with one fingerprint are one click made twice.
    fingerprint = models.CharField(max_length=64)

    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    total = models.IntegerField()
    # Skipped, or put back in the queue. Of those, `unsent` have not been tried again yet.
    done = models.IntegerField(default=0)
    unsent = models.IntegerField(default=0)
    refused = models.JSONField(default=dict)
    # Only the task that carries this number may work on the job.
    run = models.IntegerField(default=0)
    last_event_id = models.TextField(blank=True)
    created_at = models.DateTimeField("created", default=timezone.now)
    stepped_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField("finished", null=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["fingerprint"], name="job_by_fingerprint")]

    def __str__(self) -> str:
        if self.is_erasure:
            return "Erasure"
        refused = f" ({self.total - self.accepted:,} refused)" if self.accepted < self.total else ""
        return f"{self.get_action_display()} of {self.accepted:,}{refused}"

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])

    @staticmethod
    def started_by(actor: Actor) -> dict[str, Any]:
        """A new job's fields, from which `actor` is made again."""
        if actor.customer:
            return {"customer_id": actor.customer.id, "customer_environment_id": actor.customer.environment_id}
        return {"creator": actor.user}

    def count_refused(self, counts: Mapping[str, int]) -> None:
        self.refused = Counter(self.refused) + Counter(counts)

    @property
    def actor(self) -> Actor:
        """Whoever started it, with the access that they have now."""
        if self.customer_environment_id:
            return Actor(customer=Customer(self.customer_environment_id, self.customer_id))
        return Actor(self.creator)

    @property
    def is_erasure(self) -> bool:
        return self.action == self.Action.ERASE

    @property
    def is_backfill(self) -> bool:
        return self.action == self.Action.BACKFILL

    @property
    def handled(self) -> int:
        handled: int = self.done + sum(self.refused.values())
        return handled

    @property
    def accepted(self) -> int:
        """All but the refused, as the button that started it counted them."""
        refused: int = sum(count for code, count in self.refused.items() if not code.startswith(LAPSED))
        return self.total - refused

    @property
    def progress(self) -> int:
        """How many of the accepted are behind it."""
        return self.accepted - (self.total - self.handled) - self.unsent

    @property
    def carried_out(self) -> int:
        return self.done - self.unsent


class Backfill(models.Model):
    """Which messages a job sends to an endpoint that never had them, and how far it has got."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="backfill")
    endpoint = models.ForeignKey(Endpoint, models.PROTECT, related_name="+")
    since = models.DateTimeField()
    until = models.DateTimeField()
    position = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.job_id


class Erasure(models.Model):
    """Whom a job erases, and how far it has got."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="erasure")
    # Empty for all of them.
    environment = models.ForeignKey(Environment, models.CASCADE, null=True, related_name="+")
    # Emptied when the job ends.
    person = EncryptedField(default=dict)
    stage = models.SmallIntegerField(default=0)
    position = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.job_id
