"""The OpenAPI schema."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from drf_spectacular import openapi
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.plumbing import get_doc
from drf_spectacular.utils import OpenApiExample, OpenApiParameter, extend_schema_serializer
from rest_framework import serializers

from capture.core.api.admission import admitted
from capture.core.models import Scope

S = TypeVar("S", bound=type[serializers.Serializer[Any]])

_STANDARD_SUMMARIES = {
    "list": "List {many}, newest first",
    "create": "Add one {one}",
    "retrieve": "Read one {one}",
    "partial_update": "Change one {one}",
    "destroy": "Delete one {one}",
}


def example_request(**body: Any) -> Callable[[S], S]:
    """For a serializer. The docs page would otherwise offer a body with every field, which Capture refuses."""
    return extend_schema_serializer(examples=[OpenApiExample("Example", body, request_only=True)])


class ErrorSerializer(serializers.Serializer[Any]):
    code = serializers.CharField(help_text="For programs, such as `required` or `idempotency_conflict`.")
    detail = serializers.CharField(help_text="For people: what went wrong.")
    attr = serializers.CharField(allow_null=True, help_text="The field at fault, such as `channels.0.url`.")


class ErrorResponseSerializer(serializers.Serializer[Any]):
    type = serializers.CharField(help_text="`validation_error`, `client_error` or `server_error`.")
    errors = ErrorSerializer(many=True)  # type: ignore[assignment]


class AutoSchema(openapi.AutoSchema):
    def get_override_parameters(self) -> list[Any]:
        """To Django, a route's `<name>` is text. drf-spectacular would warn that it has no type."""
        untyped = re.findall(r"(?<!\?P)<(\w+)>", self.path_regex)
        parameters = [OpenApiParameter(name, str, OpenApiParameter.PATH) for name in untyped]
        handler = getattr(self.view, "action", None) or "post"
        if self.method == "POST" and handler not in getattr(self.view, "not_remembered", ()):
            description = "Makes the request safe to repeat. The same key with a different request gets 409."
            parameters.append(
                OpenApiParameter("Idempotency-Key", str, OpenApiParameter.HEADER, description=description)
            )
        return [*parameters, *super().get_override_parameters()]

    def get_summary(self) -> str:
        """The reference lists each route with this line."""
        if standard := _STANDARD_SUMMARIES.get(self._undocumented_action()):
            names = self.view.queryset.model._meta  # type: ignore[attr-defined]
            return standard.format(one=names.verbose_name, many=names.verbose_name_plural)
        return re.split(r"\.(?:\s|$)", super().get_description(), maxsplit=1)[0]

    def _undocumented_action(self) -> str:
        """Such an action is described by its view's docstring, which does not say what the action does."""
        action = getattr(self.view, "action", None) or ""
        return "" if action and get_doc(getattr(self.view, action)) else action

    def get_description(self) -> str:  # type: ignore[override]
        callers = admitted(type(self.view), getattr(self.view, "action", None) or self.method.lower())
        scopes = ", ".join(f"`{each}`" for each in callers if each in Scope.values)
        return f"{super().get_description()}\n\nKey scopes: {scopes}.".lstrip()

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        """Every error has one shape, which suits generated clients better than a class per route and field."""
        operation = super().get_operation(*args, **kwargs)
        if operation:
            error = {"application/json": {"schema": self.resolve_serializer(ErrorResponseSerializer, "response").ref}}
            operation["responses"]["default"] = {"description": "The request was refused.", "content": error}
            if self.method == "PATCH":  # The serializer's example is for creating, and has fields that cannot change.
                body = operation["requestBody"]["content"]["application/json"]
                body["examples"] = {"Example": {"value": {"name": "A new name"}}}
        return operation


class KeyScheme(OpenApiAuthenticationExtension):
    target_class = "capture.core.api.authentication.KeyAuthentication"
    name = "apiKey"

    def get_security_definition(self, auto_schema: openapi.AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
