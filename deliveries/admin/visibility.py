"""Opening an admin page to staff users, as far as their roles go."""

from typing import Any, TypeVar

from django.contrib import admin
from django.contrib.admin.views.autocomplete import AutocompleteJsonView
from django.core.exceptions import BadRequest, PermissionDenied, ValidationError
from django.db.models import Model, QuerySet
from django.http import HttpRequest

from capture.core.actors import Role, actor_of
from capture.core.admin.base import OperatorAdmin
from capture.core.models import Environment
from deliveries.models import Endpoint
from deliveries.queue.filters import named_endpoints

M = TypeVar("M", bound=Model)


def label_of(obj: Model) -> str:
    """For a choice. An endpoint often has a namesake in the other environment."""
    return f"{obj} ({obj.environment})" if isinstance(obj, Endpoint) else str(obj)


class VisibleAdmin(OperatorAdmin[M]):
    """For a model whose queryset has `visible_to`."""

    def get_queryset(self, request: HttpRequest) -> QuerySet[M]:
        queryset: Any = super().get_queryset(request)
        visible: QuerySet[M] = queryset.visible_to(actor_of(request))
        return visible

    def has_view_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return actor_of(request).highest_role >= Role.READER

    def has_act_permission(self, request: HttpRequest) -> bool:
        """Only offers the actions. Each checks the role on its own object."""
        return actor_of(request).highest_role >= Role.CONTRIBUTOR

    def has_develop_permission(self, request: HttpRequest) -> bool:
        return actor_of(request).highest_role >= Role.DEVELOPER


class EnvironmentFilter(admin.RelatedFieldListFilter):
    def field_choices(self, field: Any, request: HttpRequest, model_admin: Any) -> list[Any]:
        return [(environment.pk, str(environment)) for environment in actor_of(request).environments()]


# For every list, since Django's own filter would offer all environments, and take a query to name each.
admin.FieldListFilter.register(lambda field: field.related_model is Environment, EnvironmentFilter, take_priority=True)


class EndpointFilter(admin.RelatedFieldListFilter):
    SHOWN = 50

    def field_choices(self, field: Any, request: HttpRequest, model_admin: Any) -> list[Any]:
        """The first few. An endpoint's own page links to its rows."""
        try:
            named = named_endpoints(actor_of(request), self.lookup_val or [])
        except ValidationError as error:
            raise BadRequest(*error.messages) from None
        readable = Endpoint.objects.visible_to(actor_of(request)).active().select_related("environment__project")
        return list(
            {
                each.pk: label_of(each)
                for each in [*readable.order_by("made_by_customer", "name")[: self.SHOWN], *named]
            }.items()
        )

    def has_output(self) -> bool:
        return True  # Django ignores a filter that it does not show.


class Autocomplete(AutocompleteJsonView):
    def get_queryset(self) -> QuerySet[Any]:
        if not self.source_field.concrete:  # Django takes a reverse relation for a field, and then fails on it.
            raise PermissionDenied
        return super().get_queryset()

    def serialize_result(self, obj: Model, to_field_name: str) -> dict[str, str]:
        return super().serialize_result(obj, to_field_name) | {"text": label_of(obj)}
