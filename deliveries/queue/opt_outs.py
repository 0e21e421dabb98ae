"""Unsubscribe links. A link holds all that it needs, so it outlives the delivery that carried it."""

from collections.abc import Collection

from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils.crypto import constant_time_compare
from django.utils.encoding import iri_to_uri

from capture.core.actors import CAPTURE
from capture.core.models import keyed_digest
from capture.core.origins import public_link
from deliveries.models import Channel, Delivery, Endpoint, Member, Suppression, to_recipients
from deliveries.queue.suppressing import enter
from deliveries.transports.outcomes import SuppressionCause


def link_for(channel: Channel, recipient_digest: str) -> str:
    """Empty unless the channel offers one."""
    return _link(_token(channel.pk, recipient_digest)) if channel.offers_unsubscribe else ""


def example_link(channel: Channel) -> str:
    """For a preview. It unsubscribes nobody."""
    return _link("example") if channel.offers_unsubscribe else ""


def read_token(token: str) -> tuple[Channel, str] | None:
    """The channel and the recipient's digest, if Capture made the token."""
    channel_id, _, rest = token.partition("-")
    digest, _, _ = rest.partition("-")
    if not constant_time_compare(token, _token(channel_id, digest)):
        return None
    channel = Channel.objects.select_related("endpoint").filter(pk=channel_id).first()
    return (channel, digest) if channel else None


def opt_out(channel: Channel, digest: str) -> None:
    for each in _replacements_of(channel) or [channel]:
        _enter(each, digest)


def has_opted_out(channel: Channel, digest: str) -> bool:
    channels = _replacements_of(channel) or [channel]
    return Suppression.objects.filter(channel__in=channels, recipient_digest=digest).count() == len(channels)


def hand_over(endpoint: Endpoint, left_out: Collection[Channel], kept: Collection[Channel]) -> None:
    """The channels that a declaration added get the opt-outs of those it left out, and of their deleted namesakes."""
    added = endpoint.channels.filter(deleted_at=None).exclude(pk__in=[each.pk for each in kept])
    for channel in (each for each in added if each.offers_unsubscribe):
        is_replaced = Q(pk__in=[each.pk for each in left_out]) | Q(name=channel.name)
        replaced = _channels_ever_of(endpoint).filter(is_replaced, deleted_at__isnull=False)
        entries = Suppression.objects.filter(channel__in=replaced)
        copied = entries.values("environment_id", "recipient", "recipient_digest", "cause", "created_at")
        copies = [Suppression(channel=channel, **entry) for entry in copied]
        Suppression.objects.bulk_create(copies, batch_size=1000, ignore_conflicts=True)


def forget_originals(entry: Suppression) -> None:
    """Of an entry that was handed over and is now removed, or else a later hand-over would bring it back."""
    if entry.channel and not entry.channel.deleted_at:
        deleted = _channels_ever_of(entry.channel.endpoint).filter(deleted_at__isnull=False)
        Suppression.objects.filter(
            channel__in=deleted, recipient_digest=entry.recipient_digest, created_at=entry.created_at
        ).delete()


def _channels_ever_of(endpoint: Endpoint) -> QuerySet[Channel]:
    """With those of the endpoints that had its key before it, or have it since."""
    if not endpoint.key:
        return Channel.objects.filter(endpoint=endpoint)
    return Channel.objects.filter(endpoint__environment=endpoint.environment_id, endpoint__key=endpoint.key)


def _replacements_of(channel: Channel) -> list[Channel]:
    """The channels with an unsubscribe link that its endpoint has gained since it was deleted."""
    if not channel.deleted_at:
        return []
    ever = _channels_ever_of(channel.endpoint)
    later = ever.filter(created_at__gte=channel.deleted_at, deleted_at=None)
    if later.filter(name=channel.name).exists():  # It is back, so the others that are back are other lists.
        others = ever.filter(created_at__lt=channel.deleted_at).exclude(name=channel.name)
        later = later.exclude(name__in=others.values("name"))
    return [each for each in later.select_related("endpoint") if each.offers_unsubscribe]


def _enter(channel: Channel, digest: str) -> None:
    members = Member.objects.filter(channel=channel, digest=digest).values_list("masked", flat=True)
    deliveries = Delivery.objects.filter(to_recipients([digest]), environment=channel.environment_id)
    entry = Suppression(
        environment_id=channel.environment_id,
        channel=channel,
        recipient=members.first() or deliveries.values_list("recipient", flat=True).first() or "",
        recipient_digest=digest,
        cause=SuppressionCause.UNSUBSCRIBED,
    )
    enter(CAPTURE, entry, note="by its link")


def _token(channel_id: str, digest: str) -> str:
    # Signed with the key of the digests, the only one that is never replaced. No address has a space in it.
    return f"{channel_id}-{digest}-{keyed_digest(f'unsubscribe {channel_id} {digest}')}"


def _link(token: str) -> str:
    return iri_to_uri(public_link(reverse("unsubscribe", args=[token])))
