import secrets

from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.db import models


class User(AbstractUser):
    """A superuser is an operator. Everyone else has only the roles granted to them or to their groups."""

    is_service_account = models.BooleanField("service account", default=False)

    def check_password(self, raw_password: str | None) -> bool:
        return super().check_password(raw_password) and not self.is_service_account

    @property
    def may_log_in(self) -> bool:
        return self.is_active and not self.is_service_account

    @property
    def logs_in_by_password(self) -> bool:
        return settings.CAPTURE_PASSWORD_LOGIN and self.has_usable_password()

    def _get_session_auth_hash(self, secret: str | None = None) -> str:
        """A session ends when this changes: at once for a service account, and for all when the login settings do."""
        if self.is_service_account:
            return secrets.token_hex()
        usual = super()._get_session_auth_hash(secret)  # type: ignore[misc]
        return f"{usual}:{settings.SESSION_COOKIE_AGE}:{settings.CAPTURE_PASSWORD_LOGIN}"
