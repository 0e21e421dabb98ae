import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404

from capture.core.db import ids
from capture.core.pages.views import Action, SupportPage
from deliveries.endpoints import actions
from deliveries.models import Channel, Delivery, Endpoint, Ruling, Status
from deliveries.pages.cards import cards_for
from deliveries.pages.recipients import standing_of
from deliveries.pages.selection import Selection, list_holding
from deliveries.pages.views import MAX_CHOICES, SelectionListPage, endpoint_choices
from deliveries.queue.filters import DeliveryFilter
from deliveries.queue.searching import attach_tags, with_readable_message
from deliveries.queue.transitions import RefusedError
from deliveries.queue.waits import attach_waits


class DeliveriesPage(SelectionListPage[Delivery]):
    name = "deliveries"
    template_name = "deliveries/deliveries.html"
    label = "Deliveries"
    filterset_class = DeliveryFilter
    controls = ("q", "endpoint", "channel", "status", "source_kind", "range", "until")
    searches = ("q", "recipient")
    portable = tuple(DeliveryFilter.base_filters)
    columns = {
        "id": "pk",
        "message": "message_id",
        "target": "endpoint",
        "channel": "channel",
        "recipient": "recipient",
        "event_type": "message.event_type",
        "status": "status",
        "attempts": "attempt_count",
        "created_at": "created_at",
        "completed_at": "completed_at",
        "source_kind": "source_kind",
        "reason": "reason",
        "waiting_for": "wait",
        "tags": "tag_texts",
    }

    @cached_property
    def selection(self) -> Selection:
        """A link that names its rows outright opens their environment, whichever was open last."""
        selection = Selection.required(self.request)
        if self.request.GET.get("scope"):
            return selection
        return selection.holding(next(iter(self.named_environments().values()), None))

    def named_environments(self) -> dict[str, int | None]:
        """For each filter in force that can match in one environment only, that environment."""
        query, deliveries = self.request.GET, Delivery.objects.visible_to(self.actor)
        endpoints = Endpoint.objects.visible_to(self.actor)
        named = {
            "endpoint": endpoints.filter(pk=query.get("endpoint")),
            "channel": endpoints.filter(channels=query.get("channel")),
            "message": deliveries.filter(message=query.get("message")),
            "behind": deliveries.filter(pk=query.get("behind")),
            "held": deliveries.filter(pk__in=Ruling.objects.held_in(query.get("held", "")).values("delivery")[:1]),
        }
        return {
            name: rows.values_list("environment", flat=True).first() for name, rows in named.items() if query.get(name)
        }

    def pinned_query(self) -> QueryDict:
        """A switch drops the filters that could match nothing where it leads."""
        query = super().pinned_query()
        if "switch" in self.request.GET:
            for name, environment_id in self.named_environments().items():
                if environment_id not in self.selection.ids:
                    del query[name]
        return query

    def readable(self) -> QuerySet[Delivery]:
        return Delivery.objects.visible_to(self.actor).for_display()

    def complete(self, rows: Sequence[Delivery]) -> None:
        attach_waits(rows)
        attach_tags(rows, self.actor)

    def submitted(self) -> QueryDict:
        query = super().submitted()
        if any(self.request.POST.getlist("q")[-1:]):
            query.pop("recipient", None)
        # The form still holds the previous target's channel when another target is chosen.
        endpoint_id, channel_id = str(query.get("endpoint", "")), str(query.get("channel", ""))
        if re.fullmatch(ids.PATTERN, endpoint_id) and re.fullmatch(ids.PATTERN, channel_id):
            is_its_own = Channel.objects.filter(pk=channel_id, endpoint=endpoint_id).exists()
            query.setlist("channel", [channel_id] if is_its_own else [])
        return query

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        endpoint_id = self.request.GET.get("endpoint")
        endpoints = self.endpoints()
        chosen = Endpoint.objects.visible_to(self.actor).filter(pk=endpoint_id)
        choices = endpoint_choices(endpoints, chosen)
        channels = Channel.objects.filter(endpoint__in=chosen if endpoint_id else [pk for pk, _ in choices])
        named = channels.select_related("endpoint").only("name", "deleted_at", "endpoint__name")
        behind = self.request.GET.get("behind")
        return super().get_context_data(
            statuses=Status.values,
            endpoint_choices=choices,
            channel_choices=[
                (channel.pk, str(channel) if endpoint_id else f"{channel.endpoint.name} · {channel}")
                for channel in named.order_by("endpoint__made_by_customer", "endpoint__name", "name")[:MAX_CHOICES]
            ],
            holder=self.readable().filter(pk=behind).first() if behind else None,
            **kwargs,
        )


class DeliveryPage(SupportPage):
    label = "Delivery"
    template_name = "deliveries/delivery.html"

    @cached_property
    def delivery(self) -> Delivery:
        readable = Delivery.objects.visible_to(self.actor).for_display().select_related("environment__project")
        return get_object_or_404(readable, pk=self.kwargs["pk"])

    def usual_way_back(self) -> str:
        return list_holding(self.request, "deliveries", self.delivery.environment_id)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        attach_tags([self.delivery], self.actor)
        return super().get_context_data(
            section="deliveries",
            delivery=self.delivery,
            card=cards_for(self.actor, [self.delivery])[0],
            standing=standing_of(self.actor, self.delivery),
            may_read_message=Delivery.objects.filter(with_readable_message(self.actor), pk=self.delivery.pk).exists(),
        )


class DeliveryAction(Action):
    ACTIONS = {
        "retry": (actions.retry, "The delivery was put back in the queue."),
        "replay": (actions.replay, "It was queued again, as a new delivery."),
        "skip": (actions.skip, "The delivery is skipped."),
    }

    @cached_property
    def delivery(self) -> Delivery:
        return get_object_or_404(Delivery.objects.visible_to(self.actor), pk=self.kwargs["pk"])

    def home(self) -> str:
        return self.delivery.get_absolute_url()

    def post(self, request: HttpRequest, pk: str, action: str) -> HttpResponse:
        act, done = self.ACTIONS[action]
        try:
            pk = act(self.actor, self.delivery)
        except RefusedError as refusal:
            messages.error(request, f"Nothing was done. {refusal}")
        else:
            messages.success(request, done)
        return self.finish(Delivery(pk=pk).get_absolute_url())
