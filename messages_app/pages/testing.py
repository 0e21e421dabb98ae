"""Send test."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from rest_framework.exceptions import APIException

from capture.core import sealing
from capture.core.actors import Actor, Role
from capture.core.pages.trail import url_of
from capture.core.pages.views import LONGEST_KEPT, SupportPage
from capture.core.validators import validate_name
from deliveries.models import Audience, Channel, Endpoint
from deliveries.models.event_types import ANY, RESERVED_PREFIX, validate_publishable
from deliveries.pages.selection import Selection
from deliveries.pages.views import MAX_CHOICES, endpoint_choices
from deliveries.transports.pasting import listed
from messages_app import actions
from messages_app.addressing import MOST_PER_TEST
from messages_app.models import EventType, Message

EXAMPLES_SHOWN = 50
# Where the session keeps a refused form's addresses, which must stay out of the URL.
TYPED_TO = "test_to"


def testable(actor: Actor, selection: Selection) -> QuerySet[Endpoint]:
    return Endpoint.objects.active().visible_to(actor, Role.CONTRIBUTOR).filter(environment__in=selection.ids)


def examples(actor: Actor, selection: Selection) -> QuerySet[EventType]:
    projects = [each.project_id for each in selection.environments if actor.role_on(each)]
    of_endpoints = testable(actor, selection).values("environment__project")
    return EventType.objects.filter(Q(project__in=projects) | Q(project__in=of_endpoints))


def known_event_types(actor: Actor, selection: Selection) -> list[str]:
    known = {*examples(actor, selection).values_list("name", flat=True)}
    latest = Message.objects.visible_to(actor).filter(environment__in=selection.ids).order_by("-pk")
    known.update(latest.values_list("event_type", flat=True)[:MAX_CHOICES])
    endpoints = Endpoint.objects.visible_to(actor).active().filter(environment__in=selection.ids)
    for patterns in endpoints.values_list("event_types", flat=True)[:200]:
        known.update(pattern for pattern in patterns if ANY not in pattern)
    return sorted(known)[:MAX_CHOICES]


class TestSendForm(forms.Form):
    endpoint = forms.CharField(error_messages={"required": "Choose one."})
    event_type = forms.CharField(validators=[validate_name, validate_publishable])
    to = forms.CharField(required=False, max_length=LONGEST_KEPT)

    def clean_to(self) -> list[str]:
        entries = list(listed(self.cleaned_data["to"]))
        if len(entries) > MOST_PER_TEST:
            raise ValidationError(f"A test goes to at most {MOST_PER_TEST} addresses.")
        return entries


class TestSendPage(SupportPage):
    """A refusal leads back here with the form's values in the URL, so that a reload keeps them too."""

    template_name = "messages_app/send_test.html"
    refresh_seconds = None
    kept_fields = ("endpoint", "event_type", "to")

    @cached_property
    def chosen(self) -> QuerySet[Endpoint]:
        return Endpoint.objects.visible_to(self.actor).filter(pk=self.request.GET.get("endpoint"))

    @cached_property
    def selection(self) -> Selection:
        return Selection.of(self.request).holding(self.chosen.values_list("environment", flat=True).first())

    def usual_way_back(self) -> str:
        return reverse("messages", query={"scope": self.selection.key})

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        offered = examples(self.actor, self.selection).select_related("project")
        if self.chosen:
            offered = offered.filter(project__environments__endpoints__in=self.chosen)
        if self.chosen.filter(made_by_customer=True):
            offered = offered.filter(offered=True)
        return super().get_context_data(
            section="messages",
            selection=self.selection,
            form=TestSendForm(initial=self.request.GET.dict() | {"to": self._take_to()} | self.take_typed()),
            asks_for_address=Channel.objects.filter(
                endpoint__in=testable(self.actor, self.selection), audience=Audience.MESSAGE, deleted_at=None
            ).exists(),
            endpoint_choices=endpoint_choices(testable(self.actor, self.selection), self.chosen),
            event_types=[
                name for name in known_event_types(self.actor, self.selection) if not name.startswith(RESERVED_PREFIX)
            ],
            examples=offered[:EXAMPLES_SHOWN],
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        form = TestSendForm(request.POST)
        if not form.is_valid():
            return self._refuse(*(f"{field.label}: {error}" for field in form for error in field.errors))
        endpoint = get_object_or_404(Endpoint.objects.visible_to(self.actor), pk=form.cleaned_data["endpoint"])
        try:
            accepted = actions.send_test(self.actor, endpoint, form.cleaned_data["event_type"], form.cleaned_data["to"])
        except ValidationError as error:
            return self._refuse(*map(sealing.without_addresses, error.messages))
        except APIException as refusal:
            return self._refuse(str(refusal))
        messages.success(request, f"A test was queued for {endpoint}.")
        return redirect(self.onward(Message(pk=accepted.id).get_absolute_url()))

    def _take_to(self) -> str:
        with suppress(ValidationError):
            return sealing.unseal(self.request.session.pop(TYPED_TO, ""))
        return ""

    def _refuse(self, *causes: str) -> HttpResponse:
        for cause in causes:
            messages.error(self.request, f"No test was sent. {cause}")
        query = self.request.GET.copy()
        to = self.request.POST.get("to", "").replace("\0", "")[:LONGEST_KEPT]
        self.request.session[TYPED_TO] = sealing.encrypt(to)
        for name in ("endpoint", "event_type"):
            query[name] = self.request.POST.get(name, "").replace("\0", "")[: 2 * settings.CAPTURE_MAX_NAME_LENGTH]
        return redirect(url_of(self.request.path, query))
