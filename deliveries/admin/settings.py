"""Form fields for the settings that the kinds declare. They only parse, and a write checks the values."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from django import forms
from django.utils.html import escape
from django.utils.safestring import SafeString
from django.utils.text import slugify

from capture.core.admin.forms import WriteForm, replacing, secret_input, shown_widget
from deliveries.admin.fields import HeadersField
from deliveries.models import Channel, Connection
from deliveries.transports.kind import ConnectionKind, Setting
from deliveries.transports.kinds import all_options, all_settings, connection_kinds

CLEAR = "clear_secrets"


class KindForm(WriteForm):
    """Marks each field with the kinds that it fits, for the script that hides the others.

    Kinds may mean different things by one setting's name. On the form for a new object, each meaning has its own field.
    """

    class Media:
        js = ["deliveries/kinds.js"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        by_kind = self.fields_by_kind()
        for name, field in self.fields.items():
            if kinds := [kind for kind, names in by_kind.items() if name in names]:
                shown_widget(field).attrs["data-kinds"] = " ".join(kinds)

    def connections_by_kind(self) -> Mapping[str, ConnectionKind]:
        """For each choice of kind whose settings are on this form."""
        raise NotImplementedError

    def fields_by_kind(self) -> dict[str, list[str]]:
        return {kind: list(self._field_names(kind).values()) for kind in self.connections_by_kind()}

    def _field_names(self, kind: str) -> dict[str, str]:
        """By the names of the kind's settings."""
        connection = self.connections_by_kind().get(kind)
        if connection is None:
            return {}
        is_new = self.instance._state.adding
        return {each.name: _field_name(connection, each) if is_new else each.name for each in connection.settings}

    def full_clean(self) -> None:
        """A setting is labelled as required, but only its own kind requires it, and the write knows which that is."""
        names = {name for kind in self.connections_by_kind() for name in self._field_names(kind).values()}
        required = [field for name, field in self.fields.items() if name in names and field.required]
        for field in required:
            field.required = False
        super().full_clean()
        for field in required:
            field.required = True

    def add_error(self, field: str | None, error: Any) -> None:
        chosen = self._field_names(self.data.get(self.add_prefix("kind"), ""))
        super().add_error(field and chosen.get(field, field), error)

    @property
    def changes(self) -> dict[str, Any]:
        """By the settings' names. Without the script all fields are sent, and the chosen kind's have the last word."""
        typed = super().changes
        changes = dict(typed)
        for kind in sorted(self.connections_by_kind(), key=lambda kind: kind == typed.get("kind")):
            for setting, field in self._field_names(kind).items():
                changes |= {setting: typed[field]} if typed.get(field) else {}
                if field != setting:
                    changes.pop(field, None)
        return changes


def _field_name(connection: ConnectionKind, setting: Setting) -> str:
    is_first = all_settings(shared=connection.is_shared)[setting.name] is setting
    return setting.name if is_first else f"{connection.name}_{setting.name}"


def setting_fields(connection: Connection | None, *, shared: bool) -> dict[str, forms.Field]:
    """Those of its kind, or for a new one, of every kind."""
    if connection is None:
        kinds = [kind for kind in connection_kinds().values() if kind.is_shared == shared]
        return {_field_name(kind, each): _field_for(each, each.default) for kind in kinds for each in kind.settings}
    fields, stored = {}, connection.values
    for each in connection.transport.settings:
        field = _field_for(each, stored[each.name], is_kept=each.is_secret and stored[each.name] != each.when_unset)
        fields[each.name] = replacing(stored[each.name], field) if each.is_secret else field
    for name, secrets in _removable(connection).items():
        labels = [each.label if each.label[1].isupper() else each.label[0].lower() + each.label[1:] for each in secrets]
        what = f"{secrets[0].section} settings" if "." in secrets[0].name else " and ".join(labels)
        fields[name] = forms.BooleanField(label=f"Remove the {what}", required=False)
    return fields


def option_fields(channel: Channel | None) -> dict[str, forms.Field]:
    """Those of its kind, or for a new one, of every kind."""
    if channel is None:
        return {name: _field_for(each, each.default) for name, each in all_options().items()}
    return {each.name: _field_for(each, channel.option_values[each.name]) for each in channel.transport.options}


def with_cleared(connection: Connection, changes: dict[str, Any]) -> dict[str, Any]:
    ticked = [secrets for name, secrets in _removable(connection).items() if changes.pop(name, False)]
    return {each.name: each.when_unset for secrets in ticked for each in secrets} | changes


def sections(connection: Connection | None, *, shared: bool) -> dict[str, list[str]]:
    """The names of a connection's fields, by the heading that they are under."""
    found = defaultdict(list)
    for kind in [connection.transport] if connection else connection_kinds().values():
        for each in kind.settings if kind.is_shared == shared else ():
            found[each.section].append(each.name if connection else _field_name(kind, each))
    for name, secrets in _removable(connection).items() if connection else ():
        found[secrets[0].section].append(name)
    return found


def _removable(connection: Connection) -> dict[str, list[Setting]]:
    """By the name of the box that removes them. Each section has its own."""
    found = defaultdict(list)
    for each in connection.transport.settings:
        if each.is_secret and not each.is_required and connection.values[each.name] != each.when_unset:
            found[slugify(f"{CLEAR} {each.section}").replace("-", "_")].append(each)
    return found


def help_for(setting: Setting, *, is_kept: bool, warns_of_hiding: bool = True) -> SafeString:
    sentences = (
        "One Name: value on each line." * (setting.takes is dict),
        setting.help_text,
        "It is never shown again." * (setting.is_secret and warns_of_hiding),
        "Leave it empty to keep it." * is_kept,
    )
    return escape(" ".join(filter(None, sentences)))


def _field_for(setting: Setting, value: Any, *, is_kept: bool = False) -> forms.Field:
    options: dict[str, Any] = {
        "label": setting.label,
        "required": setting.is_required and not is_kept,
        "initial": None if setting.is_secret else value,
        "help_text": help_for(setting, is_kept=is_kept),
    }
    if setting.choices:
        return forms.ChoiceField(choices=list(setting.choices.items()), **options)
    if setting.takes is bool:
        return forms.BooleanField(**options)
    if setting.takes is int:
        return forms.IntegerField(**options)
    if setting.takes is dict:
        return HeadersField(**options)
    if setting.has_lines:
        lines = forms.Textarea({"rows": 4, "class": "vLargeTextField", "autocomplete": "off", "spellcheck": "false"})
        return forms.CharField(widget=lines, **options)
    # A secret that is also a place, such as a URL, has to be read while it is typed. So has what only goes with one.
    plain = forms.TextInput({"class": "vURLField", "autocomplete": "off"})
    is_readable = setting.place or ("." in setting.name and not setting.is_needed_after_move)
    widget = secret_input() if setting.is_secret and not is_readable else plain
    return forms.CharField(widget=widget, strip=not setting.keeps_spaces, **options)
