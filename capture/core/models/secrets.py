import hashlib
from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

from capture.core.db.encryption import EncryptedField
from capture.core.exceptions import Conflict

OVERLAP = timedelta(hours=24)
MOST_REPLACED = 5
MOST_REMEMBERED = 20


class HasSecret(models.Model):
    """A secret that another party holds too, so that each one that is replaced has to go on working for a while."""

    secret = EncryptedField(default=str, editable=False)
    # Newest first, each with the time at which it ends. One that has ended becomes a digest, with None for the time.
    replaced_secrets = EncryptedField(default=list, editable=False)

    class Meta:
        abstract = True

    @property
    def old_secrets(self) -> list[tuple[str, datetime]]:
        """The replaced secrets that still work, each with its end."""
        dated = [(secret, datetime.fromisoformat(until)) for secret, until in self.replaced_secrets if until]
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
        return {"secret": secret, "replaced_secrets": self._keeping(old)}

    def without_old_secrets(self, secret: str) -> dict[str, object]:
        """The changes that make this the only secret that works."""
        return {"secret": secret, "replaced_secrets": self._keeping([], *{self.secret} - {secret, ""})}

    def refuse_replaced(self, secret: str) -> None:
        """For a script, which may still list a secret that someone has replaced because it leaked."""
        if secret != self.secret and _digest(secret) in self._replaced_digests():
            cause = (
                "This secret has been replaced, and may have leaked. Put the current secret or a new one in the script."
            )
            raise Conflict(f"{cause} To go back to it on purpose, give it to rotate-secret.", "secret_replaced")

    def _replaced_digests(self) -> list[str]:
        return [_digest(each) if until else each for each, until in self.replaced_secrets]

    def _keeping(self, working: list[tuple[str, datetime]], *ending: str) -> list[object]:
        """A value for `replaced_secrets` in which all but the `working` ones have ended."""
        kept = {_digest(each) for each, _ in working}
        ended = [each for each in dict.fromkeys([*map(_digest, ending), *self._replaced_digests()]) if each not in kept]
        return [
            *([each, until.isoformat()] for each, until in working),
            *([each, None] for each in ended[:MOST_REMEMBERED]),
        ]


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
