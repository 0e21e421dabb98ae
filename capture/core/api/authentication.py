from datetime import timedelta
from typing import TypeVar

from django.contrib.auth.models import AnonymousUser
from django.db import connection
from django.db.models import Model
from django.utils import timezone
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from capture.core import customers
from capture.core.actors import act_as, authenticate
from capture.core.db.connecting import run_prepared
from capture.core.models import ApiKey, Environment, User
from capture.core.origins import client_ip

M = TypeVar("M", bound=Model)
LAST_USE_PRECISION = timedelta(minutes=1)
# Every request runs this, and through the ORM it took a quarter of a publish's time.
_USABLE_KEY = """
    SELECT k.id, k.name, k.scope, k.user_id, k.environment_id, u.is_superuser, u.username, k.last_used_at > %s,
        k.expires_at <= %s
    FROM capture_apikey k JOIN capture_user u ON u.id = k.user_id
    WHERE k.digest = %s AND k.revoked_at IS NULL AND u.is_active
"""


def _partly_loaded(model: type[M], **values: object) -> M:
    names = [field.attname for field in model._meta.concrete_fields if field.attname in values]
    return model.from_db(connection.alias, names, [values[name] for name in names])


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User | AnonymousUser, None] | None:
        scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
        if not scheme:
            return None
        if scheme.lower() != "bearer":
            raise AuthenticationFailed("Send the key as `Authorization: Bearer KEY`.")
        if token.strip().startswith(customers.TOKEN_PREFIX):
            return self._as_customer(request, token.strip())
        now = timezone.now()
        times = map(connection.ops.adapt_datetimefield_value, (now - LAST_USE_PRECISION, now))
        found = run_prepared(_USABLE_KEY, [*times, ApiKey.digest_of(token.strip())])
        if not found:
            raise AuthenticationFailed("This API key is unknown or revoked, or its user is inactive.")
        [(pk, name, scope, user_id, environment_id, is_superuser, username, was_used_lately, has_expired)] = found
        if has_expired:
            ended = ApiKey.objects.get(pk=pk).expires_at
            raise AuthenticationFailed(f"This API key expired on {ended:%Y-%m-%d at %H:%M} UTC.", "key_expired")
        if not was_used_lately:
            ApiKey.objects.filter(pk=pk).update(last_used_at=now)
        # Any other field is loaded when it is first read.
        key = _partly_loaded(ApiKey, id=pk, name=name, scope=scope, user_id=user_id, environment_id=environment_id)
        key.user = _partly_loaded(User, id=user_id, is_superuser=bool(is_superuser), username=username, is_active=True)
        key.environment = _partly_loaded(Environment, id=environment_id)
        authenticate(request, key.user, key)
        return key.user, None

    def _as_customer(self, request: Request, token: str) -> tuple[AnonymousUser, None]:
        if not (actor := customers.actor_for_token(token, client_ip(request))):
            raise AuthenticationFailed("This customer's token is unknown or has ended. Get a new one.")
        act_as(request, actor)
        return AnonymousUser(), None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"
