"""How every list in the API is filtered and paged."""

from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from capture.core.api.serializers import describe_choices, refuse_unknown
from capture.core.filters import ListFilter
from capture.core.origins import public_link
from capture.core.paging import PageForm, page_of


class StrictFilterBackend(DjangoFilterBackend):
    def filter_queryset(self, request: Request, queryset: QuerySet[Any], view: APIView) -> Any:
        if getattr(view, "detail", False):
            return queryset
        filters = getattr(self.get_filterset_class(view, queryset), "base_filters", [])
        refuse_unknown(request.query_params, [*filters, *PageForm.base_fields], "parameter")
        # A blank often comes from a script's unset variable. Ignoring it would list everything.
        if blank := [
            name for name, values in request.query_params.lists() if name in filters and not all(map(str.strip, values))
        ]:
            cause = ValidationError("Give a value, or leave the parameter out.", "blank")
            raise ValidationError(dict.fromkeys(blank, cause))
        # Only the last value would count.
        if repeated := [name for name, values in request.query_params.lists() if len(set(values)) > 1]:
            cause = ValidationError("Give this parameter once. Send a request for each value.", "repeated")
            raise ValidationError(dict.fromkeys(repeated, cause))
        return super().filter_queryset(request, queryset, view)

    def get_filterset(self, request: Request, queryset: QuerySet[Any], view: APIView) -> Any:
        if filterset := super().get_filterset(request, queryset, view):
            for field in filterset.form.fields.values():
                if choices := getattr(field, "choices", None):
                    field.error_messages["invalid_choice"] = describe_choices(value for value, _ in choices)
        return filterset


class NewestFirstPagination(BasePagination):
    def paginate_queryset(self, queryset: Any, request: Request, view: APIView | None = None) -> list[Any]:
        form = PageForm(request.query_params)
        if not form.is_valid():
            raise ValidationError(form.errors.as_data())
        self.request, self.view = request, view
        self.page = page_of(queryset, **form.cleaned_data)
        return self.page.rows

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.next_link()})

    def next_link(self) -> str | None:
        if self.page.next_cursor is None:
            return None
        query, filters = self.request.query_params.copy(), getattr(self.view, "filterset_class", None)
        if filters and issubclass(filters, ListFilter):
            query = filters.for_links(query)
        query["cursor"] = self.page.next_cursor
        return public_link(f"{self.request.path}?{query.urlencode()}", self.request)

    def get_paginated_response_schema(self, schema: Any) -> dict[str, Any]:
        link = {"type": "string", "format": "uri", "nullable": True}
        return {"type": "object", "required": ["results", "next"], "properties": {"results": schema, "next": link}}

    def get_schema_operation_parameters(self, view: APIView) -> list[dict[str, Any]]:
        size = {"minimum": 1, "maximum": settings.CAPTURE_MAX_PAGE_SIZE, "default": settings.CAPTURE_PAGE_SIZE}
        return [
            {"name": "limit", "in": "query", "schema": {"type": "integer", **size}},
            {"name": "cursor", "in": "query", "schema": {"type": "string"}, "description": "Taken from `next`."},
        ]
