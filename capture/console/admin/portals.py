from base64 import b64encode
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html

from capture.core.actors import Actor
from capture.core.admin.base import OperatorAdmin
from capture.core.admin.forms import WriteForm
from capture.core.models import Portal
from capture.core.models.portals import MAX_LOGO_BYTES, image_type
from capture.core.portals import save_portal
from deliveries.admin.fields import ListField


class PortalForm(WriteForm):
    new_logo = forms.FileField(
        required=False,
        widget=forms.FileInput({"accept": "image/png,image/jpeg,image/webp"}),
        help_text=f"PNG, JPEG or WebP, up to {MAX_LOGO_BYTES // 1024} KiB. It is shown 32 pixels high, by the name.",
    )
    remove_logo = forms.BooleanField(label="Remove the logo", required=False)
    frame_origins = ListField(
        required=False,
        widget=forms.Textarea({"rows": 3, "class": "vLargeTextField"}),
        help_text=Portal._meta.get_field("frame_origins").help_text,
    )

    class Meta:
        widgets = {"colour": forms.ColorInput}


@admin.register(Portal)
class PortalAdmin(OperatorAdmin[Portal]):
    form = PortalForm
    list_display = ["__str__", "project", "colour", "framed_by"]
    list_select_related = ["project"]
    search_fields = ["name", "project__name"]
    ordering = ["project__name"]
    field_aliases = {"logo": "new_logo"}

    def get_fields(self, request: HttpRequest, obj: Portal | None = None) -> Any:
        logo = ["present_logo", "new_logo", "remove_logo"] if obj and obj.logo else ["new_logo"]
        return ["project", "name", "colour", *logo, "frame_origins"]

    def get_readonly_fields(self, request: HttpRequest, obj: Portal | None = None) -> list[str]:
        return ["project", "present_logo"] if obj else []

    def write(self, actor: Actor, obj: Portal, changes: dict[str, Any]) -> Portal:
        if changes.pop("remove_logo", False):
            changes["logo"] = b""
        if upload := changes.pop("new_logo", None):
            changes["logo"] = upload.read(MAX_LOGO_BYTES + 1)
        return save_portal(actor, obj, changes)

    @admin.display
    def framed_by(self, portal: Portal) -> str:
        return ", ".join(portal.frame_origins) or "No site"

    @admin.display(description="logo")
    def present_logo(self, portal: Portal) -> str:
        logo = bytes(portal.logo)
        return format_html(
            '<img src="data:{};base64,{}" height="32" alt="The logo">', image_type(logo), b64encode(logo).decode()
        )
