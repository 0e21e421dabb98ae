"""What a typed search can mean, for the lists of deliveries and of messages alike."""

import re
import unicodedata
from collections.abc import Sequence

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Lower
from django.db.models.lookups import In

from capture.core import sealing
from capture.core.actors import Actor
from capture.core.db import ids
from capture.core.db.indexes import one_of
from capture.core.filters import FEW, matching_any
from capture.core.models import keyed_digest
from deliveries.models import Connection, Delivery, Endpoint, Screening, to_recipients
from deliveries.transports.kinds import KINDS, shared_connection_choices


def fold(tag: str) -> str:
    return unicodedata.normalize("NFKC", tag).casefold()


def tag_spellings(text: str) -> list[str]:
    """A number such as an order's is written with or without a #."""
    bare = fold(text).removeprefix("#")
    return [bare, f"#{bare}"]


def as_id(text: str) -> str | None:
    """A whole id, or a delivery's id within other text, as in a mail's Message-ID."""
    found = re.fullmatch(ids.PATTERN, text.lower()) or re.search(rf"(?=dlv_){ids.PATTERN}", text.lower())
    return found[0] if found else None


def in_session(text: str, path: str = "") -> Q:
    """By way of the message, since a delivery's own copy of the session id has no index."""
    return one_of(f"{path}message__session_id", [text])


def addresses_for(text: str) -> list[str]:
    """Every member that a typed text could be, of any kind."""
    settings = Connection.objects.filter(kind__in=dict(shared_connection_choices())).values_list("settings", flat=True)
    sorts = {kind.address for kind in KINDS.values() if kind.address}
    return sorted({address for sort in sorts for address in sort.spellings(text, lambda: settings)})


def digests_for(text: str) -> list[str]:
    return [keyed_digest(address) for address in addresses_for(text)]


def to_recipient(text: str) -> Q | None:
    """The deliveries to an address or a number, whole or masked. None for any other text."""
    if "**" in text:
        return one_of("recipient", [text.lower()])
    return to_recipients(digests) if (digests := digests_for(text)) else None


def is_mistyped(text: str) -> bool:
    return sealing.looks_like_an_address(text) and not singled_out(text)


def spellings(text: str) -> list[str]:
    """An application may have stored an address as it was typed, or in its usual form."""
    return list({text, text.lower(), *addresses_for(text)}) if sealing.looks_like_an_address(text) else [text]


def of_customer(text: str, field: str = "customer_id") -> Q:
    """An address in any letter case, and any other customer id exactly."""
    if "@" not in text:
        return one_of(field, spellings(text))
    # The partial index needs its condition repeated.
    return Q(In(Lower(field), [Lower(Value(each)) for each in spellings(text)])) & ~Q((field, ""))


def singled_out(text: str) -> Q | None:
    """The delivery with an id, or those to an address. None for any other text."""
    return Q(pk=found) if (found := as_id(text)) else to_recipient(text)


def with_readable_message(actor: Actor) -> Q:
    """An endpoint's Readers may not read a message that its filter has not passed."""
    return Q() if actor.is_operator else actor.condition(endpoint=None) | Q(screening=Screening.PASSED)


def search(deliveries: QuerySet[Delivery], text: str, actor: Actor) -> QuerySet[Delivery]:
    of_message = [Q(message__tags__folded__in=tag_spellings(text))]
    if found := as_id(text):
        direct = Q(pk=found) | Q(message=found)
    else:
        named = Endpoint.objects.filter(name__icontains=text).values_list("pk", flat=True)
        # A few ids let the database start from its index. Thousands take longer to write than to look up.
        few = list(named[: FEW + 1])
        direct = Q(endpoint__in=few if len(few) <= FEW else named) | (to_recipient(text) or Q())
    if sealing.looks_like_an_address(text):
        of_message.append(of_customer(text, "message__customer_id"))
    readable = Delivery.objects.filter(with_readable_message(actor)).values_list("pk", flat=True)
    of_session = Delivery.objects.filter(in_session(text)).values_list("pk", flat=True)
    return matching_any(deliveries, direct, of_session, *map(readable.filter, of_message))


def attach_tags(deliveries: Sequence[Delivery], actor: Actor) -> None:
    """Set `tag_texts` on each: those of its message, if the user may read that."""
    by_id = {delivery.pk: delivery for delivery in deliveries}
    for delivery in deliveries:
        delivery.tag_texts = []
    tagged = Delivery.objects.filter(with_readable_message(actor), pk__in=by_id, message__tags__isnull=False)
    for pk, text in tagged.order_by("message__tags").values_list("pk", "message__tags__text"):
        by_id[pk].tag_texts.append(text)
