from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from capture.core.actors import Role
from capture.core.models import Environment
from capture.core.pages.views import Action
from deliveries.endpoints.suppressions import add_suppression, delete_suppression
from deliveries.models import Suppression
from deliveries.pages.selection import key_of, list_holding
from deliveries.pages.views import SelectionListPage, SelectionPage
from deliveries.queue.filters import SuppressionFilter
from deliveries.transports.addresses import MAX_ENTRY_LENGTH


def _developed(page: SelectionPage) -> list[Environment]:
    return [each for each in page.selection.environments if page.actor.role_on(each) >= Role.DEVELOPER]


class SuppressionsPage(SelectionListPage[Suppression]):
    name = "suppressions"
    template_name = "deliveries/suppressions.html"
    label = "Suppressions"
    filterset_class = SuppressionFilter
    controls = portable = ("q", "cause")

    def readable(self) -> QuerySet[Suppression]:
        return Suppression.objects.visible_to(self.actor).select_related("environment__project", "channel__endpoint")

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        developed = _developed(self)
        hidden = [each for each in self.selection.environments if each not in developed]
        return super().get_context_data(may_edit=bool(developed), hidden=hidden, **kwargs)


class NewSuppressionForm(forms.Form):
    environment = forms.ModelChoiceField(Environment.objects.none())
    recipient = forms.CharField(max_length=MAX_ENTRY_LENGTH)


class NewSuppressionPage(SelectionPage):
    template_name = "deliveries/new_suppression.html"
    refresh_seconds = None
    kept_fields = ("environment", "recipient")

    @cached_property
    def form(self) -> NewSuppressionForm:
        form: Any = (
            NewSuppressionForm(self.request.POST)
            if self.request.POST
            else NewSuppressionForm(initial=self.take_typed())
        )
        form.fields["environment"].queryset = self.actor.environments()
        return form  # type: ignore[no-any-return]

    def usual_way_back(self) -> str:
        return reverse("suppressions", query={"scope": self.selection.key})

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(section="suppressions", form=self.form, environments=_developed(self), **kwargs)

    def post(self, request: HttpRequest) -> HttpResponse:
        if self.form.is_valid():
            given = self.form.cleaned_data
            try:
                entry, is_new = add_suppression(self.actor, given["environment"], given["recipient"])
            except ValidationError as error:
                self.form.add_error(None, error)
            else:
                state = "is suppressed now" if is_new else "was on the list already"
                messages.success(request, f"{entry.recipient or 'The address'} {state}.")
                return redirect(reverse("suppressions", query={"scope": key_of(entry.environment)}))
        return self.render_to_response(self.get_context_data())


class RemoveSuppression(Action):
    @cached_property
    def entry(self) -> Suppression | None:
        return Suppression.objects.in_force().filter(environment__in=self.actor.environments(), **self.kwargs).first()

    def home(self) -> str:
        if not self.entry:
            raise Http404
        return list_holding(self.request, "suppressions", self.entry.environment_id)

    def post(self, request: HttpRequest, pk: str) -> HttpResponse:
        response = self.finish()
        if self.entry:
            delete_suppression(self.actor, self.entry)
            messages.success(request, f"The entry for {self.entry} was removed. What was cancelled stays cancelled.")
        else:
            messages.info(request, "Nothing was done. That entry is no longer on the list.")
        return response
