"""The deliveries that a throttle has yet to rule on."""

from collections.abc import Collection
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from deliveries.models import SUPERSEDABLE, Delivery, Priority, Ruling, Screening, Status

# A throttle does not apply to test sends, replays, or deliveries that have been tried before.
UNRULED = Q(
    ~Exists(Ruling.objects.filter(delivery=OuterRef("pk"))),
    priority__in=[Priority.LIVE, Priority.PACED],
    attempt_count=0,
    manual_retries=0,
    is_replay=False,
)


@dataclass(frozen=True)
class Traits:
    """What a throttle needs to know of a message."""

    screening: Screening = Screening.PASSED
    key: str = ""
    subject: str = ""
    # The same for an alert's firings and resolves.
    alert_group: str = ""
    is_resolved: bool = False


def unruled_among(ids: Collection[str]) -> set[str]:
    return set(Delivery.objects.filter(UNRULED, pk__in=ids).values_list("pk", flat=True)) if ids else set()


def due_for_ruling(channel_id: str, priority: Priority = Priority.LIVE) -> QuerySet[Delivery]:
    """In the order in which they would be sent."""
    now = timezone.now()
    due = Delivery.objects.filter(UNRULED, channel=channel_id, priority=priority, next_attempt_at__lte=now)
    # A superseded delivery may still have one attempt. Whether that arrives decides what its successor is owed.
    predecessor = Delivery.objects.filter(
        SUPERSEDABLE,
        ~Q(called_off=""),
        Q(status=Status.IN_FLIGHT) | Q(next_attempt_at__lte=now, message__lt=OuterRef("message")),
        completed_at=None,
        **{column: OuterRef(column) for column in ("supersedes_digest", "channel", "recipient_digest")},
    )
    ready = due.filter(Q(supersedes_digest="") | ~Exists(predecessor))
    needed = ("message", "channel", "recipient_digest", "session_id", "supersedes_digest", "screening")
    return ready.only(*needed).order_by("next_attempt_at", "pk")
