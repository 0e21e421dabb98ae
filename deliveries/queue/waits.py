"""What a waiting delivery waits for, and until when."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from deliveries.models import WAITING, Allowance, Channel, Delivery, Heartbeat, Pace, Priority, Status, Turn

# How far into a queue a delivery's place is looked for.
PLACES_COUNTED = 5000


@dataclass(frozen=True)
class Wait:
    # Completes "Waiting for".
    cause: str
    until: datetime | None = None
    # How exact `until` is: "", "about" or "at least".
    precision: str = ""
    # The id of the delivery that it waits behind.
    holder_id: str = ""

    def __str__(self) -> str:
        return self.cause


def attach_waits(deliveries: Sequence[Delivery]) -> None:
    """Set `wait` on those that are waiting. They need their endpoints loaded."""
    if waiting := [delivery for delivery in deliveries if delivery.status in WAITING]:
        queue = _Queue(waiting)
        for delivery in waiting:
            delivery.wait = queue.wait_of(delivery)


def slow_downs(channels: QuerySet[Channel]) -> dict[str, datetime]:
    """Until when each of those that were asked to slow down waits, itself or through its connection."""
    shared = Allowance.objects.filter(pk=OuterRef("connection")).values("slowed_until")
    rows = channels.values_list("pk", "lane__slowed_until", Subquery(shared))
    latest = {pk: max(filter(None, times), default=None) for pk, *times in rows}
    return {pk: until for pk, until in latest.items() if until and until > timezone.now()}


class _Queue:
    """What these deliveries' waits depend on, read once for all of them."""

    def __init__(self, deliveries: Sequence[Delivery]) -> None:
        self._now = timezone.now()
        self._has_worker = Heartbeat.objects.alive().exists()
        channels = Channel.objects.filter(pk__in={each.channel_id for each in deliveries})
        self._slowed_until = slow_downs(channels)
        self._connection_rates = dict(channels.values_list("pk", "connection__rate_per_second"))
        paces = Pace.objects.filter(pk__in={each.pace_id for each in deliveries} - {None})
        self._rates = dict(paces.values_list("pk", "rate_per_second"))
        owners = {pk for each in deliveries for pk in (each.endpoint_id, each.channel_id, each.channel.connection_id)}
        spent = Allowance.objects.filter(pk__in=owners).values_list("pk", "paced_until")
        self._spent_until = dict([*paces.values_list("pk", "paced_until"), *spent])
        lines = {each.line for each in deliveries if each.status == Status.DEFERRED}
        holders = Turn.objects.filter(line__in=lines, is_first=True).values_list("line", "delivery", "delivery__status")
        self._holders = {line: (pk, status) for line, pk, status in holders}
        keys = {each.supersedes_digest for each in deliveries} - {""}
        sending = Delivery.objects.filter(leased_until__isnull=False, channel__in=channels, supersedes_digest__in=keys)
        self._sending = {each.topic: each.pk for each in sending}
        self._places = cache(self._count_places)

    def wait_of(self, delivery: Delivery) -> Wait:
        if send_at := delivery.held_until(self._now):
            also = ", and for its paused endpoint to be resumed" if delivery.endpoint.paused else ""
            return Wait(f"its scheduled time{also}", send_at, "at least" if also else "")
        return self._behind(delivery) if delivery.status == Status.DEFERRED else self._pending(delivery)

    def _behind(self, delivery: Delivery) -> Wait:
        holder_id, status = self._holders.get(delivery.line, ("", ""))
        if status == Status.FAILED:
            return Wait("someone to resubmit or skip an earlier failure in its session", holder_id=holder_id)
        return Wait("an earlier delivery of its session to finish", holder_id=holder_id)

    def _pending(self, delivery: Delivery) -> Wait:
        assert delivery.next_attempt_at
        endpoint, due_at, goes_regardless = (
            delivery.endpoint,
            delivery.next_attempt_at,
            delivery.priority == Priority.TEST,
        )
        if endpoint.paused and not goes_regardless:
            return Wait("its paused endpoint to be resumed")
        if not self._has_worker:
            return Wait("a worker, since none is running")
        if not goes_regardless and (until := self._slowed_until.get(delivery.channel_id)) and until >= due_at:
            return Wait("the end of a slow-down that the receiver asked for", until)
        if due_at > self._now:
            return Wait("its next attempt", due_at)
        if older_id := self._sending.get(delivery.topic):
            return Wait("the attempt of the delivery that it supersedes to end", holder_id=older_id)

        channel, pace_id = delivery.channel, delivery.pace_id if delivery.priority >= Priority.PACED else None
        limits: list[tuple[Any, str, str, Any]] = [
            (self._rates.get(pace_id or ""), "a job's limit", "pace", pace_id),
            (endpoint.rate_per_second, "the endpoint's limit", "endpoint", endpoint.pk),
            (self._connection_rates[channel.pk], "the connection's limit", "connection", channel.connection_id),
            (channel.transport.rate_per_second, "the channel's limit", "pk", channel.pk),
        ]
        if not (in_force := [limit for limit in limits if limit[0]]):
            return Wait("its turn in the queue")
        rate, name, column, owner = min(in_force)
        place = self._places(column, owner).get(delivery.pk)
        # Turns count from the last send. After a lull, the first is due at once.
        earliest = self._now - timedelta(seconds=1 / rate)
        start = max(self._spent_until.get(owner) or earliest, earliest)
        until = start + timedelta(seconds=(place or PLACES_COUNTED) / rate)
        return Wait(f"its turn under {name} of {rate:,g} a second", until, "about" if place else "at least")

    def _count_places(self, column: str, value: str) -> dict[str, int]:
        due = Delivery.objects.filter(next_attempt_at__lte=self._now)
        if column == "pace":
            due = due.at_pace(value).filter(priority__gte=Priority.PACED).order_by("next_attempt_at", "pk")
        else:
            due = due.filter(channel__in=Channel.objects.filter(**{column: value})).order_by(
                "priority", "next_attempt_at"
            )
        return {pk: place for place, pk in enumerate(due.values_list("pk", flat=True)[:PLACES_COUNTED], 1)}
