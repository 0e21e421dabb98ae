from typing import Any

from django.db.models import Prefetch
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from capture.core.actors import CUSTOMER, actor_of
from capture.core.api.schema import example_request
from capture.core.api.serializers import (
    DeclarableSerializer,
    NameField,
    SecondsField,
    StrictSerializer,
)
from capture.core.api.views import ConfigurationViewSet
from capture.core.models import Scope
from deliveries.api.channels import ChannelSerializer
from deliveries.endpoints import actions, channels, configuration
from deliveries.models import Channel, Endpoint
from deliveries.queue.filters import ActiveEndpointFilter
from deliveries.transports.kinds import EXAMPLE_CHANNEL

_SECRET_FORM = "`whsec_` and 24 to 64 bytes in base64. Random when left out."  # noqa: S105


class CustomerField(serializers.CharField):
    def to_representation(self, value: str) -> Any:
        return value or None


class EndpointSerializer(DeclarableSerializer[Endpoint]):
    event_types = serializers.ListField(
        child=NameField(),
        required=False,
        help_text="What it receives: `invoice.paid`, `invoice.*` or `*` (the default).",
    )
    customer_id = CustomerField(
        required=False,
        allow_null=True,
        allow_blank=True,
        help_text="Only this customer's messages match. Null for all.",
    )
    retry_delays = serializers.ListField(
        child=SecondsField(),
        required=False,
        allow_null=True,
        help_text="Seconds before each retry. `[]` means no retries. Null means each channel's default.",
    )
    disabled = serializers.BooleanField(
        required=False, help_text="Capture disables a customer's endpoint that keeps failing. Send false to enable it."
    )
    disabled_because = serializers.SerializerMethodField(help_text="`gone` after a 410, or `failing`.")
    channels = ChannelSerializer(many=True, read_only=True, source="active_channels")
    last_success_at = serializers.DateTimeField(
        read_only=True, allow_null=True, help_text="When any of its channels last succeeded."
    )
    failing_since = serializers.DateTimeField(
        read_only=True, allow_null=True, help_text="Set while any of its channels is failing."
    )
    previous_secret_until = serializers.DateTimeField(read_only=True, allow_null=True)

    class Meta:
        model = Endpoint
        fields = [
            "id",
            "key",
            "name",
            "event_types",
            "customer_id",
            "made_by_customer",
            "retry_delays",
            "timeout_seconds",
            "max_in_flight",
            "rate_per_second",
            "paused",
            "disabled",
            "disabled_at",
            "disabled_because",
            "record_error_detail",
            "channels",
            "last_success_at",
            "failing_since",
            "previous_secret_until",
            "created_at",
        ]

    def to_representation(self, instance: Endpoint) -> dict[str, Any]:
        data = super().to_representation(instance)
        return data | {"key": None} if actor_of(self.context["request"]).customer else data

    def get_disabled_because(self, endpoint: Endpoint) -> str | None:
        return endpoint.disabled_because or None


@example_request(name="Billing", event_types=["invoice.*"], channels=[EXAMPLE_CHANNEL])
class NewEndpointSerializer(EndpointSerializer):
    channels: Any = serializers.ListSerializer(
        child=ChannelSerializer(), allow_empty=False, max_length=channels.MAX_CHANNELS, source="active_channels"
    )
    secret = serializers.CharField(required=False, help_text=f"Signs this endpoint's webhooks. {_SECRET_FORM}")

    class Meta(EndpointSerializer.Meta):
        fields = [*EndpointSerializer.Meta.fields, "secret"]

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        return {"channels": attrs.pop("active_channels"), **attrs}


class SecretSerializer(serializers.Serializer[Endpoint]):
    secret = serializers.CharField()


class RotationSerializer(StrictSerializer):
    secret = serializers.CharField(required=False, help_text=_SECRET_FORM)


class HurriedSerializer(serializers.Serializer[Any]):
    count = serializers.IntegerField(help_text="How many retries were brought forward.")


@extend_schema_view(
    create=extend_schema(request=NewEndpointSerializer, responses={201: NewEndpointSerializer}),
    partial_update=extend_schema(
        description="Changing `paused` or `disabled` needs the Contributor role. Other fields need Developer."
    ),
    destroy=extend_schema(description="Cancels what was waiting for the endpoint. Its history stays."),
)
class EndpointViewSet(ConfigurationViewSet[Endpoint], mixins.CreateModelMixin, mixins.ListModelMixin):
    """An endpoint subscribes to event types, and delivers matching messages through its channels."""

    admits = {
        Scope.READ: {"list", "retrieve"},
        CUSTOMER: {"list", "retrieve", "create", "partial_update", "destroy", "channels"}
        | {"secret", "rotate_secret", "end_old_secrets", "send_waiting"},
    }
    queryset = Endpoint.objects.active().prefetch_related(
        # Joined, since SQLite refuses the query that prefetches more than a thousand connections.
        Prefetch("channels", Channel.objects.select_related("connection", "lane")),
        "channels__members",
    )
    audited_as = {"secret": "reveal_secret", "channels": "create_channel"}
    save, remove = staticmethod(configuration.save_endpoint), staticmethod(configuration.delete_endpoint)
    with_body = {*ConfigurationViewSet.with_body, "channels", "rotate_secret"}
    filterset_class = ActiveEndpointFilter

    def get_serializer_class(self) -> type[BaseSerializer[Endpoint]]:
        return NewEndpointSerializer if self.action == "create" else EndpointSerializer

    @extend_schema(request=ChannelSerializer, responses={201: ChannelSerializer})
    @action(detail=True, methods=["post"])
    def channels(self, request: Request, pk: str) -> Response:
        """Add a channel."""
        new = Channel(endpoint=self.get_object())
        serializer = ChannelSerializer(data=request.data, context=self.get_serializer_context())
        serializer.is_valid(raise_exception=True)
        serializer.instance = channels.save_channel(self.actor, new, serializer.validated_data)
        return Response(serializer.data, status.HTTP_201_CREATED)

    @extend_schema(responses=SecretSerializer)
    @action(detail=True)
    def secret(self, request: Request, pk: str) -> Response:
        """Reveal the signing secret, which the audit log records."""
        return Response({"secret": configuration.reveal_secret(self.actor, self.get_object())})

    @extend_schema(request=RotationSerializer, responses=SecretSerializer)
    @action(detail=True, methods=["post"], url_path="rotate-secret")
    def rotate_secret(self, request: Request, pk: str) -> Response:
        """Replace the signing secret. Each replaced one also signs for 24 hours, up to five at once."""
        endpoint, serializer = self.get_object(), RotationSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        return Response({"secret": configuration.rotate_secret(self.actor, endpoint, **serializer.validated_data)})

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="end-old-secrets")
    def end_old_secrets(self, request: Request, pk: str) -> Response:
        """End the replaced signing secrets now. Only the newest secret signs from then on."""
        configuration.end_old_secrets(self.actor, self.get_object())
        return self.retrieve(request)

    @extend_schema(request=None, responses={202: HurriedSerializer})
    @action(detail=True, methods=["post"], url_path="send-waiting")
    def send_waiting(self, request: Request, pk: str) -> Response:
        """Bring the scheduled retries forward to now, as after an outage."""
        return Response({"count": actions.send_waiting(self.actor, self.get_object())}, status.HTTP_202_ACCEPTED)
