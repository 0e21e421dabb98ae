from typing import Any

from rest_framework import mixins, serializers
from rest_framework.request import Request

from capture.core.actors import Role, actor_of
from capture.core.api.schema import example_request
from capture.core.api.serializers import DeclarableSerializer, OptionalNameField
from capture.core.api.views import ConfigurationViewSet
from capture.core.exceptions import Denied
from capture.core.models import Scope
from deliveries.api.settings import setting_fields
from deliveries.endpoints import connections
from deliveries.models import Connection
from deliveries.transports.kinds import EXAMPLE_CONNECTION

FOR_DEVELOPERS = ("id", "key", "name", "kind")
HEALTH = ("failing_since", "failing_because", "advice", "reports_read_at", "reports_failing_because")


@example_request(name="Relay", **EXAMPLE_CONNECTION)
class ConnectionSerializer(DeclarableSerializer[Connection]):
    """An answer has only the settings of the connection's kind, and for a Developer none."""

    failing_since = serializers.DateTimeField(read_only=True, allow_null=True)
    failing_because = OptionalNameField(read_only=True)
    advice = OptionalNameField(read_only=True, help_text="What needs attention although it works.")
    reports_read_at = serializers.DateTimeField(
        read_only=True, allow_null=True, help_text="When its mailbox for bounces was last read."
    )
    reports_failing_because = OptionalNameField(read_only=True, help_text="Why that mailbox cannot be read.")

    class Meta:
        model = Connection
        fields = [*FOR_DEVELOPERS, "max_in_flight", "rate_per_second", *HEALTH]

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | setting_fields(shared=True)

    def to_internal_value(self, data: Any) -> Any:
        """What was read can be sent back."""
        ignored = HEALTH if self.partial else ("key", *HEALTH)
        given = {name: data[name] for name in data if name not in ignored} if isinstance(data, dict) else data
        return super().to_internal_value(given)

    def to_representation(self, instance: Connection) -> dict[str, Any]:
        data = {name: value for name, value in super().to_representation(instance).items() if name in self.Meta.fields}
        data |= instance.plain_values
        return data if actor_of(self.context["request"]).is_operator else {name: data[name] for name in FOR_DEVELOPERS}


class ConnectionViewSet(ConfigurationViewSet[Connection], mixins.CreateModelMixin, mixins.ListModelMixin):
    """A connection is a mail server or provider account that channels share. Only operators may change one."""

    admits = {Scope.READ: {"list", "retrieve"}}
    queryset = Connection.objects.with_health()
    serializer_class = ConnectionSerializer
    save, remove = staticmethod(connections.save_connection), staticmethod(connections.delete_connection)

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        if self.actor.role_on(self.environment) < Role.DEVELOPER:
            raise Denied("This needs the Developer role.", [])
