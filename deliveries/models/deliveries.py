import hashlib
import uuid
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from capture.core.actors import Actor
from capture.core.db.ids import IdField
from capture.core.models import Environment
from deliveries.models.destinations import Channel
from deliveries.models.endpoints import Endpoint
from deliveries.models.lanes import Pace
from deliveries.models.states import (
    MAYBE_UNSENT,
    SUPERSEDABLE,
    UNFINISHED,
    UNSORTED,
    CalledOff,
    FailureKind,
    Priority,
    Screening,
    Status,
)
from deliveries.transports.kinds import FOR_CUSTOMERS
from deliveries.transports.source_kinds import SourceKind


def to_recipients(digests: Collection[str]) -> Q:
    """Repeats the condition of the index on digests, for the reason that `capture.core.db.indexes` gives."""
    return Q(recipient_digest__in=digests) & ~Q(recipient="")


def meant_for(actor: Actor, path: str = "") -> Q:
    """Of the deliveries of a customer's endpoints, those that they may know of. For staff, all.

    An endpoint may once have been another customer's or had other kinds of channel, and staff may filter what it gets.
    A scheduled message is not theirs to know of until it has been tried.
    """
    if not actor.customer:
        return Q()
    own = {
        "message__customer_id": actor.customer.id,
        "channel__kind": FOR_CUSTOMERS.name,
        "screening": Screening.PASSED,
    }
    is_released = Q((f"{path}send_at", None)) | Q((f"{path}attempt_count__gt", 0))
    return Q(is_released, **{path + name: value for name, value in own.items()})


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def visible_to(self, actor: Actor) -> "DeliveryQuerySet":
        return self.filter(actor.condition(), meant_for(actor))

    def for_display(self) -> "DeliveryQuerySet":
        return self.select_related("message", "endpoint", "channel").defer("message__payload")

    def through(self, channel: Channel) -> "DeliveryQuerySet":
        """Names the endpoint too, because that is what the indexes of lists start from."""
        return self.filter(endpoint=channel.endpoint_id, channel=channel)

    def awaiting_retry(self, channels: models.QuerySet[Channel], now: datetime) -> "DeliveryQuerySet":
        return self.filter(channel__in=channels, next_attempt_at__gt=now, attempt_count__gt=0)

    def at_pace(self, pace_id: str) -> "DeliveryQuerySet":
        return self.filter(pace=pace_id, completed_at=None)


