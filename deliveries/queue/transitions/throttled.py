"""Letting due deliveries through their channel's throttle, or holding them back."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from django.db import transaction
from django.db.models import Q

from capture.core.db import bulk
from deliveries.models import UNFINISHED, Channel, Delivery, Mention, Period, Ruling, Screening, Status
from deliveries.queue.throttling.candidates import Traits, due_for_ruling, unruled_among
from deliveries.queue.throttling.incidents import incident_of, last_words
from deliveries.queue.throttling.periods import Periods, lock_throttle
from deliveries.queue.transitions import calling_off, rows, sessions
from deliveries.queue.transitions.waiting import DROPPED, enqueue
from deliveries.queue.waking import wake_drains

THROTTLED = "The channel's throttle held it back. It is counted in a summary instead."


@transaction.atomic
def apply_throttle(channel: Channel, deliveries: Sequence[Delivery], traits: Mapping[str, Traits]) -> bool:
    """Returns False, with nothing done, if another drain has begun to rule on the same deliveries.

    `traits` are by message, and hold only for the throttle that this `channel` was read with.
    """
    lock_throttle(channel)
    if Ruling.objects.filter(pk__in=rows.ids_of(deliveries[:1])).exists():
        return False
    if Channel.objects.values_list("throttle", flat=True).get(pk=channel.pk) != channel.throttle:
        return True
    undecided = [delivery for delivery in deliveries if delivery.screening == Screening.UNDECIDED]
    if newly_passed := [each for each in undecided if traits[each.message_id].screening == Screening.PASSED]:
        _note_passes(newly_passed, deliveries)
    pending = [delivery for delivery in rows.lock(deliveries) if delivery.status == Status.PENDING]
    unruled = unruled_among(rows.ids_of(pending))
    found: dict[Screening, list[Delivery]] = {screening: [] for screening in Screening}
    for delivery in pending:
        if delivery.pk in unruled:
            found[traits[delivery.message_id].screening].append(delivery)
    passed, dropped = found[Screening.PASSED], found[Screening.DROPPED]

    rulings = _rule(channel, [(delivery, traits[delivery.message_id]) for delivery in passed])
    # The filter failed on these. It will again at their attempt, which is what tells people.
    bulk.insert([*rulings, *(Ruling(delivery_id=delivery.pk) for delivery in found[Screening.UNDECIDED])])
    held = [delivery for delivery, ruling in zip(passed, rulings, strict=True) if ruling.is_held]
    rows.move(rows.ids_of(held), Status.CANCELLED, reason=THROTTLED)
    rows.move(rows.ids_of(dropped), Status.CANCELLED, reason=DROPPED, screening=Screening.DROPPED)
    sessions.leave([*held, *dropped])
    if len(held) + len(dropped) < len(unruled):
        wake_drains()
    return True


def _note_passes(passed: Sequence[Delivery], batch: Sequence[Delivery]) -> None:
    calling_off.lock_for_superseding({delivery.supersedes_digest for delivery in passed} - {""}, batch)
    Delivery.objects.filter(pk__in=rows.ids_of(rows.lock(passed))).update(screening=Screening.PASSED)
    calling_off.supersede_once_screened(passed)


def _rule(channel: Channel, candidates: Sequence[tuple[Delivery, Traits]]) -> list[Ruling]:
    periods = Periods(channel, {each.recipient_digest for each, _ in candidates}, {each.key for _, each in candidates})
    incidents = [incident_of(channel.pk, each.recipient_digest, traits.alert_group) for each, traits in candidates]
    named = set(incidents) - {""}
    Ruling.objects.filter(~Q(reopens=""), reopens__in=named).update(reopens="")
    heard = last_words(channel, named, {traits.alert_group for _, traits in candidates if traits.is_resolved})

    rulings, mentions, reopening = [], [], dict[str, Ruling]()
    for (delivery, traits), incident in zip(candidates, incidents, strict=True):
        rulings.append(ruling := Ruling(delivery_id=delivery.pk))
        last = heard.get(incident)
        if not (traits.is_resolved and last and not last.is_resolved):
            period, ruling.is_held = periods.count(delivery.recipient_digest, traits.key)
            ruling.period_id, ruling.subject = period.pk, traits.subject
        reopening.pop(incident, None)
        if incident:
            mention = Mention(incident=incident, is_resolved=traits.is_resolved, is_held=ruling.is_held)
            mention.delivery_id = delivery.pk
            mentions.append(mention)
        if incident and not ruling.is_held:
            heard[incident] = mentions[-1]
        elif last and last.is_resolved and not traits.is_resolved:
            reopening[incident] = ruling
    for incident, ruling in reopening.items():
        ruling.reopens = incident
    bulk.insert(periods.new)
    bulk.insert(mentions)
    return rulings


def is_last_of_its_topic(delivery: Delivery) -> bool:
    """Whether nothing with its `supersedes_key` is on its way there. That holds until the transaction ends."""
    calling_off.lock_keys([delivery.supersedes_digest])
    return not any(each.status in UNFINISHED for each in calling_off.sharing_a_topic([delivery]))


@transaction.atomic(savepoint=False)
def enqueue_summary(delivery: Delivery, period: Period | None) -> None:
    """Past the throttle, and ahead of a storm that the throttle has not got through yet."""
    enqueue([delivery])
    Ruling.objects.create(delivery_id=delivery.pk, period=period)
    if ahead_of := due_for_ruling(delivery.channel_id).values_list("next_attempt_at", flat=True).first():
        Delivery.objects.filter(pk=delivery.pk).update(next_attempt_at=ahead_of - timedelta(microseconds=1))
