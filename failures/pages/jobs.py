from functools import cached_property
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from capture.core.filters import in_utc
from capture.core.pages.views import Action, SupportPage
from failures import backfilling, jobs, reports
from failures.filters import FailureFilter
from failures.models import FailureEvent, Job
from failures.pages.bulk import ENDPOINTS_NAMED


class JobPage(SupportPage):
    label = "Job"
    template_name = "failures/job.html"

    def usual_way_back(self) -> str:
        if self.job.is_backfill:
            return self.job.backfill.endpoint.get_absolute_url()
        return reverse("failed", query={"range": "all"})

    @cached_property
    def job(self) -> Job:
        return get_object_or_404(Job.objects.visible_to(self.actor), pk=self.kwargs["pk"])

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        job = self.job
        if job.is_erasure:
            self.template_name = "failures/erasure.html"
            return super().get_context_data(job=job) | {"back": None}  # Failed does not lead to erasures.
        jobs.catch_up(job)
        blocked = reports.still_blocked(job)
        rest = FailureFilter(reports.query_of(job), FailureEvent.objects.unresolved().visible_to(self.actor))
        asked = FailureFilter(reports.query_of(job), FailureEvent.objects.none())
        # A trial has shown what it can once each was tried, although its pace may keep it under way.
        is_tried = job.finished_at or (job.handled == job.total and not job.unsent)
        is_partial = is_tried and not job.is_backfill and (job.is_trial or job.status == Job.Status.CANCELLED)
        return super().get_context_data(
            section="endpoints" if job.is_backfill else "failed",
            job=job,
            terms=() if job.is_backfill else asked.terms().values(),
            may_act=not job.endpoints.beyond(self.actor).exists(),
            refused=reports.explained(job.refused),
            lapsed=reports.lapsed(job),
            is_only_pacing=is_tried and job.rate_per_second,
            has_rest=is_partial and rest.qs.exists(),
            backfill_again=self._backfill_again(),
            results=reports.results(job) if job.action != Job.Action.SKIP else {},
            blocked=blocked,
            paused=job.endpoints.filter(paused=True)[:ENDPOINTS_NAMED] if job.unsent or blocked else [],
        )

    def _backfill_again(self) -> str:
        """The question with this backfill's times and rate, for those who may start one."""
        job = self.job
        if not job.is_backfill or self.actor.role_on(endpoint := job.backfill.endpoint) < backfilling.ROLE:
            return ""
        times = {"since": in_utc(job.backfill.since), "until": in_utc(job.backfill.until)}
        query = times | {"rate_per_second": str(job.rate_per_second or "")}
        return "" if endpoint.deleted_at else reverse("backfill", args=[endpoint.pk], query=query)


class CancelAction(Action):
    @cached_property
    def job(self) -> Job:
        return get_object_or_404(Job.objects.repairs().visible_to(self.actor), pk=self.kwargs["pk"])

    def home(self) -> str:
        return self.job.get_absolute_url()

    def post(self, request: HttpRequest, pk: str) -> HttpResponse:
        jobs.cancel(self.actor, self.job)
        return self.finish()
