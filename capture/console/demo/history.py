"""A month that has already happened. It is written as rows, since no transition can act in the past."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from capture.console.demo.customer import RECOVERED
from capture.console.demo.events import Publishers, dice
from capture.core.db.ids import new_id
from capture.core.models import Environment
from deliveries.endpoints.screening import Screener
from deliveries.models import Attempt, Channel, Delivery, FailureKind, Lane, Screening, Status
from deliveries.queue import transitions
from deliveries.queue.signals import Repair, Resolution, failed_changed
from deliveries.queue.transitions.waiting import DROPPED
from deliveries.transports.kind import ProviderReport
from deliveries.transports.outcomes import Cause, Outcome, SuppressionCause, Verdict
from deliveries.transports.posting import describe_status
from failures import tallies
from messages_app import quotas
from messages_app.models import Message, Tag
from messages_app.publishing import PublishContext

MONTH = timedelta(days=29)
OUTAGE = timedelta(hours=7)


def _answered(status: int, verdict: Verdict = Verdict.TRY_AGAIN, detail: str = "") -> Outcome:
    cause = Cause.HTTP_4XX if status < 500 else Cause.HTTP_5XX
    return Outcome(verdict, f"The receiver answered {describe_status(status)}.", cause, status, detail=detail)


_TIMEOUT = Outcome(Verdict.TRY_AGAIN, "No answer within 15 s.", Cause.TIMEOUT)
_NO_MAILBOX = Outcome(
    Verdict.PERMANENT,
    "The mail server refused the recipient (SMTP 550): no such mailbox.",
    Cause.RECIPIENT_REFUSED,
    550,
)
_TAKEN = {
    "mail": Outcome(Verdict.DELIVERED, "The mail server took it (SMTP 250).", status_code=250),
    "sms": Outcome(Verdict.DELIVERED, "The SMS provider accepted it (HTTP 201).", status_code=201),
}
_KINDS = {Verdict.PERMANENT: FailureKind.DEAD_LETTERED, Verdict.UNSUPPORTED: FailureKind.UNSUPPORTED}


@dataclass
class _Rows:
    messages: list[Message] = field(default_factory=list)
    deliveries: list[Delivery] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    failures: dict[str, Outcome] = field(default_factory=dict)


@transaction.atomic
def write() -> None:
    rows, publishers, now = _Rows(), Publishers(), timezone.now()
    channels = Channel.objects.select_related("endpoint").in_bulk()
    contexts = {each.pk: PublishContext.of(each.pk) for each in Environment.objects.all()}
    at = now - MONTH
    while (at := at + _gap(at, now)) < now - timedelta(minutes=6):
        message = publishers.next_message()
        message.pk, message.created_at = new_id("msg", at), at
        rows.messages.append(message)
        [routes] = contexts[message.environment_id].routes_of([message])
        for route in routes:
            message.is_routed = True
            for recipient, digest in route.recipients:
                delivery = Delivery(id=new_id("dlv", at), message=message, channel=channels[route.channel_id])
                delivery.environment_id, delivery.endpoint_id = message.environment_id, route.endpoint_id
                delivery.recipient, delivery.recipient_digest = recipient, digest
                delivery.source_kind = message.source_kind
                delivery.screening = Screener().screen(route.filter, message.event)
                delivery.created_at = at
                _play_out(delivery, _outcomes(delivery, now - at), rows)
    _store(rows, now)
    _bounce(Delivery.objects.filter(recipient="t***@example.net", status=Status.SUCCEEDED).latest("pk"))


def _bounce(delivery: Delivery) -> None:
    reason, cause = "The mail bounced (5.1.1): no such mailbox.", SuppressionCause.NO_MAILBOX
    transitions.take_report(delivery, ProviderReport(delivery.provider_id, False, reason, suppresses=cause))


def _gap(at: datetime, now: datetime) -> timedelta:
    minutes = (4 if now - at < timedelta(days=2) else 10) * (1 if 7 <= at.hour < 20 else 3)
    return timedelta(minutes=dice.expovariate(1 / minutes))


def _outcomes(delivery: Delivery, age: timedelta) -> list[Outcome]:
    channel, luck = delivery.channel, dice.random()
    taken = _TAKEN.get(channel.kind) or _answered(200, Verdict.DELIVERED)
    if delivery.screening == Screening.DROPPED:
        return []
    if channel.name == "Picking" and age < OUTAGE:
        missing = _answered(500, detail=f"Order {dice.randrange(41_000, 50_000)} not found")
        return [
            _TIMEOUT if luck < 0.2 else _answered(503, detail="Stock service is starting") if luck < 0.45 else missing
        ] * 3
    if channel.name == RECOVERED and OUTAGE / 7 < age < OUTAGE * 3:
        return [_answered(502)] * (len(channel.delays) + 1)
    if channel.name == "Sync" and luck < 0.03:
        return [_answered(415, Verdict.UNSUPPORTED) if luck < 0.02 else _answered(410, Verdict.PERMANENT)]
    if channel.name == "Finance mail" and delivery.recipient == "f***@example.com" and age.days < 4:
        return [_NO_MAILBOX]
    return (
        [_answered(503), taken]
        if luck < (0.25 if channel.name == "Sync" else 0.02) and not delivery.recipient
        else [taken]
    )


def _play_out(delivery: Delivery, outcomes: list[Outcome], rows: _Rows) -> None:
    at = delivery.created_at
    for number, outcome in enumerate(outcomes):
        took = 15_000 if outcome is _TIMEOUT else round(dice.lognormvariate(5.5 if delivery.recipient else 4.3, 0.5))
        at += timedelta(seconds=5 * number**2, milliseconds=dice.uniform(8, 30))
        succeeded = outcome.verdict == Verdict.DELIVERED
        rows.attempts.append(
            Attempt(
                delivery=delivery,
                at=at,
                succeeded=succeeded,
                status_code=outcome.status_code,
                reason=outcome.reason,
                duration_ms=took,
            )
        )
        at += timedelta(milliseconds=took)
    delivery.attempt_count, delivery.updated_at, delivery.completed_at = len(outcomes), at, at
    delivery.reason = outcomes[-1].reason if outcomes else DROPPED
    if not outcomes:
        delivery.status = Status.CANCELLED
    elif outcomes[-1].verdict == Verdict.DELIVERED:
        delivery.status = Status.SUCCEEDED
    else:
        delivery.status, delivery.failure_kind = Status.FAILED, _KINDS.get(outcomes[-1].verdict, FailureKind.FAILED)
        rows.failures[delivery.pk] = outcomes[-1]
    rows.deliveries.append(delivery)


def _store(rows: _Rows, now: datetime) -> None:
    Message.objects.bulk_create(rows.messages)
    Tag.objects.bulk_create(tag for message in rows.messages for tag in Tag.of(message))
    Delivery.objects.bulk_create(rows.deliveries)
    Attempt.objects.bulk_create(rows.attempts)
    failed_changed.send(Delivery, failures=rows.failures)
    old = Delivery.objects.filter(status=Status.FAILED, completed_at__lt=now - timedelta(days=8))
    note = "The partner no longer wants these."
    failed_changed.send(Delivery, repair=Repair([each.pk for each in old], Resolution.SKIPPED, "developer", note))
    old.update(status=Status.SKIPPED, failure_kind="")
    succeeded = Delivery.objects.filter(status=Status.SUCCEEDED).values_list("channel").annotate(at=Max("completed_at"))
    for channel_id, at in succeeded:
        Lane.objects.filter(pk=channel_id).update(last_success_at=at)
    down = Lane.objects.filter(channel__name="Picking")
    down.update(failing_since=now - OUTAGE, last_failure_at=now, cause=_answered(500).reason)
    for environment in Environment.objects.all():
        this_month = environment.messages.filter(is_routed=True, created_at__date__gte=quotas.this_month())
        quotas.count_messages(environment.project_id, None, this_month.count())
    tallies.count_everything()
