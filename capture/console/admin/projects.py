from collections.abc import Sequence
from copy import copy
from typing import Any, TypeVar

from django.contrib import admin
from django.contrib.admin.utils import unquote
from django.core.exceptions import ValidationError
from django.db.models import Count, Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from capture.console.shortening import losses
from capture.core.admin.base import OperatorAdmin, list_link
from capture.core.admin.saving import NotSavedError
from capture.core.models import ApiKey, Environment, Plan, Project
from deliveries.admin.roles import GrantsRoles
from deliveries.models import Connection, Endpoint
from messages_app import quotas
from messages_app.models import Message, Source

M = TypeVar("M", bound=Model)

CONFIRMATION = "_shorten"
PERIODS = ("plan", "retention_days", "skip_failures_after_days")


class ConfirmsShortening(OperatorAdmin[M]):
    """Before saving a change that shortens a period, says how much will go and asks."""

    change_form_template = "admin/shortening.html"

    def losses(self, before: M, after: M) -> list[str]:
        raise NotImplementedError

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        # The answer holds the periods that it is for, since the form can be changed again below the question.
        periods, found = ",".join(request.POST.get(name, "") for name in PERIODS), []
        # Ahead of Django's transaction, which on SQLite would hold up every writer for as long as the counting takes.
        if request.method == "POST" and request.POST.get(CONFIRMATION) != periods:
            saved = self.get_object(request, unquote(object_id))
            if saved and self.has_change_permission(request, saved):
                form = self.get_form(request, saved, change=True)(request.POST, instance=copy(saved))
                found = self._losses_by(saved, form.changes) if form.is_valid() else []
        if not found:
            return super().change_view(request, object_id, form_url, extra_context)
        question = {"losses": found, "confirmation": CONFIRMATION, "periods": periods}
        return self.show_unsaved(request, NotSavedError(), object_id, form_url, question)

    def _losses_by(self, saved: M, changes: dict[str, Any]) -> list[str]:
        changed, own = copy(saved), {field.name for field in self.opts.fields}
        for name in changes.keys() & own:
            setattr(changed, name, changes[name])
        try:
            changed.clean_fields(exclude=own - changes.keys())
        except ValidationError:
            return []  # The write refuses it, and says why.
        return self.losses(saved, changed)


@admin.register(Plan)
class PlanAdmin(ConfirmsShortening[Plan]):
    list_display = ["name", "retention_days", "limit", "projects_on_it", "is_default"]
    search_fields = ["name"]
    ordering = ["retention_days", "name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Plan]:
        return super().get_queryset(request).annotate(project_count=Count("projects"))

    def get_readonly_fields(self, request: HttpRequest, obj: Plan | None = None) -> list[str]:
        return ["projects_on_it"] if obj else []

    def losses(self, before: Plan, after: Plan) -> list[str]:
        found = []
        for project in before.projects.all():
            changed = copy(project)
            changed.plan = after
            found += losses(project, changed)
        return found

    @admin.display(description="monthly limit", ordering="monthly_limit")
    def limit(self, plan: Plan) -> str:
        return "No limit" if plan.monthly_limit is None else f"{plan.monthly_limit:,}"

    @admin.display(description="projects", ordering="project_count")
    def projects_on_it(self, plan: Any) -> SafeString:
        return list_link(Project, plan.project_count, plan__id__exact=plan.pk)


@admin.register(Project)
class ProjectAdmin(GrantsRoles, ConfirmsShortening[Project]):
    list_display = ["name", "slug", "plan", "days_kept", "usage_this_month", "live", "test"]
    list_filter = ["plan"]
    search_fields = ["name", "slug"]
    prepopulated_fields = {"slug": ["name"]}

    def get_fieldsets(self, request: HttpRequest, obj: Project | None = None) -> Any:
        fields = ["name", "slug", "plan", "retention_days", "skip_failures_after_days"]
        return [(None, {"fields": fields + self.get_readonly_fields(request, obj)}), *self.role_fieldsets(request, obj)]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Project]:
        return quotas.with_usage(super().get_queryset(request)).select_related("plan").prefetch_related("environments")

    def get_readonly_fields(self, request: HttpRequest, obj: Project | None = None) -> list[str]:
        return ["usage_this_month", "live", "test"] if obj else []

    def losses(self, before: Project, after: Project) -> list[str]:
        return losses(before, after)

    def get_deleted_objects(self, objs: Sequence[Project] | QuerySet[Project], request: HttpRequest) -> Any:
        """Django would load and list every row that stands in the way."""
        obstacles = [
            f"{project} has {model._meta.verbose_name_plural}, whose history is kept."
            for project in objs
            for model in (Message, Endpoint, Connection, Source)
            if model._base_manager.filter(environment__in=list(project.environments.all())).exists()
        ]
        return ([], {}, set(), obstacles) if obstacles else super().get_deleted_objects(objs, request)

    @admin.display
    def days_kept(self, project: Project) -> int:
        return project.retention.days

    @admin.display(description="messages this month", ordering="used")
    def usage_this_month(self, project: Any) -> str:
        limit = project.plan.monthly_limit
        return f"{project.used:,}, no limit" if limit is None else f"{project.used:,} of {limit:,}"

    @admin.display
    def live(self, project: Project) -> SafeString:
        return self._links(project, Environment.Name.LIVE)

    @admin.display
    def test(self, project: Project) -> SafeString:
        return self._links(project, Environment.Name.TEST)

    def _links(self, project: Project, name: str) -> SafeString:
        [environment] = [each for each in project.environments.all() if each.name == name]
        links = [
            list_link(Endpoint, "Endpoints", environment__id__exact=environment.pk),
            list_link(ApiKey, "Keys", environment__id__exact=environment.pk),
            list_link(Message, "Messages", environment__id__exact=environment.pk),
        ]
        return format_html_join(" · ", "{}", ([link] for link in links))
