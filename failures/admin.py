from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.formats import localize
from django.utils.html import format_html
from django.utils.timezone import localtime

from capture.core import audit
from capture.core.actors import Role, actor_of
from capture.core.admin.base import entered_in
from capture.core.admin.filters import ConditionFilter
from capture.core.admin.history import HistoryAdmin
from capture.core.models import Environment
from deliveries.admin.deliveries import NamesDestination, act_on_each, send_again
from deliveries.admin.visibility import EndpointFilter, VisibleAdmin
from deliveries.endpoints import actions
from deliveries.models import Delivery
from deliveries.queue.signals import Resolution
from failures import erasures, jobs
from failures.models import Erasure, FailureEvent, Job


class StateFilter(ConditionFilter):
    title = parameter_name = "state"
    conditions = {"unresolved": Q(resolved_at=None)} | {how: Q(resolution=how) for how in Resolution.values}


@admin.register(FailureEvent)
class FailureEventAdmin(NamesDestination, VisibleAdmin[FailureEvent], HistoryAdmin[FailureEvent]):
    """Shows no error text, which can hold an excerpt of a reply that only the Failed page may show."""

    list_display = ["updated_at", "endpoint", "event_type", "status", "category", "resolution", "resolved_by"]
    list_filter = [StateFilter, "status", "category", "environment", ("endpoint", EndpointFilter)]
    list_select_related = ["endpoint"]
    search_fields = ["delivery"]
    search_help_text = "The id of a delivery, a message or a job."
    fields = [
        "delivery",
        "endpoint_link",
        "event_type",
        "status",
        "category",
        "updated_at",
        "resolution",
        "resolved_at",
        "resolved_by",
        "note",
    ]
    actions = ("retry", "skip")

    def search(self, request: HttpRequest, queryset: QuerySet[FailureEvent], text: str) -> QuerySet[FailureEvent]:
        audit.record(actor_of(request), "search_events", note="in the admin")
        deliveries = list(Delivery.objects.filter(Q(pk=text) | Q(message=text)).values_list("pk", flat=True))
        return queryset.filter(Q(delivery__in=deliveries) | Q(job=text))

    def buttons_for(self, request: HttpRequest, obj: FailureEvent) -> Iterable[str]:
        may_act = actor_of(request).role_on(obj.endpoint) >= Role.CONTRIBUTOR
        return ("retry", "skip") if may_act and not obj.resolved_at else ()

    @admin.action(description="Resubmit", permissions=["act"])
    def retry(self, request: HttpRequest, queryset: QuerySet[FailureEvent]) -> HttpResponse | None:
        return send_again(self, request, actions.retry, _unresolved(request, queryset), "queued again.")

    @admin.action(description="Skip", permissions=["act"])
    def skip(self, request: HttpRequest, queryset: QuerySet[FailureEvent]) -> None:
        act_on_each(request, actions.skip, _unresolved(request, queryset), "skipped.")


def _unresolved(request: HttpRequest, events: QuerySet[FailureEvent]) -> QuerySet[Delivery]:
    if resolved := events.exclude(resolved_at=None).count():
        messages.warning(request, f"{resolved} already resolved.")
    return Delivery.objects.filter(pk__in=events.filter(resolved_at=None).values("delivery")).select_related("endpoint")


@admin.register(Job)
class JobAdmin(VisibleAdmin[Job], HistoryAdmin[Job]):
    list_display = ["created_at", "action", "started_by", "status", "total", "carried_out", "progress"]
    list_filter = ["action", "status"]
    list_select_related = ["creator"]
    search_fields = ["=id", "creator__username", "note"]
    fields = [
        "action",
        "started_by",
        "status",
        "total",
        "carried_out",
        "refused",
        "note",
        "created_at",
        "finished_at",
        "progress",
    ]
    actions = ("cancel_job",)

    def buttons_for(self, request: HttpRequest, obj: Job) -> Iterable[str]:
        may_cancel = not obj.finished_at and not obj.endpoints.beyond(actor_of(request)).exists()
        return ("cancel_job",) if may_cancel else ()

    def get_queryset(self, request: HttpRequest) -> QuerySet[Job]:
        jobs.under_way(visible := super().get_queryset(request).exclude(action=Job.Action.ERASE))
        return visible

    @admin.display(description="done")
    def carried_out(self, job: Job) -> int:
        return job.carried_out

    @admin.display
    def started_by(self, job: Job) -> str:
        return job.actor.name or "a deleted user"

    @admin.display
    def progress(self, job: Job) -> str:
        return format_html('<a href="{}">See how it went</a>', job.get_absolute_url())

    @admin.action(description="Cancel", permissions=["act"])
    def cancel_job(self, request: HttpRequest, queryset: QuerySet[Job]) -> None:
        for job in queryset:
            jobs.cancel(actor_of(request), job)
            self.message_user(request, f"{job} is {job.status}.")


class ErasureForm(forms.Form):
    recipient = forms.CharField(required=False, help_text="A mail address or a phone number, in any spelling.")
    customer_id = forms.CharField(required=False, help_text="As the application publishes it.")
    environment = forms.ModelChoiceField(
        Environment.objects.select_related("project"), required=False, empty_label="Every environment"
    )


@admin.register(Erasure)
class ErasureAdmin(HistoryAdmin[Erasure]):
    list_display = ["started", "started_by", "reach", "progress"]
    fields = ["started", "started_by", "reach", "progress"]
    list_select_related = ["job__creator", "environment__project"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.is_superuser

    @admin.display
    def started(self, erasure: Erasure) -> str:
        return localize(localtime(erasure.job.created_at))

    @admin.display
    def started_by(self, erasure: Erasure) -> str:
        return str(erasure.job.creator or "a deleted user")

    @admin.display(description="environment")
    def reach(self, erasure: Erasure) -> str:
        return str(erasure.environment or "Every environment")

    @admin.display
    def progress(self, erasure: Erasure) -> str:
        return format_html('<a href="{}">{}</a>', erasure.job.get_absolute_url(), erasure.job.get_status_display())

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = ErasureForm(request.POST or None)
        try:
            if form.is_valid() and "_confirmed" in request.POST:
                return redirect(erasures.start(actor_of(request), **form.cleaned_data))
            if form.is_valid() and "_back" not in request.POST:
                return self._confirmation(request, form)
        except ValidationError as error:
            form.add_error(None, error)
        context = {"title": "Erase a person", "form": form, "add": True, "has_view_permission": True}
        return self.page(request, "admin/failures/erase.html", **context)

    def _confirmation(self, request: HttpRequest, form: ErasureForm) -> HttpResponse:
        person = erasures.find(actor_of(request), **form.cleaned_data)
        return self.page(
            request,
            "admin/failures/confirm_erasure.html",
            title="Erase this person?",
            who=person.address or f"the customer {person.customer_id}",
            is_recipient=bool(person.address),
            environment=form.cleaned_data["environment"],
            extent=erasures.extent_of(person),
            entered=entered_in(request),
            media=self.media,
        )
