"""A delivery as its own page and its message's page show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import prefetch_related_objects

from capture.core.actors import Actor, Role
from deliveries.models import REPLAYABLE, Delivery, Status
from deliveries.queue import transitions
from deliveries.queue.transitions import Refusal
from deliveries.queue.waits import attach_waits


@dataclass(frozen=True)
class Card:
    """A delivery, with what this person can do about it."""

    delivery: Delivery
    may_act: bool
    refusal: Refusal | None

    @property
    def action(self) -> str | None:
        if self.delivery.status == Status.FAILED:
            return "retry"
        return "replay" if self.delivery.status in REPLAYABLE else None

    @property
    def place(self) -> tuple[bool, bool, str]:
        """Trouble comes first. Past trouble counts too, so that a repair moves no card."""
        went_well = all(attempt.succeeded for attempt in self.delivery.attempts.all())
        return not self.delivery.failure_events.all(), went_well, self.delivery.pk

    @property
    def repairs(self) -> list[Any]:
        """Its resolved failure events, oldest first."""
        events = self.delivery.failure_events.all()
        return sorted((event for event in events if event.resolved_at), key=lambda event: event.pk)


def cards_for(actor: Actor, deliveries: Sequence[Delivery]) -> list[Card]:
    prefetch_related_objects(deliveries, "attempts", "failure_events")
    attach_waits(deliveries)
    failed = [delivery for delivery in deliveries if delivery.status == Status.FAILED]
    replayable = [delivery for delivery in deliveries if delivery.status in REPLAYABLE]
    refused = transitions.refusals(failed) | transitions.refusals(replayable, replaying=True)
    return [Card(each, actor.role_on(each) >= Role.CONTRIBUTOR, refused.get(each.pk)) for each in deliveries]
