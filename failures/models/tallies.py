from django.db import models

from capture.core.models import Project
from deliveries.models import Endpoint


class Tally(models.Model):
    """What one endpoint's channels of one kind did in a stretch of time, so that Metrics need not read the history."""

    class Grain(models.TextChoices):
        HOUR = "hour"
        DAY = "day"
        # The sums of the hours or days since `start`, one for each range of the Metrics page.
        LAST_DAY = "24h"
        LAST_WEEK = "7d"
        LAST_MONTH = "30d"

    grain = models.CharField(max_length=4, choices=Grain)
    start = models.DateTimeField()
    endpoint = models.ForeignKey(Endpoint, models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=40)
    # Counts by name: "accepted", "delivered", "failed" and "repaired", and one for each bin of each duration.
    counts = models.JSONField(default=dict)

    class Meta:
        verbose_name_plural = "tallies"
        constraints = [models.UniqueConstraint(fields=["grain", "start", "endpoint", "kind"], name="one_tally_each")]

    def __str__(self) -> str:
        return f"{self.endpoint_id}, {self.grain} from {self.start}"


class DurationTotal(models.Model):
    """All the durations of one series that a project's channels of one kind have ever had, for Prometheus."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    made_by_customer = models.BooleanField(default=False)
    kind = models.CharField(max_length=40)
    series = models.CharField(max_length=1)
    # A count by each bucket's upper bound, and the sum as "milliseconds".
    counts = models.JSONField(default=dict)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "made_by_customer", "kind", "series"], name="one_duration_total_each"
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} durations of project {self.project_id}"


class TallyMark(models.Model):
    """How far one table has been counted."""

    table = models.CharField(max_length=20, primary_key=True)
    counted = models.TextField(default="0")
    # The newest id at an earlier look. Ids do not commit in order, but those below this one have settled by now.
    settled = models.TextField(default="0")
    newest = models.TextField(default="0")
    looked_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"{self.table} up to {self.counted}"
