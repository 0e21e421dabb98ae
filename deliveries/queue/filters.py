"""The filters behind the Deliveries and Endpoints pages, their exports and the API's lists."""

import re
from collections.abc import Iterable
from typing import Any

import django_filters
from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, Q, QuerySet

from capture.core.actors import Actor, actor_of
from capture.core.db.indexes import one_of
from capture.core.exceptions import Denied
from capture.core.filters import ListFilter, RangeFilter, TextFilter, UntilFilter
from deliveries.models import (
    Channel,
    Delivery,
    Endpoint,
    Lane,
    Ruling,
    SourceKind,
    Status,
    Suppression,
    to_recipients,
    with_status,
)
from deliveries.models.endpoints import Health
from deliveries.models.event_types import refuse_pattern
from deliveries.queue import searching, transitions
from deliveries.transports.outcomes import SuppressionCause

# How the links of format 1 named an address.
_DIGESTS = re.compile(r"[0-9a-f]{32}(,[0-9a-f]{32})*")


def named_endpoints(actor: Actor, endpoint_ids: Iterable[str]) -> list[Endpoint]:
    """The endpoints that a filter names, deleted ones included. An unknown one is an error, an unreadable one a 403.

    To a customer, an unreadable one is unknown.
    """
    wanted = set(endpoint_ids)
    found = Endpoint.objects.filter(actor.condition(endpoint="pk") if actor.customer else actor.reach()).in_bulk(wanted)
    if unreadable := [endpoint for endpoint in found.values() if not actor.role_on(endpoint)]:
        raise Denied("You have no role on an endpoint that the filter names.", unreadable)
    if unknown := wanted - found.keys():
        raise ValidationError("There is no endpoint %(id).50r.", code="does_not_exist", params={"id": min(unknown)})
    return list(found.values())


def _validate_recipient(text: str) -> None:
    if not (_DIGESTS.fullmatch(text) or searching.to_recipient(text)):
        raise ValidationError("Give one mail address, or a number with its country code, whole or masked.", "invalid")


class DeliveryFilter(ListFilter):
    for_customers = ("endpoint", "channel", "message", "event_type", "status", "range")

    q = TextFilter(
        method="search",
        label="Search",
        help_text="The id of a delivery, message or session, a mail's Message-ID, a tag, a whole or masked address, "
        "or part of an endpoint's name.",
    )
    recipient = TextFilter(
        method="by_recipient",
        max_length=3000,
        validators=[_validate_recipient],
        label="Recipient",
        help_text="A mail address or phone number, whole or masked.",
    )
    behind = TextFilter(
        method="waiting_behind",
        label="Waiting behind",
        help_text="The deliveries that wait behind this one in its session.",
    )
    held = TextFilter(
        method="held_back", label="Held back", help_text="What a throttle's summary stands for, by the id in its link."
    )
    endpoint = TextFilter(label="Target", help_text="An endpoint's id.")
    channel = TextFilter(method="by_channel", label="Channel")
    message = TextFilter(label="Message", method="by_message")
    event_type = TextFilter(field_name="message__event_type", label="Event type", validators=[refuse_pattern])
    status = django_filters.ChoiceFilter(choices=Status.choices, method="by_status", label="Status")
    source_kind = django_filters.ChoiceFilter(choices=SourceKind.choices, method="by_source_kind", label="Source")
    range = RangeFilter(label="Time")
    until = UntilFilter()

    class Meta:
        model = Delivery
        fields: list[str] = []

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.form.fields["endpoint"].validators.append(lambda value: named_endpoints(actor_of(self.request), [value]))

    def in_words(self, name: str, value: Any) -> str | None:
        readable = Endpoint.objects.visible_to(actor_of(self.request))
        named = {"endpoint": readable, "channel": Channel.objects.filter(endpoint__in=readable)}
        if name == "held":
            return "those of one summary"
        if name in named and (found := named[name].filter(pk=value).first()):
            return str(found)
        return (
            "the address in the link"
            if name == "recipient" and _DIGESTS.fullmatch(value)
            else super().in_words(name, value)
        )

    def search(self, deliveries: QuerySet[Delivery], _: str, text: str) -> QuerySet[Delivery]:
        return searching.search(deliveries, text, actor_of(self.request))

    def by_recipient(self, deliveries: QuerySet[Delivery], _: str, text: str) -> QuerySet[Delivery]:
        return deliveries.filter(searching.to_recipient(text) or to_recipients(text.split(",")))

    def by_message(self, deliveries: QuerySet[Delivery], _: str, message_id: str) -> QuerySet[Delivery]:
        return deliveries.filter(message=message_id.lower())

    def waiting_behind(self, deliveries: QuerySet[Delivery], _: str, delivery_id: str) -> QuerySet[Delivery]:
        return deliveries & transitions.blocked_by([Delivery(pk=delivery_id)])

    def held_back(self, deliveries: QuerySet[Delivery], _: str, period_id: str) -> QuerySet[Delivery]:
        return deliveries.filter(pk__in=Ruling.objects.held_in(period_id).values("delivery"))

    def by_channel(self, deliveries: QuerySet[Delivery], _: str, channel_id: str) -> QuerySet[Delivery]:
        endpoint_ids = list(Channel.objects.filter(pk=channel_id).values_list("endpoint", flat=True))
        return deliveries.filter(endpoint__in=endpoint_ids, channel=channel_id)

    def by_status(self, deliveries: QuerySet[Delivery], _: str, status: str) -> QuerySet[Delivery]:
        return deliveries.filter(with_status(status))

    def by_source_kind(self, deliveries: QuerySet[Delivery], _: str, kind: str) -> QuerySet[Delivery]:
        return deliveries.filter(one_of("source_kind", [kind], unindexed=SourceKind.API))


