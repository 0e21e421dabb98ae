"""The OpenAPI schema."""

import re
from typing import Any

from drf_spectacular import openapi
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

from capture.core.api.admission import admitted
from capture.core.models import Scope


class ErrorSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    detail = serializers.CharField()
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
            description = "Repeating a key with the same request returns the first answer; with another request, 409."
            parameters.append(
                OpenApiParameter("Idempotency-Key", str, OpenApiParameter.HEADER, description=description)
            )
        return [*parameters, *super().get_override_parameters()]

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
        return operation


class KeyScheme(OpenApiAuthenticationExtension):
    target_class = "capture.core.api.authentication.KeyAuthentication"
    name = "apiKey"

    def get_security_definition(self, auto_schema: openapi.AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
