"""The deliveries that one request makes. They are kept as ids and built as they are read, so few are in memory."""

import hashlib
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from django.conf import settings
from django.db import connection
from django.utils import timezone
from rest_framework.exceptions import APIException

from capture.core.db import bulk
from capture.core.db.ids import new_id
from deliveries.endpoints.routing import Route
from deliveries.endpoints.screening import PUBLISH_SECONDS, Screener
from deliveries.models import Delivery, Priority, Screening
from deliveries.models.event_types import RESERVED_PREFIX
from deliveries.queue import transitions
from messages_app import attachments
from messages_app.addressing import with_recipients
from messages_app.models import Message

_new_delivery = bulk.blank(Delivery)


class TooManyDeliveries(APIException):
    status_code = 400
    default_code = "too_many_deliveries"


@dataclass(frozen=True, slots=True)
class Branch:
    """One message on one channel, with a delivery's id for each recipient."""

    route: Route
    screening: Screening
    ids: Sequence[str]


@dataclass(frozen=True)
class Fanout:
    """One message's deliveries."""

    # Has the fields that they all share.
    pattern: Delivery
    branches: Sequence[Branch]
    attachment_bytes: int

    def __iter__(self) -> Iterator[Delivery]:
        for branch in self.branches:
            for pk, (recipient, digest) in zip(branch.ids, branch.route.recipients, strict=True):
                yield bulk.variant(
                    self.pattern,
                    id=pk,
                    endpoint_id=branch.route.endpoint_id,
                    channel_id=branch.route.channel_id,
                    recipient=recipient,
                    recipient_digest=digest,
                    is_addressed=branch.route.sort_named is not None,
                    attachment_bytes=self.attachment_bytes if branch.route.sends_attachments else 0,
                    screening=branch.screening,
                    supersedes_digest="" if branch.screening == Screening.DROPPED else self.pattern.supersedes_digest,
                )


def enqueue(fanouts: Sequence[Fanout], *, are_late: bool = False) -> None:
    in_sessions = chain.from_iterable(fanout for fanout in fanouts if fanout.pattern.session_id)
    keys = {fanout.pattern.supersedes_digest for fanout in fanouts if fanout.branches} - {""}
    transitions.enqueue(chain.from_iterable(fanouts), in_sessions=in_sessions, superseding=keys, are_late=are_late)


def plan(routed: Iterable[tuple[Message, Sequence[Route]]]) -> list[Fanout]:
    """For each message, with its routes. Too many deliveries are refused before any filter is applied."""
    counted, count = list[tuple[Message, Sequence[Route]]](), 0
    for message, matching in routed:
        routes = list(with_recipients(message, matching))
        # Nobody could split one of Capture's own alerts, or be told to.
        if not message.event_type.startswith(RESERVED_PREFIX):
            count += sum(len(route.recipients) for route in routes)
        if count > (limit := settings.CAPTURE_MAX_REQUEST_DELIVERIES):
            advice = "Send fewer messages at once." if counted else "The message has too many destinations."
            raise TooManyDeliveries(
                f"One request makes at most {limit} deliveries (CAPTURE_MAX_REQUEST_DELIVERIES). {advice}"
            )
        counted.append((message, routes))
    # A caller's open transaction holds up SQLite's other writers meanwhile, and PostgreSQL ends one that idles.
    screen_until = time.monotonic() + PUBLISH_SECONDS if connection.in_atomic_block else math.inf
    screener = Screener()

    def branch(message: Message, route: Route) -> Branch:
        if message.is_test or not route.filter:
            screening = Screening.PASSED
        elif time.monotonic() < screen_until:
            screening = screener.screen(route.filter, message.event)
        else:
            screening = Screening.UNDECIDED
        return Branch(route, screening, [new_id("dlv") for _ in route.recipients])

    return [
        Fanout(_pattern(message), [branch(message, route) for route in routes], _attachment_bytes(message))
        for message, routes in counted
    ]


def _attachment_bytes(message: Message) -> int:
    return sum(each.size for each in message.new_attachments or attachments.listed(message))


def _pattern(message: Message) -> Delivery:
    key = f"{message.environment_id} {message.supersedes_key}".encode()
    return _new_delivery(
        id="",
        created_at=timezone.now(),
        message_id=message.pk,
        environment_id=message.environment_id,
        session_id=message.session_id,
        source_kind=message.source_kind,
        expires_at=message.expires_at,
        send_at=message.send_at if message.send_at and message.send_at > timezone.now() else None,
        supersedes_digest=message.supersedes_key and hashlib.blake2b(key, digest_size=16).hexdigest(),
        priority=Priority.TEST if message.is_test else Priority.LIVE,
    )
