from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from capture.core.actors import Role
from capture.core.api.declaring import ByKeyView
from capture.core.api.schema import example_request
from capture.core.api.serializers import (
    DeclarableSerializer,
    NameField,
    OptionalNameField,
    StrictSerializer,
)
from capture.core.api.views import ConfigurationViewSet, IsOperator
from capture.core.models import Scope
from capture.core.origins import public_link
from deliveries.models import SourceKind
from messages_app.models import Source
from messages_app.sources import configuration


@example_request(name="Prometheus", provider="alertmanager", secret="A-LONG-RANDOM-STRING")  # noqa: S106
class SourceSerializer(DeclarableSerializer[Source]):
    kind = serializers.ChoiceField(
        SourceKind.choices, required=False, help_text="By default `alerting` for Alertmanager and Grafana, else `api`."
    )
    default_event_type = OptionalNameField(help_text="For a generic or Standard Webhooks request that names none.")
    secret = NameField(write_only=True, help_text="What the sender proves itself with. It is never read back.")
    url = serializers.SerializerMethodField(help_text="Where the sender posts.")
    previous_secret_until = serializers.DateTimeField(read_only=True, allow_null=True)

    class Meta:
        model = Source
        fields = [
            "id",
            "key",
            "name",
            "provider",
            "kind",
            "default_event_type",
            "secret",
            "url",
            "previous_secret_until",
            "created_at",
        ]

    def get_url(self, source: Source) -> str:
        return public_link(source.receiving_path, self.context["request"])


class SourceSecretSerializer(StrictSerializer):
    secret = NameField(write_only=True)


@extend_schema_view(
    partial_update=extend_schema(
        description="A new `secret` ends the old secret at once. To keep that for 24 hours, use `rotate-secret`."
    ),
    destroy=extend_schema(description="Erases the source's secret. Its messages stay, and still link to it."),
)
class SourceViewSet(ConfigurationViewSet[Source], mixins.CreateModelMixin, mixins.ListModelMixin):
    """Inbound URLs that turn another system's webhooks into messages, for operators."""

    admits = {Scope.READ: {"list", "retrieve"}}
    permission_classes = [IsOperator]
    queryset = Source.objects.all()
    serializer_class = SourceSerializer
    save, remove = staticmethod(configuration.save_source), staticmethod(configuration.delete_source)
    with_body = {*ConfigurationViewSet.with_body, "rotate_secret"}

    @extend_schema(request=SourceSecretSerializer, responses=SourceSerializer)
    @action(detail=True, methods=["post"], url_path="rotate-secret")
    def rotate_secret(self, request: Request, pk: str) -> Response:
        """Set a new secret. Each replaced one is also accepted for 24 hours, up to five at once."""
        source, secret = self.get_object(), SourceSecretSerializer().run_validation(request.data)["secret"]
        configuration.rotate_secret(self.actor, source, secret)
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="end-old-secrets")
    def end_old_secrets(self, request: Request, pk: str) -> Response:
        """End the replaced secrets now. Only the newest secret is accepted from then on."""
        configuration.end_old_secrets(self.actor, self.get_object())
        return self.retrieve(request)


class SourceByKeyView(ByKeyView):
    admits = {Scope.READ: {"get"}}
    role, by_id = Role.OPERATOR, SourceViewSet
    declaration_class = serializer_class = SourceSerializer
    write = staticmethod(configuration.declare_source)
