"""Reading the payloads that are stored encrypted. Such a message's `payload` is empty, which no JSON text is."""

from dataclasses import replace
from weakref import WeakValueDictionary

from deliveries.models import Delivery
from deliveries.transports.kind import SendRequest
from deliveries.transports.transformations import Event

_TEXTS = Delivery.objects.values_list("message", "message__sealed__text")


def payload_of(delivery: Delivery) -> str:
    """Empty if it has been erased."""
    return next((text for _, text in _TEXTS.filter(pk=delivery.pk)), "")


class Unsealer:
    def __init__(self) -> None:
        # By message, for as long as a send uses them.
        self._events = WeakValueDictionary[str, Event]()

    def opened(self, claimed: list[tuple[Delivery, SendRequest]]) -> list[tuple[Delivery, SendRequest]]:
        """With no query unless one of them is sealed."""
        sealed = {request.event.message_id: (each, request) for each, request in claimed if not request.event.payload}
        if not sealed:
            return claimed
        events = {pk: event for pk in sealed if (event := self._events.get(pk))}
        for pk, text in _TEXTS.filter(pk__in=[each.pk for pk, (each, _) in sealed.items() if pk not in events]):
            events[pk] = self._events[pk] = replace(sealed[pk][1].event, payload=text)
        return [(each, _with(request, events.get(each.message_id))) for each, request in claimed]


def _with(request: SendRequest, event: Event | None) -> SendRequest:
    if not event:
        return request
    # An error reply may echo what it was sent.
    return replace(request, event=event, channel=replace(request.channel, record_error_detail=False))
