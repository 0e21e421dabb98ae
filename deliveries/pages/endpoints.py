from collections.abc import Sequence
from functools import cached_property
from typing import Any

from django.contrib import messages
from django.db import models
from django.db.models import OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from capture.core.actors import Role
from capture.core.origins import public_link
from capture.core.pages.counts import Count, CountOf
from capture.core.pages.lists import ListPage
from capture.core.pages.views import Action
from deliveries.endpoints import actions, configuration
from deliveries.models import UNFINISHED, Delivery, Endpoint, Status, with_status
from deliveries.pages.recipients import suppressed_members
from deliveries.pages.selection import key_of, list_holding
from deliveries.pages.views import SelectionListPage
from deliveries.queue.filters import DeliveryFilter, EndpointFilter
from deliveries.queue.searching import attach_tags
from deliveries.queue.waits import attach_waits, slow_downs

WAITING_CAP = 1000


class EndpointsPage(SelectionListPage[Endpoint]):
    name = "endpoints"
    template_name = "deliveries/endpoints.html"
    label = "Endpoints"
    filterset_class = EndpointFilter
    controls = portable = ("q", "customer_id", "health")
    columns = {
        "id": "pk",
        "name": "name",
        "health": "health",
        "waiting": "waiting",
        "failed": "failed",
        "last_success_at": "last_success_at",
        "failing_since": "failing_since",
        "failing_channels": "failing_channels",
        "customer_id": "customer_id",
    }

    def readable(self) -> QuerySet[Endpoint]:
        return Endpoint.objects.visible_to(self.actor).select_related("environment__project").with_channels()

    def complete(self, rows: Sequence[Endpoint]) -> None:
        unfinished = Delivery.objects.filter(with_status(*UNFINISHED), endpoint=OuterRef("pk"))
        listed = Endpoint.objects.filter(pk__in=[row.pk for row in rows])
        waiting = dict(listed.annotate(count=CountOf(unfinished, WAITING_CAP)).values_list("pk", "count"))
        failures = Delivery.objects.filter(with_status(Status.FAILED), endpoint__in=list(waiting))
        failed = dict(failures.values_list("endpoint").annotate(count=models.Count("*")))
        for row in rows:
            row.waiting, row.failed = Count(waiting.get(row.pk, 0), WAITING_CAP), failed.get(row.pk, 0)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        develops = any(self.actor.role_on(each) >= Role.DEVELOPER for each in self.selection.environments)
        return super().get_context_data(may_add=develops and self.request.user.is_staff, **kwargs)


class EndpointPage(ListPage[Delivery]):
    name = "endpoints"
    template_name = "deliveries/endpoint.html"
    label = "Endpoint"
    filterset_class = DeliveryFilter
    refresh_seconds = 2

    @cached_property
    def endpoint(self) -> Endpoint:
        readable = Endpoint.objects.visible_to(self.actor).select_related("environment__project").with_channels()
        return get_object_or_404(readable, pk=self.kwargs["pk"])

    def get_queryset(self) -> QuerySet[Delivery]:
        return Delivery.objects.filter(endpoint=self.endpoint).for_display()

    def complete(self, rows: Sequence[Delivery]) -> None:
        attach_waits(rows)
        attach_tags(rows, self.actor)

    def usual_way_back(self) -> str:
        return list_holding(self.request, "endpoints", self.endpoint.environment_id)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        deliveries, slowed_until = self.endpoint.deliveries, slow_downs(self.endpoint.channels.all())
        role = self.actor.role_on(self.endpoint) if not self.endpoint.deleted_at else Role.READER
        return super().get_context_data(
            endpoint=self.endpoint,
            endpoint_selection=key_of(self.endpoint.environment),
            tiles={status: Count.of(deliveries.filter(with_status(status))) for status in Status.values},
            channels=[(channel, slowed_until.get(channel.pk)) for channel in self.endpoint.active_channels],
            suppressed_members=suppressed_members(self.endpoint),
            public_url=public_link(),
            offers_unsubscribe=any(channel.offers_unsubscribe for channel in self.endpoint.active_channels),
            is_developer=role >= Role.DEVELOPER,
            may_act=role >= Role.CONTRIBUTOR,
            may_edit=role >= Role.DEVELOPER and self.request.user.is_staff,
            **kwargs,
        )


class EndpointAction(Action):
    @cached_property
    def endpoint(self) -> Endpoint:
        return get_object_or_404(Endpoint.objects.visible_to(self.actor), pk=self.kwargs["pk"])

    def home(self) -> str:
        return self.endpoint.get_absolute_url()

    def post(self, request: HttpRequest, pk: str, action: str) -> HttpResponse:
        if (endpoint := self.endpoint).deleted_at:
            messages.error(request, "Nothing was done. The endpoint was deleted.")
        elif action == "enable":
            return self._enable(endpoint)
        elif action == "send-waiting":
            count = actions.send_waiting(self.actor, endpoint)
            held = " They go out when the endpoint is resumed." if endpoint.paused else ""
            if slow_downs(endpoint.channels.all()):
                held += " A shared connection was asked to slow down, and only an operator can end that wait early."
            messages.success(request, f"Waiting deliveries brought forward: {count:,}.{held}")
        else:
            endpoint = configuration.set_paused(self.actor, endpoint, paused=action == "pause")
            messages.success(request, f"{endpoint} was {'paused' if endpoint.paused else 'resumed'}.")
        return self.finish()

    def _enable(self, endpoint: Endpoint) -> HttpResponse:
        configuration.enable(self.actor, endpoint)
        if self.actor.role_on(endpoint) < Role.DEVELOPER:
            messages.success(self.request, f"{endpoint} is enabled. A Developer can backfill what it missed.")
            return self.finish()
        messages.success(self.request, f"{endpoint} is enabled.")
        return redirect(backfill_url(endpoint))


def backfill_url(endpoint: Endpoint) -> str:
    """For one that was read while it was disabled, from that time on."""
    since = {"since": endpoint.disabled_at.isoformat()} if endpoint.disabled_at else {}
    return reverse("backfill", args=[endpoint.pk], query=since)
