from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.contrib.auth.models import AnonymousUser
from django.utils import timezone
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from capture.core import customers, people
from capture.core.actors import act_as, authenticate
from capture.core.db.connecting import run_as_health_check
from capture.core.db.grouping import Grouping
from capture.core.db.prepared import GivenTexts, Prepared, loaded
from capture.core.models import ApiKey, Environment, User
from capture.core.origins import client_ip

LAST_USE_PRECISION = timedelta(minutes=1)
_COLUMNS = {
    ApiKey: {name: name for name in ("id", "name", "scope", "user_id", "environment_id", "last_used_at", "expires_at")},
    User: {
        "id": "user__id",
        **{name: f"user__{name}" for name in ("is_superuser", "is_active", "username", "last_login")},
    },
    # With all that a publish needs of it, which saves that a query.
    Environment: {
        "id": "environment__id",
        "project_id": "environment__project",
        "revision": "environment__revision",
        "monthly_limit": "environment__project__plan__monthly_limit",
    },
}
_USABLE_KEYS = Prepared(
    ApiKey.objects.filter(digest__in=GivenTexts("digests"), revoked_at=None, user__is_active=True).values_list(
        "digest", *(path for columns in _COLUMNS.values() for path in columns.values())
    )
)


def _rows_of(digests: Sequence[str]) -> list[list[Any] | None]:
    rows = _USABLE_KEYS.converted(run_as_health_check(*_USABLE_KEYS.statement(digests=set(digests))))
    found = {digest: values for digest, *values in rows}
    return [found.get(digest) for digest in digests]


_look_ups = Grouping(_rows_of)


def _usable_key(token: str) -> ApiKey:
    if not (row := _look_ups.run(None, ApiKey.digest_of(token))):
        raise AuthenticationFailed("This API key is unknown or revoked, or its user is inactive.")
    values = iter(row)
    key = loaded(ApiKey, zip(_COLUMNS[ApiKey], values, strict=False))
    key.user = loaded(User, zip(_COLUMNS[User], values, strict=False))
    key.environment = loaded(Environment, zip(_COLUMNS[Environment], values, strict=True))
    return key


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User | AnonymousUser, None] | None:
        scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
        if not scheme:
            return None
        if scheme.lower() != "bearer":
            raise AuthenticationFailed("Send the key as `Authorization: Bearer KEY`.")
        if token.strip().startswith(customers.TOKEN_PREFIX):
            return self._as_customer(request, token.strip())
        key, now = _usable_key(token.strip()), timezone.now()
        if key.expires_at and key.expires_at <= now:
            ended = f"{key.expires_at:%Y-%m-%d at %H:%M}"
            raise AuthenticationFailed(f"This API key expired on {ended} UTC.", "key_expired")
        if people.is_overdue_to_log_in(key.user, now):
            cause = f"This API key works again once its user, {key.user}, logs in by single sign-on."
            raise AuthenticationFailed(cause, "login_needed")
        if not key.last_used_at or key.last_used_at <= now - LAST_USE_PRECISION:
            ApiKey.objects.filter(pk=key.pk).update(last_used_at=now)
        authenticate(request, key.user, key)
        return key.user, None

    def _as_customer(self, request: Request, token: str) -> tuple[AnonymousUser, None]:
        if not (actor := customers.actor_for_token(token, client_ip(request))):
            raise AuthenticationFailed("This customer's token is unknown or has ended. Get a new one.")
        act_as(request, actor)
        return AnonymousUser(), None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"
