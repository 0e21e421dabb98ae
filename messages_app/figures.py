"""The four figures at the top of the Messages page. Each reads a bounded number of rows."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from capture.core.actors import Actor
from capture.core.db.ids import first_id
from capture.core.pages.counts import CAP, Count
from deliveries.models import Delivery
from deliveries.queue.searching import with_readable_message
from messages_app.models import Message, MessageStatus
from messages_app.statuses import RULES, success_rate


@dataclass(frozen=True)
class Figures:
    published: Count
    success_rate: float | None
    # Set when the rate covers only this many of the day's latest messages.
    rated_at_most: int | None
    retrying: Count
    failed: Count


def figures_for(actor: Actor, environment_ids: list[int]) -> Figures:
    since = timezone.now() - timedelta(hours=24)
    today = Message.objects.visible_to(actor, since).filter(environment__in=environment_ids)
    published = Count.of(today, 10 * CAP)
    if is_capped := published.value > CAP:
        since = today.order_by("-pk").values_list("created_at", flat=True)[CAP - 1]
    deliveries = Delivery.objects.visible_to(actor).filter(environment__in=environment_ids)
    rated = deliveries.filter(pk__gte=first_id("dlv", since), message__gte=first_id("msg", since))
    shown = deliveries.filter(with_readable_message(actor))
    has_failed = Exists(deliveries.filter(RULES[MessageStatus.FAILED], message=OuterRef("message")))
    return Figures(
        published=published,
        success_rate=success_rate(rated),
        rated_at_most=CAP if is_capped else None,
        # SQLite uses the index of those that are retrying only for its order.
        retrying=_messages_of(shown.filter(RULES[MessageStatus.RETRYING]).exclude(has_failed).order_by("message")),
        failed=_messages_of(shown.filter(RULES[MessageStatus.FAILED])),
    )


def _messages_of(deliveries: QuerySet[Delivery]) -> Count:
    """The cap is on deliveries, so past it the count reads as "more than the messages seen so far"."""
    ids = list(deliveries.values_list("message", flat=True)[: CAP + 1])
    distinct = len(set(ids[:CAP]))
    return Count(distinct) if len(ids) <= CAP else Count(distinct + 1, cap=distinct)
