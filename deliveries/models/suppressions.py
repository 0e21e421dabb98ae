from django.db import models
from django.db.models import OuterRef, Q
from django.utils import timezone

from capture.core.actors import Actor, Role
from capture.core.db.ids import IdField
from capture.core.models import Environment
from deliveries.transports.outcomes import SuppressionCause

OPTED_OUT = "Its recipient has unsubscribed from this channel."
# What a delivery is cancelled with, by the cause of an entry for all channels.
REASONS = {cause: f"Its recipient is on the suppression list. {cause.label}." for cause in SuppressionCause}


class SuppressionQuerySet(models.QuerySet["Suppression"]):
    def in_force(self) -> "SuppressionQuerySet":
        """A deleted channel's entries stop nothing. They are kept only to be copied to its successors."""
        return self.filter(channel__deleted_at=None)

    def visible_to(self, actor: Actor) -> "SuppressionQuerySet":
        return self.in_force().filter(actor.condition(Role.DEVELOPER, endpoint=None))

    def stopping(self, *, environment: str = "environment", digest: str = "recipient_digest") -> "SuppressionQuerySet":
        """A subquery for a delivery or a member, given the paths from it. The entry for all channels comes first."""
        return self.filter(
            Q(channel=None) | Q(channel=OuterRef("channel")),
            environment=OuterRef(environment),
            recipient_digest=OuterRef(digest),
        ).order_by(models.F("channel").asc(nulls_first=True))


class Suppression(models.Model):
    """An address that gets nothing from its environment, or with a channel, from that one. Only its digest counts."""

    id = IdField("sup")
    environment = models.ForeignKey(Environment, models.CASCADE, related_name="suppressions", db_index=False)
    channel = models.ForeignKey(
        "deliveries.Channel", models.CASCADE, null=True, related_name="opt_outs", db_index=False
    )
    # Masked. Empty once the person is erased, or if they opted out after retention had taken their deliveries.
    recipient = models.TextField(blank=True)
    recipient_digest = models.CharField(max_length=32)
    cause = models.CharField(max_length=20, choices=SuppressionCause)
    created_by = models.CharField(max_length=150, blank=True)
    created_at = models.DateTimeField("created", default=timezone.now)

    objects = SuppressionQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["recipient_digest", "environment"], name="suppression_by_digest"),
            models.Index(fields=["environment", "id"], name="suppression_by_environment"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["environment", "recipient_digest"], condition=Q(channel=None), name="suppressed_once"
            ),
            models.UniqueConstraint(fields=["channel", "recipient_digest"], name="opted_out_once"),
        ]

    def __str__(self) -> str:
        return self.recipient or "an address that is no longer stored"

    @property
    def reason(self) -> str:
        return OPTED_OUT if self.channel_id else REASONS[SuppressionCause(self.cause)]

    @property
    def is_their_wish(self) -> bool:
        return self.cause in (SuppressionCause.UNSUBSCRIBED, SuppressionCause.COMPLAINT)
