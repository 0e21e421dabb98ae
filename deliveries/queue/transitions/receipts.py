"""A provider's reports on a message that it has accepted. The result does not depend on their order."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Coalesce
from django.utils import timezone

from deliveries.models import Allowance, CalledOff, Delivery, EarlyReceipt, FailureKind, Lane, LateArrival, Status
from deliveries.queue.signals import Repair, Resolution, failed_changed
from deliveries.queue.suppressing import suppress
from deliveries.queue.transitions import rows, sessions
from deliveries.transports.kind import Kind, ProviderReport
from deliveries.transports.outcomes import Blame, Cause, Outcome, Verdict

_AWAITING_PROOF = (Status.PENDING, Status.DEFERRED, Status.SUCCEEDED, Status.FAILED)


@transaction.atomic
def take_report(delivery: Delivery, report: ProviderReport) -> None:
    if any(current.status == Status.IN_FLIGHT for current in rows.lock([delivery])):
        said = {"provider_id": report.provider_id, "arrived": report.arrived, "reason": report.reason}
        EarlyReceipt.objects.create(delivery=delivery, blame=report.blame.name, **said)
    elif report.arrived:
        _confirm(delivery.pk, report.provider_id, report.reason)
        _mark_recovered(delivery)
    else:
        cause = Cause.RECIPIENT_REFUSED if report.blame == Blame.MESSAGE else Cause.CONNECTION
        is_news = fail_after_acceptance(
            delivery.pk, report.provider_id, Outcome(Verdict.PERMANENT, report.reason, cause)
        )
        if is_news and report.blame == Blame.CHANNEL:
            _mark_failing(delivery, report.reason)
    if report.suppresses:
        suppress(delivery, report.suppresses)


def _mark_failing(delivery: Delivery, reason: str) -> None:
    """Every send is accepted, so nothing else would show that none of them arrives."""
    now = timezone.now()
    lane = Lane.objects.filter(Q(reset_at=None) | Q(reset_at__lte=delivery.updated_at), pk=delivery.channel_id)
    if lane.update(failing_since=Coalesce("failing_since", now), last_failure_at=now, cause=reason, doubted_until=now):
        shared = Allowance.objects.filter(pk=delivery.channel.connection_id)
        shared.update(refused_since=Coalesce("refused_since", now), refusal=reason)


def _mark_recovered(delivery: Delivery) -> None:
    """Undoes `_mark_failing`, unless the delivery was sent before the trouble began."""
    lane = Lane.objects.filter(pk=delivery.channel_id, failing_since__lte=delivery.updated_at)
    healthy = {"failing_since": None, "cause": "", "doubted_until": None, "last_success_at": timezone.now()}
    if lane.exclude(doubted_until=None).update(**healthy):
        Allowance.objects.filter(pk=delivery.channel.connection_id).update(refused_since=None, refusal="")


def apply_early_receipts(deliveries: Sequence[Delivery]) -> None:
    """For deliveries that have just left `in_flight`."""
    ids = rows.ids_of(delivery for delivery in deliveries if _gets_reports(delivery.channel.transport))
    for receipt in EarlyReceipt.objects.filter(delivery__in=ids).select_related("delivery") if ids else ():
        with transaction.atomic():
            report = ProviderReport(receipt.provider_id, receipt.arrived, receipt.reason, Blame[receipt.blame])
            take_report(receipt.delivery, report)
            receipt.delete()


def _gets_reports(kind: Kind) -> bool:
    return bool(kind.read_report or kind.connection.inbox)


def _confirm(delivery_id: str, provider_id: str, reason: str) -> None:
    """The message reached its recipient.

    It may be one whose send went unanswered, and then the retry that would be a second copy is called off.
    """
    found = rows.lock(list(Delivery.objects.filter(pk=delivery_id)))
    if not found or found[0].confirmed_at or found[0].status not in _AWAITING_PROOF:
        return
    [delivery] = found
    now = timezone.now()
    completed_at = delivery.completed_at if delivery.status == Status.SUCCEEDED else now
    columns = {"reason": reason, "confirmed_at": now, "completed_at": completed_at}
    if delivery.called_off != CalledOff.ERASED:  # The provider's id would lead back to the person.
        columns["provider_id"] = provider_id
    rows.move([delivery.pk], Status.SUCCEEDED, **columns)
    sessions.leave(found)
    if delivery.status != Status.SUCCEEDED:
        LateArrival.objects.create(delivery=delivery, at=now)
    if delivery.status == Status.FAILED:
        failed_changed.send(Delivery, repair=Repair([delivery.pk], Resolution.ARRIVED, "the provider"))


@transaction.atomic
def fail_after_acceptance(delivery_id: str, provider_id: str, outcome: Outcome) -> bool:
    """The accepted message did not arrive. Its session has moved on, so this failure holds nothing up."""
    accepted = Delivery.objects.filter(pk=delivery_id, provider_id=provider_id, status=Status.SUCCEEDED)
    delivery = accepted.filter(confirmed_at=None).select_for_update(no_key=True).first()
    if delivery is None:
        return False
    rows.move([delivery.pk], Status.FAILED, failure_kind=FailureKind.DEAD_LETTERED, reason=outcome.reason)
    failed_changed.send(Delivery, failures={delivery.pk: outcome})
    return True
