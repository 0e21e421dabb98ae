"""The portal's forms only parse. The writes check the values."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.core import signing
from django.core.exceptions import BadRequest, ValidationError

from capture.core.filters import MomentField
from deliveries.admin.settings import help_for, sections, setting_fields, with_cleared
from deliveries.models import Channel, Connection, Endpoint
from deliveries.models.event_types import ANY
from deliveries.transports.kinds import FOR_CUSTOMERS
from failures.pages.spans import SpanForm
from messages_app.models import EventType


class Form(forms.Form):
    def refuse(self, name: str, errors: Any) -> None:
        """A field that has a mistake already was left out of the write, so no more is said of it."""
        if name not in self.errors:
            self.add_error(name if name in self.fields else None, ValidationError(errors))


class EndpointForm(Form):
    """It carries the values that it first showed, so that saving it does not undo what was saved meanwhile."""

    name = forms.CharField(help_text="For you to recognise it by, such as Production.")
    receives = forms.ChoiceField(
        choices=[("all", "All event types, including future ones"), ("some", "Only those ticked below")],
        widget=forms.RadioSelect,
    )
    event_types = forms.MultipleChoiceField(required=False)
    secret = forms.CharField(
        label="Signing secret",
        required=False,
        widget=forms.TextInput({"autocomplete": "off", "placeholder": "whsec_…"}),
        help_text="Only if your receiver has one already. Otherwise one is made for you.",
    )

    def __init__(self, data: Any, endpoint: Endpoint, catalogue: Iterable[EventType]) -> None:
        self.stored_types = endpoint.event_types
        self.seen = (data or {}).get("seen") or signing.dumps([endpoint.name, endpoint.event_types], salt="seen")
        try:
            seen_name, seen_types = signing.loads(self.seen, salt="seen")
        except signing.BadSignature:
            raise BadRequest("The form is damaged. Open it again.") from None
        chosen = [pattern for pattern in seen_types if pattern != ANY]
        receives = "all" if ANY in seen_types else "some"
        super().__init__(data, initial={"name": seen_name, "receives": receives, "event_types": chosen})
        # A pattern such as invoice.* may have come through the API, and stays until it is unticked.
        self.described = dict.fromkeys(chosen, "") | {each.name: each.description for each in catalogue}
        self.fields["event_types"].choices = [(name, name) for name in self.described]  # type: ignore[attr-defined]
        self.is_new = endpoint._state.adding
        if not self.is_new:
            del self.fields["secret"]
        # The write refuses a customer's pattern on an endpoint that staff made.
        is_open = {"all": self.is_new or endpoint.made_by_customer, "some": self.described}
        field: Any = self.fields["receives"]
        field.choices = [choice for choice in field.choices if is_open[choice[0]] or choice[0] == receives]

    def clean(self) -> None:
        typed = self.cleaned_data
        # Without the script, a tick leaves the choice above it at "all".
        if typed.get("event_types") and "event_types" in self.changed_data and "receives" not in self.changed_data:
            typed["receives"] = "some"
        if typed.get("receives") == "some" and typed.get("event_types") == []:
            self.add_error("event_types", "Tick at least one event type.")

    @property
    def changes(self) -> dict[str, Any]:
        """Without the fields that have a mistake."""
        typed, choice = self.cleaned_data, {"receives", "event_types"}
        changes = {name: typed[name] for name in self.changed_data if name not in choice and typed.get(name)}
        if self.is_new:
            changes.setdefault("name", "Unnamed")  # Never stored, but the write checks no URL without a name.
        if choice <= typed.keys() and (self.is_new or choice & {*self.changed_data}):
            changes["event_types"] = [ANY] if typed["receives"] == "all" else self._merged(typed["event_types"])
        return changes

    def _merged(self, ticked: list[str]) -> list[str]:
        """A box that the person left alone stays as it is stored."""
        if ANY in self.stored_types:
            return ticked
        toggled = {*ticked} ^ {*self.initial["event_types"]}
        kept = [name for name in self.stored_types if name not in toggled]
        return kept + [name for name in ticked if name in toggled]


class ChannelForm(Form):
    """Where an endpoint leads. The fields follow from the settings that its kind declares."""

    def __init__(self, data: Any, channel: Channel | None = None) -> None:
        super().__init__(data, prefix=channel.pk if channel else "channel")
        self.channel = channel
        self.connection = channel.connection if channel else Connection(kind=FOR_CUSTOMERS.connection.name)
        self.fields = setting_fields(self.connection, shared=False)
        self.declared = {each.name: each for each in self.connection.transport.settings}
        for name, each in self.declared.items():
            is_kept = each.is_secret and self.connection.values[name] != each.when_unset
            # The page says once, and not for each field, that secrets are not shown again.
            self.fields[name].help_text = help_for(each, is_kept=is_kept, warns_of_hiding=False)
        url = self.fields["url"]
        url.widget.attrs |= {"inputmode": "url", "placeholder": "https://example.com/webhooks"}
        url.help_text = "It may hold a secret, so only its host is shown afterwards."
        if channel:
            url.widget.attrs["placeholder"] = f"{channel.host}/…"
            url.help_text = "Leave it empty to keep the present one."

    def refuse(self, name: str, errors: Any) -> None:
        super().refuse(name, errors)
        if name in self.declared and not self.data.get(self.add_prefix(name)):
            self[name].help_text = help_for(self.declared[name], is_kept=False, warns_of_hiding=False)

    @property
    def advanced(self) -> dict[str, list[forms.BoundField]]:
        named = sections(self.connection, shared=False)
        return {heading: [self[name] for name in names if name != "url"] for heading, names in named.items()}

    @property
    def is_unfolded(self) -> bool:
        return any(field.errors or field.data for fields in self.advanced.values() for field in fields)

    @property
    def changes(self) -> dict[str, Any]:
        typed = {name: value for name, value in self.cleaned_data.items() if value}
        return with_cleared(self.connection, typed) | {"kind": FOR_CUSTOMERS.name}


class ConfirmationForm(SpanForm):
    """With what the person was shown, so that no more than that is sent."""

    until = MomentField()
    seen_at = MomentField()
    confirmed = forms.IntegerField(min_value=0)