class Delivery(models.Model):
    """This table is the queue. Only `deliveries.queue.transitions` writes a status."""

    id = IdField("dlv")
    message = models.ForeignKey("messages_app.Message", models.CASCADE, related_name="deliveries")
    environment = models.ForeignKey(Environment, models.PROTECT, related_name="+", db_index=False)
    endpoint = models.ForeignKey(Endpoint, models.PROTECT, related_name="deliveries", db_index=False)
    channel = models.ForeignKey(Channel, models.PROTECT, related_name="deliveries", db_index=False)
    recipient = models.TextField(blank=True)
    recipient_digest = models.CharField(max_length=32, blank=True)
    # Whether the recipient is an `Addressee` of the message, rather than a `Member` of the channel.
    is_addressed = models.BooleanField(default=False)
    # The size of the message's attachments, if the channel sends them.
    attachment_bytes = models.IntegerField(default=0)

    # Copied from the message, so that the queue and the lists need no join.
    session_id = models.TextField(blank=True)
    source_kind = models.CharField(max_length=20, choices=SourceKind, default=SourceKind.API)
    expires_at = models.DateTimeField(null=True)
    # Only if that time was still in the future when the delivery was made.
    send_at = models.DateTimeField(null=True)
    # A digest of the message's environment and `supersedes_key`.
    supersedes_digest = models.CharField(max_length=32, blank=True)

    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    failure_kind = models.CharField(max_length=20, choices=FailureKind, blank=True)
    reason = models.TextField(blank=True)
    called_off = models.CharField(max_length=10, choices=CalledOff, blank=True)
    screening = models.SmallIntegerField(choices=Screening, default=Screening.PASSED)
    priority = models.SmallIntegerField(choices=Priority, default=Priority.LIVE)
    # A pace is removed once its deliveries have finished, without a visit to each.
    pace = models.ForeignKey(
        Pace, models.DO_NOTHING, null=True, related_name="deliveries", db_index=False, db_constraint=False
    )
    next_attempt_at = models.DateTimeField(null=True)
    leased_until = models.DateTimeField(null=True)
    # The number of the drain that has the lease, or had the last one.
    leased_by = models.IntegerField(null=True)
    # With `leased_by`, it also tells the report of a drain that has lost its lease from the current one.
    attempt_count = models.IntegerField(default=0)
    # How far it is through its retry schedule.
    delays_used = models.IntegerField(default=0)
    # When its receiver first asked to slow down.
    slowed_since = models.DateTimeField(null=True)
    manual_retries = models.IntegerField(default=0)
    retried_at = models.DateTimeField(null=True)
    is_replay = models.BooleanField(default=False)
    was_replayed = models.BooleanField(default=False)
    # Set a while after it is cancelled: whether its message then had a delivery that was not.
    was_outlived = models.BooleanField(null=True, editable=False)

    # What the server or provider knows this delivery as, and what it has said of it since.
    provider_id = models.TextField(blank=True)
    segments = models.IntegerField(null=True)
    confirmed_at = models.DateTimeField(null=True)

    created_at = models.DateTimeField("created", default=timezone.now)
    updated_at = models.DateTimeField("updated", default=timezone.now)
    completed_at = models.DateTimeField("completed", null=True)

    objects = DeliveryQuerySet.as_manager()

    # Set by `waits.attach_waits` and `searching.attach_tags`.
    wait: Any = None
    tag_texts: list[str]
    # Set by a claim.
    payload_bytes = 0
    # Set by a claim: why the connection's login was refused, while it is too soon to try it again.
    standing_refusal = ""
    # Set when it is loaded for an attempt: the reason to cancel it, if its recipient is suppressed.
    suppression = ""

    class Meta:
        verbose_name_plural = "deliveries"
        # Every status change writes to each index that the row falls in, so most of them are partial.
        indexes = [
            models.Index(
                fields=["channel", "priority", "next_attempt_at"],
                condition=Q(next_attempt_at__isnull=False),
                name="delivery_queue",
            ),
            models.Index(
                fields=["channel", "leased_until"], condition=Q(leased_until__isnull=False), name="delivery_leased"
            ),
            models.Index(
                fields=["pace", "channel", "next_attempt_at", "id"],
                condition=Q(pace__isnull=False, completed_at=None),
                name="delivery_paced",
            ),
            models.Index(
                fields=["expires_at"],
                condition=Q(expires_at__isnull=False, completed_at__isnull=True),
                name="delivery_expiring",
            ),
            models.Index(
                fields=["message"], condition=Q(completed_at=None, attempt_count__gt=0), name="delivery_retrying"
            ),
            models.Index(
                fields=["supersedes_digest", "channel", "recipient_digest"],
                condition=SUPERSEDABLE,
                name="delivery_supersedable",
            ),
            models.Index(fields=["message"], condition=Q(status="failed"), name="delivery_failed"),
            models.Index(
                fields=["message"], condition=Q(status__in=["skipped", "cancelled"]), name="delivery_given_up"
            ),
            models.Index(fields=["message"], condition=MAYBE_UNSENT, name="delivery_maybe_unsent"),
            models.Index(fields=["id"], condition=UNSORTED, name="delivery_unsorted"),
            models.Index(fields=["environment", "id"], name="delivery_by_environment"),
            models.Index(fields=["endpoint", "id"], name="delivery_by_endpoint"),
            models.Index(
                fields=["status", "endpoint", "id"], condition=~Q(status="succeeded"), name="delivery_by_status"
            ),
            models.Index(fields=["source_kind", "id"], condition=~Q(source_kind="api"), name="delivery_by_source_kind"),
            models.Index(fields=["recipient", "id"], condition=~Q(recipient=""), name="delivery_by_recipient"),
            models.Index(fields=["recipient_digest", "id"], condition=~Q(recipient=""), name="delivery_by_digest"),
        ]
        constraints = [
            models.CheckConstraint(condition=condition, name=name)
            for name, condition in {
                "due_when_pending": Q(status="pending") ^ Q(next_attempt_at__isnull=True),
                "leased_when_in_flight": Q(status="in_flight") ^ Q(leased_until__isnull=True),
                "kind_when_failed": Q(status="failed") ^ Q(failure_kind=""),
                "completed_when_finished": Q(status__in=[status.value for status in UNFINISHED])
                ^ Q(completed_at__isnull=False),
            }.items()
        ]

    def __str__(self) -> str:
        return self.id

    def get_absolute_url(self) -> str:
        return reverse("delivery", args=[self.pk])

    @property
    def is_test(self) -> bool:
        return self.priority in (Priority.TEST, Priority.PACED_TEST)

    @property
    def line(self) -> uuid.UUID:
        """Names the line that this delivery's session forms at its destination."""
        name = f"{self.channel_id} {self.recipient_digest} {self.session_id}"
        return uuid.UUID(bytes=hashlib.blake2b(name.encode(), digest_size=16).digest())

    @property
    def topic(self) -> tuple[str, str, str]:
        """Its message's `supersedes_key` at its destination."""
        return self.supersedes_digest, self.channel_id, self.recipient_digest

    @property
    def delays(self) -> Sequence[float]:
        self.channel.endpoint = self.endpoint  # Saves a query for each row of a list.
        return self.channel.delays

    @property
    def tries_left(self) -> int:
        """Automatic attempts, by the endpoint's current settings. One that is under way counts."""
        if self.completed_at:
            return 0
        return max(len(self.delays) - self.delays_used, 0) + 1

    @property
    def max_attempts(self) -> int | None:
        """None once it was retried by hand, has outrun its schedule, or its endpoint is gone."""
        allowed = len(self.delays) + 1
        is_open = self.manual_retries or self.endpoint.deleted_at or self.attempt_count + self.tries_left > allowed
        return None if is_open else allowed

    def held_until(self, now: datetime) -> datetime | None:
        return self.send_at if self.send_at and self.send_at > now else None

    def has_expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now


class Attempt(models.Model):
    delivery = models.ForeignKey(Delivery, models.CASCADE, related_name="attempts")
    at = models.DateTimeField()
    succeeded = models.BooleanField()
    status_code = models.IntegerField(null=True)
    reason = models.TextField()
    # Unknown when the worker died during the attempt.
    duration_ms = models.IntegerField(null=True)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.reason


class Turn(models.Model):
    """A delivery's place in its session's line. The first in a line holds the session, and the rest are deferred."""

    ALREADY_DUE = datetime(1970, 1, 1, tzinfo=UTC)

    delivery = models.OneToOneField(Delivery, models.CASCADE, related_name="turn")
    line = models.UUIDField()
    is_first = models.BooleanField()
    # A scheduled delivery's time, which keeps it behind all that are due. Clocks do not order those: their ids do.
    due_at = models.DateTimeField(default=ALREADY_DUE)

    class Meta:
        indexes = [models.Index(fields=["line", "due_at", "id"], name="turn_order")]
        constraints = [models.UniqueConstraint(fields=["line"], condition=Q(is_first=True), name="one_first_per_line")]

    def __str__(self) -> str:
        return f"turn of {self.delivery_id}"
