"""Finding out whether a delivery's destination still exists."""

from collections.abc import Sequence

from deliveries.models import Channel, Delivery, Member
from deliveries.transports.outcomes import Cause, Outcome, Verdict

ENDPOINT_DELETED = "Its endpoint was deleted."
CHANNEL_DELETED = "Its channel was deleted."
CONNECTION_DELETED = "Its channel's connection was deleted."
MEMBER_LEFT = "Its recipient left the channel."

# From a channel to each time of deletion. The endpoint's comes first, since it takes the channel with it.
DELETIONS = {ENDPOINT_DELETED: "endpoint__deleted_at", CHANNEL_DELETED: "deleted_at"}
# A channel can be given another connection, so its deliveries fail and can be retried, rather than being cancelled.
NO_CONNECTION = Outcome(Verdict.PERMANENT, f"{CONNECTION_DELETED} Give the channel another.", Cause.NO_CONNECTION)
# Likewise, since an endpoint can be enabled again.
DISABLED = Outcome(Verdict.PERMANENT, "Its endpoint was disabled, so it was not sent.", Cause.DISABLED)


def removal_of(channel: Channel) -> str | None:
    return _first_deletion(channel.endpoint.deleted_at, channel.deleted_at)


def removed_destinations(deliveries: Sequence[Delivery]) -> dict[str, str]:
    """The reason for each delivery that has nowhere left to go, by its id."""
    channels = Channel.objects.filter(pk__in={delivery.channel_id for delivery in deliveries})
    deleted = {pk: _first_deletion(*times) for pk, *times in channels.values_list("pk", *DELETIONS.values())}
    digests = {delivery.recipient_digest for delivery in deliveries} - {""}
    members = set(Member.objects.filter(channel__in=deleted, digest__in=digests).values_list("channel", "digest"))
    reasons = {}
    for delivery in deliveries:
        if reason := deleted[delivery.channel_id]:
            reasons[delivery.pk] = reason
        elif _is_to_member(delivery) and (delivery.channel_id, delivery.recipient_digest) not in members:
            reasons[delivery.pk] = MEMBER_LEFT
    return reasons


def without_connection(deliveries: Sequence[Delivery]) -> set[str]:
    """The ids of those whose channel has lost its connection."""
    channels = Channel.objects.filter(pk__in={delivery.channel_id for delivery in deliveries})
    cut_off = set(channels.exclude(connection__deleted_at=None).values_list("pk", flat=True))
    return {delivery.pk for delivery in deliveries if delivery.channel_id in cut_off}


def _is_to_member(delivery: Delivery) -> bool:
    return bool(delivery.recipient_digest) and not delivery.is_addressed


def _first_deletion(*times: object) -> str | None:
    return next((reason for reason, at in zip(DELETIONS, times, strict=True) if at), None)
