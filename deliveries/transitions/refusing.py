"""Why a delivery cannot be sent again by hand. As SQL, so that one rule serves a click and a preview of 40,000."""

from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.db import models
from django.db.models import Case, Exists, OuterRef, Q, Value, When
from django.utils import timezone

from deliveries.models import Delivery, Member, Status
from deliveries.transitions.removal import removed_channels

COOL_OFF = timedelta(minutes=1)


class Refusal(models.TextChoices):
    NOT_FAILED = "not_failed", "The delivery is not failed."
    NOT_REPLAYABLE = "not_replayable", "Only a succeeded or skipped delivery can be replayed."
    DESTINATION_DELETED = "destination_deleted", "Its endpoint, channel or connection was deleted."
    NOT_A_MEMBER = "not_a_member", "Its recipient has left the channel."
    EXPIRED = "expired", "Its message is past its expiry."
    RETRY_LIMIT = "retry_limit", "It has been sent again by hand as often as is allowed."
    TOO_SOON = "too_soon", "It was sent again by hand less than a minute ago."


class RefusedError(Exception):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.label)
        self.refusal = refusal


def first_refusal(*, replaying: bool = False) -> Case:
    """Annotates a delivery with the code of its refusal, or with None."""
    now = timezone.now()
    member = Member.objects.filter(channel=OuterRef("channel"), digest=OuterRef("recipient_digest"))
    wrong_status = (
        {Refusal.NOT_REPLAYABLE: ~Q(status__in=[Status.SUCCEEDED, Status.SKIPPED])}
        if replaying
        else {Refusal.NOT_FAILED: ~Q(status=Status.FAILED)}
    )
    checks = wrong_status | {
        Refusal.DESTINATION_DELETED: Q(channel__in=removed_channels()),
        Refusal.NOT_A_MEMBER: ~Q(recipient_digest="") & ~Exists(member),
        Refusal.EXPIRED: Q(expires_at__lte=now),
        Refusal.RETRY_LIMIT: Q(manual_retries__gte=settings.CAPTURE_MAX_MANUAL_RETRIES),
        Refusal.TOO_SOON: Q(retried_at__gt=now - COOL_OFF),
    }
    return Case(*(When(applies, then=Value(refusal.value)) for refusal, applies in checks.items()))


def refusals(deliveries: Sequence[Delivery], *, replaying: bool = False) -> dict[str, Refusal]:
    """By id. Those that are missing would be sent again."""
    rows = Delivery.objects.filter(pk__in=[delivery.pk for delivery in deliveries])
    codes = rows.annotate(code=first_refusal(replaying=replaying)).values_list("pk", "code")
    return {pk: Refusal(code) for pk, code in codes if code}
