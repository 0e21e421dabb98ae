"""Ruling on throttled channels' deliveries, on a thread of its own, since a key or a filter can be slow."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from queue import SimpleQueue

from django import db
from django.db import connection

from capture.core.db import bulk
from capture.core.db.connecting import describe_outage, is_lock_timeout, yield_to_writers
from capture.core.db.limits import DRAIN, set_limits
from capture.core.db.portions import portions
from capture.core.models import keyed_digest
from deliveries.models import Channel, Delivery, Priority, Screening
from deliveries.models.endpoints import secrets_at
from deliveries.queue import claims, transitions
from deliveries.queue.throttling.candidates import Traits, due_for_ruling
from deliveries.queue.throttling.periods import DIGEST_MARK, SHARED_KEY
from deliveries.transports.notices import notice_of, one_line
from deliveries.transports.outcomes import SendError
from deliveries.transports.templating.escapes import readable
from deliveries.transports.transformations import (
    Event,
    TransformationError,
    key_of,
    on_behalf_of,
    passes,
    render_for_anyone,
)
from deliveries.worker import sealed
from deliveries.worker.faults import is_own_fault, log_fault

logger = logging.getLogger(__name__)

BATCH = 500
# How long one channel's messages are read before the next channel has its turn.
TURN_SECONDS = 0.25
# How long a storm is left to another drain that is reading it too.
STAND_BACK_SECONDS = 2
WAIT_FOR_A_PROCESS_SECONDS = 5
SUBJECT_LENGTH = 100

_MESSAGES = Delivery.objects.values_list(
    "pk", "message__supersedes_key", "message__event_type", "message__customer_id", "message__payload"
)


class Next(Enum):
    BATCH = auto()
    # Until a claim names the channel again.
    REST = auto()
    STAND_BACK = auto()


class Gate:
    """Takes the channels that it is told of in turn. Until the first, it has neither a thread nor a connection."""

    def __init__(self) -> None:
        self._turns = SimpleQueue[str | None]()
        self._listed: set[str] = set()
        self._standing_back_until: dict[str, float] = {}
        self._thread: threading.Thread | None = None

    def visit(self, channel_ids: Iterable[str]) -> None:
        for channel_id in set(channel_ids) - self._listed:
            if self._standing_back_until.get(channel_id, 0) <= time.monotonic():
                self._listed.add(channel_id)
                self._turns.put(channel_id)
        if self._listed and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._run, name="gate", daemon=True)
            try:
                self._thread.start()
            except RuntimeError:
                logger.error("Capture's worker ran out of threads, so throttled channels wait.")

    def close(self) -> None:
        self._turns.put(None)
        if self._thread and self._thread.is_alive():
            self._thread.join(WAIT_FOR_A_PROCESS_SECONDS)

    def _run(self) -> None:
        set_limits(DRAIN)
        try:
            while channel_id := self._turns.get():
                following = self._take_turn(channel_id)
                if following == Next.STAND_BACK:
                    self._standing_back_until[channel_id] = time.monotonic() + STAND_BACK_SECONDS
                if following == Next.BATCH:
                    self._turns.put(channel_id)
                else:
                    self._listed.discard(channel_id)
        finally:
            connection.close()

    def _take_turn(self, channel_id: str) -> Next:
        """After a fault, the next claim finds the same deliveries and asks again."""
        try:
            if connection.connection is None:
                claims.prepare_drain_connection()
            return rule_on_next(channel_id)
        except Exception as error:
            if not is_lock_timeout(error):
                cause = describe_outage(error) if isinstance(error, db.Error) else type(error).__name__
                logger.error("The throttle of %s has to wait: %s", channel_id, cause)
                connection.close()
                time.sleep(1)
            return Next.REST


def rule_on_next(channel_id: str) -> Next:
    """One batch."""
    channel = Channel.objects.select_related("endpoint").defer(*secrets_at("endpoint")).get(pk=channel_id)
    if not channel.throttle or channel.endpoint.paused:
        return Next.REST
    due = list(due_for_ruling(channel_id)[:BATCH] or due_for_ruling(channel_id, Priority.PACED)[:BATCH])
    if not due:
        return Next.REST
    traits, stop_at = {}, time.monotonic() + TURN_SECONDS
    for delivery, event, supersedes_key in _one_for_each_message(due):
        read = _read if event.payload else _read_sealed
        traits[delivery.message_id] = read(channel, delivery, event, supersedes_key)
        if time.monotonic() >= stop_at:
            break
    started = time.monotonic()
    came_first = transitions.apply_throttle(channel, [each for each in due if each.message_id in traits], traits)
    yield_to_writers(time.monotonic() - started)
    return Next.BATCH if came_first or len(due) < BATCH else Next.STAND_BACK


def _one_for_each_message(deliveries: Sequence[Delivery]) -> Iterator[tuple[Delivery, Event, str]]:
    by_id = {each.pk: each for each in {delivery.message_id: delivery for delivery in deliveries}.values()}
    for ids in portions(Delivery, list(by_id), "message__payload"):
        loaded = {pk: columns for pk, *columns in bulk.values_among(_MESSAGES, ids)}
        for delivery in (by_id[pk] for pk in ids if pk in loaded):
            supersedes_key, *event = loaded[delivery.pk]
            yield delivery, Event(delivery.message_id, *event), supersedes_key


def _read(channel: Channel, delivery: Delivery, event: Event, supersedes_key: str) -> Traits:
    with on_behalf_of(f"throttle of {channel.pk}", WAIT_FOR_A_PROCESS_SECONDS):
        try:
            if delivery.screening == Screening.UNDECIDED and not passes(channel.filter, event):
                return Traits(Screening.DROPPED)
        except TransformationError:
            return Traits(Screening.UNDECIDED)
        key, own_subject = _key(channel, event), _subject_by_template(channel, event)
    try:
        notice = notice_of(event)
    except Exception as error:
        if not is_own_fault(error):
            raise
        if not isinstance(error, SendError):
            log_fault(delivery, error)
        return Traits(key=key, subject=event.event_type)
    subject = readable(own_subject or notice.subject.strip() or notice.text.strip()) or event.event_type
    subject = one_line(subject, SUBJECT_LENGTH)
    alert_group = notice.incident and (supersedes_key or notice.incident)
    return Traits(key=key, subject=subject, alert_group=alert_group, is_resolved=notice.is_resolved)


def _read_sealed(channel: Channel, delivery: Delivery, event: Event, supersedes_key: str) -> Traits:
    """A throttle stores subjects and keys, and its summary quotes them."""
    event = replace(event, payload=sealed.payload_of(delivery))
    traits = _read(channel, delivery, event, supersedes_key)
    key = traits.key and DIGEST_MARK + keyed_digest(f"{channel.pk} {traits.key}")
    return replace(traits, key=key, subject=event.event_type)


def _subject_by_template(channel: Channel, event: Event) -> str:
    """Templates decide what leaves Capture, in a summary too. Empty if the channel has none."""
    if not (templates := [each for each in (channel.subject_template, channel.template) if each]):
        return ""
    if "subject_template" not in channel.transport.templates:  # What it gives is for a program.
        return event.event_type
    try:
        return next(filter(None, (render_for_anyone(each, event) for each in templates)), event.event_type)
    except TransformationError:
        return event.event_type


def _key(channel: Channel, event: Event) -> str:
    assert channel.throttle
    try:
        return key_of(channel.throttle.get("key", ""), event)
    except TransformationError:
        return SHARED_KEY
