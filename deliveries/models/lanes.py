"""What all workers know about how fast they may send."""

from datetime import datetime
from typing import Any

from django.db import models
from django.db.models.functions import Coalesce
from django.utils import timezone


class Hopeless(models.TextChoices):
    """Why a customer's endpoint is disabled."""

    GONE = "gone"
    FAILING = "failing"


class Lane(models.Model):
    """One channel's concurrency, back-off and health."""

    FIRST_WINDOW = 4
    SUCCEEDED = models.Q(last_success_at__gte=Coalesce("reset_at", "last_success_at"))

    channel = models.OneToOneField("Channel", models.CASCADE, primary_key=True, related_name="lane")
    # How many sends at once the channel is allowed now. It grows with each answer.
    window = models.IntegerField(default=FIRST_WINDOW)
    slowed_until = models.DateTimeField(null=True)
    # Soon after a slow-down, the answers since the window last grew.
    cautious_answers = models.IntegerField(default=0)
    # To within a second.
    last_success_at = models.DateTimeField(null=True)
    last_failure_at = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    # The latest reason, while it is failing.
    cause = models.TextField(blank=True)
    # After a report that the account's messages are accepted but not delivered. Until then, acceptance is no success.
    doubted_until = models.DateTimeField(null=True)
    # Attempts that began before this went to another place, and say nothing of the present one.
    reset_at = models.DateTimeField(null=True)
    # For an endpoint that a customer made: how long it has been tried without success, and why to disable it.
    seconds_in_vain = models.FloatField(db_default=0, default=0)
    hopeless = models.CharField(max_length=10, choices=Hopeless, blank=True, db_default="", default="")

    class Meta:
        indexes = [models.Index(fields=["channel"], condition=~models.Q(hopeless=""), name="lane_hopeless")]

    def __str__(self) -> str:
        return f"lane of {self.channel_id}"

    @property
    def has_succeeded(self) -> bool:
        """At the place where the channel leads now. `SUCCEEDED` is the same as a condition."""
        return bool(self.last_success_at and self.last_success_at >= (self.reset_at or self.last_success_at))

    @classmethod
    def reset(cls, channels: models.QuerySet[Any], *, cause: str = "") -> None:
        """For channels that now lead elsewhere. With a cause, they are marked as failing."""
        now = timezone.now()
        # In the order in which workers lock them.
        locked = cls.objects.filter(channel__in=channels).select_for_update(no_key=True).order_by("pk")
        cls.objects.filter(pk__in=list(locked.values_list("pk", flat=True))).update(
            window=cls.FIRST_WINDOW,
            slowed_until=None,
            failing_since=now if cause else None,
            cause=cause,
            doubted_until=None,
            reset_at=now,
            seconds_in_vain=0,
            hopeless="",
        )


class Allowance(models.Model):
    """What channels share: an endpoint's rate, or a connection's rate, back-off and health."""

    # The id of what has the limit.
    id = models.TextField(primary_key=True)
    # The time up to which the rate has been spent.
    paced_until = models.DateTimeField(null=True)
    slowed_until = models.DateTimeField(null=True)
    # While a connection is refused, it gets one send at a time.
    refused_since = models.DateTimeField(null=True)
    # Empty once its settings have changed, until those are refused too.
    refusal = models.TextField(blank=True)
    # A refused login is not tried again before this, since servers lock accounts that keep trying.
    next_login_at = models.DateTimeField(null=True)
    # What needs attention although the connection works.
    advice = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"allowance of {self.pk}"

    @classmethod
    def allow_login(cls, connection_ids: Any) -> None:
        """Lets the next send log in again. Someone who retries by hand should not get a remembered refusal."""
        cls.objects.filter(pk__in=connection_ids, next_login_at__isnull=False).update(next_login_at=None)

    def standing_refusal(self, now: datetime) -> str:
        return self.refusal if self.next_login_at and self.next_login_at > now else ""


class Pace(models.Model):
    """How fast the deliveries that one bulk action set going may be sent, across all endpoints and workers."""

    # The id of the job.
    id = models.TextField(primary_key=True)
    # Without one, only the endpoints' own limits apply.
    rate_per_second = models.FloatField(null=True)
    # The time up to which the rate has been spent.
    paced_until = models.DateTimeField(null=True)
    # Nothing is sent while a cancelled job takes its deliveries back.
    is_held = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"pace of {self.pk}"
