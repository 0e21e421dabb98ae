"""What has been announced. Each row is written with its alert, so of two hosts only one publishes it."""

from django.db import models
from django.utils import timezone

from capture.core.models import Project
from deliveries.models import Channel, Connection


class FailingEpisode(models.Model):
    """Exists from the alert that a channel is failing until it has a success."""

    channel = models.OneToOneField(Channel, models.CASCADE, primary_key=True, related_name="failing_episode")
    # When its endpoint began to fail, which the episodes of that endpoint's channels have in common.
    since = models.DateTimeField()
    # The last failure that the alert knew of, so that a success while the alert was being made ends it too.
    announced_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.channel.endpoint_id} since {self.since.isoformat()}"


class MailboxEpisode(models.Model):
    """Exists from the alert that a connection's mailbox for bounces cannot be read until it is read again."""

    connection = models.OneToOneField(Connection, models.CASCADE, primary_key=True, related_name="mailbox_episode")
    since = models.DateTimeField()

    def __str__(self) -> str:
        return f"mailbox of {self.connection_id} since {self.since.isoformat()}"


class QuotaEpisode(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    month = models.DateField()
    limit = models.PositiveBigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "month", "limit"], name="one_alert_per_limit")]

    def __str__(self) -> str:
        return f"near {self.limit} messages in {self.month:%B %Y}"
