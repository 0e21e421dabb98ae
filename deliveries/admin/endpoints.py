from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html

from capture.core.actors import Actor, Role, actor_of
from capture.core.admin.base import each_of, list_link
from capture.core.admin.forms import WriteForm, replacing, secret_input
from capture.core.exceptions import Conflict
from capture.core.models import Environment
from deliveries.admin.channels import NewChannelInline
from deliveries.admin.fields import DelaysField, EventTypesField
from deliveries.admin.removal import KeepsHistory
from deliveries.admin.roles import GrantsRoles
from deliveries.admin.visibility import VisibleAdmin
from deliveries.endpoints import actions, configuration
from deliveries.models import Channel, Delivery, Endpoint
from deliveries.models.endpoints import Health
from deliveries.pages.endpoints import backfill_url
from deliveries.queue import filters

TO_REPAIR = "to_repair"
_WIDE = forms.TextInput(attrs={"class": "vLargeTextField"})


class EndpointForm(WriteForm):
    event_types = EventTypesField(
        required=False,
        initial=["*"],
        widget=_WIDE,
        help_text="Separated by commas, such as invoice.paid or invoice.*. * matches everything except Capture's own "
        "alerts. For those, add capture.*.",
    )
    retry_delays = DelaysField(
        required=False,
        widget=_WIDE,
        help_text="Seconds before each retry, such as 5, 60, 600. Leave empty for the default, or type none.",
    )


