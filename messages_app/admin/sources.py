from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from capture.core.actors import Actor, actor_of
from capture.core.admin.base import OperatorAdmin, each_of
from capture.core.admin.forms import WriteForm, replacing, secret_input
from capture.core.admin.saving import acted
from capture.core.origins import public_link
from deliveries.models.endpoints import new_secret
from messages_app.models import Source, SourceRequest
from messages_app.sources import configuration


class SourceForm(WriteForm):
    keep_previous = forms.BooleanField(
        label="Keep the old secret",
        required=False,
        initial=True,
        help_text="After you enter a new secret, the old one also works for 24 hours. Turn this off if it has leaked.",
    )

    class Meta:
        model = Source
        fields = ["environment", "name", "provider", "kind", "default_event_type"]


class SourceList(ChangeList):
    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> QuerySet[Source]:
        """A deleted source leaves the list, but keeps the page that its messages link to."""
        latest = SourceRequest.objects.filter(source=OuterRef("pk")).order_by("-pk")[:1]
        sources: QuerySet[Source] = super().get_queryset(request, exclude_parameters).filter(deleted_at=None)
        return sources.annotate(last_at=Subquery(latest.values("at")), last_reason=Subquery(latest.values("reason")))


@admin.register(Source)
class SourceAdmin(OperatorAdmin[Source]):
    form = SourceForm
    list_display = ["name", "provider", "kind", "environment", "last_request", "last_result"]
    list_filter = ["provider", "kind", "environment"]
    list_select_related = ["environment__project"]
    search_fields = ["=id", "=key", "name"]
    ordering = ["name"]
    actions = buttons = ("end_old_secrets",)
    field_aliases = {"secret": "new_secret"}
    view_on_site = False

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return SourceList

    def has_change_permission(self, request: HttpRequest, obj: Source | None = None) -> bool:
        return request.user.is_superuser and not (obj and obj.deleted_at)

    has_delete_permission = has_change_permission

    def own_fields(self, request: HttpRequest, obj: Source | None) -> dict[str, forms.Field]:
        when_empty = "Leave it empty to keep it." if obj else "Leave it empty to get a random one."
        help_text = f"It is never shown again. {when_empty}"
        field = forms.CharField(label="Secret", required=False, widget=secret_input(), help_text=help_text)
        return {"new_secret": replacing(obj.secret, field) if obj else field}

    def get_fields(self, request: HttpRequest, obj: Source | None = None) -> list[Any]:
        fields = SourceForm.Meta.fields
        if obj is None:
            return [*fields, "new_secret"]
        fields = [*fields, "key"] if obj.key else fields
        return [*fields, "deleted_at"] if obj.deleted_at else [*fields, "new_secret", "keep_previous"]

    def get_readonly_fields(self, request: HttpRequest, obj: Source | None = None) -> list[str]:
        return ["environment", "provider", "key", "deleted_at"] if obj else []

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if source := context["original"]:
            context["source_url"] = public_link(source.receiving_path, request)
            context["setup_template"] = f"admin/messages_app/source/setup/{source.provider}.html"
            context["source_requests"] = source.requests.order_by("-pk")
        return super().render_change_form(request, context, *args, **kwargs)

    def get_actions(self, request: HttpRequest) -> Any:
        return {name: action for name, action in super().get_actions(request).items() if name != "delete_selected"}

    def buttons_for(self, request: HttpRequest, obj: Source) -> Iterable[str]:
        return self.buttons if obj.old_secrets else ()

    def write(self, actor: Actor, obj: Source, changes: dict[str, Any]) -> Source:
        secret, keeps_previous = changes.pop("new_secret", ""), changes.pop("keep_previous", True)
        if obj._state.adding or (secret and not keeps_previous):
            return configuration.save_source(actor, obj, changes | {"secret": secret or new_secret()})
        source = configuration.save_source(actor, obj, changes)
        if secret:
            return configuration.rotate_secret(actor, source, secret)
        return source if keeps_previous else configuration.end_old_secrets(actor, source)

    @admin.action(description="End old secrets now", permissions=["change"])
    def end_old_secrets(self, request: HttpRequest, queryset: QuerySet[Source]) -> None:
        for source in queryset:
            configuration.end_old_secrets(actor_of(request), source)
        self.message_user(request, f"Only the newest secret of {each_of(queryset)} is accepted from now on.")

    def response_add(self, request: HttpRequest, obj: Source, post_url_continue: str | None = None) -> HttpResponse:
        """On to the source's own page, which says how to set up the sender."""
        if request.POST.get("new_secret", "").strip():
            return redirect(obj)
        note = "Copy it now, as it cannot be shown again. If the sender issues its own secret, enter that one later."
        template = "admin/messages_app/source/secret.html"
        return acted(self.page(request, template, title=f"Secret of {obj}", secret=obj.secret, note=note, source=obj))

    def get_deleted_objects(self, objs: Iterable[Source], request: HttpRequest) -> Any:
        return [], {}, set(), []

    def remove(self, actor: Actor, obj: Source) -> None:
        configuration.delete_source(actor, obj)

    @admin.display
    def last_request(self, source: Any) -> Any:
        return source.last_at

    @admin.display
    def last_result(self, source: Any) -> Any:
        return source.last_reason
