from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest, QueryDict
from django.shortcuts import redirect

from capture.core.actors import Role
from capture.core.pages.lists import ListPage
from capture.core.pages.trail import url_of
from capture.core.pages.views import SupportPage
from capture.core.paging import Page
from deliveries.models import Endpoint
from deliveries.pages.selection import Selection
from deliveries.queue.searching import is_mistyped

M = TypeVar("M", bound=Model)
# Past this many, a drop-down list is no way to choose, and the search box takes over.
MAX_CHOICES = 500
# How many matches in other environments are looked at, to name those environments.
MATCHES_ELSEWHERE = 200


class SelectionPage(SupportPage):
    # The filters that still mean something after a switch to another project.
    portable: Sequence[str] = ("range",)

    @cached_property
    def selection(self) -> Selection:
        return Selection.required(self.request)

    def endpoints(self) -> QuerySet[Endpoint]:
        return Endpoint.objects.visible_to(self.actor).filter(environment__in=self.selection.ids)

    def pinned_query(self) -> QueryDict:
        query = self.request.GET.copy()
        query["scope"] = self.selection.key
        query.pop("switch", None)
        return query

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if "switch" not in request.GET:
            return super().get(request, *args, **kwargs)
        self.selection.remember(request)
        return redirect(url_of(request.path, self.pinned_query()))

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        portable = [(name, values) for name, values in self.request.GET.lists() if name in self.portable]
        return super().get_context_data(selection=self.selection, has_selection=True, portable=portable, **kwargs)


class SelectionListPage(SelectionPage, ListPage[M]):
    display_parameters = ("scope", "switch", *ListPage.display_parameters)
    # The filters that say what is looked for. The others only narrow that.
    searches: Sequence[str] = ("q",)

    def readable(self) -> QuerySet[M]:
        """In every environment."""
        raise NotImplementedError

    def get_queryset(self) -> QuerySet[M]:
        return self.readable().filter(environment__in=self.selection.ids)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(
            elsewhere={} if "errors" in kwargs else self._elsewhere(kwargs["page"]), **kwargs
        )

    def hides_some(self) -> bool:
        """Goes by the person's roles alone, so it does not tell whether a hidden row matches."""
        return any(self.actor.role_on(environment) < Role.READER for environment in self.selection.environments)

    def search_is_mistyped(self) -> bool:
        return is_mistyped(self.filter.form.cleaned_data["q"])

    def _elsewhere(self, page: Page[M]) -> dict[str, str]:
        """Links to what the search finds outside this list, with where that is."""
        search = {name: self.request.GET[name] for name in self.searches if self.filter.form.cleaned_data[name]}
        if not search or page.next_cursor or "cursor" in self.request.GET:
            return {}
        matches = self.filterset_class(search, self.readable(), request=self.request).qs.order_by()
        others = {each.pk: key for key, each in self.selection.choices.items() if each.pk not in self.selection.ids}
        found = set(matches.filter(environment__in=others).values_list("environment", flat=True)[:MATCHES_ELSEWHERE])
        places = {key: f"in {self.selection.choices[key]}" for pk, key in others.items() if pk in found}

        narrowing = dict.fromkeys(self.terms().keys() - search.keys())
        unlisted = matches.filter(environment__in=self.selection.ids).exclude(pk__in=[row.pk for row in page.rows])
        if narrowing and unlisted.exists():
            places = {self.selection.key: "without the other filters"} | places
        return {self.link(**narrowing, scope=key): place for key, place in places.items()}


def endpoint_choices(endpoints: QuerySet[Endpoint], chosen: QuerySet[Endpoint] | None = None) -> list[tuple[str, str]]:
    """Each by its name, with its environment where the list spans several. Staff's come before customers'."""
    columns = ("pk", "name", "deleted_at", "environment__project__name", "environment__name")
    rows = [*endpoints.order_by("made_by_customer", "name", "pk").values_list(*columns)[:MAX_CHOICES]]
    rows += chosen.values_list(*columns) if chosen is not None else []
    spans_several = len({row[3:] for row in rows}) > 1
    labels = {
        pk: name + (" (deleted)" if deleted_at else "") + (f" — {project} · {environment}" if spans_several else "")
        for pk, name, deleted_at, project, environment in rows
    }
    return list(labels.items())
