import secrets

from django.contrib.auth.models import AbstractUser
from django.db import models


class User(AbstractUser):
    """A superuser is an operator. Everyone else has only the roles granted to them or to their groups."""

    is_service_account = models.BooleanField("service account", default=False)

    def check_password(self, raw_password: str | None) -> bool:
        return super().check_password(raw_password) and not self.is_service_account

    def get_session_auth_hash(self) -> str:
        """Django compares this on every request, so no way of logging in gives a service account a session."""
        return secrets.token_hex() if self.is_service_account else super().get_session_auth_hash()
