"""Why a delivery cannot be sent again by hand. As SQL, so that one rule serves a click and a preview of 40,000."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.db.models import Case, Count, Exists, Max, OuterRef, Q, QuerySet, Subquery, Sum, Value, When
from django.db.models.lookups import GreaterThanOrEqual
from django.utils import timezone

from deliveries.models import REPLAYABLE, CalledOff, Channel, Delivery, Endpoint, Member, Status, Suppression
from deliveries.queue.transitions import removal

COOL_OFF = timedelta(minutes=1)
# What a delivery has in common with its replays, and with no other.
SAME_DESTINATION = ("message_id", "channel_id", "recipient_digest")


class Refusal(models.TextChoices):
    NOT_FAILED = "not_failed", "The delivery is not failed."
    NOT_REPLAYABLE = "not_replayable", "Only a succeeded or skipped delivery can be replayed."
    ENDPOINT_DELETED = "endpoint_deleted", removal.ENDPOINT_DELETED
    CHANNEL_DELETED = "channel_deleted", removal.CHANNEL_DELETED
    CONNECTION_DELETED = "connection_deleted", removal.CONNECTION_DELETED
    ENDPOINT_DISABLED = "endpoint_disabled", "Its endpoint is disabled. Enable it first."
    NOT_A_MEMBER = "not_a_member", "Its recipient has left the channel."
    SUPPRESSED = "suppressed", "Its recipient is on the suppression list."
    SUPERSEDED = "superseded", "A newer message has superseded it."
    CANCELLED = "message_cancelled", CalledOff.CANCELLED.label
    EXPIRED = "expired", "Its message is past its expiry."
    PERSON_ERASED = "person_erased", CalledOff.ERASED.label
    PAYLOAD_ERASED = "payload_erased", "Its message's payload has been erased."
    RETRY_LIMIT = "retry_limit", "It has been sent again by hand as often as is allowed."
    TOO_SOON = "too_soon", "It was sent again by hand less than a minute ago."


def code_of(refusal: str) -> str:
    """The API has one code for all that can be deleted."""
    return "destination_deleted" if refusal.endswith("_deleted") else str(refusal)


class RefusedError(Exception):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.label)
        self.refusal = refusal


def first_refusal(*, replaying: bool = False, seen_at: datetime | None = None) -> Case:
    """Annotates a delivery with its refusal, or with None. What was too soon at `seen_at` still is."""
    now = timezone.now()
    endpoint = Endpoint.objects.filter(pk=OuterRef("endpoint"))
    channel = Channel.objects.filter(pk=OuterRef("channel"))
    member = Member.objects.filter(channel=OuterRef("channel"), digest=OuterRef("recipient_digest"))
    has_wrong_status, is_used_up, is_too_soon = (_replay_rules if replaying else _retry_rules)(
        min(seen_at or now, now) - COOL_OFF
    )
    checks = {
        Refusal.NOT_REPLAYABLE if replaying else Refusal.NOT_FAILED: has_wrong_status,
        Refusal.PERSON_ERASED: Q(called_off=CalledOff.ERASED),
        Refusal.PAYLOAD_ERASED: Q(message__erased_at__isnull=False),
        Refusal.ENDPOINT_DELETED: Q(Exists(endpoint.exclude(deleted_at=None))),
        Refusal.CHANNEL_DELETED: Q(Exists(channel.exclude(deleted_at=None))),
        Refusal.CONNECTION_DELETED: Q(Exists(channel.exclude(connection__deleted_at=None))),
        Refusal.NOT_A_MEMBER: ~Q(recipient_digest="") & Q(is_addressed=False) & ~Exists(member),
        Refusal.SUPPRESSED: ~Q(recipient_digest="") & Exists(Suppression.objects.stopping()),
        Refusal.SUPERSEDED: Q(called_off=CalledOff.SUPERSEDED),
        Refusal.CANCELLED: Q(called_off=CalledOff.CANCELLED),
        Refusal.EXPIRED: Q(expires_at__lte=now),
        Refusal.ENDPOINT_DISABLED: Q(Exists(endpoint.exclude(disabled_at=None))),
        Refusal.RETRY_LIMIT: is_used_up,
        Refusal.TOO_SOON: is_too_soon,
    }
    return Case(*(When(applies, then=Value(refusal.value)) for refusal, applies in checks.items()))


def may_yet_be_sent() -> Q:
    """Unfinished, or failed with no refusal that lasts. A member can come back, and a connection can be replaced."""
    return Q(completed_at=None) | Q(
        Q(expires_at=None) | Q(expires_at__gt=timezone.now()),
        Exists(Channel.objects.filter(pk=OuterRef("channel"), deleted_at=None, endpoint__deleted_at=None)),
        status=Status.FAILED,
        called_off="",
        manual_retries__lt=settings.CAPTURE_MAX_MANUAL_RETRIES,
    )


def _retry_rules(lately: datetime) -> tuple[Q, Q, Q]:
    limit = settings.CAPTURE_MAX_MANUAL_RETRIES
    # Most have no copies, and are spared the subqueries.
    has_copies = Q(is_replay=True) | Q(was_replayed=True)
    _, is_used_up, is_too_soon = _replay_rules(lately)
    return (
        ~Q(status=Status.FAILED),
        Q(manual_retries__gte=limit) | has_copies & is_used_up,
        Q(retried_at__gt=lately) | has_copies & is_too_soon,
    )


def _replay_rules(lately: datetime) -> tuple[Q, Q, Q]:
    """A delivery and its copies share the limits. Otherwise each new copy would be a way round them."""
    copies = Delivery.objects.filter(**{column: OuterRef(column) for column in SAME_DESTINATION})
    by_hand = copies.values("message").annotate(count=Sum("manual_retries") + Count("pk", filter=Q(is_replay=True)))
    return (
        ~Q(status__in=REPLAYABLE),
        Q(GreaterThanOrEqual(Subquery(by_hand.values("count")), settings.CAPTURE_MAX_MANUAL_RETRIES)),
        Q(Exists(copies.filter(Q(retried_at__gt=lately) | Q(is_replay=True, created_at__gt=lately)))),
    )


def cooled_off_at(deliveries: QuerySet[Delivery]) -> datetime | None:
    """A time by which none of these is too soon."""
    with_copies = Delivery.objects.filter(message__in=deliveries.values("message"))
    times = with_copies.aggregate(retried=Max("retried_at"), replayed=Max("created_at", filter=Q(is_replay=True)))
    return max((at + COOL_OFF for at in times.values() if at), default=None)


def refusals(deliveries: Sequence[Delivery], *, replaying: bool = False) -> dict[str, Refusal]:
    """By id. Those that are missing would be sent again."""
    rows = Delivery.objects.filter(pk__in=[delivery.pk for delivery in deliveries])
    codes = rows.annotate(code=first_refusal(replaying=replaying)).values_list("pk", "code")
    return {pk: Refusal(code) for pk, code in codes if code}
