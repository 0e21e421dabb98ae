from datetime import timedelta

from django.db import models
from django.utils import timezone


class HeartbeatQuerySet(models.QuerySet["Heartbeat"]):
    def alive(self) -> "HeartbeatQuerySet":
        return self.filter(beat_at__gt=timezone.now() - Heartbeat.SILENCE)


class Heartbeat(models.Model):
    """One of a cluster's slots for a drain. By these, the pages know whether a worker is running."""

    SILENCE = timedelta(seconds=10)

    cluster = models.TextField()
    slot = models.IntegerField()
    started_at = models.DateTimeField("started")
    beat_at = models.DateTimeField("last beat")

    objects = HeartbeatQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "slot"], name="one_drain_per_place")]

    def __str__(self) -> str:
        return f"{self.cluster}, drain {self.slot + 1}"

    def beat(self) -> None:
        row = Heartbeat(cluster=self.cluster, slot=self.slot, started_at=self.started_at, beat_at=timezone.now())
        Heartbeat.objects.bulk_create(
            [row], update_conflicts=True, unique_fields=["cluster", "slot"], update_fields=["started_at", "beat_at"]
        )


class AttemptCount(models.Model):
    """A part of the count of all attempts ever made, which retention does not lower."""

    made_by_customer = models.BooleanField()
    part = models.SmallIntegerField()
    succeeded = models.BigIntegerField()
    failed = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["made_by_customer", "part"], name="one_count_per_part")]

    def __str__(self) -> str:
        return f"part {self.part} of the count of attempts"
