import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from capture import ids
from capture.models import User
from capture.pages.views import SupportPage, SupportView
from deliveries import actions, transitions
from deliveries.access import Role, Roles
from deliveries.filters import DeliveryFilter
from deliveries.models import UNFINISHED, Channel, Delivery, Endpoint, Screening, Status, Turn
from deliveries.pages.scope import Scope, key_of
from deliveries.pages.searches import fit_for_links
from deliveries.pages.views import MAX_CHOICES, ScopedListPage, endpoint_choices
from deliveries.transitions import Refusal, RefusedError


@dataclass(frozen=True)
class Card:
    """A delivery, with what this person can do about it."""

    delivery: Delivery
    may_act: bool
    refusal: Refusal | None

    @property
    def action(self) -> str | None:
        if self.delivery.status == Status.FAILED:
            return "retry"
        return "replay" if self.delivery.status in (Status.SUCCEEDED, Status.SKIPPED) else None


def cards_for(user: User, deliveries: Sequence[Delivery]) -> list[Card]:
    failed = [delivery for delivery in deliveries if delivery.status == Status.FAILED]
    refused = transitions.refusals(deliveries, replaying=True) if len(failed) < len(deliveries) else {}
    refused = {pk: why for pk, why in refused.items() if why != Refusal.NOT_REPLAYABLE} | transitions.refusals(failed)
    roles = Roles.of(user)
    return [Card(each, roles.on(each.endpoint) >= Role.CONTRIBUTOR, refused.get(each.pk)) for each in deliveries]


class DeliveriesPage(ScopedListPage[Delivery]):
    name = "deliveries"
    template_name = "deliveries/deliveries.html"
    filterset_class = DeliveryFilter
    columns = {
        "id": "pk",
        "message": "message_id",
        "target": "endpoint.name",
        "channel": "channel.name",
        "recipient": "recipient",
        "event_type": "message.event_type",
        "status": "status",
        "attempts": "attempt_count",
        "created_at": "created_at",
        "completed_at": "completed_at",
        "source_kind": "source_kind",
        "reason": "reason",
    }

    @cached_property
    def scope(self) -> Scope:
        """A link that names its rows outright opens their environment, whichever was open last."""
        scope, query = Scope.required(self.request), self.request.GET
        deliveries = Delivery.objects.visible_to(self.user)
        named = {
            "endpoint": Endpoint.objects.visible_to(self.user).filter(pk=query.get("endpoint")),
            "message": deliveries.filter(message=query.get("message")),
            "behind": deliveries.filter(pk=query.get("behind")),
        }
        for name, rows in named.items():
            if query.get(name) and not query.get("scope"):
                return scope.holding(rows.values_list("environment", flat=True).first())
        return scope

    def get_queryset(self) -> QuerySet[Delivery]:
        return Delivery.objects.visible_to(self.user).filter(environment__in=self.scope.ids).for_display()

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        query = fit_for_links(request, request.GET)
        return super().get(request, *args, **kwargs) if query == request.GET else self.redirect_to(query)

    def post(self, request: HttpRequest) -> HttpResponse:
        """The form posts, so that an address in its search box gets into no URL."""
        query = fit_for_links(request, request.POST)
        endpoint_id, channel_id = str(query.get("endpoint", "")), str(query.get("channel", ""))
        # The form still holds the previous target's channel when another target is chosen.
        if endpoint_id and re.fullmatch(ids.PATTERN, channel_id):
            owner = Channel.objects.filter(pk=channel_id).values_list("endpoint", flat=True).first()
            query["channel"] = channel_id if owner == endpoint_id else ""
        return self.redirect_to(query)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        endpoint_id = self.request.GET.get("endpoint")
        endpoints = self.endpoints()
        chosen = Endpoint.objects.visible_to(self.user).filter(pk=endpoint_id)
        channels = Channel.objects.filter(endpoint__in=chosen if endpoint_id else endpoints)
        named = channels.order_by("endpoint__name", "name").values_list("pk", "endpoint__name", "name")[:MAX_CHOICES]
        return super().get_context_data(
            statuses=Status.values,
            endpoint_choices=endpoint_choices(endpoints, chosen),
            channel_choices=[(pk, name if endpoint_id else f"{target} · {name}") for pk, target, name in named],
            **kwargs,
        )


class DeliveryPage(SupportPage):
    template_name = "deliveries/delivery.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        readable = Delivery.objects.visible_to(self.user).for_display().select_related("environment__project")
        delivery = get_object_or_404(readable, pk=kwargs["pk"])
        in_project = Roles.of(self.user).in_environment(delivery.environment_id) >= Role.READER
        holders = Turn.objects.filter(line=delivery.line, is_first=True).values_list("delivery", flat=True)
        return super().get_context_data(
            section="deliveries",
            delivery=delivery,
            delivery_scope=key_of(delivery.environment),
            card=cards_for(self.user, [delivery])[0],
            may_read_message=in_project or delivery.screening == Screening.PASSED,
            waits_for=holders.first() if delivery.status == Status.DEFERRED else None,
            is_live=delivery.status in UNFINISHED,
        )


class DeliveryAction(SupportView):
    ACTIONS = {
        "retry": (actions.retry, "The delivery is back in the queue."),
        "replay": (actions.replay, "It is being sent again, as a new delivery."),
        "skip": (actions.skip, "The delivery is skipped."),
    }

    def post(self, request: HttpRequest, pk: str, action: str) -> HttpResponse:
        act, done = self.ACTIONS[action]
        try:
            pk = act(request, get_object_or_404(Delivery.objects.visible_to(self.user), pk=pk))
        except RefusedError as refusal:
            messages.error(request, f"Nothing was done. {refusal}")
        else:
            messages.success(request, done)
        return self.go_back(Delivery(pk=pk).get_absolute_url())
