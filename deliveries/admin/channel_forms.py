from contextlib import suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.template.loader import render_to_string

from capture.core.admin.forms import shown_widget
from capture.core.models import keyed_digest
from deliveries.admin.fields import PasteField, SourceField
from deliveries.admin.settings import KindForm
from deliveries.admin.throttles import ThrottleField
from deliveries.endpoints.channels import TRANSFORMATIONS
from deliveries.endpoints.members import MEMBER_CHANGES
from deliveries.models import Audience, Channel, Connection
from deliveries.transports.kind import ConnectionKind
from deliveries.transports.kinds import KINDS
from deliveries.transports.pasting import Paste, read_paste

_ADDRESSES = "Addresses or numbers: a list, a mail's To line, or rows from a spreadsheet or a CSV file."


class ConnectionSelect(forms.Select):
    """Marks each choice with what it fits, for the script that hides the others."""

    def create_option(self, name: str, value: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *args, **kwargs)
        if value:
            kinds = [kind.name for kind in KINDS.values() if kind.connection.name == value.instance.kind]
            option["attrs"] |= {"data-fits": " ".join(kinds), "data-environment": value.instance.environment_id}
        return option


class ConnectionField(forms.ModelChoiceField[Connection]):
    widget = ConnectionSelect

    def label_from_instance(self, obj: Connection) -> str:
        return f"{obj} ({obj.get_kind_display()}, {obj.environment})"


class ChannelForm(KindForm):
    audience = forms.ChoiceField(
        choices=Audience.choices,
        required=False,
        label="Delivers to",
        help_text="Members are a fixed list. For receipts and login codes, let each message name its recipients.",
    )
    members = PasteField(required=False, help_text=_ADDRESSES)
    add_members = PasteField(required=False, help_text=_ADDRESSES)
    remove_members = PasteField(
        required=False, help_text="Enter their addresses. Their waiting deliveries are cancelled."
    )
    throttle = ThrottleField(
        required=False,
        help_text="Messages over the limit are held back, and each recipient gets one summary of them. With 0, they "
        "get only summaries. The last box is optional: payload.host, for example, gives each host its own limit. "
        "Empty all three boxes to send every message.",
    )
    message = forms.CharField(
        label="Preview with",
        required=False,
        widget=forms.TextInput(attrs={"class": "vTextField"}),
        help_text="The id of the message that Preview uses. Leave it empty for this endpoint's latest.",
    )

    class Meta:
        model = Channel
        fields = ["kind", "name", "audience"]
        field_classes = dict.fromkeys(TRANSFORMATIONS, SourceField)

    class Media:
        js = ["deliveries/paste.js"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in self.fields.keys() & {"members", "add_members"}:
            shown_widget(self.fields[name]).attrs["data-audience"] = Audience.MEMBERS
        if isinstance(choice := self.fields.get("connection"), ConnectionField):
            if choice.queryset is not None and not self.instance._state.adding:
                fitting = {"kind": self.instance.transport.connection.name, "environment": self.instance.environment_id}
                choice.queryset = choice.queryset.filter(**fitting)
            # The cross beside the choice looks as if it cleared that, but would delete what other channels share.
            self.fields["connection"].widget.can_delete_related = False
            choice.required = bool(self.instance.connection_id and not self.instance.connection.deleted_at)

    def clean(self) -> Any:
        for name in MEMBER_CHANGES:
            if (paste := self._paste_in(name)) and paste.is_interpreted:
                self._have_checked(name, paste)
        return super().clean()

    def _paste_in(self, name: str) -> Paste | None:
        kind = KINDS.get(self.cleaned_data.get("kind") or self.instance.kind)
        texts, connection = self.cleaned_data.get(name), self.cleaned_data.get("connection")
        if texts and connection and kind and kind.address:
            with suppress(ValidationError):  # The write names the faults.
                return read_paste(texts, kind.address, connection.plain_values)
        return None

    def _have_checked(self, name: str, paste: Paste) -> None:
        """Shows what was understood, and saves only once this very result has been shown."""
        proof_name, proof = self.add_prefix(f"{name}_shown"), keyed_digest(repr(paste))
        is_new = self.data.get(proof_name) != proof
        context = {"paste": paste, "proof_name": proof_name, "proof": proof, "is_new": is_new}
        self[name].help_text = render_to_string("admin/deliveries/paste.html", context)
        self.is_held |= is_new and "_try" not in self.data

    def connections_by_kind(self) -> dict[str, ConnectionKind]:
        return {name: kind.connection for name, kind in KINDS.items() if not kind.connection.is_shared}

    def fields_by_kind(self) -> dict[str, list[str]]:
        settings = super().fields_by_kind()
        return {
            name: [
                *settings.get(name, ["connection"]),
                *(option.name for option in kind.options),
                *(["audience", "members"] if kind.address else []),
                *kind.templates,
            ]
            for name, kind in KINDS.items()
        }

    @property
    def changes(self) -> dict[str, Any]:
        changes = super().changes
        return changes | {"connection": changes["connection"].pk} if changes.get("connection") else changes
