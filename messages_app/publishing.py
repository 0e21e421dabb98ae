"""Accepting messages. A message and its deliveries are stored in one transaction, or not at all."""

import json
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Count, F
from django.shortcuts import get_object_or_404
from django.utils import timezone

from capture.core.db import bulk
from capture.core.db.connecting import forget_plans
from capture.core.db.grouping import Grouping
from capture.core.db.ids import new_id
from capture.core.db.locks import limit_lock_waits
from capture.core.db.prepared import Given, GivenTexts, Prepared
from capture.core.exceptions import Conflict
from capture.core.models import Environment
from deliveries.endpoints import routing
from deliveries.models import Addressee, Delivery, Endpoint, Screening
from deliveries.models.event_types import RESERVED_PREFIX
from deliveries.queue import transitions
from messages_app import addressing, attachments, idempotency, quotas, sensitive
from messages_app.fanout import Fanout, TooManyDeliveries, enqueue, plan
from messages_app.models import EventType, Message, MessageStatus, Tag
from messages_app.statuses import statuses_of

# A database connection discards its cached query plans after about this many messages.
MESSAGES_PER_PLAN = 500
# A message with more deliveries gets a transaction of its own.
MOST_DELIVERIES_GROUPED = 100
# A transaction costs more than the rest of a single publish, so under load it pays to wait briefly for others.
LINGER_SECONDS = 0.005
# A shared transaction waits this long for a lock. Then each message is stored in a transaction of its own.
GROUP_LOCK_SECONDS = 0.5
_ENVIRONMENT = Prepared(
    Environment.objects.filter(pk=Given("id")).annotate(monthly_limit=F("project__plan__monthly_limit")).order_by()
)
_OFFERED = Prepared(
    EventType.objects.filter(project=Given("project"), name__in=GivenTexts("names"), offered=True).values_list("name")
)
_TEST_PAYLOAD = json.dumps({"test": True, "title": "Test from Capture", "text": "This is a test notification."})


@dataclass(frozen=True)
class Accepted:
    id: str
    status: MessageStatus
    deliveries: list[str]


@dataclass(frozen=True)
class PublishContext:
    """An environment's routes and limit, as they are at this moment."""

    routes: routing.RoutingTable
    project_id: int
    monthly_limit: int | None

    @classmethod
    def of(cls, environment_id: int) -> "PublishContext":
        return cls.as_read(*_ENVIRONMENT.objects(id=environment_id))

    @classmethod
    def as_read(cls, environment: Any) -> "PublishContext":
        """For an environment that has just been read with its `monthly_limit`, such as that of a request's key."""
        routes = routing.table_for(environment.pk, environment.revision)
        return cls(routes, environment.project_id, environment.monthly_limit)

    def routes_of(self, messages: Sequence[Message]) -> list[list[routing.Route]]:
        """For each message, the routes that match it now."""
        matches = self.routes.matching([(message.event_type, message.customer_id) for message in messages])
        pairs = list(zip((message.event_type for message in messages), matches, strict=True))
        if not (in_doubt := {name for name, routes in pairs if any(each.needs_offer_of(name) for each in routes)}):
            return matches
        offered = {name for (name,) in _OFFERED.rows(project=self.project_id, names=in_doubt)}
        return [[r for r in routes if name in offered or not r.needs_offer_of(name)] for name, routes in pairs]

    def fanouts_of(self, messages: Sequence[Message]) -> list[Fanout]:
        return plan(zip(messages, self.routes_of(messages), strict=True))

    def charge(self, messages: Iterable[Message]) -> None:
        if count := sum(m.is_routed and not m.event_type.startswith(RESERVED_PREFIX) for m in messages):
            quotas.count_messages(self.project_id, self.monthly_limit, count)


