"""Finding out whether a delivery's destination still exists."""

from collections.abc import Sequence

from django.db.models import Q, QuerySet

from deliveries.models import Channel, Delivery, Member

DESTINATION_DELETED = "Its destination was deleted."
MEMBER_LEFT = "Its recipient left the channel."


def removed_channels() -> QuerySet[Channel]:
    return Channel.objects.filter(Q(deleted_at__isnull=False) | Q(connection__deleted_at__isnull=False))


def removed_destinations(deliveries: Sequence[Delivery]) -> dict[str, str]:
    """The reason for each delivery that has nowhere left to go, by its id."""
    channel_ids = {delivery.channel_id for delivery in deliveries}
    deleted = set(removed_channels().filter(pk__in=channel_ids).values_list("pk", flat=True))
    digests = {delivery.recipient_digest for delivery in deliveries} - {""}
    members = set(Member.objects.filter(channel__in=channel_ids, digest__in=digests).values_list("channel", "digest"))
    reasons = {}
    for delivery in deliveries:
        if delivery.channel_id in deleted:
            reasons[delivery.pk] = DESTINATION_DELETED
        elif delivery.recipient_digest and (delivery.channel_id, delivery.recipient_digest) not in members:
            reasons[delivery.pk] = MEMBER_LEFT
    return reasons
