"""A filtered list, with its form, its chips and its export."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar, Generic, TypeVar

from django import forms
from django.contrib import messages
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect
from django.utils.dateparse import parse_datetime
from django.utils.decorators import method_decorator
from django.utils.text import capfirst
from django.views.decorators.csrf import csrf_exempt

from capture.core import audit, sealing
from capture.core.db.limits import SCANNING, time_limits
from capture.core.filters import ListFilter, in_utc
from capture.core.pages.exports import csv_response
from capture.core.pages.trail import url_of
from capture.core.pages.views import SupportPage
from capture.core.paging import Page, PageForm, page_of

M = TypeVar("M", bound=Model)

EXPORT_BATCH = 1000
LONGEST_URL = 8000
# Text that is copied from a mail or a chat often has invisible marks at its ends.
_PADDING = "\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"


@method_decorator(csrf_exempt, name="dispatch")  # A post changes nothing, and only leads to a URL.
class ListPage(SupportPage, Generic[M]):
    """Paged by cursor. With `export`, every match as CSV."""

    filterset_class: type[ListFilter]
    # The filters that the form has a control for. It carries the others along hidden.
    controls: Sequence[str] = ()
    # The parameters that say how the list is shown rather than what it holds.
    display_parameters: Sequence[str] = ("limit", "back")
    # Each column of the export, with the attribute that holds it.
    columns: ClassVar[Mapping[str, str]]
    name: str
    export = False
    is_list = True
    refresh_seconds = 3

    def get_queryset(self) -> QuerySet[M]:
        raise NotImplementedError

    def complete(self, rows: Sequence[M]) -> None:
        """Add what the rows need for display, in a fixed number of queries."""

    @cached_property
    def filter(self) -> ListFilter:
        return self.filterset_class(self.request.GET, self.get_queryset(), request=self.request)

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        # Ahead of the login, whose own URL would otherwise hold the address, or lose the search.
        if request.method == "POST":
            return self._lead_to(self.submitted())
        if self.filterset_class.for_links(request.GET) != request.GET:
            return self._lead_to(request.GET)
        return super().dispatch(request, *args, **kwargs)

    def submitted(self) -> QueryDict:
        """The posted filters. The form posts to keep addresses out of URLs. Typed text replaces a hidden value."""
        query, fields = QueryDict(mutable=True), self.filterset_class().form.fields
        for name in (*self.display_parameters, *fields):
            posted = [raw.strip().strip(_PADDING).strip() for raw in self.request.POST.getlist(name)]
            if len(posted) == 2 and sealing.is_sealed(posted[0]):
                # The box showed the carried search masked. Left as it was, it still means the whole address.
                posted = posted[:1] if posted[1] and posted[1] == sealing.shown(posted[0]) else posted[1:]
            if values := [text for text in posted if text]:
                query.setlist(name, values if name in fields and _takes_many(fields[name]) else values[-1:])
        return query

    def _lead_to(self, query: QueryDict) -> HttpResponse:
        if len(url := url_of(self.request.path, self.filterset_class.for_links(query))) > LONGEST_URL:
            messages.error(self.request, "That search is too long. Use less text, or fewer choices.")
            return redirect(self.request.path)
        return redirect(url)

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        paging = PageForm(request.GET)
        if errors := errors_of(self.filter.form) + errors_of(paging):
            return self.render_to_response(self.get_context_data(errors=errors, page=Page([], None)), status=400)
        if typed := self.times_without_zone():
            return redirect(self.link(**typed))
        if self.export:
            audit.record(self.actor, "export", note=self.name)
            return csv_response(self.name, list(self.columns), self._batches())

        page = page_of(self.filter.qs, **paging.cleaned_data)
        if paging.cleaned_data["cursor"] and not page.rows:
            # Its rows have stopped matching, and an empty list would say that none do.
            return redirect(self.link())
        self.complete(page.rows)
        return self.render_to_response(self.get_context_data(page=page))

    def times_without_zone(self) -> dict[str, str]:
        """In UTC, since a copied URL would otherwise mean other times to a colleague in another zone."""
        times = {name: value for name in ("since", "until") if (value := self.filter.form.cleaned_data.get(name))}
        typed = {name: parse_datetime(self.request.GET[name].strip()) for name in times}
        return {name: in_utc(value) for name, value in times.items() if not getattr(typed[name], "tzinfo", None)}

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        terms = self.terms()
        return super().get_context_data(
            section=self.name,
            form=self.filter.form,
            chips={self.link(**{name: None}): text for name, text in terms.items()},
            unfiltered=self.link(**dict.fromkeys(terms)),
            carried=[(name, values) for name, values in self.pinned_query().lists() if self._is_carried(name)],
            **kwargs,
        )

    def terms(self) -> dict[str, str]:
        return self.filter.terms()

    def link(self, **changes: str | None) -> str:
        """This list from its start, with some parameters changed, or with None, removed."""
        query = self.pinned_query().copy()
        for name, value in {"cursor": None, **changes}.items():
            query.pop(name, None)
            query.update({name: value} if value else {})
        return url_of(self.request.path, query)

    def _is_carried(self, name: str) -> bool:
        if name in self.controls:
            return sealing.is_sealed(self.request.GET.get(name, ""))
        return name in self.filter.form.fields or name in self.display_parameters

    def _batches(self) -> Iterator[list[Any]]:
        cells = attrgetter(*self.columns.values())
        cursor: str | None = ""
        while cursor is not None:
            with time_limits(SCANNING):
                page = page_of(self.filter.qs, cursor, EXPORT_BATCH)
                self.complete(page.rows)
            yield [cells(row) for row in page.rows]
            cursor = page.next_cursor


def errors_of(form: forms.BaseForm) -> list[str]:
    """Each with its field's label."""
    return [f"{capfirst(field.label)}: {error}" for field in form for error in field.errors] + [
        str(error) for error in form.non_field_errors()
    ]


def _takes_many(field: forms.Field) -> bool:
    return isinstance(field.widget, forms.SelectMultiple | forms.MultipleHiddenInput)
