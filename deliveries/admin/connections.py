from collections.abc import Iterable, Mapping
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from capture.core.actors import Actor
from capture.core.admin.forms import WriteForm
from capture.core.templatetags.capture import when
from deliveries.admin.removal import KeepsHistory
from deliveries.admin.settings import KindForm, sections, setting_fields, with_cleared
from deliveries.endpoints import connections
from deliveries.models import Connection, Delivery
from deliveries.transports.kind import ConnectionKind
from deliveries.transports.kinds import all_settings, connection_kinds
from deliveries.transports.outcomes import Verdict

PROBE_SECONDS = 10


class ConnectionForm(KindForm):
    def connections_by_kind(self) -> dict[str, ConnectionKind]:
        return {name: kind for name, kind in connection_kinds().items() if kind.is_shared}


@admin.register(Connection)
class ConnectionAdmin(KeepsHistory[Connection]):
    form = ConnectionForm
    delete_confirmation_template = "admin/deliveries/connection_removal.html"
    trial = "Test connection"
    list_display = ["name", "kind", "environment", "used_by", "health"]
    list_filter = ["environment"]
    search_fields = ["=id", "=key", "name"]
    ordering = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Connection]:
        shared: QuerySet[Connection] = Connection.objects.shared().with_health().select_related("environment__project")
        return shared.annotate(channel_count=Count("channels", filter=Q(channels__deleted_at=None)))

    def own_fields(self, request: HttpRequest, obj: Connection | None) -> dict[str, forms.Field]:
        return setting_fields(obj, shared=True)

    def get_fieldsets(self, request: HttpRequest, obj: Connection | None = None) -> Any:
        about = ["environment", "name", *(["id", *["key"] * bool(obj.key), "kind", "health"] if obj else ["kind"])]
        by_heading = sections(obj, shared=True) | {"Limits": ["max_in_flight", "rate_per_second"]}
        shown: Mapping[str, Any] = request.POST or (vars(obj) | dict(obj.values) if obj else {})
        defaults = {name: each.default for name, each in all_settings(shared=True).items()}

        def is_used(name: str) -> bool:
            return bool(shown.get(name)) and shown[name] != defaults.get(name)

        return [
            (None, {"fields": [*about, *by_heading.pop("")]}),
            *(
                (heading, {"fields": names, "classes": [] if any(map(is_used, names)) else ["collapse"]})
                for heading, names in by_heading.items()
            ),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Connection | None = None) -> list[str]:
        return ["environment", "id", "key", "kind", "health"] if obj else []

    def formfield_for_choice_field(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return super().formfield_for_choice_field(db_field, request, choices=db_field.choices, **kwargs)

    def write(self, actor: Actor, obj: Connection, changes: dict[str, Any]) -> Connection:
        return connections.save_connection(actor, obj, changes if obj._state.adding else with_cleared(obj, changes))

    def try_out(self, request: HttpRequest, obj: Connection, form: WriteForm) -> dict[str, Any]:
        if not (probe := obj.transport.probe):
            self.message_user(request, "This kind of connection cannot be tested.", messages.WARNING)
        elif (outcome := probe(obj.values, PROBE_SECONDS)).verdict == Verdict.DELIVERED:
            result = f"The settings below work. {outcome.reason} Nothing was sent or saved."
            self.message_user(request, result, messages.SUCCESS)
        else:
            self.message_user(request, f"The settings below do not work. {outcome.reason}", messages.ERROR)
        return {}

    def deliveries_to(self, obj: Connection) -> QuerySet[Delivery]:
        channels = obj.channels.all()
        return Delivery.objects.filter(endpoint__in=channels.values("endpoint"), channel__in=channels)

    def get_deleted_objects(self, objs: Iterable[Connection], request: HttpRequest) -> Any:
        [connection] = objs
        users = connection.channels.filter(deleted_at=None).select_related("endpoint").order_by("endpoint__name")
        return [f"{each} of {each.endpoint}" for each in users], *super().get_deleted_objects(objs, request)[1:]

    def remove(self, actor: Actor, obj: Connection) -> None:
        connections.delete_connection(actor, obj)

    @admin.display(ordering="failing_since")
    def health(self, connection: Any) -> str:
        trouble = " ".join(filter(None, [connection.advice, connection.reports_failing_because]))
        if connection.failing_since:
            since, cause = when(connection.failing_since), connection.failing_because
            return format_html("Failing since {}. {} {}", since, cause, connection.reports_failing_because or "")
        if connection.reports_read_at and not trouble:
            return format_html("Not failing. Bounces were last read {}.", when(connection.reports_read_at))
        return trouble or "Not failing."

    @admin.display(description="channels", ordering="channel_count")
    def used_by(self, connection: Any) -> int:
        return int(connection.channel_count)
