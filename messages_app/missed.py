"""The kept messages that match an endpoint now and that it never had: finding them, and queueing them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat, Left
from django.db.models.lookups import In
from django.utils import timezone

from capture.core.db import bulk
from capture.core.db.ids import first_id
from capture.core.db.portions import portions
from deliveries.endpoints.routing import Route
from deliveries.models import Addressee, Delivery, Endpoint, Pace, Priority, Status
from deliveries.models.event_types import ANY, RESERVED_PREFIX, SUMMARY, patterns_matching
from deliveries.queue.transitions.waiting import WITHDRAWN
from messages_app import addressing, quotas
from messages_app.fanout import Fanout, enqueue, plan
from messages_app.models import EventType, Message
from messages_app.publishing import PublishContext

# What one transaction takes on.
MESSAGES, DELIVERIES = 250, 1000
# How many messages one step looks at, however few of them match.
LOOKED_AT = 2000


@dataclass(frozen=True)
class Step:
    # The id of the last message that was dealt with. Empty once there are no more.
    reached: str
    queued: int = 0
    over_quota: int = 0


@dataclass
class Missed:
    """By the endpoint's settings at this moment, so make one for each step."""

    endpoint: Endpoint
    since: datetime
    until: datetime

    def count(self) -> int:
        if not self._routes:
            return 0
        return self._among(self._kept(first_id("msg", self.since), first_id("msg", self.until))).count()

    def queue(self, after: str, most: int, pace: Pace) -> Step:
        """The oldest few after an id, inside the caller's transaction."""
        start, end = max(after, first_id("msg", self.since)), first_id("msg", self.until)
        window = self._kept(start, end).order_by("pk").values_list("pk", flat=True)
        edge = next(iter(window[LOOKED_AT - 1 : LOOKED_AT]), "")
        if not self._routes:
            return Step("")
        size = min(most, self._batch_size())
        candidates = self._among(self._kept(start, edge or end)).order_by("pk")
        found = list(candidates.values_list("pk", flat=True)[:size])
        ids = self._until_full(found)
        if self._has_filter:  # It needs each payload in memory.
            ids = next(portions(Message, ids, "payload"), [])
        # Another backfill, Route, Cancel, an erasure and retention all take these locks, so look again under them.
        list(Message.objects.filter(pk__in=ids).select_for_update(no_key=True).order_by("pk").values_list("pk"))
        locked = self._among(Message.objects.filter(pk__in=ids)).order_by("pk")
        routed = self._with_routes(list(locked if self._has_filter else locked.defer("payload")))
        affordable = self._charge([message for message, _ in routed])
        fanouts = plan(pair for pair in routed if pair[0].pk in affordable)
        enqueue([_at_pace(fanout, pace) for fanout in fanouts], are_late=True)
        has_more = len(found) == size or ids != found
        return Step(ids[-1] if has_more else edge, len(fanouts), len(routed) - len(fanouts))

    @property
    def is_upper_bound(self) -> bool:
        """Whether a channel may yet pass over some that are counted."""
        throttled = self.endpoint.channels.filter(deleted_at=None, throttle__isnull=False)
        return self._is_selective or throttled.exists()

    @cached_property
    def _context(self) -> PublishContext:
        return PublishContext.of(self.endpoint.environment_id)

    @cached_property
    def _routes(self) -> list[Route]:
        return self._context.routes.of_endpoint(self.endpoint.pk)

    @property
    def _has_filter(self) -> bool:
        return any(route.filter for route in self._routes)

    @property
    def _is_selective(self) -> bool:
        return self._has_filter or bool(self._named_routes)

    @property
    def _named_routes(self) -> int:
        return sum(bool(route.sort_named) for route in self._routes)

    def _batch_size(self) -> int:
        width = sum(1 if route.sort_named else len(route.recipients) for route in self._routes)
        return max(min(DELIVERIES // width, MESSAGES), 1)

    def _until_full(self, ids: list[str]) -> list[str]:
        """Up to the message whose `to` fills a transaction."""
        if not self._named_routes:
            return ids
        room = DELIVERIES // self._named_routes or 1
        named = Addressee.objects.filter(message__in=ids).order_by("message_id").values_list("message", flat=True)
        last = next(iter(named[room - 1 : room]), "")
        return ids[: ids.index(last) + 1] if last else ids

    def _kept(self, after: str, up_to: str) -> QuerySet[Message]:
        """A stretch of one index: the customer's messages, or else the environment's."""
        messages = Message.objects.filter(pk__gt=after, pk__lte=up_to)
        if customer_id := self.endpoint.customer_id:
            return messages.filter(~Q(customer_id=""), customer_id=customer_id)
        return messages.filter(environment=self.endpoint.environment_id)

    def _among(self, messages: QuerySet[Message]) -> QuerySet[Message]:
        # By its channels, which leaves the database no other index to start from than the message's.
        had = Delivery.objects.filter(message=OuterRef("pk"), channel__in=self.endpoint.channels.values("pk"))
        messages = messages.filter(
            self._matches,
            Q(expires_at=None) | Q(expires_at__gt=timezone.now()),
            ~Exists(had.exclude(status=Status.CANCELLED, reason=WITHDRAWN)),
            cancelled_at=None,
            sensitive=False,
            person_erased=False,
        )
        if all(route.sort_named for route in self._routes):
            messages = messages.exclude(to_digest="")
        if self._is_selective:  # A newer message may not go to the same places, so the queue decides for each.
            return messages
        same_key = Q(supersedes_key=OuterRef("supersedes_key")) & ~Q(supersedes_key="")
        newer = Message.objects.filter(same_key, self._matches, pk__gt=OuterRef("pk"))
        return messages.filter(Q(supersedes_key="") | ~Exists(newer))

    @cached_property
    def _matches(self) -> Q:
        """Routing's rule as SQL, for counting. What is queued has passed routing itself as well."""
        endpoint = self.endpoint
        matches = Q(In(_unindexed("environment"), [str(endpoint.environment_id)]), self._subscribed(), is_test=False)
        matches &= ~Q(event_type=SUMMARY)  # That is for the one channel whose throttle made it.
        return matches & Q(In(_unindexed("customer_id"), [endpoint.customer_id])) if endpoint.customer_id else matches

    def _subscribed(self) -> Q:
        patterns = set(self.endpoint.event_types)
        catalogue = EventType.objects.filter(project=self._context.project_id, offered=True)
        offered = catalogue.values_list("name", flat=True)
        if self.endpoint.made_by_customer:
            return Q(In(_unindexed("event_type"), [n for n in offered if patterns.intersection(patterns_matching(n))]))
        if added := set(self.endpoint.added_by_customer):
            patterns -= added.difference(offered)
        # Not with LIKE, which on SQLite ignores the letters' case.
        stems = defaultdict(list)
        for pattern in patterns - {ANY}:
            if pattern.endswith(ANY):
                stems[len(pattern) - 1].append(pattern.removesuffix(ANY))
        subscribed = Q(In(_unindexed("event_type"), list(patterns)))
        for length, of_length in stems.items():
            subscribed |= Q(In(Left("event_type", length), of_length))
        if ANY in patterns:
            subscribed |= ~Q(In(Left("event_type", len(RESERVED_PREFIX)), [RESERVED_PREFIX]))
        return subscribed

    def _with_routes(self, messages: Sequence[Message]) -> list[tuple[Message, list[Route]]]:
        """Those for which the endpoint has anyone to deliver to."""
        if self._named_routes:
            addressing.load(messages)
        routed = []
        for message, matching in zip(messages, self._context.routes_of(messages), strict=True):
            own = [route for route in matching if route.endpoint_id == self.endpoint.pk]
            if any(addressing.with_recipients(message, own)):
                routed.append((message, own))
        return routed

    def _charge(self, messages: Sequence[Message]) -> set[str]:
        """One that matched nothing has not counted towards the monthly limit yet. Returns the ids that may go."""
        context, unrouted = self._context, [message for message in messages if not message.is_routed]
        countable = [message for message in unrouted if not message.event_type.startswith(RESERVED_PREFIX)]
        room = quotas.room_left(context.project_id, context.monthly_limit) if countable else None
        refused = set() if room is None else {message.pk for message in countable[room:]}
        newly_routed = [bulk.variant(message, is_routed=True) for message in unrouted if message.pk not in refused]
        Message.objects.filter(pk__in=[message.pk for message in newly_routed]).update(is_routed=True)
        context.charge(newly_routed)
        return {message.pk for message in messages} - refused


def _unindexed(column: str) -> Concat:
    """As an expression, a column cannot tempt the database away from the index that `Missed._kept` uses."""
    return Concat(column, Value(""), output_field=TextField())


def _at_pace(fanout: Fanout, pace: Pace) -> Fanout:
    """One that is scheduled for later is not late, and goes at its time like any other."""
    if fanout.pattern.send_at:
        return fanout
    return replace(fanout, pattern=bulk.variant(fanout.pattern, pace_id=pace.pk, priority=Priority.PACED))
