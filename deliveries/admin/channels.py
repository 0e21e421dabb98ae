from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest

from capture.core.actors import Actor, Role, actor_of
from capture.core.admin.base import admin_link
from capture.core.admin.forms import WriteForm
from deliveries.admin.channel_forms import ChannelForm, ConnectionField
from deliveries.admin.previews import event_for, preview
from deliveries.admin.removal import KeepsHistory
from deliveries.admin.settings import option_fields, sections, setting_fields, with_cleared
from deliveries.admin.visibility import EndpointFilter, label_of
from deliveries.endpoints import channels
from deliveries.models import Audience, Channel, Connection, Delivery, Endpoint
from deliveries.transports.kinds import KINDS, all_options


class NewChannelInline(admin.StackedInline[Channel, Endpoint]):
    """On the form for a new endpoint. After that, each channel has a page of its own."""

    model = Channel
    extra, min_num, can_delete = 0, 1, False

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return actor_of(request).highest_role >= Role.DEVELOPER

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        folded = {"fields": channels.TRANSFORMATIONS, "classes": ["collapse"]}
        return [
            (None, {"fields": _new_channel_fields()}),
            *_folded_settings(request, None),
            ("Filter and templates", folded),
        ]

    def get_formset(self, request: HttpRequest, obj: Any = None, **kwargs: Any) -> Any:
        form = type("NewChannelForm", (ChannelForm,), setting_fields(None, shared=False) | option_fields(None))
        return super().get_formset(request, obj, form=form, **kwargs)

    def formfield_for_choice_field(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return super().formfield_for_choice_field(db_field, request, initial=next(iter(KINDS)), **kwargs)

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return super().formfield_for_foreignkey(db_field, request, **_choices_for(db_field.name, request), **kwargs)


@admin.register(Channel)
class ChannelAdmin(KeepsHistory[Channel]):
    """Only for those who may edit a channel, since it shows hosts and members."""

    form = ChannelForm
    change_form_template = "admin/deliveries/preview.html"
    trial = "Preview"
    list_display = ["name", "kind", "endpoint_link", "host"]
    list_filter = ["kind", ("endpoint", EndpointFilter)]
    search_fields = ["=id", "name", "endpoint__name"]
    autocomplete_fields = ["endpoint"]
    ordering = ["endpoint__name", "-endpoint__id", "name"]  # As in the index on endpoints' names.

    def get_queryset(self, request: HttpRequest) -> QuerySet[Channel]:
        editable = Channel.objects.visible_to(actor_of(request), Role.DEVELOPER)
        return editable.select_related("endpoint", "connection").prefetch_related("endpoint__environment__project")

    def has_view_permission(self, request: HttpRequest, obj: Channel | None = None) -> bool:
        return actor_of(request).highest_role >= Role.DEVELOPER

    has_add_permission = has_change_permission = has_delete_permission = has_view_permission

    def own_fields(self, request: HttpRequest, obj: Channel | None) -> dict[str, forms.Field]:
        if obj and obj.transport.connection.is_shared:
            return option_fields(obj)
        return setting_fields(obj.connection if obj else None, shared=False) | option_fields(obj)

    def get_fieldsets(self, request: HttpRequest, obj: Channel | None = None) -> Any:
        fields, texts = _new_channel_fields(), channels.TRANSFORMATIONS
        if obj:
            kind = obj.transport
            place = ["connection"] if kind.connection.is_shared else ["host"] * bool(obj.host)
            members = _member_fields(obj) if kind.address else []
            settings = [] if kind.connection.is_shared else sections(obj.connection, shared=False)[""]
            fields, texts = (
                ["kind", "name", *place, *settings, *option_fields(obj), *members, "throttle"],
                ["filter", *kind.templates],
            )
        return [
            (None, {"fields": ["endpoint", *fields]}),
            *_folded_settings(request, obj),
            ("Filter and templates", {"fields": [*texts, "message"]}),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Channel | None = None) -> list[str]:
        return ["endpoint", "kind", "member_masks", *["host"] * bool(obj.host)] if obj else []

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return super().formfield_for_foreignkey(db_field, request, **_choices_for(db_field.name, request), **kwargs)

    def write(self, actor: Actor, obj: Channel, changes: dict[str, Any]) -> Channel:
        return channels.save_channel(
            actor, obj, changes if obj._state.adding else with_cleared(obj.connection, changes)
        )

    def check_saved(self, request: HttpRequest, obj: Channel, form: WriteForm) -> None:
        """What Preview has called broken is not saved."""
        named = form.cleaned_data["message"]
        if "_try" in request.POST or not named or not (event := event_for(actor_of(request), obj, named)):
            return
        if fault := preview(obj, event).get("fault"):
            raise ValidationError({"message": f"{fault} Correct that, or empty this field to save it as it is."})

    def try_out(self, request: HttpRequest, obj: Channel, form: WriteForm) -> dict[str, Any]:
        named = form.cleaned_data["message"]
        if event := event_for(actor_of(request), obj, named):
            form.data["message"] = event.message_id
            return {"event": event, **preview(obj, event)}
        none_yet = "This environment has no message yet. Publish one, or send a test from the endpoint's page."
        no_such = "This channel's environment has no such message, or its payload is sensitive or erased."
        form.add_error("message", no_such if named else none_yet)
        return {}

    def deliveries_to(self, obj: Channel) -> QuerySet[Delivery]:
        return Delivery.objects.through(obj)

    def remove(self, actor: Actor, obj: Channel) -> None:
        channels.delete_channel(actor, obj)

    @admin.display(description="endpoint", ordering="endpoint__name")
    def endpoint_link(self, channel: Channel) -> str | None:
        return admin_link(channel.endpoint, label_of(channel.endpoint))

    @admin.display(description="members")
    def member_masks(self, channel: Channel) -> str:
        return ", ".join(channel.members.values_list("masked", flat=True))


def _member_fields(channel: Channel) -> list[str]:
    if channel.audience == Audience.MESSAGE:
        return ["audience", "add_members"]  # Shown once the audience is changed back.
    return ["audience", "member_masks", "add_members", "remove_members"]


def _folded_settings(request: HttpRequest, channel: Channel | None) -> list[Any]:
    """A section is open if something in it is stored or was entered."""
    if channel and channel.transport.connection.is_shared:
        return []
    connection = channel.connection if channel else None
    stored = connection.values if connection else {}
    used = {name.rpartition("-")[2] for name, value in [*request.POST.items(), *stored.items()] if value}
    return [
        (heading, {"fields": names, "classes": [] if used.intersection(names) else ["collapse"]})
        for heading, names in sections(connection, shared=False).items()
        if heading
    ]


def _new_channel_fields() -> list[str]:
    return [
        "kind",
        "name",
        *dict.fromkeys(sections(None, shared=False)[""]),
        "connection",
        *all_options(),
        "audience",
        "members",
        "throttle",
    ]


def _choices_for(field_name: str, request: HttpRequest) -> dict[str, Any]:
    actor = actor_of(request)
    if field_name == "endpoint":
        return {"queryset": Endpoint.objects.active().visible_to(actor, Role.DEVELOPER)}
    return {
        "queryset": Connection.objects.visible_to(actor).select_related("environment__project").order_by("name"),
        "form_class": ConnectionField,
        "required": False,
        "help_text": "The server or account to send through. Only an operator can add one.",
    }
