"""How a project's customers get in, and their daily quotas. They have no accounts, only links."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from capture.core import audit, portals
from capture.core.actors import Actor, Customer, Role
from capture.core.exceptions import LimitReached
from capture.core.models import ApiKey, CustomerUsage, Environment, PortalLink
from capture.core.origins import public_link
from capture.core.validators import validate_name

USUAL_LIFE = timedelta(hours=1)
LONGEST_LIFE = timedelta(days=7)
TOKEN_PREFIX = "cap_customer_"  # noqa: S105

_digest = ApiKey.digest_of


@dataclass(frozen=True)
class NewLink:
    secret: str
    token: str
    expires_at: datetime

    def url(self, request: HttpRequest | None = None) -> str:
        return public_link(f"/portal/enter/{self.secret}", request)


@dataclass(frozen=True)
class NewSession:
    secret: str
    customer: Customer
    expires_at: datetime


@transaction.atomic
def make_link(
    actor: Actor, environment: Environment, customer_id: str, *, life: timedelta = USUAL_LIFE, read_only: bool = False
) -> NewLink:
    actor.require(Role.DEVELOPER, environment, "create_portal_link")
    customer = Customer(environment.pk, _cleaned(customer_id), read_only)
    secret = f"{portals.key_of(environment.project_id)}-{secrets.token_hex(24)}"
    now = timezone.now()
    if actor.key and actor.key.expires_at:
        life = min(life, actor.key.expires_at - now)
    new = NewLink(secret, TOKEN_PREFIX + secrets.token_hex(24), now + life)
    PortalLink.objects.create(
        environment=environment,
        key=actor.key,
        customer_id=customer.id,
        read_only=read_only,
        url_digest=_digest(new.secret),
        token_digest=_digest(new.token),
        expires_at=new.expires_at,
    )
    note = f"{'read-only, ' * read_only}for {life.total_seconds():.0f} seconds"
    audit.record(actor, "create_portal_link", environment, note=note, customer=customer)
    return new


@transaction.atomic
def end_links(actor: Actor, environment: Environment, customer_id: str) -> None:
    """Ends all of the customer's links, with their tokens and sessions."""
    actor.require(Role.DEVELOPER, environment, "end_portal_links")
    customer = Customer(environment.pk, _cleaned(customer_id))
    PortalLink.objects.filter(environment=environment, customer_id=customer.id).delete()
    audit.record(actor, "end_portal_links", environment, customer=customer)


@transaction.atomic
def redeem(secret: str, ip: str | None = None) -> NewSession | None:
    """Starts the link's only session. None if the link is unknown, expired or already used."""
    session, link = secrets.token_hex(24), _working().filter(url_digest=_digest(secret))
    if not link.filter(session_digest=None).update(session_digest=_digest(session)):
        return None
    used = PortalLink.objects.get(session_digest=_digest(session))
    customer = Customer(used.environment_id, used.customer_id, used.read_only)
    audit.record(Actor(ip=ip, customer=customer), "enter_portal", used.environment)
    return NewSession(session, customer, used.expires_at)


def actor_for_session(secret: str, ip: str | None = None) -> Actor | None:
    return _actor_for(_working().filter(session_digest=_digest(secret)), ip)


def actor_for_token(token: str, ip: str | None = None) -> Actor | None:
    return _actor_for(_working().filter(token_digest=_digest(token)), ip)


def viewing_as(actor: Actor, environment: Environment, customer_id: str) -> Actor:
    """Someone who reads the whole environment, narrowed to what that customer reads."""
    actor.require(Role.READER, environment, "view_as_customer")
    return Actor(actor.user, ip=actor.ip, customer=Customer(environment.pk, _cleaned(customer_id), read_only=True))


def count_test_send(actor: Actor) -> None:
    _count(actor, "test_sends", 1, settings.CAPTURE_CUSTOMER_TEST_SENDS, "test_send_limit")


def count_retries(actor: Actor, count: int = 1) -> None:
    _count(actor, "retries", count, settings.CAPTURE_CUSTOMER_RETRIES, "retry_quota")


def _count(actor: Actor, column: str, count: int, limit: int, code: str) -> None:
    """Staff have no quota. Call this in the transaction that acts, so that a refused action is not counted."""
    if not (customer := actor.customer):
        return
    usage, _ = CustomerUsage.objects.get_or_create(
        environment_id=customer.environment_id, customer_id=customer.id, day=timezone.now().date()
    )
    with_room = CustomerUsage.objects.filter(pk=usage.pk, **{f"{column}__lte": limit - count})
    if not with_room.update(**{column: F(column) + count}):
        usage.refresh_from_db()
        left = max(limit - getattr(usage, column), 0)
        rest = f"This needs {count:,} and {left:,} are left, so choose fewer." if left else "They are used up."
        cause = f"You have {limit:,} {column.replace('_', ' ')} a day. {rest} The count starts again at midnight (UTC)."
        raise LimitReached(cause, code)


def _working() -> QuerySet[PortalLink]:
    """A link ends with the key that made it, or a stolen key would give access for a week after it was revoked."""
    now = timezone.now()
    keys = ApiKey.objects.filter(revoked_at=None, user__is_active=True).exclude(expires_at__lte=now)
    return PortalLink.objects.filter(Q(key=None) | Q(key__in=keys), expires_at__gt=now)


def _actor_for(links: QuerySet[PortalLink], ip: str | None) -> Actor | None:
    found = links.values_list("environment", "customer_id", "read_only").first()
    return Actor(ip=ip, customer=Customer(*found)) if found else None


def _cleaned(customer_id: str) -> str:
    """Trimmed as a message's is. A blank one would stand for the endpoints that get every customer's messages."""
    if not (customer_id := customer_id.strip()):
        raise ValidationError({"customer_id": ValidationError("A customer id cannot be blank.", "blank")})
    try:
        validate_name(customer_id)
    except ValidationError as error:
        raise ValidationError({"customer_id": error}) from None
    return customer_id
