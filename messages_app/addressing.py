"""A message's `to`: reading it, storing it, and giving each channel the addresses of its sort."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, QuerySet

from capture.core.actors import Actor
from capture.core.db import bulk
from capture.core.db.encryption import stored_forms
from capture.core.db.indexes import one_of
from capture.core.models import keyed_digest
from deliveries.endpoints.routing import Route, RoutingTable, settings_by_sort
from deliveries.models import Addressee, Delivery
from deliveries.models.deliveries import DeliveryQuerySet
from deliveries.transports.pasting import NAMED_AT_MOST
from deliveries.transports.recipients import Recipient, read_recipient, sort_of
from messages_app.models import Message

MOST_PER_MESSAGE = 1000
MOST_PER_TEST = 10


def address(message: Message, entries: Sequence[str], table: RoutingTable, routes: Iterable[Route], at: str) -> None:
    """Give a new message its `to`. `at` is what an error calls the list.

    A number is read by the regions of the routes, or of the whole table if no route takes numbers.
    """
    connections = table.settings_by_sort | settings_by_sort(routes)
    by_address, errors = dict[str, Recipient](), {}
    for position, entry in enumerate(entries):
        try:
            recipient = read_recipient(entry, connections)
        except ValidationError as error:
            errors[f"{at}.{position}"] = error
            if len(errors) == NAMED_AT_MOST:
                break
        else:
            if not by_address.setdefault(recipient.address, recipient).name:
                by_address[recipient.address] = recipient
    if errors:
        raise ValidationError(errors)
    message.to = [_addressee(recipient) for recipient in by_address.values()]
    message.to_digest = keyed_digest(" ".join(["to", *sorted(by_address)])) if by_address else ""


def address_repeats(environment_id: int, messages: Sequence[Message], named: Sequence[Sequence[str]]) -> None:
    """Give each that repeats a key with the very same entries its `to` as that was read the first time."""
    keyed = [(each, entries) for each, entries in zip(messages, named, strict=True) if each.idempotency_key and entries]
    if not keyed:
        return
    with_key = one_of("idempotency_key", {message.idempotency_key for message, _ in keyed})
    stored = Message.objects.filter(with_key, environment=environment_id).only("to_digest", "typed_to_digest")
    firsts = {first.typed_to_digest: first for first in stored}
    load(firsts.values())
    for message, entries in keyed:
        message.typed_to_digest = keyed_digest(repr((message.idempotency_key, sorted(entries))))
        if first := firsts.get(message.typed_to_digest):
            message.to, message.to_digest = first.to, first.to_digest


def _addressee(recipient: Recipient) -> Addressee:
    addressee = Addressee(address=recipient.address, name=recipient.name)
    addressee.masked, addressee.digest = recipient.sort.mask(recipient.address), keyed_digest(recipient.address)
    addressee.sort = recipient.sort
    return addressee


def load(messages: Collection[Message]) -> None:
    """Give stored messages their `to`."""
    by_message = defaultdict(list)
    for addressee in Addressee.objects.filter(message__in=[each.pk for each in messages if each.to_digest]):
        addressee.sort = sort_of(addressee.address)
        by_message[addressee.message_id].append(addressee)
    for message in messages:
        message.to = by_message[message.pk]


def rows_of(message: Message) -> list[Addressee]:
    """For `bulk.insert`, which encrypts nothing itself."""
    stored = iter(stored_forms(text for each in message.to for text in (each.address, each.name)))
    return [bulk.variant(each, message_id=message.pk, address=next(stored), name=next(stored)) for each in message.to]


def with_recipients(message: Message, routes: Iterable[Route]) -> Iterator[Route]:
    """Those that have anyone to deliver to."""
    for route in routes:
        if not route.sort_named:
            yield route
        elif named := [(each.masked, each.digest) for each in message.to if each.sort is route.sort_named]:
            yield replace(route, recipients=named)


def visible_to(actor: Actor, message: Message) -> QuerySet[Addressee]:
    """Someone who reads only some endpoints sees only those that were sent to through them."""
    if actor.role_on(message):
        return message.addressees.all()
    return message.addressees.filter(Exists(_deliveries_to_addressee().visible_to(actor)))


def unused(addressees: QuerySet[Addressee]) -> QuerySet[Addressee]:
    """Those for which no channel made a delivery."""
    return addressees.exclude(Exists(_deliveries_to_addressee()))


def _deliveries_to_addressee() -> DeliveryQuerySet:
    theirs = Delivery.objects.filter(message=OuterRef("message"), recipient_digest=OuterRef("digest"))
    return theirs.filter(is_addressed=True)
