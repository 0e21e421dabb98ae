"""The one message that stands for all that a throttle held back in a period."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import Count, Q, Subquery, Value
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone
from django_q.tasks import async_task

from capture.core.db.connecting import yield_to_writers
from capture.core.origins import public_link
from capture.core.tasks import TASK_SECONDS, WATCH_SECONDS
from deliveries.models import Addressee, Channel, Delivery, Member, Mention, OpenSummary, Period, Ruling, SourceKind
from deliveries.models.endpoints import secrets_at
from deliveries.models.event_types import SUMMARY
from deliveries.queue import transitions
from deliveries.queue.throttling.incidents import (
    IS_OVER,
    firing_incidents,
    forget_unsent,
    lone_firing,
    settled_summaries,
)
from deliveries.queue.throttling.periods import DIGEST_MARK
from deliveries.transports.notices import Notice, notice_of
from deliveries.transports.outcomes import SendError
from messages_app.models import Message

LISTED_SUBJECTS = 5
# Of a larger storm, the commonest subjects are those of its start.
SUBJECTS_READ = 100_000


@dataclass(frozen=True)
class Subject:
    subject: str
    count: int
    resolved: int

    def __str__(self) -> str:
        """The summary comes after a resolve that went out, so it must not leave FIRING as the last word."""
        note = "now resolved" if self.resolved == self.count else f"{self.resolved:,} now resolved"
        return f"{self.count:,} x {f'({note}) ' if self.resolved else ''}{self.subject}"


@dataclass(frozen=True)
class StandIn:
    """The one alert whose firing a pager's summary stands for, so that the alert's resolve also ends the summary."""

    incident: str
    supersedes_digest: str
    notice: Notice


def watch() -> None:
    """Sum up the periods that have ended, and leave them to a task if there are many."""
    if not _sum_up_for(WATCH_SECONDS):
        async_task(sum_up_more)


def sum_up_more() -> None:
    _sum_up_for(TASK_SECONDS)


def _sum_up_for(seconds: float) -> bool:
    """Returns whether that was time enough."""
    ended = Period.objects.filter(ends_at__lte=timezone.now()).order_by("ends_at")
    with_owners = ended.select_related("channel__endpoint").defer(*secrets_at("channel__endpoint"))
    stop_at = time.monotonic() + seconds
    while ended.exists():  # Without a transaction, which on SQLite would take the write lock.
        if (started := time.monotonic()) >= stop_at:
            return False
        with transaction.atomic():
            if not (period := with_owners.select_for_update(skip_locked=True, of=["self"]).first()):
                break
            _send_summary(period)
            forget_unsent(period.pk)
            period.delete()
        yield_to_writers(time.monotonic() - started)
    return True


def _send_summary(period: Period) -> None:
    if not (count := Ruling.objects.held_in(period.pk).count()):
        return
    channel = period.channel
    recipient = _recipient_of(period) if period.recipient_digest else None
    if channel.deleted_at or (period.recipient_digest and not recipient):
        return
    # Someone whom a message named has no login, and nor have the readers of a mailing list.
    is_outsider = isinstance(recipient, Addressee) or channel.offers_unsubscribe
    link = None if is_outsider else public_link(f"{reverse('deliveries')}?held={period.pk}")
    stand_in = _stand_in(period) if channel.transport.opens_incidents else None
    several = firing_incidents(period.pk) if channel.transport.opens_incidents and not stand_in else set()
    # Locked, so that a resolve that comes meanwhile waits, and then finds that this summary has told of its firing.
    reopening = list(Ruling.objects.held_in(period.pk).filter(~Q(reopens="")).select_for_update().order_by("pk"))
    payload = _payload(period, count, [ruling.subject for ruling in reopening], stand_in, link)
    delivery = _new_delivery(channel, payload, recipient)
    delivery.supersedes_digest = stand_in.supersedes_digest if stand_in else ""
    transitions.enqueue_summary(delivery, period)
    told_of = {ruling.reopens for ruling in reopening} | ({stand_in.incident} if stand_in else several)
    Mention.objects.bulk_create(Mention(incident=each, is_resolved=False, delivery=delivery) for each in told_of)
    if several:
        OpenSummary.objects.create(delivery=delivery)


def resolve_settled() -> None:
    """The scheduled task. It closes the incident that a summary opened, once all of its alerts have resolved."""
    settled = settled_summaries().select_related("delivery__channel__endpoint")
    for summary in list(settled.defer(*secrets_at("delivery__channel__endpoint"))):
        channel = summary.delivery.channel
        payload = {
            "title": "All the alerts of a summary have resolved",
            "count": 0,
            "resolved": 0,
            "endpoint": channel.endpoint_id,
            "channel": channel.pk,
            "incident": summary.delivery.message_id,
        }
        with transaction.atomic():
            if OpenSummary.objects.filter(pk=summary.pk).delete()[0] and not channel.deleted_at:
                transitions.enqueue_summary(_new_delivery(channel, payload), None)


def _new_delivery(channel: Channel, payload: dict[str, Any], recipient: Member | Addressee | None = None) -> Delivery:
    """Its message is stored, and it is ready to be queued."""
    endpoint, is_addressed = channel.endpoint, isinstance(recipient, Addressee)
    digest = recipient.digest if recipient else ""
    message = Message.objects.create(
        environment_id=endpoint.environment_id,
        event_type=SUMMARY,
        payload=msgspec.json.encode(payload).decode(),
        customer_id=endpoint.customer_id,
        publisher="Capture",
        source_kind=SourceKind.ALERTING,
        is_routed=True,
        to_digest=digest if is_addressed else "",
    )
    if isinstance(recipient, Addressee):
        # Copied unopened, so that one which no key opens fails its own delivery instead of holding up all summaries.
        original = Addressee.objects.filter(pk=recipient.pk)
        sealed = {name: Subquery(original.values(name)) for name in ("address", "name")}
        Addressee.objects.create(message=message, masked=recipient.masked, digest=digest, **sealed)
    return Delivery(
        message=message,
        environment_id=endpoint.environment_id,
        endpoint=endpoint,
        channel=channel,
        recipient=recipient.masked if recipient else "",
        is_addressed=is_addressed,
        recipient_digest=digest,
        source_kind=message.source_kind,
    )


def _recipient_of(period: Period) -> Member | Addressee | None:
    held = Ruling.objects.held_in(period.pk).filter(delivery__is_addressed=True)
    named = Addressee.objects.filter(message__in=held.values("delivery__message"), digest=period.recipient_digest)
    members = Member.objects.filter(channel=period.channel, digest=period.recipient_digest)
    return members.defer("address").first() or named.defer("address", "name").last()


def _stand_in(period: Period) -> StandIn | None:
    if (firing := lone_firing(period.pk)) and (held := firing.delivery) and transitions.is_last_of_its_topic(held):
        with suppress(SendError):
            return StandIn(firing.incident, held.supersedes_digest, notice_of(held.message.event))
    return None


def _payload(
    period: Period, count: int, firing_again: list[str], stand_in: StandIn | None, link: str | None
) -> dict[str, Any]:
    resolved = Ruling.objects.held_in(period.pk).filter(IS_OVER).count()
    subjects = _commonest_subjects(period, count, any_resolved=bool(resolved))
    lines = [f"Firing again: {subject}" for subject in firing_again[:LISTED_SUBJECTS]]
    if (more := len(firing_again) - LISTED_SUBJECTS) > 0:
        lines.append(f"and {more:,} more firing again")
    lines += map(str, subjects)
    if others := count - sum(each.count for each in subjects):
        lines.append(f"and {others:,} more")
    title = f"{count:,} message{pluralize(count)} since {period.started_at:%H:%M} UTC"
    key = "" if period.key.startswith(DIGEST_MARK) else period.key
    payload = {
        "title": f"{title} held back" + (f" for {key}" if key else ""),
        "text": "\n".join(lines),
        "link": link,
        "count": count,
        "resolved": resolved,
        "subjects": subjects,
        "firing_again": firing_again[:LISTED_SUBJECTS],
        "key": key or None,
        "endpoint": period.channel.endpoint_id,
        "channel": period.channel_id,
        "started_at": period.started_at,
        "ended_at": period.ends_at,
    }
    if stand_in:
        payload |= {"incident": stand_in.notice.incident, "severity": stand_in.notice.severity}
    return payload


def _commonest_subjects(period: Period, count: int, *, any_resolved: bool) -> list[Subject]:
    held = Ruling.objects.held_in(period.pk)
    beyond = held.order_by("pk").values_list("pk", flat=True)[SUBJECTS_READ : SUBJECTS_READ + 1]
    if count > SUBJECTS_READ and beyond:
        held = held.filter(pk__lt=beyond[0])
    resolved = Count("pk", filter=Q(IS_OVER)) if any_resolved else Value(0)
    counted = held.values_list("subject").annotate(count=Count("*"), resolved=resolved)
    return [Subject(*row) for row in counted.order_by("-count", "subject")[:LISTED_SUBJECTS]]
