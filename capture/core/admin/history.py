"""Read-only admin lists for tables that grow to millions of rows."""

from typing import Any, TypeVar

from django.contrib.admin.views.main import ChangeList
from django.db.models import Model
from django.http import HttpRequest

from capture.core.admin.base import OperatorAdmin
from capture.core.paging import page_of

M = TypeVar("M", bound=Model)


class CursorChangeList(ChangeList):
    """Pages by id and counts nothing, so it is as quick on millions of rows as on ten."""

    def get_filters_params(self, params: Any = None) -> Any:
        return {name: value for name, value in super().get_filters_params(params).items() if name != "cursor"}

    def get_query_string(self, new_params: Any = None, remove: Any = None) -> str:
        return super().get_query_string(new_params, [*(remove or []), "cursor"])

    def get_results(self, request: HttpRequest) -> None:
        page = page_of(self.queryset, request.GET.get("cursor", ""))
        self.result_list = page.rows
        self.result_count = self.full_result_count = len(page.rows)
        self.show_full_result_count = self.can_show_all = self.multi_page = False
        self.show_admin_actions = True
        self.newest_link = self.get_query_string() if "cursor" in request.GET else None
        self.older_link = page.next_cursor and self.get_query_string({"cursor": page.next_cursor})


class HistoryAdmin(OperatorAdmin[M]):
    """Read-only, newest first."""

    change_list_template = "admin/history_list.html"
    ordering = ["-pk"]
    sortable_by = ()
    has_admin_history = False

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return CursorChangeList

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return False
