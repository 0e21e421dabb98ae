"""The question before a bulk action. Its URL says all that it is about, so it can be reloaded and come back to."""

import secrets
from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode

from capture.core.actors import Role
from capture.core.exceptions import Conflict
from capture.core.filters import MomentField
from capture.core.pages.lists import LONGEST_URL, errors_of
from capture.core.pages.views import SupportPage
from deliveries.models import Endpoint
from failures import groups, orders, reports
from failures.filters import MAX_IDS, FailureFilter
from failures.models import FailureEvent, Job
from failures.models.jobs import MAX_RATE, MIN_RATE, NOTE_LENGTH

TRIAL_SIZE = 10
ENDPOINTS_NAMED = 10
# Selections that are too long for a URL are kept in the session, this many at a time.
SELECTIONS_KEPT = 5
LONGEST_ID = 40


class OrderForm(forms.Form):
    token = forms.CharField(max_length=100)
    seen_at = MomentField()
    confirmed = forms.IntegerField(min_value=0)
    note = forms.CharField(required=False, max_length=NOTE_LENGTH)
    rate_per_second = forms.FloatField(required=False, min_value=MIN_RATE, max_value=MAX_RATE, label="Rate limit")
    limit = forms.IntegerField(required=False, min_value=1)


def tell_if_fewer(request: HttpRequest, job: Job, confirmed: int) -> None:
    if job.accepted < confirmed and not job.is_trial:
        why = "had been dealt with meanwhile, or could no longer be sent"
        messages.info(request, f"Of the {confirmed:,} that you confirmed, {confirmed - job.accepted:,} {why}.")


def _keep_selection(request: HttpRequest) -> str:
    """Returns the URL of the question about it."""
    posted, key = request.POST, secrets.token_hex(8)
    earlier = list(request.session.get("selections", {}).items())[1 - SELECTIONS_KEPT :]
    ids = [each[:LONGEST_ID] for each in posted.getlist("event_ids")[: MAX_IDS + 1]]
    request.session["selections"] = dict([*earlier, (key, ids)])
    kept = {name: posted[name][:LONGEST_URL] for name in ("as_of", "back") if name in posted}
    return f"{request.path}?{urlencode(kept | {'selection': key})}"


class BulkPage(SupportPage):
    """Says exactly what a bulk action would do. Posting its own form starts the job."""

    template_name = "failures/confirm.html"
    refresh_seconds = None
    kept_fields = ("note", "rate_per_second")
    audit_action: Job.Action

    @classmethod
    def keep_typed(cls, request: HttpRequest) -> None:
        super().keep_typed(request)
        if "event_ids" in request.POST:
            request.session[f"ticked {request.path}"] = _keep_selection(request)

    @cached_property
    def earlier_job(self) -> Job | None:
        """The one that this is the rest of."""
        job_id = self.request.GET.get("rest_of")
        with_filter = Job.objects.repairs().filter(backfill=None).visible_to(self.actor)
        return get_object_or_404(with_filter, pk=job_id) if job_id else None

    @cached_property
    def failures(self) -> FailureFilter:
        asked = self.request.GET
        query = reports.query_of(self.earlier_job) if self.earlier_job else asked.copy()
        if "selection" in asked:
            query.setlist("event_ids", self.request.session.get("selections", {}).get(asked["selection"], []))
        failures = self._filter(query)
        if "within_role" not in asked or not failures.is_valid() or failures.is_empty:
            return failures
        within = Endpoint.objects.visible_to(self.actor, Role.CONTRIBUTOR)
        if ids := list(within.filter(pk__in=failures.qs.values("endpoint")).values_list("pk", flat=True)):
            query.setlist("endpoints", ids)
        return self._filter(query)

    def _filter(self, query: QueryDict) -> FailureFilter:
        return FailureFilter(query, FailureEvent.objects.unresolved().visible_to(self.actor), request=self.request)

    def usual_way_back(self) -> str:
        return reverse("failed", query={"range": "all"})

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not request.GET and (question := request.session.pop(f"ticked {request.path}", None)):
            return redirect(question)
        job = self.earlier_job
        earlier = {"note": job.note, "rate_per_second": job.rate_per_second} if job else {}
        return self._answer(OrderForm(initial=earlier | self.take_typed()))

    def post(self, request: HttpRequest) -> HttpResponse:
        if "count" in request.POST:
            return self._answer(OrderForm(initial=request.POST.dict()))
        return self._answer(OrderForm(request.POST)) if "token" in request.POST else redirect(_keep_selection(request))

    def _answer(self, form: OrderForm) -> HttpResponse:
        failures = self.failures
        if errors := errors_of(failures.form):
            return self.render_to_response(self.get_context_data(errors=errors), status=400)
        # A selection that is empty or forgotten must not turn into a whole day's failures.
        if failures.is_empty:
            messages.warning(self.request, "Tick at least one failure first.")
            return redirect(self.back.url if self.back else "failed")
        if form.is_valid():
            try:
                job = orders.start(self.actor, failures, orders.Order(self.audit_action, **form.cleaned_data))
                tell_if_fewer(self.request, job, form.cleaned_data["confirmed"])
                return redirect(self.onward(job.get_absolute_url()))
            except Conflict as change:
                messages.warning(self.request, str(change))
        return self._ask(failures, form)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(section="failed", action=self.audit_action, **kwargs)

    def _ask(self, failures: FailureFilter, form: OrderForm) -> HttpResponse:
        counts, seen_at, pinned = groups.by_endpoint(failures.qs), timezone.now(), failures.pinned_query()
        named = groups.endpoints_by_id(list(counts)[:ENDPOINTS_NAMED])
        total = sum(each.total() for each in counts.values())
        preview = orders.preview(self.audit_action, failures.qs, total, seen_at)
        rivals = orders.rivals(self.actor, failures, list(counts))
        visible = Job.objects.visible_to(self.actor).filter(pk__in=[job.pk for job in rivals])
        # What the form posts to, which leaves out whatever fails from now on.
        query = self.request.GET.copy()
        query.setlist("as_of", pinned.getlist("as_of"))
        context = self.get_context_data(
            form=form,
            query=query.urlencode(safe="/"),
            token=secrets.token_hex(16),
            seen_at=seen_at,
            terms=self._filter(pinned).terms().values(),
            preview=preview,
            refused=reports.explained(preview.refused),
            rivals=[job for job in rivals if job in visible],
            has_unseen_rivals=len(rivals) > len(visible),
            endpoints=[(named[pk], counts[pk].total()) for pk in counts if pk in named],
            other_endpoints=len(counts) - len(named),
            beyond_role=failures.qs.filter(endpoint__in=orders.beyond_role(self.actor, failures.qs)).count(),
            trial_size=TRIAL_SIZE,
        )
        return self.render_to_response(context)


class ResubmitPage(BulkPage):
    audit_action = Job.Action.RESUBMIT


class SkipPage(BulkPage):
    audit_action = Job.Action.SKIP
