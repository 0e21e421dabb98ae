import secrets
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from capture.pages.views import SupportPage, SupportView
from deliveries.access import Role, Roles
from deliveries.models import UNFINISHED, Endpoint
from failures import groups, jobs
from failures.filters import FailureFilter
from failures.models import FailureEvent, Job
from failures.models.jobs import NOTE_LENGTH, PACES

TRIAL_SIZE = 10
ENDPOINTS_NAMED = 10


class OrderForm(forms.Form):
    token = forms.CharField(max_length=100)
    note = forms.CharField(required=False, max_length=NOTE_LENGTH)
    rate_per_second = forms.FloatField(required=False, min_value=PACES[0], max_value=PACES[1], label="Pace")
    limit = forms.IntegerField(required=False, min_value=1)


def _explained(refused: dict[str, int]) -> list[tuple[str, int]]:
    return [(jobs.REFUSAL_LABELS[code], count) for code, count in refused.items()]


class BulkPage(SupportPage):
    """Says exactly what a bulk action would do. Posting its own form starts the job."""

    template_name = "failures/confirm.html"
    audit_action: Job.Action

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._answer(request.GET, OrderForm())

    def post(self, request: HttpRequest) -> HttpResponse:
        return self._answer(request.POST, OrderForm(request.POST if "token" in request.POST else None))

    def _answer(self, query: QueryDict, form: OrderForm) -> HttpResponse:
        failures = FailureFilter(query, FailureEvent.objects.unresolved().visible_to(self.user), request=self.request)
        if errors := [f"{name}: {error}" for name, found in failures.errors.items() for error in found]:
            return self.render_to_response(self.get_context_data(errors=errors), status=400)
        # Reloading the question about some ticked rows must not turn it into one about a whole day's failures.
        if failures.is_empty:
            messages.warning(self.request, "Tick at least one failure first.")
            return self.go_back(reverse("failed"))
        if not form.is_valid():
            return self._ask(failures, form)
        return redirect(jobs.start(self.request, failures, jobs.Order(self.audit_action, **form.cleaned_data)))

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(section="failed", action=self.audit_action, **kwargs)

    def _ask(self, failures: FailureFilter, form: OrderForm) -> HttpResponse:
        counts, query = groups.by_endpoint(failures.qs), failures.pinned_query()
        named = groups.endpoints_by_id(list(counts)[:ENDPOINTS_NAMED])
        preview = jobs.preview(self.audit_action, failures.qs, sum(each.total() for each in counts.values()))
        context = self.get_context_data(
            form=form,
            token=secrets.token_hex(16),
            fields=list(query.lists()),
            preview=preview,
            refused=_explained(preview.refused),
            endpoints=[(named[pk], counts[pk].total()) for pk in counts if pk in named],
            other_endpoints=len(counts) - len(named),
            beyond_role=jobs.beyond_role(self.user, failures.qs).count(),
            trial_size=TRIAL_SIZE,
        )
        if context["beyond_role"]:
            within = Endpoint.objects.filter(Roles.of(self.user).condition(Role.CONTRIBUTOR, endpoint="pk"))
            query.setlist("endpoints", list(within.filter(pk__in=list(counts)).values_list("pk", flat=True)))
            context["narrowed"] = list(query.lists()) if query.getlist("endpoints") else None
        return self.render_to_response(context)


class ResubmitPage(BulkPage):
    audit_action = Job.Action.RESUBMIT


class SkipPage(BulkPage):
    audit_action = Job.Action.SKIP


class JobPage(SupportPage):
    template_name = "failures/job.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        job = get_object_or_404(Job.objects.visible_to(self.user), pk=kwargs["pk"])
        results = jobs.results(job) if job.action == Job.Action.RESUBMIT else {}
        paused = Endpoint.objects.visible_to(self.user).filter(pk__in=job.endpoint_ids, paused=True)
        return super().get_context_data(
            section="failed",
            job=job,
            fields=list(QueryDict(job.query).lists()),
            refused=_explained(job.refused),
            results=results,
            paused=paused[:ENDPOINTS_NAMED] if job.action == Job.Action.RESUBMIT else [],
            is_live=not job.finished_at or any(status in (*UNFINISHED, jobs.RETRYING) for status in results),
        )


class CancelAction(SupportView):
    def post(self, request: HttpRequest, pk: str) -> HttpResponse:
        job = get_object_or_404(Job.objects.visible_to(self.user), pk=pk)
        jobs.cancel(request, job)
        return redirect(job)
