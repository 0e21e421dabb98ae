"""Which channels carry on a deleted channel's mailing list, and so take over its opt-outs and its links.

Every newer channel of its endpoint that lets recipients unsubscribe does. But if some have its name, its filter or its
templates, and no list that ran beside it had the same, only those do.

A channel that does not let them unsubscribe may carry receipts, so it takes over only if it is the old one over again.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from django.db.models import QuerySet

from deliveries.models import TEMPLATES, Channel, Endpoint, Suppression
from deliveries.transports.kinds import KINDS
from deliveries.transports.unsubscribing import UNSUBSCRIBE


def hand_over(endpoint: Endpoint, just_deleted: Collection[Channel] = ()) -> None:
    """Call it once, after all of a write's changes to channels. Two channels are compared only the first time."""
    ever = list(_channels_ever_of(endpoint))
    lists, live = [each for each in ever if each.offers_unsubscribe], [each for each in ever if not each.deleted_at]
    for old in (each for each in ever if each.deleted_at):
        may_follow = partial(_may_follow, old, ever, just_deleted)
        if undecided := [each for each in live if each.pk not in old.successors and may_follow(each)]:
            candidates = undecided + [each for each in ever if old.successors.get(each.pk) and may_follow(each)]
            chosen = _plainly_the_same(old, candidates, lists) or candidates
            old.successors |= {each.pk: each in chosen for each in undecided}
            Channel.objects.filter(pk=old.pk).update(successors=old.successors)
            _copy_opt_outs(old, [each for each in undecided if each in chosen])


def line_of(channel: Channel) -> list[Channel]:
    """The channel as it is now, its successors, and theirs."""
    line: dict[str, Channel] = {}
    wanted = {channel.pk}
    while wanted:
        line |= Channel.objects.select_related("endpoint").in_bulk(wanted)
        wanted = {pk for each in wanted & line.keys() for pk in _successors_of(line[each])} - line.keys()
    return list(line.values())


def forget_originals(entry: Suppression) -> None:
    """Of an entry that is being removed, or else a later hand-over would bring it back."""
    if entry.channel:
        line = {entry.channel.pk}
        for older in _channels_ever_of(entry.channel.endpoint).reverse():
            if line & _successors_of(older):
                line.add(older.pk)
        originals = Suppression.objects.filter(channel__in=line, recipient_digest=entry.recipient_digest)
        originals.exclude(pk=entry.pk).delete()


def _channels_ever_of(endpoint: Endpoint) -> QuerySet[Channel]:
    """Those that can have opt-outs, with those of the endpoints that had its key before it."""
    kinds = [kind.name for kind in KINDS.values() if UNSUBSCRIBE in kind.options]
    channels = Channel.objects.filter(kind__in=kinds).order_by("created_at")
    if not endpoint.key:
        return channels.filter(endpoint=endpoint)
    return channels.filter(endpoint__environment=endpoint.environment_id, endpoint__key=endpoint.key)


def _successors_of(channel: Channel) -> set[str]:
    return {pk for pk, takes_over in channel.successors.items() if takes_over}


def _may_follow(old: Channel, ever: Sequence[Channel], just_deleted: Collection[Channel], new: Channel) -> bool:
    if new.created_at <= old.created_at:
        return False
    if new.offers_unsubscribe:
        return True
    if _began_before_end(new, old) or _mail_of(new) != _mail_of(old):
        return False
    # With no filter or template, `unsubscribe` is all that tells a list from receipts.
    if old.offers_unsubscribe and all(kind == "name" for kind, *_ in _marks(old)):
        return False
    return new.name == old.name or (old in just_deleted and _is_swapped_alone(old, ever, just_deleted))


def _is_swapped_alone(old: Channel, ever: Sequence[Channel], just_deleted: Collection[Channel]) -> bool:
    """Of the channels that send the same mail, only this one went, and only one came."""
    alike = [each for each in ever if each != old and _mail_of(each) == _mail_of(old)]
    later = [each for each in alike if not _began_before_end(each, old)]
    return len(later) == 1 and not any(each in just_deleted for each in alike)


def _mail_of(channel: Channel) -> list[Any]:
    settings = [getattr(channel, name) for name in ("connection_id", "audience", "filter", *TEMPLATES)]
    return [*settings, {**channel.option_values, UNSUBSCRIBE.name: None}]


def _plainly_the_same(old: Channel, newer: Sequence[Channel], lists: Sequence[Channel]) -> list[Channel]:
    beside = [each for each in lists if each != old and _began_before_end(each, old) and _began_before_end(old, each)]
    own = _marks(old).difference(*map(_marks, beside))
    return [each for each in newer if own & _marks(each)]


def _began_before_end(one: Channel, other: Channel) -> bool:
    return not other.deleted_at or one.created_at < other.deleted_at


def _marks(channel: Channel) -> set[tuple[str, ...]]:
    templates = [getattr(channel, name) for name in TEMPLATES]
    marks = [("name", channel.name), ("filter", channel.filter), ("templates", *templates)]
    return {mark for mark in marks if any(mark[1:])}


def _copy_opt_outs(old: Channel, successors: Sequence[Channel]) -> None:
    """The originals stay, unlisted, for a successor that comes later."""
    entries = old.opt_outs.values("environment_id", "recipient", "recipient_digest", "cause", "created_at")
    copies = [Suppression(channel=each, **entry) for each in successors for entry in entries]
    Suppression.objects.bulk_create(copies, batch_size=1000, ignore_conflicts=True)
