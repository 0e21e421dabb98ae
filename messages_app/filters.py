"""The one filter behind the Messages page, its export and the API's list."""

from typing import Any

import django_filters
from django.db.models import Q, QuerySet

from capture.core.actors import Actor, actor_of
from capture.core.db.indexes import one_of
from capture.core.filters import ListFilter, RangeFilter, TextFilter, UntilFilter, matching_any
from deliveries.models import Addressee, Delivery
from deliveries.models.event_types import refuse_pattern
from deliveries.queue.searching import as_id, digests_for, of_customer, singled_out, spellings, tag_spellings
from messages_app.models import Message, MessageStatus, Tag
from messages_app.statuses import having_status

SEARCH_HELP = (
    "The id of a message, delivery, customer or session, a mail's Message-ID, a tag, a whole or masked address, "
    "an event type or an idempotency key."
)


def search(messages: QuerySet[Message], text: str, actor: Actor) -> QuerySet[Message]:
    exact = Q(pk=text.lower()) | Q(event_type=text)
    exact |= one_of("customer_id", spellings(text)) | one_of("idempotency_key", [text]) | one_of("session_id", [text])
    tagged = Tag.objects.filter(folded__in=tag_spellings(text)).order_by()
    owners: list[QuerySet[Any, str]] = [tagged.values_list("message", flat=True)]
    if "@" in text:
        owners.append(Message.objects.filter(of_customer(text)).values_list("pk", flat=True))
    if sent := singled_out(text):
        owners.append(Delivery.objects.visible_to(actor).filter(sent).values_list("message", flat=True))
    if sent and not as_id(text):
        named = Q(masked=text.lower()) | Q(digest__in=digests_for(text))
        # Those that made no delivery are known only to those who read the whole project.
        own = Addressee.objects.filter(named, actor.condition(endpoint=None, environment="message__environment"))
        owners.append(own.order_by().values_list("message", flat=True))
    return matching_any(messages, exact, *owners)


class MessageFilter(ListFilter):
    q = TextFilter(method="search", label="Search", help_text=SEARCH_HELP)
    status = django_filters.ChoiceFilter(choices=MessageStatus.choices, method="by_status", label="Status")
    event_type = TextFilter(label="Event type", validators=[refuse_pattern])
    customer_id = TextFilter(method="by_customer", label="Customer")
    project = TextFilter(field_name="environment__project__slug", label="Project")
    range = RangeFilter(label="Time")
    until = UntilFilter()

    class Meta:
        model = Message
        fields: list[str] = []

    def search(self, messages: QuerySet[Message], _: str, text: str) -> QuerySet[Message]:
        return search(messages, text, actor_of(self.request))

    def by_status(self, messages: QuerySet[Message], _: str, status: str) -> QuerySet[Message]:
        return having_status(messages, status, actor_of(self.request))

    def by_customer(self, messages: QuerySet[Message], _: str, customer_id: str) -> QuerySet[Message]:
        return messages.filter(of_customer(customer_id) if "@" in customer_id else one_of("customer_id", [customer_id]))
