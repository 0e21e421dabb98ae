"""Sending many deliveries at once: first the count, then the job."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from django.core.exceptions import BadRequest, ValidationError
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone

from capture.core.actors import Role
from capture.portal.forms import ConfirmationForm
from capture.portal.pages.base import PortalView
from deliveries.queue.filters import DeliveryFilter
from failures import backfills, jobs, orders, reports
from failures.filters import Events, FailureFilter
from failures.models import FailureEvent, Job
from failures.pages.spans import SpanForm, new_count

USUAL_SPAN = timedelta(days=1)


class OrderPage(PortalView):
    action: Job.Action

    def usual_since(self) -> datetime:
        return timezone.now() - USUAL_SPAN

    def count(self, since: datetime, until: datetime, seen_at: datetime) -> dict[str, Any]:
        raise NotImplementedError

    def start(self, since: datetime, until: datetime, seen_at: datetime, confirmed: int) -> Job:
        raise NotImplementedError

    @property
    def is_for_one_endpoint(self) -> bool:
        return "pk" in self.kwargs

    def _require_role(self) -> None:
        self.actor.require(Role.CONTRIBUTOR, self.endpoint if self.is_for_one_endpoint else [], self.action)

    def get(self, request: HttpRequest) -> HttpResponse:
        self._require_role()
        usual = self.usual_since().replace(second=0, microsecond=0).isoformat()
        form, seen_at, counted = SpanForm({"since": usual} | request.GET.dict()), timezone.now(), {}
        if form.is_valid():
            counted = self._count_or_mark(form, seen_at)
        return self.show(
            self.action,
            endpoint=self.endpoint if self.is_for_one_endpoint else None,
            form=form,
            seen_at=seen_at,
            running=jobs.under_way(Job.objects.visible_to(self.actor)),
            **counted,
        )

    def _count_or_mark(self, form: SpanForm, seen_at: datetime) -> dict[str, Any]:
        since, until = form.cleaned_data["since"], min(form.cleaned_data["until"] or seen_at, seen_at)
        with self.telling_refusals():
            try:
                return self.count(since, until, seen_at) | {"until": until}
            except ValidationError as error:
                form.add_error(None, error)
        return {}

    def post(self, request: HttpRequest) -> HttpResponse:
        self._require_role()
        if recount := new_count(request):
            return recount
        if (form := ConfirmationForm(request.POST)).is_valid():
            with self.telling_refusals():
                return self.lead_to("job", self.start(**form.cleaned_data).pk)
        return redirect(request.get_full_path())


class ResubmitPage(OrderPage):
    section = "deliveries"
    action = Job.Action.RESUBMIT

    @cached_property
    def listed(self) -> DeliveryFilter:
        """The filter of the list that led here."""
        query = {name: self.request.GET.get(name) for name in ("event_type", "range")}
        if not (listed := DeliveryFilter(query, self.deliveries, request=self.request)).is_valid():
            raise BadRequest("This filter cannot be applied.")
        return listed

    @property
    def event_type(self) -> str:
        return str(self.listed.form.cleaned_data["event_type"])

    @cached_property
    def failures(self) -> Events:
        endpoints = self.endpoints.filter(pk=self.endpoint.pk) if self.is_for_one_endpoint else self.endpoints
        return FailureEvent.objects.unresolved().visible_to(self.actor).filter(endpoint__in=endpoints)

    def usual_since(self) -> datetime:
        """Just before the oldest listed failure, so that the page starts out with all of them."""
        listed = self.failures.filter(delivery__in=self.listed.qs) if self.listed.terms() else self.failures
        oldest = listed.order_by("pk").first()
        return oldest.updated_at - timedelta(minutes=1) if oldest else super().usual_since()

    def count(self, since: datetime, until: datetime, seen_at: datetime) -> dict[str, Any]:
        events = self._between(since, until, seen_at).qs
        preview = orders.preview(self.action, events, events.count(), seen_at)
        return {"count": preview.accepted, "refused": reports.explained(preview.refused)}

    def start(self, since: datetime, until: datetime, seen_at: datetime, confirmed: int) -> Job:
        order = orders.Order(self.action, seen_at=seen_at, confirmed=confirmed)
        return orders.start(self.actor, self._between(since, until, seen_at), order)

    def _between(self, since: datetime, until: datetime, seen_at: datetime) -> FailureFilter:
        backfills.check_span(since, until)
        query = QueryDict(mutable=True)
        query.update({"since": since.isoformat(), "until": until.isoformat(), "as_of": seen_at.isoformat()})
        query["event_type"] = self.event_type
        failures = FailureFilter(query, self.failures)
        failures.form.full_clean()
        return failures


class BackfillPage(OrderPage):
    action = Job.Action.BACKFILL

    def count(self, since: datetime, until: datetime, seen_at: datetime) -> dict[str, Any]:
        return {"count": backfills.find(self.actor, self.endpoint, since, until).count()}

    def start(self, since: datetime, until: datetime, seen_at: datetime, confirmed: int) -> Job:
        return backfills.start(self.actor, self.endpoint, since, until, confirmed=confirmed)


class JobPage(PortalView):
    section = "deliveries"
    is_live = True

    @cached_property
    def job(self) -> Job:
        return get_object_or_404(Job.objects.visible_to(self.actor), pk=self.kwargs["job"])

    def get(self, request: HttpRequest) -> HttpResponse:
        jobs.catch_up(job := self.job)
        return self.show(
            "job",
            job=job,
            results=reports.results(job),
            refused=reports.explained(job.refused) + reports.lapsed(job),
            is_held=job.unsent and job.endpoints.filter(paused=True).exists(),
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        jobs.cancel(self.actor, self.job)
        return self.lead_to("job", self.job.pk)
