from django.db import models
from django.db.models import Q

from capture.core.actors import Actor
from capture.core.db.ids import IdField
from capture.core.models import Environment
from deliveries.models import Delivery, Endpoint, FailureKind
from deliveries.models.deliveries import meant_for
from deliveries.queue.signals import Resolution
from deliveries.transports.outcomes import Cause
from failures.models.jobs import Job

_UNRESOLVED = Q(resolved_at=None)


class FailureEventQuerySet(models.QuerySet["FailureEvent"]):
    def unresolved(self) -> "FailureEventQuerySet":
        return self.filter(_UNRESOLVED)

    def visible_to(self, actor: Actor) -> "FailureEventQuerySet":
        return self.filter(actor.condition(), meant_for(actor, "delivery__"))


class FailureEvent(models.Model):
    """The record that a delivery ended in failure. It copies what the Failed page filters by."""

    # Made from `updated_at`, so the two sort alike.
    id = IdField("fev")
    delivery = models.ForeignKey(Delivery, models.CASCADE, related_name="failure_events")
    environment = models.ForeignKey(Environment, models.PROTECT, related_name="+", db_index=False)
    endpoint = models.ForeignKey(Endpoint, models.PROTECT, related_name="failure_events", db_index=False)
    status = models.CharField(max_length=20, choices=FailureKind)
    event_type = models.TextField()
    session_id = models.TextField(blank=True)
    publisher = models.TextField()
    subscriber = models.TextField()
    error = models.TextField()
    # The error in folded case, because SQLite's LIKE ignores case only in ASCII.
    folded_error = models.TextField()
    category = models.CharField(max_length=20, choices=Cause)
    pattern = models.TextField()
    updated_at = models.DateTimeField("failed")

    resolved_at = models.DateTimeField("resolved", null=True)
    resolution = models.CharField(max_length=20, choices=Resolution, blank=True)
    resolved_by = models.TextField(blank=True)
    note = models.TextField(blank=True)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="events", db_index=False)
    # Jobs that were confirmed with this as a refusal. They leave it alone even if the refusal has lapsed.
    left_out_by = models.ManyToManyField(Job, related_name="left_out")

    objects = FailureEventQuerySet.as_manager()

    # Set by `groups.attach_blocked`.
    blocked: int

    class Meta:
        indexes = [
            models.Index(fields=["id"], condition=_UNRESOLVED, name="failure_backlog"),
            models.Index(fields=["endpoint", "status", "environment"], condition=_UNRESOLVED, name="failure_counts"),
            models.Index(fields=["job", "id"], condition=Q(job__isnull=False), name="failure_by_job"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["delivery"], condition=_UNRESOLVED, name="one_unresolved_per_delivery"),
        ]

    def __str__(self) -> str:
        return f"{self.get_status_display()}: {self.delivery_id}"
