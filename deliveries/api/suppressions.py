from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from capture.core.actors import Role
from capture.core.api.serializers import OptionalNameField, StrictSerializer
from capture.core.api.views import KeyedView
from capture.core.models import Scope
from deliveries.endpoints.suppressions import add_suppression, delete_suppression
from deliveries.models import Suppression
from deliveries.models.suppressions import SuppressionQuerySet
from deliveries.queue.filters import SuppressionFilter
from deliveries.transports.addresses import MAX_ENTRY_LENGTH

_AUDITED_AS = {"create": "create_suppression", "destroy": "delete_suppression"}


class SuppressionSerializer(serializers.ModelSerializer[Suppression]):
    recipient = OptionalNameField(read_only=True, help_text="Masked. Null when only its digest is stored.")
    channel = serializers.CharField(
        source="channel_id", read_only=True, allow_null=True, help_text="Set for an opt-out from that channel alone."
    )
    created_by = OptionalNameField(read_only=True, help_text="Null unless it was added by hand.")

    class Meta:
        model = Suppression
        fields = ["id", "recipient", "cause", "channel", "created_by", "created_at"]
        read_only_fields = fields


class NewSuppressionSerializer(StrictSerializer):
    recipient = serializers.CharField(max_length=MAX_ENTRY_LENGTH, help_text="A mail address or a phone number.")


class SuppressionViewSet(
    KeyedView,
    mixins.ListModelMixin,
    mixins.RetrieveModelMixin,
    mixins.DestroyModelMixin,
    viewsets.GenericViewSet[Suppression],
):
    """The addresses and numbers to which nothing is sent, and those that have unsubscribed from one channel."""

    admits = {Scope.READ: {"list", "retrieve"}}
    queryset = Suppression.objects.none()
    serializer_class = SuppressionSerializer
    filterset_class = SuppressionFilter

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        self.actor.require(Role.DEVELOPER, self.environment, _AUDITED_AS.get(self.action, "read_suppression"))

    def get_queryset(self) -> SuppressionQuerySet:
        return Suppression.objects.visible_to(self.actor)

    @extend_schema(request=NewSuppressionSerializer, responses=dict.fromkeys([200, 201], SuppressionSerializer))
    def create(self, request: Request) -> Response:
        """Stop sending to an address. If it is already on the list, the answer is 200 with the existing entry."""
        given = NewSuppressionSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        entry, is_new = add_suppression(self.actor, self.environment, given.validated_data["recipient"])
        return Response(SuppressionSerializer(entry).data, status.HTTP_201_CREATED if is_new else status.HTTP_200_OK)

    def perform_destroy(self, instance: Suppression) -> None:
        delete_suppression(self.actor, instance)
