from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

from capture.core.db.encryption import EncryptedField
from capture.core.exceptions import Conflict

OVERLAP = timedelta(hours=24)
MOST_REPLACED = 5


class HasSecret(models.Model):
    """A secret that another party holds too, so that each one that is replaced has to go on working for a while."""

    secret = EncryptedField(default=str, editable=False)
    # Newest first, each with the time at which it ends.
    replaced_secrets = EncryptedField(default=list, editable=False)

    class Meta:
        abstract = True

    @property
    def old_secrets(self) -> list[tuple[str, datetime]]:
        """The replaced secrets that still work, each with its end."""
        dated = [(secret, datetime.fromisoformat(until)) for secret, until in self.replaced_secrets]
        return [(secret, until) for secret, until in dated if until > timezone.now()]

    @property
    def working_secrets(self) -> list[str]:
        return [self.secret, *(secret for secret, _ in self.old_secrets)]

    @property
    def previous_secret_until(self) -> datetime | None:
        return max((until for _, until in self.old_secrets), default=None)

    def rotated_to(self, secret: str) -> dict[str, object]:
        """The changes that make this the secret and keep the present one working."""
        if secret == self.secret:
            return {}
        old = [(self.secret, timezone.now() + OVERLAP), *(each for each in self.old_secrets if each[0] != secret)]
        if len(old) > MOST_REPLACED:
            cause = f"{MOST_REPLACED} replaced secrets still work, which is the limit. End the old secrets first."
            raise Conflict(cause, "too_many_secrets")
        return {"secret": secret, "replaced_secrets": [[each, until.isoformat()] for each, until in old]}