@dataclass(frozen=True)
class _Planned:
    """A new message, with all that is to be stored for it."""

    context: PublishContext
    message: Message
    fanout: Fanout
    # Encrypted beforehand, since on SQLite every other write waits for the transaction.
    addressees: Sequence[Addressee]

    @property
    def can_share_transaction(self) -> bool:
        message, deliveries = self.message, sum(len(branch.ids) for branch in self.fanout.branches)
        is_large = deliveries > MOST_DELIVERIES_GROUPED or message.new_attachments
        # A failed group is stored again, and sealing would have emptied the payload by then.
        # In one transaction, a resolve would always supersede the firing that came just before it.
        return not (is_large or message.sensitive or message.supersedes_key)


def publish(environment_id: int, messages: Sequence[Message], context: PublishContext | None = None) -> list[Accepted]:
    """Store unsaved messages in the order given. One that repeats an idempotency key gets the first one's answer."""
    context, now = context or PublishContext.of(environment_id), timezone.now()
    for position, message in enumerate(messages):
        message.environment_id, message.created_at = environment_id, now
        message.pk = new_id("msg", now + timedelta(microseconds=position))
    try:
        fanouts = context.fanouts_of(messages)
    except TooManyDeliveries:
        # Channels may have grown since the first time, and a refusal would say that nothing was stored.
        if repeated := _answers_to_repeat(environment_id, messages):
            return repeated
        raise
    planned = []
    for message, fanout in zip(messages, fanouts, strict=True):
        message.is_routed = bool(fanout.branches)
        planned.append(_Planned(context, message, fanout, addressing.rows_of(message) if message.to else ()))
    if len(planned) == 1 and planned[0].can_share_transaction and not connection.in_atomic_block:
        return [_single_publishes.run(environment_id, planned[0])]
    return _store(planned) if planned else []


def _store(planned: Sequence[_Planned], *, are_unrelated: bool = False) -> list[Accepted]:
    """For messages of one environment. `are_unrelated` says that they come from different requests."""
    if random.randrange(MESSAGES_PER_PLAN) < len(planned):  # noqa: S311
        forget_plans()
    with transaction.atomic():
        if are_unrelated and len(planned) > 1:
            limit_lock_waits(GROUP_LOCK_SECONDS)
        firsts = idempotency.first_of_each(planned[0].message.environment_id, [each.message for each in planned])
        new = [each for each, first in zip(planned, firsts, strict=True) if first is each.message]
        new.sort(key=lambda each: each.message.pk)
        messages = [each.message for each in new]
        sensitive.seal(messages)
        bulk.insert(messages)
        bulk.insert([tag for message in messages for tag in Tag.of(message)])
        bulk.insert([row for each in new for row in each.addressees])
        attachments.store(messages)
        planned[-1].context.charge(messages)
        enqueue([each.fanout for each in new])
    # One that shares its key with another of these may have been superseded already.
    shared = {key for key, count in Counter(each.supersedes_key for each in messages).items() if key and count > 1}
    answers = {each.message.pk: _accepted(each.fanout) for each in new if each.message.supersedes_key not in shared}
    answers |= stored_answers({first.pk for first in firsts} - answers.keys())
    return [answers[first.pk] for first in firsts]


_single_publishes = Grouping(partial(_store, are_unrelated=True), linger_seconds=LINGER_SECONDS)


def stored_answers(message_ids: set[str]) -> dict[str, Accepted]:
    if not message_ids:
        return {}
    answers = {pk: Accepted(pk, status, []) for pk, status in statuses_of(message_ids, Delivery.objects.all()).items()}
    originals = Delivery.objects.filter(message__in=message_ids, is_replay=False).order_by("pk")
    for message_id, delivery_id in originals.values_list("message", "pk"):
        answers[message_id].deliveries.append(delivery_id)
    return answers


