from typing import Any

import msgspec
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import renderers, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from capture.core.actors import CUSTOMER
from capture.core.api.serializers import StrictModelSerializer
from capture.core.api.views import KeyedView
from capture.core.models import Scope
from messages_app import catalogue
from messages_app.api.parsers import EventTypeParser
from messages_app.api.serializers import PayloadField
from messages_app.models import EventType


class VerbatimRenderer(renderers.JSONRenderer):
    """Gives an example back with its numbers and its order as they were written."""

    def render(self, data: Any, *args: Any, **kwargs: Any) -> bytes:
        return b"" if data is None else msgspec.json.encode(data, enc_hook=str.__str__)


class EventTypeSerializer(StrictModelSerializer[EventType]):
    example_payload = PayloadField(required=False, help_text="Any JSON value, which test sends deliver.")

    class Meta:
        model = EventType
        fields = ["name", "description", "example_payload", "offered"]
        read_only_fields = ["name"]


class CatalogueSerializer(serializers.Serializer[Any]):
    results = EventTypeSerializer(many=True)


class CatalogueView(KeyedView):
    admits = {Scope.READ: {"get"}, CUSTOMER: {"get"}}
    renderer_classes = [VerbatimRenderer]

    @extend_schema(operation_id="event_types_list", responses=CatalogueSerializer)
    def get(self, request: Request) -> Response:
        """All of the project's event types, by name. A customer gets those that are offered."""
        return Response(CatalogueSerializer({"results": EventType.objects.visible_to(self.actor)}).data)


class EventTypeView(KeyedView):
    admits = {Scope.READ: {"get"}, CUSTOMER: {"get"}}
    parser_classes, renderer_classes = [EventTypeParser], [VerbatimRenderer]
    serializer_class = EventTypeSerializer

    @classmethod
    def attempted(cls, request: HttpRequest) -> tuple[str, list[Any]]:
        verb = {"PUT": "change", "DELETE": "delete"}.get(str(request.method), "read")
        return f"{verb}_event_type", []

    def get(self, request: Request, name: str) -> Response:
        """One event type."""
        found = get_object_or_404(EventType.objects.visible_to(self.actor), name=name.strip())
        return Response(EventTypeSerializer(found).data)

    @extend_schema(responses={200: EventTypeSerializer, 201: EventTypeSerializer})
    def put(self, request: Request, name: str) -> Response:
        """Add or change an event type. Omitted fields keep their values. This needs a Developer's live key."""
        serializer = EventTypeSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        project, changes = self.environment.project, serializer.validated_data
        saved, is_new = catalogue.put_event_type(self.actor, project, name.strip(), changes)
        return Response(EventTypeSerializer(saved).data, status.HTTP_201_CREATED if is_new else status.HTTP_200_OK)

    def delete(self, request: Request, name: str) -> Response:
        """Remove an event type from the catalogue. It can still be published. This needs a Developer's live key."""
        catalogue.delete_event_type(self.actor, self.environment.project, name.strip())
        return Response(status=status.HTTP_204_NO_CONTENT)
