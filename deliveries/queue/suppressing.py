"""Putting addresses on the suppression list, and finding the deliveries that it stops."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import Q

from capture.core import audit
from capture.core.actors import CAPTURE, Actor
from deliveries.models import Delivery, Suppression
from deliveries.transports.outcomes import SuppressionCause


def reasons_not_to_send(deliveries: Iterable[Delivery]) -> dict[str, str]:
    """By id. There is no query unless one of them has a recipient."""
    if not (addressed := [each for each in deliveries if each.recipient_digest]):
        return {}
    entries = Suppression.objects.filter(
        Q(channel=None) | Q(channel__in={each.channel_id for each in addressed}),
        recipient_digest__in={each.recipient_digest for each in addressed},
    )
    reasons = {(each.channel_id or each.environment_id, each.recipient_digest): each.reason for each in entries}
    return {
        each.pk: reason
        for each in addressed
        for place in (each.channel_id, each.environment_id)
        if (reason := reasons.get((place, each.recipient_digest)))
    }


def suppress(delivery: Delivery, cause: SuppressionCause) -> None:
    """Its environment sends nothing more to its recipient. The delivery itself stays as it is."""
    if delivery.recipient_digest:
        entry = Suppression(
            environment_id=delivery.environment_id,
            recipient=delivery.recipient,
            recipient_digest=delivery.recipient_digest,
            cause=cause,
        )
        enter(CAPTURE, entry, note=f"after {delivery.pk}")


def suppress_by_digest(environment_id: int, digest: str, cause: SuppressionCause) -> None:
    """For someone who was erased, or whose delivery is no longer kept. The entry holds no address."""
    enter(CAPTURE, Suppression(environment_id=environment_id, recipient_digest=digest, cause=cause))


@transaction.atomic
def enter(actor: Actor, entry: Suppression, note: str = "") -> tuple[Suppression, bool]:
    """Returns the stored entry, and whether it is new. One that is there already keeps its cause."""
    entry, is_new = Suppression.objects.get_or_create(
        environment_id=entry.environment_id,
        channel_id=entry.channel_id,
        recipient_digest=entry.recipient_digest,
        defaults={"recipient": entry.recipient, "cause": entry.cause, "created_by": actor.name},
    )
    if is_new:
        record(actor, "create_suppression", entry, note)
    return entry, is_new


def record(actor: Actor, action: str, entry: Suppression, note: str = "") -> None:
    audit.record(actor, action, entry, entry.channel or entry.environment, note=f"{entry.cause} {note}".strip())