@transaction.atomic
def send_test(endpoint: Endpoint, message: Message, to: Sequence[str] = ()) -> Accepted:
    """Send to this endpoint alone, past its subscriptions, its filters and a pause."""
    context = PublishContext.of(endpoint.environment_id)
    example = EventType.objects.filter(project=context.project_id, name=message.event_type).first()
    message.payload = example.example_payload if example else _TEST_PAYLOAD
    message.environment_id, message.customer_id = endpoint.environment_id, endpoint.customer_id
    message.is_test = message.is_routed = True
    routes = context.routes.of_endpoint(endpoint.pk)
    if example and not example.offered and any(route.needs_offer_of(example.name) for route in routes):
        cause = f"{example.name} is not offered to customers, so its example cannot go to this customer's endpoint."
        raise Conflict(f"{cause} Choose an event type that is offered.", "not_offered")
    addressing.address(message, to, context.routes, routes, "to")
    sorts = {route.sort_named for route in routes} - {None}
    if unusable := [each.masked for each in message.to if each.sort not in sorts]:
        raise Conflict(f"No channel of the endpoint can deliver to {unusable[0]}.", "no_destination")
    [fanout] = plan([(message, routes)])
    if sorts and not fanout.branches:
        raise Conflict("The endpoint delivers to those whom a message names, so give an address.", "no_destination")
    if not fanout.branches:
        raise Conflict("The endpoint has no channel with anywhere to send.", "no_destination")
    message.save()
    bulk.insert(addressing.rows_of(message))
    enqueue([fanout])
    return _accepted(fanout)


@transaction.atomic
def route(message_id: str) -> Accepted:
    """Match a message that matched nothing against today's endpoints."""
    message = get_object_or_404(Message.objects.select_for_update(no_key=True), pk=message_id)
    if refusal := why_not_routable(message):
        raise refusal
    context = PublishContext.of(message.environment_id)
    addressing.load([message])
    [fanout] = context.fanouts_of([message])
    if not fanout.branches:
        raise Conflict("Still no endpoint matches this message.", "no_endpoint")
    message.is_routed = True
    message.save(update_fields=["is_routed"])
    context.charge([message])
    enqueue([fanout], are_late=True)
    return stored_answers({message.pk})[message.pk] if message.supersedes_key else _accepted(fanout)


def why_not_routable(message: Message) -> Conflict | None:
    if message.is_routed:
        return Conflict("The message has been routed already.", "already_routed")
    if message.cancelled_at:
        return Conflict("The message was cancelled.", "message_cancelled")
    if message.has_expired:
        return Conflict("The message is past its expiry.", "expired")
    if message.why_withheld:
        return Conflict(message.why_withheld, "payload_erased")
    return None


@transaction.atomic
def cancel(message_id: str, *, by: str) -> bool:
    """Call off whatever of it has not been sent. Returns whether there was anything."""
    message = get_object_or_404(Message.objects.select_for_update(no_key=True).defer("payload"), pk=message_id)
    had_effect = transitions.cancel_for_good(message.deliveries.all(), by=by) or not message.is_routed
    if had_effect and not message.cancelled_at:
        message.cancelled_at = timezone.now()
        message.save(update_fields=["cancelled_at"])
    return had_effect


def _accepted(fanout: Fanout) -> Accepted:
    if not fanout.branches:
        status = MessageStatus.NO_ENDPOINT
    elif all(branch.screening == Screening.DROPPED for branch in fanout.branches):
        status = MessageStatus.CANCELLED
    else:
        status = MessageStatus.PENDING
    return Accepted(fanout.pattern.message_id, status, sorted(pk for branch in fanout.branches for pk in branch.ids))


def _answers_to_repeat(environment_id: int, messages: Sequence[Message]) -> list[Accepted]:
    """The stored answers, if every message is a repeat and one request could have stored them all. Else empty."""
    with transaction.atomic():
        ids = [first.pk for first in idempotency.first_of_each(environment_id, messages)]
    originals = Delivery.objects.filter(message__in=ids, is_replay=False)
    counts = dict(originals.values_list("message").annotate(count=Count("*")))
    is_repeat = {message.pk for message in messages}.isdisjoint(ids)
    if not is_repeat or sum(counts.get(pk, 0) for pk in ids) > settings.CAPTURE_MAX_REQUEST_DELIVERIES:
        return []
    answers = stored_answers(set(ids))
    return [answers[pk] for pk in ids]
