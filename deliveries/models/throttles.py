"""What throttles remember. `deliveries.queue.throttling` says how it is used."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from capture.core.db.ids import IdField
from deliveries.models.deliveries import Delivery
from deliveries.models.destinations import Channel


class Period(models.Model):
    """For one recipient and key. It is deleted in the transaction that queues its summary."""

    id = IdField("per")
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="periods", db_index=False)
    recipient_digest = models.CharField(max_length=32, blank=True)
    key = models.TextField(blank=True)
    started_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)

    class Meta:
        indexes = [models.Index(fields=["channel", "recipient_digest", "key"], name="period_by_key")]

    def __str__(self) -> str:
        return self.id


class RulingQuerySet(models.QuerySet["Ruling"]):
    def held_in(self, period_id: str) -> "RulingQuerySet":
        # Django writes `is_held=True` as the bare column, which SQLite does not look up in an index.
        return self.filter(period=period_id, is_held__in=[True])


class Ruling(models.Model):
    """That a throttle let a delivery through, or held it back. No delivery is ruled on twice."""

    delivery = models.OneToOneField(Delivery, models.CASCADE, primary_key=True, related_name="ruling")
    # Empty if it was not counted. A summary has the period that it sums up, and this ties it to what was held back.
    period = models.ForeignKey(
        Period, models.DO_NOTHING, null=True, related_name="rulings", db_index=False, db_constraint=False
    )
    is_held = models.BooleanField(default=False)
    subject = models.TextField(blank=True)
    # An incident, while this is its newest notification: a firing, held back from someone who was told it was over.
    reopens = models.CharField(max_length=32, blank=True)

    objects = RulingQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["period", "is_held", "delivery"], name="ruling_by_period"),
            models.Index(fields=["reopens"], condition=~Q(reopens=""), name="ruling_reopening"),
        ]

    def __str__(self) -> str:
        return f"ruling on {self.delivery_id}"


class Mention(models.Model):
    """What a throttle let one recipient hear of an incident, or is holding back. It may outlast its message."""

    # A digest of the channel, the recipient and the alert's group.
    incident = models.CharField(max_length=32)
    is_resolved = models.BooleanField()
    # As its ruling has it, so that the last one heard is found without reading a storm.
    is_held = models.BooleanField(default=False)
    delivery = models.ForeignKey(Delivery, models.SET_NULL, null=True, related_name="+")
    at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        indexes = [
            models.Index(fields=["incident", "id"], name="mention_by_incident"),
            models.Index(fields=["incident", "id"], condition=Q(is_held=False), name="mention_let_through"),
        ]

    def __str__(self) -> str:
        return f"mention of {self.incident}"


class OpenSummary(models.Model):
    """A pager's summary of several alerts, until they have all resolved. Its delivery's mentions name them."""

    delivery = models.OneToOneField(Delivery, models.CASCADE, primary_key=True, related_name="+")

    def __str__(self) -> str:
        return f"open summary {self.delivery_id}"
