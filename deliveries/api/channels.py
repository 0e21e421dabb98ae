from typing import Any

from rest_framework import serializers

from capture.core.actors import CUSTOMER, Role, actor_of
from capture.core.api.schema import example_request
from capture.core.api.serializers import OptionalNameField, StrictModelSerializer, StrictSerializer
from capture.core.api.views import ConfigurationViewSet
from capture.core.models import Scope
from deliveries.api.settings import option_fields, setting_fields
from deliveries.endpoints import channels
from deliveries.endpoints.throttles import LONGEST_SECONDS, MOST
from deliveries.models import Audience, Channel
from deliveries.transports.kinds import EXAMPLE_CHANNEL
from deliveries.transports.outcomes import without_advice

FOR_STAFF = ("connection", "audience", "members", *channels.TRANSFORMATIONS, "throttle")
FOR_EDITORS = ("host", "secrets_set", *FOR_STAFF)


class SharedConnectionField(serializers.CharField):
    def get_attribute(self, instance: Channel) -> str | None:
        is_named = instance.transport.connection.is_shared and not instance.connection.deleted_at
        return instance.connection_id if is_named else None


class SecretsSetField(serializers.ListField):
    child = serializers.CharField()

    def get_attribute(self, instance: Channel) -> list[str]:
        return [] if instance.transport.connection.is_shared else instance.connection.secrets_set


class MembersField(serializers.ListField):
    child = serializers.CharField(allow_blank=True)

    def get_attribute(self, instance: Channel) -> list[str] | None:
        return [member.masked for member in instance.members.all()] if instance.transport.address else None


class AudienceField(serializers.ChoiceField):
    def get_attribute(self, instance: Channel) -> str | None:
        return instance.audience if instance.transport.address else None


class ThrottleSerializer(StrictSerializer):
    """Each recipient gets the first `max` messages of a period, and at its end one summary of the rest."""

    max = serializers.IntegerField(min_value=0, max_value=MOST, help_text="With 0, only summaries are sent.")
    per_seconds = serializers.IntegerField(min_value=1, max_value=LONGEST_SECONDS)
    key = serializers.CharField(
        required=False, allow_blank=True, allow_null=True, help_text="An expression. Each value is counted apart."
    )

    def to_representation(self, instance: dict[str, Any]) -> dict[str, Any]:
        return instance


@example_request(**EXAMPLE_CHANNEL)
class ChannelSerializer(StrictModelSerializer[Channel]):
    """Only those who may edit a channel see its host, settings, options, members, filter, templates and throttle."""

    host = serializers.CharField(read_only=True, allow_null=True)
    secrets_set = SecretsSetField(read_only=True, allow_null=True, help_text="The names of its secrets that are set.")
    connection = SharedConnectionField(required=False, allow_null=True, help_text="A shared one, by its id or key.")
    audience = AudienceField(
        Audience.choices,
        required=False,
        allow_null=True,
        help_text="With `message`, a channel has no members and delivers to each message's `to`.",
    )
    members = MembersField(
        required=False,
        allow_null=True,
        help_text="Replaces the members. They are read back masked. Send a masked address back to keep that member.",
    )
    throttle = ThrottleSerializer(required=False, allow_null=True)
    last_success_at = serializers.DateTimeField(source="lane.last_success_at", read_only=True, allow_null=True)
    failing_since = serializers.DateTimeField(source="lane.failing_since", read_only=True, allow_null=True)
    failing_because = OptionalNameField(source="lane.cause", read_only=True)

    class Meta:
        model = Channel
        fields = ["id", "endpoint", "kind", "name", *FOR_EDITORS]
        fields += ["last_success_at", "failing_since", "failing_because", "created_at"]
        read_only_fields = ["endpoint"]

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | setting_fields(shared=False) | option_fields()

    def to_representation(self, instance: Channel) -> dict[str, Any]:
        data = {name: value for name, value in super().to_representation(instance).items() if name in self.Meta.fields}
        actor = actor_of(self.context["request"])
        if actor.customer:
            return data | dict.fromkeys(FOR_STAFF) | {"failing_because": without_advice(instance.lane.cause) or None}
        if actor.role_on(instance) < Role.DEVELOPER:
            return data | dict.fromkeys(FOR_EDITORS)
        data |= instance.option_values
        return data if instance.transport.connection.is_shared else data | dict(instance.connection.plain_values)


class ChannelViewSet(ConfigurationViewSet[Channel]):
    """A channel is one way to reach an endpoint. Add one with `POST /api/endpoints/{id}/channels`."""

    admits = {Scope.READ: {"retrieve"}, CUSTOMER: {"retrieve", "partial_update", "destroy"}}
    queryset = Channel.objects.select_related("endpoint", "connection", "lane")
    serializer_class = ChannelSerializer
    save, remove = staticmethod(channels.save_channel), staticmethod(channels.delete_channel)
