"""Keeping users in step with what the single sign-on provider says about them."""

import itertools
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction

from capture.core import audit, people
from capture.core.actors import Actor, Role
from capture.core.db.locks import LockSpace, lock_names
from capture.core.exceptions import Denied
from capture.core.models import Identity, User

# The claim for each field of a user.
PROFILE_CLAIMS = {"email": "email", "first_name": "given_name", "last_name": "family_name"}
# Leaves room for the suffix that makes a name unique, such as -2.
USERNAME_LENGTH = 140


@dataclass(frozen=True)
class Person:
    subject: str
    wanted_username: str
    profile: dict[str, str]
    groups: frozenset[str]

    @classmethod
    def from_claims(cls, claims: Mapping[str, Any]) -> "Person":
        """Providers leave the groups out for someone who has none, and some send a single one as a string."""
        groups = groups_in(claims)
        names = [name for name in (groups if isinstance(groups, list) else [groups]) if isinstance(name, str)]
        wanted = next(filter(None, (_text(claims.get(name)) for name in ("preferred_username", "email", "name"))), "")
        return cls(str(claims["sub"]), wanted, _profile(claims), frozenset(map(_group_name, names)))

    def is_in(self, group: str) -> bool:
        return _group_name(group) in self.groups


def groups_in(claims: Mapping[str, Any]) -> Any:
    """Dots lead into nested claims, unless a claim has that whole name, as those named by a URL do."""
    name, found = settings.CAPTURE_OIDC_GROUPS_CLAIM, cast(Any, claims)
    for part in [name] if name in claims else name.split("."):
        found = found.get(part) if isinstance(found, Mapping) else None
    return found


def _group_name(name: str) -> str:
    """Keycloak sends paths. Only the whole path counts, since /sales/admins is not /admins."""
    return re.sub(r"[\0\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", name).removeprefix("/")


def _text(claim: object) -> str:
    return "".join(filter(str.isprintable, " ".join(claim.split()))) if isinstance(claim, str) else ""


def _profile(claims: Mapping[str, Any]) -> dict[str, str]:
    """A name or an address that does not fit is no reason to keep someone out."""
    profile = {}
    for name, claim in PROFILE_CLAIMS.items():
        if value := _text(claims.get(claim)):
            with suppress(ValidationError):
                profile[name] = User._meta.get_field(name).clean(value, None)  # type: ignore[union-attr]
    return profile


@transaction.atomic
def admit(actor: Actor, person: Person) -> User:
    """Returns the person's user, updated from their claims. Their first login creates it."""
    # Two first logins could otherwise make two users of one person, or choose one name for two.
    lock_names(LockSpace.SIGN_ON, [""])
    known_as = {"issuer": settings.CAPTURE_OIDC_ISSUER, "subject": person.subject}
    identity = Identity.objects.filter(**known_as).first()
    if identity is None:
        new = User(username=_free_username(person.wanted_username), password=make_password(None))
        identity = Identity(user=people.save_user(actor, new, person.profile), **known_as)
        audit.record(actor, "link_identity", identity.user, note=str(identity))
    if not identity.user.may_log_in:
        raise Denied("Your account in Capture is closed. An operator can open it again.", [identity.user], "log_in")
    identity.claimed_groups = sorted(person.groups)
    identity.save()
    return _bring_in_step(actor, identity.user, person)


def _free_username(wanted: str) -> str:
    stem = re.sub(r"[^\w.@+-]+", "-", User.normalize_username(wanted))[:USERNAME_LENGTH].strip(".-") or "user"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not User.objects.filter(username__iexact=name).exists())


def _bring_in_step(actor: Actor, user: User, person: Person) -> User:
    changes: dict[str, Any] = dict(person.profile)
    if settings.CAPTURE_OIDC_GROUPS_CLAIM:
        changes["groups"] = [group for group in Group.objects.all() if person.is_in(group.name)]
    if settings.CAPTURE_OIDC_OPERATOR_GROUP:
        changes["is_superuser"] = person.is_in(settings.CAPTURE_OIDC_OPERATOR_GROUP)
    developed = _develops(user)
    user = people.save_user(actor, user, changes)
    # Developers work in the admin. Anyone else keeps the access that an operator chose for them.
    develops = _develops(user)
    return people.save_user(actor, user, {"is_staff": develops}) if develops or developed else user


def _develops(user: User) -> bool:
    return Actor(user).highest_role >= Role.DEVELOPER


def follows_provider(user: User) -> bool:
    """Whether each login sets their groups."""
    identity = Identity.objects.filter(user=user, issuer=settings.CAPTURE_OIDC_ISSUER)
    return bool(settings.CAPTURE_OIDC_GROUPS_CLAIM) and identity.exists()


@transaction.atomic
def move_identity(actor: Actor, newcomer: User, user: User) -> None:
    """Whoever logged in as `newcomer` is `user` from now on. The password goes, since it would bypass the provider."""
    actor.require(Role.OPERATOR, user, "link_identity")
    lock_names(LockSpace.SIGN_ON, [""])
    identity = Identity.objects.filter(user=newcomer).first()
    if identity is None:
        raise ValidationError(f"{newcomer} was not made by single sign-on. Name the old user first, then the new one.")
    if user == newcomer:
        raise ValidationError(f"{user} already logs in by single sign-on.")
    if not user.may_log_in:
        raise ValidationError(f"{user} is deactivated or a service account, and cannot log in.")
    Identity.objects.filter(user=user).delete()
    identity.user = user
    identity.save()
    audit.record(actor, "link_identity", user, newcomer, note=str(identity))
    people.save_user(actor, user, {"password": make_password(None)})
    User.objects.filter(pk=user.pk).update(last_login=newcomer.last_login)  # Which keeps their keys working.
    people.save_user(actor, newcomer, {"is_active": False})
