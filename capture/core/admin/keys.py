from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.timesince import timesince

from capture.core import people
from capture.core.actors import Actor, actor_of
from capture.core.admin.base import OperatorAdmin
from capture.core.admin.filters import ConditionFilter
from capture.core.models import ApiKey, Scope
from capture.core.models.keys import EXPIRY_NOTICE

SCOPES = {
    Scope.PUBLISH: "Publish: publishes and cancels messages, and reads nothing. For an application.",
    Scope.READ: "Read: reads, payloads included, but changes nothing and gets no secret.",
    Scope.METRICS: "Metrics: reads only /api/metrics, for the whole site. Its user must be an operator.",
    Scope.AUDIT: "Audit: reads only /api/audit, for the whole site. Its user must be an operator.",
    Scope.FULL: "Full: all that its user may do. An operator's also reads every project's audit log and metrics.",
}
NEVER = "never"
LIVES = {"30": "In 30 days", "90": "In 90 days", "365": "In a year", NEVER: "Never"}


class StateFilter(ConditionFilter):
    title = parameter_name = "state"
    conditions = {
        "not_revoked": Q(revoked_at=None),
        "expires_within_a_week": Q(revoked_at=None, expires_at__gt=Now(), expires_at__lte=Now() + EXPIRY_NOTICE),
        "expired": Q(revoked_at=None, expires_at__lte=Now()),
        "revoked": ~Q(revoked_at=None),
    }


@admin.register(ApiKey)
class ApiKeyAdmin(OperatorAdmin[ApiKey]):
    list_display = ["name", "hint", "scope", "user", "environment", "last_use", "expiry"]
    list_filter = [StateFilter, "scope", "environment"]
    list_select_related = ["user", "environment__project"]
    search_fields = ["name", "hint", "user__username"]
    autocomplete_fields = ["user"]
    actions = buttons = ("revoke_api_key",)
    field_aliases = {"expires_at": "life"}

    def get_readonly_fields(self, request: HttpRequest, obj: ApiKey | None = None) -> list[str]:
        times = ["created_at", "last_used_at", "revoked_at", "expires_at"]
        return ["scope", "hint", "user", "environment", *times] if obj else []

    def get_fields(self, request: HttpRequest, obj: ApiKey | None = None) -> list[Any]:
        if obj is None:
            return ["scope", "name", "user", "environment", "life"]
        return ["name", *self.get_readonly_fields(request, obj), *self.own_fields(request, obj)]

    def own_fields(self, request: HttpRequest, obj: ApiKey | None) -> dict[str, forms.Field]:
        notice = "Capture raises the alert capture.key.expiring a week before."
        if obj:
            choices = {"": "Leave it as it is", **LIVES}
            life = forms.ChoiceField(label="New expiry", choices=choices, required=False, help_text=notice)
            return {} if obj.revoked_at else {"life": life}
        return {
            "scope": forms.ChoiceField(choices=SCOPES, widget=forms.RadioSelect({"class": "radiolist"})),
            "life": forms.ChoiceField(label="Expires", choices=LIVES, initial=NEVER, help_text=notice),
        }

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        kwargs["help_text"] = {
            "user": "The key can do no more than this user. Choose a service account, since people leave.",
            "environment": "The key acts only here, except that the audit log and the metrics cover the whole site.",
        }[db_field.name]
        return super().formfield_for_foreignkey(db_field, request, **kwargs)

    def buttons_for(self, request: HttpRequest, obj: ApiKey) -> tuple[str, ...]:
        return () if obj.revoked_at else self.buttons

    def write(self, actor: Actor, obj: ApiKey, changes: dict[str, Any]) -> ApiKey:
        if life := changes.pop("life", None):
            changes["expires_at"] = None if life == NEVER else timezone.now() + timedelta(days=int(life))
        return people.save_key(actor, obj, changes)

    def response_add(self, request: HttpRequest, obj: ApiKey, post_url_continue: str | None = None) -> HttpResponse:
        if warning := people.warning_about(obj):
            self.message_user(request, warning, messages.WARNING)
        note = "Copy it now. It cannot be shown again later."
        return self.show_secret(request, title=f"API key {obj}", secret=obj.token, note=note)

    @admin.display(description="Last used", ordering="last_used_at")
    def last_use(self, key: ApiKey) -> str:
        return f"{timesince(key.last_used_at, depth=1)} ago" if key.last_used_at else "Never"

    @admin.display(description="Expires", ordering="expires_at")
    def expiry(self, key: ApiKey) -> str:
        if key.revoked_at:
            return "Revoked"
        if not key.expires_at:
            return "Never"
        day = date_format(timezone.localtime(key.expires_at))
        return day if key.expires_at > timezone.now() else f"Expired {day}"

    @admin.action(description="Revoke", permissions=["change"])
    def revoke_api_key(self, request: HttpRequest, queryset: QuerySet[ApiKey]) -> None:
        keys = list(queryset.filter(revoked_at=None))
        for key in keys:
            people.revoke_key(actor_of(request), key)
        self.message_user(request, f"Keys revoked: {len(keys)}.")