class EndpointFilter(ListFilter):
    for_customers = ("q", "health", "customer_id")

    q = TextFilter(method="search", label="Search")
    customer_id = TextFilter(method="by_customer", label="Customer", help_text="The endpoints with this customer id.")
    health = django_filters.ChoiceFilter(choices=Health.choices, method="by_health", label="Health")

    class Meta:
        model = Endpoint
        fields: list[str] = []

    def filter_queryset(self, queryset: QuerySet[Endpoint]) -> Any:
        wants_deleted = self.form.cleaned_data.get("health") == Health.DELETED
        return super().filter_queryset(queryset.filter(deleted_at__isnull=not wants_deleted))

    def search(self, endpoints: QuerySet[Endpoint], _: str, text: str) -> QuerySet[Endpoint]:
        return endpoints.filter(Q(pk=text.lower()) | Q(name__icontains=text) | searching.of_customer(text))

    def by_customer(self, endpoints: QuerySet[Endpoint], _: str, customer_id: str) -> QuerySet[Endpoint]:
        return endpoints.filter(customer_id=customer_id)

    def by_health(self, endpoints: QuerySet[Endpoint], _: str, health: str) -> QuerySet[Endpoint]:
        lanes = Lane.objects.filter(channel__endpoint=OuterRef("pk"))
        is_failing = Exists(lanes.exclude(failing_since=None))
        has_succeeded = Exists(lanes.filter(Lane.SUCCEEDED))
        is_sending = Q(paused=False, disabled_at=None)
        conditions: dict[str, Q] = {
            Health.DISABLED: ~Q(disabled_at=None),
            Health.PAUSED: Q(paused=True, disabled_at=None),
            Health.FAILING: Q(is_failing, is_sending),
            Health.HEALTHY: Q(~is_failing, has_succeeded, is_sending),
            Health.UNUSED: Q(~is_failing, ~has_succeeded, is_sending),
        }
        return endpoints.filter(conditions.get(health, Q()))


class ActiveEndpointFilter(EndpointFilter):
    """For the API, which lists no deleted endpoints."""

    q = None  # type: ignore[assignment]
    health = django_filters.ChoiceFilter(
        choices=[choice for choice in Health.choices if choice[0] != Health.DELETED], method="by_health"
    )


class SuppressionFilter(ListFilter):
    q = TextFilter(method="search", label="Search", help_text="A mail address or phone number, whole or masked.")
    cause = django_filters.ChoiceFilter(choices=SuppressionCause.choices, label="Cause")
    channel = TextFilter(label="Channel", help_text="The opt-outs from this channel.")

    class Meta:
        model = Suppression
        fields: list[str] = []

    def search(self, entries: QuerySet[Suppression], _: str, text: str) -> QuerySet[Suppression]:
        if "**" in text:
            return entries.filter(recipient=text.lower())
        return entries.filter(Q(recipient_digest__in=searching.digests_for(text)) | Q(pk=text.lower()))
