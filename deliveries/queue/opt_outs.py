"""Unsubscribe links. A link holds all that it needs, so it outlives the delivery that carried it."""

from django.db import transaction
from django.urls import reverse
from django.utils.crypto import constant_time_compare
from django.utils.encoding import iri_to_uri

from capture.core.actors import CAPTURE
from capture.core.models import keyed_digest
from capture.core.origins import public_link
from capture.core.writing import lock_environment
from deliveries.models import Channel, Delivery, Member, Suppression, to_recipients
from deliveries.queue.successors import line_of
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


@transaction.atomic
def opt_out(channel: Channel, digest: str) -> None:
    lock_environment(channel.environment_id)  # Or a hand-over that is under way would miss the entry.
    line = line_of(channel)
    for each in _live(line) or [channel]:
        enter(CAPTURE, _entry(each, digest), note="by its link")
    for_later_successors = [_entry(each, digest) for each in line if each.deleted_at]
    Suppression.objects.bulk_create(for_later_successors, ignore_conflicts=True)


def has_opted_out(channel: Channel, digest: str) -> bool:
    channels = _live(line_of(channel)) or [channel]
    return Suppression.objects.filter(channel__in=channels, recipient_digest=digest).count() == len(channels)


def _live(channels: list[Channel]) -> list[Channel]:
    return [each for each in channels if not each.deleted_at]


def _entry(channel: Channel, digest: str) -> Suppression:
    members = Member.objects.filter(channel=channel, digest=digest).values_list("masked", flat=True)
    deliveries = Delivery.objects.filter(to_recipients([digest]), environment=channel.environment_id)
    return Suppression(
        environment_id=channel.environment_id,
        channel=channel,
        recipient=members.first() or deliveries.values_list("recipient", flat=True).first() or "",
        recipient_digest=digest,
        cause=SuppressionCause.UNSUBSCRIBED,
    )


def _token(channel_id: str, digest: str) -> str:
    # Signed with the key of the digests, the only one that is never replaced. No address has a space in it.
    return f"{channel_id}-{digest}-{keyed_digest(f'unsubscribe {channel_id} {digest}')}"


def _link(token: str) -> str:
    return iri_to_uri(public_link(reverse("unsubscribe", args=[token])))