class StateFilter(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        healths = [(health.value, health.label) for health in Health if health != Health.DELETED]
        return [*healths, (TO_REPAIR, "Failing, for staff to repair")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> Any:
        if self.value() == TO_REPAIR:
            return queryset.filter(pk__in=Channel.objects.to_repair().values("endpoint"))
        return filters.EndpointFilter({"health": self.value()}, queryset).qs


@admin.register(Endpoint)
class EndpointAdmin(GrantsRoles, KeepsHistory[Endpoint], VisibleAdmin[Endpoint]):
    form = EndpointForm
    list_display = ["name", "environment", "subscriptions", "customer_id", "state", "last_success"]
    list_filter = [StateFilter, "environment"]
    search_fields = ["=id", "=key", "name", "=customer_id"]
    ordering = ["name"]
    actions = (
        "send_test",
        "pause",
        "resume",
        "enable",
        "send_waiting",
        "backfill",
        "reveal_secret",
        "rotate_secret",
        "end_old_secrets",
    )
    field_aliases = {"secret": "new_secret"}

    def get_queryset(self, request: HttpRequest) -> Any:
        endpoints: Any = super().get_queryset(request)
        return endpoints.active().select_related("environment__project").with_channels()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.has_develop_permission(request)

    def has_change_permission(self, request: HttpRequest, obj: Endpoint | None = None) -> bool:
        return actor_of(request).role_on(obj) >= Role.DEVELOPER if obj else self.has_develop_permission(request)

    has_delete_permission = has_change_permission

    def get_fieldsets(self, request: HttpRequest, obj: Endpoint | None = None) -> Any:
        channels = "channel_links" if self.has_change_permission(request, obj) else "channel_names"
        about = ["id", *["key"] * bool(obj.key), "state", channels, "history"] if obj else []
        sending = ["retry_delays", "timeout_seconds", "max_in_flight", "rate_per_second", "record_error_detail"]
        sending += ["new_secret"] * self.has_change_permission(request, obj)
        return [
            (None, {"fields": ["environment", "name", "event_types", "customer_id", *about]}),
            ("Sending", {"fields": sending, "classes": [] if obj else ["collapse"]}),
            *(self.role_fieldsets(request, obj) if obj else ()),
        ]

    def own_fields(self, request: HttpRequest, obj: Endpoint | None) -> dict[str, forms.Field]:
        fields = super().own_fields(request, obj)
        when_empty = (
            "Leave empty to keep it. A replaced secret works for 24 more hours."
            if obj
            else "Leave empty to generate one."
        )
        help_text = f"Only if the receiver already has a Standard Webhooks secret. {when_empty}"
        field = forms.CharField(label="Signing secret", required=False, widget=secret_input(), help_text=help_text)
        if self.has_change_permission(request, obj):
            fields["new_secret"] = replacing(obj.secret, field) if obj else field
        return fields

    def get_readonly_fields(self, request: HttpRequest, obj: Endpoint | None = None) -> list[str]:
        return ["environment", "id", "key", "state", "channel_links", "channel_names", "history"] if obj else []

    def get_inlines(self, request: HttpRequest, obj: Endpoint | None = None) -> list[Any]:
        return [] if obj else [NewChannelInline]

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        developed = actor_of(request).condition(Role.DEVELOPER, environment="pk", endpoint=None)
        environments = Environment.objects.filter(developed).select_related("project")
        return super().formfield_for_foreignkey(db_field, request, queryset=environments, **kwargs)

    def buttons_for(self, request: HttpRequest, obj: Endpoint) -> Iterable[str]:
        role = actor_of(request).role_on(obj)
        if role >= Role.CONTRIBUTOR:
            yield from ("send_test", "resume" if obj.paused else "pause", "send_waiting")
            yield from ["enable"] * obj.disabled
        if role >= Role.DEVELOPER:
            yield from ["backfill"] * (not obj.disabled)
            yield from ("reveal_secret", "rotate_secret", *["end_old_secrets"] * bool(obj.old_secrets))

    def write_own(self, actor: Actor, obj: Endpoint, changes: dict[str, Any]) -> Endpoint:
        if changes.get("customer_id") == "":
            changes["customer_id"] = None
        secret = changes.pop("new_secret", "")
        if obj._state.adding:
            return configuration.save_endpoint(actor, obj, changes | {"secret": secret or None})
        endpoint = configuration.save_endpoint(actor, obj, changes)
        if secret:
            configuration.rotate_secret(actor, endpoint, secret)
        return endpoint

    def deliveries_to(self, obj: Endpoint) -> QuerySet[Delivery]:
        return obj.deliveries.all()

    def remove(self, actor: Actor, obj: Endpoint) -> None:
        configuration.delete_endpoint(actor, obj)

    @admin.display(description="event types")
    def subscriptions(self, endpoint: Endpoint) -> str:
        return ", ".join(endpoint.event_types[:5]) + (" …" if len(endpoint.event_types) > 5 else "")

    @admin.display
    def state(self, endpoint: Endpoint) -> str:
        return endpoint.health.label

    @admin.display
    def last_success(self, endpoint: Endpoint) -> Any:
        return endpoint.last_success_at

    @admin.display(description="channels")
    def channel_links(self, endpoint: Endpoint) -> str:
        return render_to_string("admin/deliveries/endpoint_related.html", {"endpoint": endpoint})

    @admin.display(description="channels")
    def channel_names(self, endpoint: Endpoint) -> str:
        return ", ".join(channel.name for channel in endpoint.active_channels)

    @admin.display
    def history(self, endpoint: Endpoint) -> str:
        return list_link(Delivery, "Deliveries", endpoint__id__exact=endpoint.pk)

    @admin.action(description="Send test", permissions=["act"])
    def send_test(self, request: HttpRequest, queryset: QuerySet[Endpoint]) -> HttpResponse | None:
        """Leads to the page that asks for an event type. A 302 would take a button's user back to the endpoint."""
        actor_of(request).require(Role.CONTRIBUTOR, queryset, "send_test")
        if not (endpoint := self._only(request, queryset)):
            return None
        return HttpResponseRedirect(reverse("send-test", query={"endpoint": endpoint.pk}), status=303)

    @admin.action(description="Pause", permissions=["act"])
    def pause(self, request: HttpRequest, queryset: QuerySet[Endpoint]) -> None:
        actor_of(request).require(Role.CONTRIBUTOR, queryset, "pause")
        for endpoint in queryset:
            configuration.set_paused(actor_of(request), endpoint, paused=True)
        self.message_user(request, f"{each_of(queryset)} is paused. Its deliveries wait and use no attempts.")

    @admin.action(description="Resume", permissions=["act"])
    def resume(self, request: HttpRequest, queryset: QuerySet[Endpoint]) -> None:
        actor_of(request).require(Role.CONTRIBUTOR, queryset, "resume")
        for endpoint in queryset:
            configuration.set_paused(actor_of(request), endpoint, paused=False)
        self.message_user(request, f"{each_of(queryset)} is no longer paused.")

    @admin.action(description="Enable", permissions=["act"])
    def enable(self, request: HttpRequest, queryset: QuerySet[Endpoint]) -> None:
        actor_of(request).require(Role.CONTRIBUTOR, queryset, "enable")
        for endpoint in queryset:
            configuration.enable(actor_of(request), endpoint)
        self.message_user(request, f"{each_of(queryset)} is enabled.")
        for endpoint in queryset:
            if endpoint.disabled and actor_of(request).role_on(endpoint) >= Role.DEVELOPER:
                offer = '{} was disabled. <a href="{}">Backfill what it missed</a>.'
                self.message_user(request, format_html(offer, endpoint, backfill_url(endpoint)))

    @admin.action(description="Backfill", permissions=["develop"])
    def backfill(self, request: HttpRequest, queryset: QuerySet[Endpoint]) -> HttpResponse | None:
        actor_of(request).require(Role.DEVELOPER, queryset, "backfill")
        endpoint = self._only(request, queryset)
        return HttpResponseRedirect(backfill_url(endpoint), status=303) if endpoint else None

    @admin.action(description="Send waiting deliveries now", permissions=["act"])
    def send_waiting(self, request: HttpRequest, queryset: QuerySet[Endpoint]) -> None:
        actor_of(request).require(Role.CONTRIBUTOR, queryset, "send_waiting")
        count = sum(actions.send_waiting(actor_of(request), endpoint) for endpoint in queryset)
        self.message_user(request, f"Retries brought forward: {count}.")

    @admin.action(description="Reveal signing secret", permissions=["develop"])
    def reveal_secret(self, request: HttpRequest, queryset: QuerySet[Endpoint]) -> HttpResponse | None:
        note = "Receivers verify webhooks with it. The audit log records that you saw it."
        return self._secret_page(request, queryset, configuration.reveal_secret, note)

    @admin.action(description="Rotate signing secret", permissions=["develop"])
    def rotate_secret(self, request: HttpRequest, queryset: QuerySet[Endpoint]) -> HttpResponse | None:
        note = (
            "This is the new secret. Give it to the receiver within 24 hours, when the previous secret stops working."
        )
        return self._secret_page(request, queryset, configuration.rotate_secret, note)

    @admin.action(description="End old secrets now", permissions=["develop"])
    def end_old_secrets(self, request: HttpRequest, queryset: QuerySet[Endpoint]) -> None:
        if endpoint := self._only(request, queryset):
            configuration.end_old_secrets(actor_of(request), endpoint)
            self.message_user(request, f"Only the newest secret of {endpoint} signs from now on.")

    def _secret_page(
        self, request: HttpRequest, chosen: QuerySet[Endpoint], act: Any, note: str
    ) -> HttpResponse | None:
        if not (endpoint := self._only(request, chosen)):
            return None
        try:
            secret = act(actor_of(request), endpoint)
        except Conflict as refusal:
            self.message_user(request, str(refusal), messages.ERROR)
            return None
        return self.show_secret(request, title=f"Signing secret of {endpoint}", secret=secret, note=note)

    def _only(self, request: HttpRequest, chosen: QuerySet[Endpoint]) -> Endpoint | None:
        if len(chosen) == 1:
            return chosen[0]
        self.message_user(request, "Choose one endpoint at a time.", messages.WARNING)
        return None
