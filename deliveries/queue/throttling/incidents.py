"""What each recipient was last told of an alert, so that a throttle never holds back a resolve that they need."""

import hashlib
from collections.abc import Collection
from datetime import timedelta

from django.db.models import Exists, Max, OuterRef, Q, QuerySet, Subquery

from deliveries.models import Channel, Delivery, Mention, OpenSummary, Ruling, Status

MENTIONS_KEPT = timedelta(days=400)

_NEVER_TRIED = Q(delivery__status=Status.CANCELLED, delivery__attempt_count=0)
# In doubt, a firing has arrived and a resolve has not. Either way the next resolve goes out.
_UNHEARD = _NEVER_TRIED | Q(delivery__status__in=[Status.CANCELLED, Status.FAILED, Status.SKIPPED], is_resolved=True)

_NEWEST_IS_A_RESOLVE = Mention.objects.filter(incident=OuterRef("incident")).order_by("-pk").values("is_resolved")[:1]
_OF_THE_DELIVERY = Mention.objects.filter(delivery=OuterRef("pk")).annotate(is_over=Subquery(_NEWEST_IS_A_RESOLVE))
# A condition on rulings: the delivery is about an alert that is now resolved.
IS_OVER = Exists(_OF_THE_DELIVERY.filter(is_over=True))
# A ruling's incident. As a join, PostgreSQL would compare each of a storm's rulings with each of its mentions.
_INCIDENT = Subquery(Mention.objects.filter(delivery=OuterRef("pk")).values("incident")[:1])


def incident_of(channel_id: str, recipient_digest: str, alert_group: str) -> str:
    name = f"{channel_id} {recipient_digest} {alert_group}"
    return hashlib.blake2b(name.encode(), digest_size=16).hexdigest() if alert_group else ""


def last_words(channel: Channel, incidents: Collection[str], resolving: Collection[str]) -> dict[str, Mention]:
    """By incident. One that its recipient never heard of is missing. `resolving` are groups that have a resolve."""
    if not incidents:
        return {}
    heard = Mention.objects.filter(incident__in=incidents, is_held=False).exclude(_UNHEARD)
    newest = Mention.objects.filter(pk__in=heard.values("incident").annotate(last=Max("pk")).values("last"))
    mentions = sorted([*newest, *_firings_without_ruling(channel, resolving)], key=lambda mention: mention.at)
    return {mention.incident: mention for mention in mentions}


def lone_firing(period_id: str) -> Mention | None:
    """The newest that the period held back, if all that is not over is about that one alert."""
    open_rulings = Ruling.objects.held_in(period_id).exclude(IS_OVER)
    if len(open_rulings.values_list(_INCIDENT).distinct()[:2]) != 1:
        return None
    return Mention.objects.filter(delivery=open_rulings.latest("pk").pk).first()


def firing_incidents(period_id: str) -> set[str]:
    """Those that the period held back and that are not over. Empty if it also held back anything that is no alert."""
    found = Ruling.objects.held_in(period_id).exclude(IS_OVER).values_list(_INCIDENT, flat=True).distinct()
    return set() if None in (incidents := set(found)) else incidents


def settled_summaries() -> QuerySet[OpenSummary]:
    """Those that have opened their incident, and whose alerts have all resolved since."""
    still_firing = Exists(_OF_THE_DELIVERY.filter(is_over=False))
    return OpenSummary.objects.filter(~still_firing, delivery__status=Status.SUCCEEDED)


def forget_unsent(period_id: str) -> None:
    """Once their deliveries were pruned, these would pass for heard."""
    Mention.objects.filter(_NEVER_TRIED, delivery__ruling__period=period_id).delete()


def _firings_without_ruling(channel: Channel, alert_groups: Collection[str]) -> list[Mention]:
    """Replays, and those that went out while the channel had no throttle."""
    tried = Delivery.objects.filter(
        Q(attempt_count__gt=0) | Q(status=Status.IN_FLIGHT),
        ~Q(message__supersedes_key=""),
        message__supersedes_key__in=alert_groups,
        message__event_type="alert.firing",
        channel=channel,
        ruling=None,
    )
    latest = tried.values_list("recipient_digest", "message__supersedes_key").annotate(at=Max("created_at"))
    return [
        Mention(incident=incident_of(channel.pk, digest, group), is_resolved=False, at=at)
        for digest, group, at in latest
    ]
