"""What the portal's pages share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseGone
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views import View

from capture.core.actors import Actor, Customer, act_as
from capture.core.exceptions import Conflict, LimitReached
from capture.core.models import Environment
from capture.core.repeats import acts_once
from capture.portal.visits import Visit
from deliveries.models import Delivery, Endpoint
from deliveries.queue.transitions import RefusedError
from deliveries.templatetags.reasons import for_customer
from messages_app.models import EventType


class PortalView(View):
    """An error needs only its status, since the middleware gives it a page."""

    actor: Actor
    customer: Customer
    visit: Visit
    # The tab that it is under.
    section = "endpoints"
    # Whether `live.js` keeps its parts that are marked `data-live` current.
    is_live = False

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        self.visit = Visit.of(request)
        if self.visit.is_by_staff and not request.user.is_authenticated:
            return redirect_to_login(request.get_full_path())
        if not ((actor := self.visit.actor(request)) and actor.customer):
            return HttpResponseGone()
        self.actor, self.customer = actor, actor.customer
        act_as(request, actor)
        return acts_once(super().dispatch)(request)  # type: ignore[arg-type]

    def show(self, template: str, **context: Any) -> HttpResponse:
        # Showing a notice uses it up, and a refresh could take one that is meant for the next page.
        has_notices = not (self.visit.is_by_staff or "Capture-Refresh" in self.request.headers)
        # A form and the page that it leads back to may be refused for the same reason.
        notices = {str(each): each for each in messages.get_messages(self.request)} if has_notices else {}
        shared = {
            "view": self,
            "visit": self.visit.name,
            "portal": self.visit.portal,
            "may_act": not self.customer.read_only,
            "notices": notices.values(),
        }
        return render(self.request, f"portal/{template}.html", shared | context)

    def lead_to(self, name: str, *args: str, **query: str) -> HttpResponse:
        return redirect(reverse(f"portal:{name}", args=[self.visit.name, *args], query=query))

    @contextmanager
    def telling_refusals(self) -> Iterator[None]:
        try:
            yield
        except (Conflict, LimitReached, RefusedError, ValidationError) as refusal:
            cause = " ".join(refusal.messages) if isinstance(refusal, ValidationError) else refusal
            messages.error(self.request, for_customer(str(cause)))

    @cached_property
    def is_test(self) -> bool:
        return Environment.objects.filter(pk=self.customer.environment_id, name=Environment.Name.TEST).exists()

    @property
    def endpoints(self) -> QuerySet[Endpoint]:
        return Endpoint.objects.visible_to(self.actor).active().with_channels().order_by("name", "pk")

    @cached_property
    def endpoint(self) -> Endpoint:
        return get_object_or_404(self.endpoints, pk=self.kwargs["pk"])

    @property
    def deliveries(self) -> QuerySet[Delivery]:
        return Delivery.objects.visible_to(self.actor).for_display()

    @property
    def catalogue(self) -> QuerySet[EventType]:
        return EventType.objects.visible_to(self.actor)
