"""Serializer fields for the settings that the kinds declare. They only parse, and a write checks the values."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from capture.core.api.serializers import StrictSerializer
from deliveries.transports.kind import Setting
from deliveries.transports.kinds import KINDS

Field = serializers.Field[Any, Any, Any, Any]


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "integer"}]})
class TextOrNumberField(serializers.CharField):
    pass


class LinesField(serializers.CharField):
    """Null removes it, as "" does."""

    def run_validation(self, data: Any = serializers.empty) -> str:
        return super().run_validation(data) or ""


class SettingGroup(StrictSerializer):
    """Settings that are given as one object. Those that it leaves out stay, and null or {} removes them all."""

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        given = dict.fromkeys(self.fields, "") if data in (None, {}) else super().to_internal_value(data)
        return {f"{self.field_name}.{name}": value for name, value in given.items()}


def setting_fields(*, shared: bool) -> dict[str, Field]:
    """An answer gets their values from the connection, for its own kind alone."""
    fields = _fields_for(
        (kind.connection.name if shared else kind.name, setting)
        for kind in KINDS.values()
        if kind.connection.is_shared == shared
        for setting in kind.connection.settings
    )
    groups = {name.partition(".")[0] for name in fields if "." in name}
    return {name: field for name, field in fields.items() if "." not in name} | {
        group: _serializer_of(group)(source="*", required=False, allow_null=True, write_only=True) for group in groups
    }


@cache
def _serializer_of(group: str) -> type[SettingGroup]:
    every = _fields_for((kind.name, setting) for kind in KINDS.values() for setting in kind.connection.settings)
    fields = {name.partition(".")[2]: field for name, field in every.items() if name.startswith(f"{group}.")}
    return type(f"{group.title()}Serializer", (SettingGroup,), {"__doc__": SettingGroup.__doc__, **fields})


def option_fields() -> dict[str, Field]:
    """An answer gets their values from the channel, for its own kind alone."""
    return _fields_for((kind.name, option) for kind in KINDS.values() for option in kind.options)


def _fields_for(uses: Iterable[tuple[str, Setting]]) -> dict[str, Field]:
    """One field for each setting's name, given each kind's name with each of its settings."""
    by_name: dict[str, dict[str, Setting]] = defaultdict(dict)
    for kind, setting in uses:
        by_name[setting.name][kind] = setting
    return {name: _field_for(by_kind) for name, by_kind in by_name.items()}


def _help_for(by_kind: dict[str, Setting]) -> str:
    """Kinds may mean different things by one name."""
    kinds_by_meaning = defaultdict(list)
    for kind, each in by_kind.items():
        need = "required" if each.is_required else "optional"
        default = f", by default `{each.default}`" if each.default else ""
        kinds_by_meaning[f"{each.label}, {need}{default}. {each.help_text}".strip()].append(f"`{kind}`")
    return "\n\n".join(f"For {', '.join(kinds)}: {meaning}" for meaning, kinds in kinds_by_meaning.items())


def _field_for(by_kind: dict[str, Setting]) -> Field:
    setting, *_ = by_kind.values()
    is_secret = any(each.is_secret for each in by_kind.values())
    options: dict[str, Any] = {"required": False, "write_only": is_secret, "help_text": _help_for(by_kind)}
    if setting.choices:
        return serializers.ChoiceField(list(setting.choices.items()), **options)
    if setting.takes is bool:
        return serializers.BooleanField(**options)
    if setting.takes is int:
        return serializers.IntegerField(allow_null=True, **options)
    if setting.takes is dict:
        return serializers.DictField(child=serializers.CharField(allow_blank=True), **options)
    if setting.has_lines:
        return LinesField(allow_blank=True, allow_null=True, **options)
    text_field = TextOrNumberField if setting.may_be_number else serializers.CharField
    return text_field(allow_blank=True, trim_whitespace=not setting.keeps_spaces, **options)
