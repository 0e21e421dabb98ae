"""A message's status, which follows from those of its deliveries that the viewer may read."""

import sys
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

from django.db.models import Case, Count, Exists, Min, OuterRef, Q, QuerySet, When

from capture.core.actors import Actor
from deliveries.models import UNFINISHED, Delivery, Status, with_status
from deliveries.models.states import MAYBE_UNSENT
from messages_app.models import Message, MessageStatus

# A message takes the first status whose condition one of its deliveries meets.
RULES = {
    MessageStatus.FAILED: with_status(Status.FAILED),
    MessageStatus.RETRYING: Q(completed_at=None, attempt_count__gt=0),
    MessageStatus.PENDING: with_status(*UNFINISHED),
    MessageStatus.SKIPPED: with_status(Status.SKIPPED) & Q(was_replayed=False),
    MessageStatus.SUCCEEDED: with_status(Status.SUCCEEDED),
    MessageStatus.CANCELLED: with_status(Status.CANCELLED, Status.SKIPPED),
}
_ORDER = list(RULES)
_RANK = Min(Case(*(When(condition, then=rank) for rank, condition in enumerate(RULES.values()))))


def statuses_of(message_ids: Iterable[str], deliveries: QuerySet[Delivery]) -> dict[str, MessageStatus]:
    statuses = dict.fromkeys(message_ids, MessageStatus.NO_ENDPOINT)
    ranks = deliveries.filter(message__in=list(statuses)).values_list("message").annotate(rank=_RANK)
    return statuses | {message_id: _ORDER[rank] for message_id, rank in ranks}


def attach_statuses(messages: Sequence[Message], actor: Actor) -> Sequence[Message]:
    """Set `status` on each message, as this user sees it."""
    statuses = statuses_of([message.pk for message in messages], Delivery.objects.visible_to(actor))
    for message in messages:
        message.status = statuses[message.pk]
    return messages


def success_rate(deliveries: QuerySet[Delivery]) -> float | None:
    """Of the messages that these deliveries belong to: succeeded over succeeded, failed and skipped."""
    decided = [_ORDER.index(each) for each in (MessageStatus.SUCCEEDED, MessageStatus.FAILED, MessageStatus.SKIPPED)]
    counts = (
        deliveries.values("message")
        .annotate(rank=_RANK)
        .aggregate(
            succeeded=Count("message", filter=Q(rank=decided[0])), decided=Count("message", filter=Q(rank__in=decided))
        )
    )
    return counts["succeeded"] / counts["decided"] if counts["decided"] else None


def having_status(messages: QuerySet[Message], status: str, actor: Actor) -> QuerySet[Message]:
    if status == MessageStatus.NO_ENDPOINT:
        return messages.filter(is_routed=False)
    wanted, deliveries = MessageStatus(status), Delivery.objects.visible_to(actor)
    own = deliveries.filter(message=OuterRef("pk"))
    if wanted == MessageStatus.SUCCEEDED:
        messages = messages.filter(Exists(own.filter(RULES[wanted])))
    else:
        # The other statuses are rare, so the search starts from their deliveries.
        leads = _of_cancelled_messages(actor) if wanted == MessageStatus.CANCELLED else RULES[wanted]
        ids = deliveries.filter(leads).values("message")
        if wanted not in (MessageStatus.RETRYING, MessageStatus.PENDING):
            # Given them newest first, PostgreSQL stops at a page's end. Django orders a subquery only if it is sliced.
            ids = ids.distinct().order_by("-message")[: sys.maxsize]
        messages = messages.filter(pk__in=ids)
    earlier = [RULES[other] for other in _ORDER[: _ORDER.index(wanted)]]
    if not earlier:
        return messages
    has_other = Exists(own.filter(reduce(or_, earlier)))
    if wanted in (MessageStatus.SKIPPED, MessageStatus.CANCELLED):
        # As a plain anti-join, PostgreSQL would expect it to leave no row, and so read all messages rather than a page.
        return messages.filter(Case(When(has_other, then=False), default=True))
    return messages.exclude(has_other)


def _of_cancelled_messages(actor: Actor) -> Q:
    """Selects at least one delivery of each. Whoever reads only some endpoints may not see the one that succeeded."""
    return RULES[MessageStatus.CANCELLED] if actor.grants.endpoints else MAYBE_UNSENT
