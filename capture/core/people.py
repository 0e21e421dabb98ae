"""Writes to users and their keys."""

from datetime import datetime

from axes.utils import reset
from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.utils import timezone

from capture.core import audit
from capture.core.actors import Actor, Role
from capture.core.models import ApiKey, Identity, Scope, User
from capture.core.writing import Changes, Edit


@transaction.atomic
def save_user(actor: Actor, user: User, changes: Changes) -> User:
    """Being an operator and being in a group grant roles too, so the audit log has them as such."""
    edit, values = Edit(actor, Role.OPERATOR, user), dict(changes)
    user, groups, was_operator = edit.obj, values.pop("groups", None), edit.obj.is_superuser and not edit.is_new
    edit.set({"is_superuser": values.pop("is_superuser", user.is_superuser)}, audited=False)
    is_renamed = values.get("username", user.username) != user.username
    edit.set(values)
    if is_renamed and User.objects.filter(username__iexact=user.username).exclude(pk=user.pk).exists():
        edit.refuse("username", "A user with that username already exists.", "unique")
    if user.is_service_account and user.has_usable_password():
        edit.set({"password": make_password(None)}, audited=False)
    edit.save()
    if user.is_service_account:
        Identity.objects.filter(user=user).delete()
    if user.is_superuser != was_operator:
        roles = audit.change(*("operator" if held else None for held in (was_operator, user.is_superuser)))
        audit.record(actor, "grant_role" if user.is_superuser else "revoke_role", user, changes={"role": roles})
    if groups is not None:
        before = set(user.groups.all())
        user.groups.set(groups)
        for group in before ^ set(groups):
            audit.record(actor, "leave_group" if group in before else "join_group", user, group)
    return user


def note_new_password(actor: Actor, user: User) -> None:
    """Django's own forms check and save it."""
    audit.record(actor, "change_user", user, changes={"password": audit.SECRET})


def unlock_user(actor: Actor, user: User) -> None:
    actor.require(Role.OPERATOR, user, "unlock_user")
    if reset(username=user.username):
        audit.record(actor, "unlock_user", user)


@transaction.atomic
def save_key(actor: Actor, key: ApiKey, changes: Changes) -> ApiKey:
    """A new one comes back with its `token`."""
    edit = Edit(actor, Role.OPERATOR, key)
    edit.set(changes, fixed=("scope", "user", "environment"))
    if "expires_at" in changes:
        edit.set({"expiry_alerted_at": None}, audited=False)
    if edit.is_new:
        key.generate()
        if not key.user.is_active:
            edit.refuse("user", f"The user {key.user} is not active, so the key would not work.")
    return edit.save()


def uses_sign_on(user: User) -> bool:
    return bool(settings.CAPTURE_OIDC_ISSUER) and Identity.objects.filter(user=user.pk).exists()


def is_overdue_to_log_in(user: User, now: datetime) -> bool:
    """Whether a single sign-on user's keys have lapsed. Only a login shows that the provider still knows them."""
    is_overdue = user.last_login and (now - user.last_login).days >= settings.CAPTURE_OIDC_KEY_DAYS
    return bool(is_overdue) and uses_sign_on(user)


def warning_about(key: ApiKey) -> str:
    actor, user = Actor(key.user, key), f"The user {key.user}"
    if key.scope in (Scope.METRICS, Scope.AUDIT) and not actor.is_operator:
        return f"{user} is not an operator, so this key can do nothing until they become one."
    if key.scope == Scope.PUBLISH and actor.role_on(key.environment) < Role.DEVELOPER:
        return f"{user} is not a Developer in {key.environment}, so this key cannot publish until they become one."
    if not actor.environments().exists():
        return f"{user} has no role in {key.environment}, so this key can do nothing until they get one."
    warnings = []
    if key.scope == Scope.FULL and actor.is_operator:
        warnings.append(
            f"{user} is an operator, so this key also reads the audit log and the metrics of every project."
            " Do not give it to an application."
        )
    if uses_sign_on(key.user):
        days = settings.CAPTURE_OIDC_KEY_DAYS
        warnings.append(
            f"This key stops working if {key.user} does not log in for {days} days. Give programs a service account."
        )
    return " ".join(warnings)


@transaction.atomic
def revoke_key(actor: Actor, key: ApiKey) -> None:
    edit = Edit(actor, Role.OPERATOR, key, "revoke_api_key")
    if not edit.obj.revoked_at:
        edit.set({"revoked_at": timezone.now()}, audited=False)
        audit.record(actor, edit.action, edit.save(), key.user)
