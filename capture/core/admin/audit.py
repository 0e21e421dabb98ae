from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.html import format_html_join

from capture.core import audit, audit_search
from capture.core.admin.filters import ConditionFilter
from capture.core.admin.history import HistoryAdmin
from capture.core.db.ids import first_id
from capture.core.models import AuditEntry


class ResultFilter(ConditionFilter):
    title = parameter_name = "result"
    conditions = {"allowed": Q(denied=False), "denied": Q(denied=True)}


class TimeFilter(ConditionFilter):
    title = parameter_name = "time"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # By id, since the time has no index.
        self.conditions = {
            f"last_{name}": Q(pk__gte=first_id("aud", timezone.now() - timedelta(days=days)))
            for name, days in (("24_hours", 1), ("7_days", 7), ("30_days", 30))
        }
        super().__init__(*args, **kwargs)


class ActionFilter(admin.SimpleListFilter):
    title = parameter_name = "action"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        actions = {*audit_search.recorded_actions(), *filter(None, [self.value()])}
        return [(action, action) for action in sorted(actions)]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(action=self.value()) if self.value() else queryset


@admin.register(AuditEntry)
class AuditAdmin(HistoryAdmin[AuditEntry]):
    list_display = ["at", "by", "action", "result", "detail"]
    list_filter = [ResultFilter, TimeFilter, ActionFilter]
    fields = ["at", "user", "customer_id", "key", "ip", "action", "result", "detail", "about", "changed"]
    search_fields = ["detail"]
    search_help_text = audit_search.SEARCH_HELP

    def search(self, request: HttpRequest, queryset: QuerySet[AuditEntry], text: str) -> QuerySet[AuditEntry]:
        return audit_search.search(queryset, text)

    @admin.display
    def by(self, entry: AuditEntry) -> str:
        lines = (entry.user, entry.customer_id and f"Customer {entry.customer_id}", entry.key, entry.ip)
        return format_html_join("", "<div>{}</div>", ([line] for line in lines if line))

    @admin.display
    def about(self, entry: AuditEntry) -> str:
        return format_html_join("", "<div>{}</div>", ([subject] for subject in entry.subjects.all()[:100]))

    @admin.display
    def changed(self, entry: AuditEntry) -> str:
        return format_html_join("", "<div>{}</div>", ([line] for line in audit.describe(entry.changes, 20_000)))

    @admin.display
    def result(self, entry: AuditEntry) -> str:
        return "Denied" if entry.denied else "Allowed"
