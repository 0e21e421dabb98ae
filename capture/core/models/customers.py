from django.db import models

from capture.core.db.fields import NameField
from capture.core.models.keys import ApiKey
from capture.core.models.projects import Environment


class PortalLink(models.Model):
    """A customer's access until a time: a URL that starts one session, and a bearer token. Only digests are kept."""

    environment = models.ForeignKey(Environment, models.CASCADE, related_name="+")
    # The key that made it, with which it ends.
    key = models.ForeignKey(ApiKey, models.CASCADE, null=True, blank=True, related_name="+")
    customer_id = NameField()
    read_only = models.BooleanField(default=False)
    url_digest = models.CharField(max_length=64, unique=True)
    token_digest = models.CharField(max_length=64, unique=True)
    # Set when the URL is used.
    session_digest = models.CharField(max_length=64, unique=True, null=True, blank=True)
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        indexes = [models.Index(fields=["customer_id", "environment"], name="portal_link_by_customer")]

    def __str__(self) -> str:
        return f"portal link {self.pk}"


class CustomerUsage(models.Model):
    """A customer's test sends and retries on one day (UTC), for their quotas."""

    environment = models.ForeignKey(Environment, models.CASCADE, related_name="+")
    customer_id = NameField()
    day = models.DateField()
    test_sends = models.IntegerField(default=0)
    retries = models.IntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["customer_id", "environment", "day"], name="one_usage_per_customer_day")
        ]

    def __str__(self) -> str:
        return f"a customer's usage on {self.day}"
