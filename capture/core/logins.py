"""Starting a session without a password, and ending every session on time."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from capture.core import audit
from capture.core.actors import Actor, Role
from capture.core.models import User
from capture.core.origins import public_link


def log_in(request: HttpRequest, user: User) -> None:
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")


def fix_end_of_session(request: HttpRequest, **signal: Any) -> None:
    """Django would count the session's age from the last time that anything was stored in it."""
    request.session.set_expiry(timezone.now() + timedelta(seconds=settings.SESSION_COOKIE_AGE))


class _LinkTokens(PasswordResetTokenGenerator):
    key_salt = "capture.login_link"

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        """Any login uses the token up. Django's own would miss one in the same second as the last."""
        return f"{user.pk}:{user.password}:{user.last_login}:{timestamp}"


def make_link(actor: Actor, user: User) -> str:
    actor.require(Role.OPERATOR, user, "create_login_link")
    audit.record(actor, "create_login_link", user)
    return public_link(reverse("login-link", query={"user": user.username, "token": _LinkTokens().make_token(user)}))


def user_of_link(username: str, token: str) -> User | None:
    user = User.objects.filter(username=username).first()
    return user if user and user.may_log_in and _LinkTokens().check_token(user, token) else None
