"""The question before a backfill. Its URL has the times, so it can be reloaded and linked to."""

from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.utils.http import urlencode

from capture.core.exceptions import Conflict
from capture.core.filters import MomentField
from capture.core.pages.views import SupportPage
from deliveries.models import Endpoint, Status, with_status
from failures import backfills
from failures.backfilling import ROLE
from failures.models.jobs import MAX_RATE, MIN_RATE

USUAL_SPAN = timedelta(days=1)
# The prefix of the boxes for the times. The plain names hold the exact times that were counted.
TYPED = "typed"


class SpanForm(forms.Form):
    since = MomentField(label="From", show_hidden_initial=True)
    until = MomentField(label="To", required=False, show_hidden_initial=True)
    rate_per_second = forms.FloatField(required=False, min_value=MIN_RATE, max_value=MAX_RATE, label="Rate limit")


class BackfillForm(SpanForm):
    confirmed = forms.IntegerField(min_value=0)


class BackfillPage(SupportPage):
    template_name = "failures/backfill.html"
    refresh_seconds = None
    kept_fields = (f"{TYPED}-since", f"{TYPED}-until", "rate_per_second")
    audit_action = backfills.ACTION

    @cached_property
    def endpoint(self) -> Endpoint:
        readable = Endpoint.objects.active().visible_to(self.actor).select_related("environment__project")
        endpoint = get_object_or_404(readable, pk=self.kwargs["pk"])
        self.actor.require(ROLE, endpoint, backfills.ACTION)
        return endpoint

    def usual_way_back(self) -> str:
        return self.endpoint.get_absolute_url()

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        usual = (timezone.now() - USUAL_SPAN).replace(second=0, microsecond=0)
        asked = {"since": usual.isoformat()} | request.GET.dict() | self._as_query(self.take_typed())
        return self._ask(SpanForm(asked))

    def post(self, request: HttpRequest, pk: str) -> HttpResponse:
        if "count" in request.POST:
            return self._count_again()
        if SpanForm(request.POST, prefix=TYPED).has_changed():
            messages.warning(request, "You changed the times, so nothing was sent yet. Check the new count.")
            return self._count_again()
        form = BackfillForm(request.POST)
        try:
            if form.is_valid():
                job = backfills.start(self.actor, self.endpoint, **form.cleaned_data)
                return redirect(self.onward(job.get_absolute_url()))
        except ValidationError as error:
            form.add_error(None, error)
        except Conflict as refusal:
            messages.warning(request, str(refusal))
        return self._ask(form)

    def _as_query(self, typed: Mapping[str, Any]) -> dict[str, str]:
        return {name.removeprefix(f"{TYPED}-"): typed[name] for name in self.kept_fields if name in typed}

    def _count_again(self) -> HttpResponse:
        query = self.request.GET.dict() | self._as_query(self.request.POST)
        return redirect(f"{self.request.path}?{urlencode(query)}")

    def _ask(self, form: SpanForm) -> HttpResponse:
        endpoint, missed = self.endpoint, None
        if not (endpoint.disabled or form.has_error("since") or form.has_error("until")):
            try:
                missed = backfills.find(self.actor, endpoint, form.cleaned_data["since"], form.cleaned_data["until"])
            except ValidationError as error:
                form.add_error(None, error)
        context = self.get_context_data(
            section="endpoints",
            endpoint=endpoint,
            form=form,
            missed=missed,
            count=missed.count() if missed else 0,
            rivals=backfills.under_way(self.actor, endpoint),
            failed=endpoint.deliveries.filter(with_status(Status.FAILED)).count(),
        )
        return self.render_to_response(context)
