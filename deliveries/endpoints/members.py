"""Who is in a channel."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import chain

from django.core.exceptions import ValidationError
from django.db import transaction

from capture.core.models import keyed_digest
from capture.core.writing import Changes, Edit
from deliveries.models import Audience, Channel, Delivery, Member, to_recipients
from deliveries.queue import transitions
from deliveries.queue.transitions.removal import MEMBER_LEFT
from deliveries.transports.pasting import MAX_MEMBERS, TOO_MANY, parse_members

# `members` replaces the list. The others change it as it is by then, and so undo nobody else's change.
MEMBER_CHANGES = ("members", "add_members", "remove_members")


def checked_members(edit: Edit[Channel], changes: Changes) -> Callable[[], None]:
    """Faults and changes go to the edit. Returns what stores the members, once the channel is saved."""
    channel = edit.obj
    present = [member.address for member in Member.objects.filter(channel=channel.pk)]
    wanted = present
    for name in MEMBER_CHANGES:
        if changes.get(name) is not None:
            with edit.checking(name):
                wanted = _applied(name, _addresses(channel, changes[name], present), wanted)
    if edit.errors.keys().isdisjoint([*MEMBER_CHANGES, "audience"]):
        _check_audience(edit, wanted)

    if erased := changes.get("erased_members"):
        wanted = [address for address in wanted if address in present or keyed_digest(address) not in erased]
    joined, left = _without(wanted, present), _without(present, wanted)
    if joined or left:
        edit.changes["members"] = {"old": _masks(channel, left) or None, "new": _masks(channel, joined)}
    return partial(_store, channel, joined, left)


def _check_audience(edit: Edit[Channel], members: list[str]) -> None:
    """Members are never dropped unasked, since their addresses cannot be read back to enter them again."""
    if edit.obj.audience == Audience.MESSAGE:
        if members:
            edit.refuse("audience", "A channel for those whom a message names has no members. Remove them.")
    elif not members and edit.is_new:
        edit.refuse("members", "This kind of channel needs at least one member.", "required")
    elif not members and "audience" in edit.changes:
        edit.refuse("audience", "With this audience, the channel needs at least one member.", "required")


def _applied(name: str, given: list[str], members: list[str]) -> list[str]:
    if name == "remove_members":
        if strangers := _without(given, members):
            raise ValidationError("%(address)r is not a member.", "invalid", {"address": strangers[0]})
        return _without(members, given)
    if len(wanted := given if name == "members" else [*members, *_without(given, members)]) > MAX_MEMBERS:
        raise ValidationError(TOO_MANY, code="max_length")
    return wanted


def _addresses(channel: Channel, texts: list[str], present: list[str]) -> list[str]:
    """Members are read back masked, so a mask stands for the members that have it."""
    assert channel.transport.address
    lines = [text.splitlines() for text in texts]
    entries, by_mask = Counter(line.strip() for line in chain(*lines)), defaultdict(list)
    for address, mask in zip(present, _masks(channel, present), strict=True):
        by_mask[mask].append(address)
    for mask in entries.keys() & by_mask.keys():
        if entries[mask] < len(by_mask[mask]):
            raise ValidationError(f"{mask!r} fits several members; enter the whole address.", code="invalid")
    unmasked = [address for entry in entries for address in by_mask.get(entry, [])]
    unmasked += ["\n".join(line for line in text if line.strip() not in by_mask) for text in lines]
    addresses = parse_members(unmasked, channel.transport.address, channel.connection.plain_values)
    if texts and not addresses:
        raise ValidationError("The entries are blank. To remove every member, send an empty list.", code="blank")
    return addresses


def _masks(channel: Channel, addresses: list[str]) -> list[str]:
    assert channel.transport.address
    return list(map(channel.transport.address.mask, addresses))


def _without(addresses: list[str], others: list[str]) -> list[str]:
    unwanted = set(others)
    return [address for address in addresses if address not in unwanted]


def _store(channel: Channel, joined: list[str], left: list[str]) -> None:
    Member.objects.bulk_create(
        Member(channel=channel, address=address, masked=mask, digest=keyed_digest(address))
        for address, mask in zip(joined, _masks(channel, joined), strict=True)
    )
    if digests := list(map(keyed_digest, left)):
        Member.objects.filter(channel=channel, digest__in=digests).delete()
        theirs = Delivery.objects.through(channel).filter(to_recipients(digests), is_addressed=False)
        transaction.on_commit(partial(transitions.cancel, theirs, MEMBER_LEFT))
