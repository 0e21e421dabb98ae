import hashlib
import secrets
from datetime import timedelta

from django.db import models
from django.utils import timezone

from capture.core.db.fields import NameField
from capture.core.models.projects import Environment
from capture.core.models.users import User

EXPIRY_NOTICE = timedelta(days=7)


class Scope(models.TextChoices):
    PUBLISH = "publish"
    READ = "read"
    METRICS = "metrics"
    AUDIT = "audit"
    FULL = "full"


class ApiKey(models.Model):
    scope = models.CharField(max_length=20, choices=Scope, default=Scope.FULL)
    name = NameField(help_text="Shown as the publisher of the messages that are sent with this key.")
    user = models.ForeignKey(User, models.CASCADE, related_name="api_keys", help_text="The key has this user's roles.")
    environment = models.ForeignKey(Environment, models.CASCADE, related_name="api_keys")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField(max_length=20, editable=False)
    created_at = models.DateTimeField("created", default=timezone.now, editable=False)
    last_used_at = models.DateTimeField("last used", null=True, editable=False)
    expires_at = models.DateTimeField("expires", null=True, blank=True)
    expiry_alerted_at = models.DateTimeField(null=True, editable=False)
    revoked_at = models.DateTimeField("revoked", null=True, editable=False)

    # Set by `generate`, and never stored.
    token: str

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def digest_of(token: str) -> str:
        return hashlib.sha256(token.encode()).hexdigest()

    def generate(self) -> None:
        prefix = f"cap_{self.environment.name}_"
        self.token = prefix + secrets.token_hex(24)
        self.digest, self.hint = self.digest_of(self.token), f"{prefix}…{self.token[-4:]}"
