"""The question before a backfill. Its URL has the times, so it can be reloaded and linked to."""

from datetime import timedelta
from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone

from capture.core.exceptions import Conflict
from capture.core.pages.views import SupportPage
from deliveries.models import Endpoint, Status, with_status
from failures import backfills
from failures.backfilling import ROLE
from failures.models.jobs import MAX_RATE, MIN_RATE
from failures.pages.bulk import tell_if_fewer
from failures.pages.spans import TYPED_TIMES, SpanForm, as_query, new_count

USUAL_SPAN = timedelta(days=1)


class QuestionForm(SpanForm):
    rate_per_second = forms.FloatField(required=False, min_value=MIN_RATE, max_value=MAX_RATE, label="Rate limit")


class BackfillForm(QuestionForm):
    confirmed = forms.IntegerField(min_value=0)


class BackfillPage(SupportPage):
    template_name = "failures/backfill.html"
    refresh_seconds = None
    kept_fields = (*TYPED_TIMES, "rate_per_second")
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
        asked = {"since": usual.isoformat()} | request.GET.dict() | as_query(self.take_typed(), self.kept_fields)
        return self._ask(QuestionForm(asked))

    def post(self, request: HttpRequest, pk: str) -> HttpResponse:
        if recount := new_count(request, self.kept_fields):
            return recount
        form = BackfillForm(request.POST)
        try:
            if form.is_valid():
                job = backfills.start(self.actor, self.endpoint, **form.cleaned_data)
                tell_if_fewer(request, job, form.cleaned_data["confirmed"])
                return redirect(self.onward(job.get_absolute_url()))
        except ValidationError as error:
            form.add_error(None, error)
        except Conflict as refusal:
            messages.warning(request, str(refusal))
        return self._ask(form)

    def _ask(self, form: QuestionForm) -> HttpResponse:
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
            has_channels=endpoint.channels.filter(deleted_at=None).exists(),
            rivals=backfills.under_way(self.actor, endpoint),
            failed=endpoint.deliveries.filter(with_status(Status.FAILED)).count(),
        )
        return self.render_to_response(context)
