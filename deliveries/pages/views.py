from functools import cached_property
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse

from capture.pages.views import ListPage, SupportPage
from deliveries.models import Endpoint
from deliveries.pages.scope import Scope

M = TypeVar("M", bound=Model)
# Past this many, a drop-down list is no way to choose, and the search box takes over.
MAX_CHOICES = 500


class ScopedPage(SupportPage):
    @cached_property
    def scope(self) -> Scope:
        return Scope.required(self.request)

    def endpoints(self) -> QuerySet[Endpoint]:
        return Endpoint.objects.visible_to(self.user).filter(environment__in=self.scope.ids)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(scope=self.scope, is_scoped=True, **kwargs)


class ScopedListPage(ScopedPage, ListPage[M]):
    def redirect_to(self, query: QueryDict) -> HttpResponse:
        """This page, with those of the query's parameters that it knows and that are not empty."""
        kept = {name: str(query[name]) for name in ("scope", *self.filterset_class.base_filters) if query.get(name)}
        return redirect(reverse(self.name, query=kept))


def endpoint_choices(endpoints: QuerySet[Endpoint], chosen: QuerySet[Endpoint] | None = None) -> list[tuple[str, str]]:
    """Each by its name, with its environment where the list spans several."""
    columns = ("pk", "name", "deleted_at", "environment__project__name", "environment__name")
    rows = [*endpoints.order_by("name", "pk").values_list(*columns)[:MAX_CHOICES]]
    rows += chosen.values_list(*columns) if chosen is not None else []
    spans_several = len({row[3:] for row in rows}) > 1
    labels = {
        pk: name + (" (deleted)" if deleted_at else "") + (f" — {project} · {environment}" if spans_several else "")
        for pk, name, deleted_at, project, environment in rows
    }
    return list(labels.items())
