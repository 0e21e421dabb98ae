"""The template context for the header and sidebar of every page."""

from functools import cache
from typing import Any

from django.conf import settings
from django.db.models import F
from django.http import HttpRequest

from capture.core.actors import Role, actor_of
from capture.core.models import User
from deliveries.models import Heartbeat
from failures.models import FailureEvent


def shell(request: HttpRequest) -> dict[str, Any]:
    """Functions, so that only a template that shows them runs their queries."""
    return {
        "backlog": cache(lambda: FailureEvent.objects.unresolved().visible_to(actor_of(request)).count()),
        "has_role": lambda: bool(actor_of(request).highest_role),
        "access_contacts": _access_contacts,
        "develops": lambda: actor_of(request).highest_role >= Role.DEVELOPER,
        "no_worker": lambda: request.user.is_authenticated and not Heartbeat.objects.alive().exists(),
    }


def _access_contacts() -> list[str]:
    """Whom to ask for a role: CAPTURE_ACCESS_CONTACT, or else the operators who logged in most recently."""
    if settings.CAPTURE_ACCESS_CONTACT:
        return [settings.CAPTURE_ACCESS_CONTACT]
    operators = User.objects.filter(is_superuser=True, is_active=True, is_service_account=False)
    latest = operators.order_by(F("last_login").desc(nulls_last=True))[:3]
    return [f"{user.get_full_name() or user}" + (f" ({user.email})" if user.email else "") for user in latest]
