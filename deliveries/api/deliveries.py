from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from capture.core.actors import CUSTOMER, actor_of
from capture.core.api.serializers import OptionalNameField
from capture.core.api.views import KeyedView
from capture.core.exceptions import Conflict
from capture.core.models import Scope
from deliveries.endpoints import actions
from deliveries.models import Attempt, Delivery, SourceKind
from deliveries.queue.filters import DeliveryFilter
from deliveries.queue.transitions import RefusedError, code_of
from deliveries.transports.outcomes import without_advice

FOR_STAFF = ("session_id", "source_kind", "provider_id")


class AttemptSerializer(serializers.ModelSerializer[Attempt]):
    class Meta:
        model = Attempt
        fields = ["at", "succeeded", "status_code", "reason", "duration_ms"]


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    event_type = serializers.CharField(source="message.event_type")
    recipient = OptionalNameField(help_text="Masked. Null for channels without members.")
    session_id = OptionalNameField()
    source_kind = serializers.ChoiceField(SourceKind.choices, allow_null=True, help_text="Null for a customer.")
    provider_id = OptionalNameField(help_text="The id that the mail server or the provider gave it.")
    max_attempts = serializers.IntegerField(
        allow_null=True, help_text="Null once it was retried by hand, or may take more attempts than its schedule has."
    )
    is_test = serializers.BooleanField()
    attempts = AttemptSerializer(many=True)

    class Meta:
        model = Delivery
        fields = [
            "id",
            "message",
            "endpoint",
            "channel",
            "recipient",
            "event_type",
            "session_id",
            "source_kind",
            "status",
            "reason",
            "attempt_count",
            "max_attempts",
            "next_attempt_at",
            "is_test",
            "is_replay",
            "provider_id",
            "segments",
            "confirmed_at",
            "created_at",
            "completed_at",
            "attempts",
        ]

    def to_representation(self, instance: Delivery) -> dict[str, Any]:
        data = super().to_representation(instance)
        if not actor_of(self.context["request"]).customer:
            return data
        for each in (data, *data["attempts"]):
            each["reason"] = without_advice(each["reason"])
        return data | dict.fromkeys(FOR_STAFF)


class DeliveryViewSet(KeyedView, viewsets.ReadOnlyModelViewSet[Delivery]):
    """A delivery is one message to one destination, with its attempts."""

    admits = {Scope.READ: {"list", "retrieve"}, CUSTOMER: {"list", "retrieve", "retry", "replay", "skip"}}
    queryset = Delivery.objects.for_display().prefetch_related("attempts")
    serializer_class = DeliverySerializer
    filterset_class = DeliveryFilter

    def get_queryset(self) -> QuerySet[Delivery]:
        return self.queryset.visible_to(self.actor)

    @extend_schema(request=None, responses={202: DeliverySerializer})
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, pk: str) -> Response:
        """Queue a failed delivery again, under the same id and with its whole schedule. A refusal is a 409."""
        return self._act(actions.retry)

    @extend_schema(request=None, responses={202: DeliverySerializer})
    @action(detail=True, methods=["post"])
    def replay(self, request: Request, pk: str) -> Response:
        """Send a succeeded or skipped delivery again, and answer with the new delivery. A refusal is a 409."""
        return self._act(actions.replay)

    @extend_schema(request=None, responses={202: DeliverySerializer})
    @action(detail=True, methods=["post"])
    def skip(self, request: Request, pk: str) -> Response:
        """Dismiss a failed delivery, which releases its session. A refusal is a 409."""
        return self._act(actions.skip)

    @transaction.atomic
    def _act(self, act: actions.Action) -> Response:
        try:
            delivery_id = act(self.actor, self.get_object())
        except RefusedError as error:
            raise Conflict(error.refusal.label, code_of(error.refusal)) from None
        return Response(self.get_serializer(self.queryset.get(pk=delivery_id)).data, status.HTTP_202_ACCEPTED)
