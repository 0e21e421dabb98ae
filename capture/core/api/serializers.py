from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from django.db.models import Model
from django.utils.functional import cached_property
from django.utils.text import Truncator
from rest_framework import serializers
from rest_framework.exceptions import ErrorDetail

from capture.core.actors import actor_of
from capture.core.declaring import free_key
from capture.core.validators import validate_name

M = TypeVar("M", bound=Model)
NAMED_AT_MOST = 10


def refuse_unknown(given: Mapping[str, Any], known: list[str], noun: str = "field") -> None:
    """A misspelt name would otherwise be ignored, and the request would quietly do something else."""
    errors = {}
    for name in [name for name in given if name not in known][:NAMED_AT_MOST]:
        shown = Truncator(name).chars(50)
        guesses = get_close_matches(shown, known, n=1)
        hint = f" Did you mean {guesses[0]!r}?" if guesses else ""
        errors[shown] = [ErrorDetail(f"This request takes no {noun} {shown!r}.{hint}", "unknown_field")]
    if errors:
        raise serializers.ValidationError(errors)


def describe_choices(values: Iterable[object]) -> str:
    return f"Choose one of: {', '.join(str(value) for value in values if value)}."


class StrictSerializer(serializers.Serializer[Any]):
    @cached_property
    def fields(self) -> Any:
        fields = super().fields
        for field in fields.values():
            if isinstance(each := getattr(field, "child", field), serializers.ChoiceField):
                each.error_messages = {**each.error_messages, "invalid_choice": describe_choices(each.choices)}
        return fields

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            refuse_unknown(data, [name for name, field in self.fields.items() if not field.read_only])
        return super().to_internal_value(data)


class StrictModelSerializer(StrictSerializer, serializers.ModelSerializer[M]):
    pass


class DeclarableSerializer(StrictModelSerializer[M]):
    """PATCH gives a key to what was made without one, so that a script can take it over."""

    def get_fields(self) -> dict[str, Any]:
        about = "What a script calls it in `by-key/{key}`, if anything. PATCH sets or removes it."
        key = serializers.CharField(read_only=not self.partial, allow_null=True, help_text=about)
        return super().get_fields() | {"key": key}

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "key" in attrs and actor_of(self.context["request"]).customer:
            raise serializers.ValidationError({"key": "Customers cannot set this."}, "staff_only")
        if attrs.get("key"):
            attrs["key"] = free_key(attrs["key"], self.instance)
        return attrs


class NameField(serializers.CharField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.validators.append(validate_name)


class OptionalNameField(NameField):
    """Empty is "" in the database and null in the API."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(required=False, allow_blank=True, allow_null=True, **kwargs)

    def run_validation(self, data: Any = serializers.empty) -> str:
        return super().run_validation(data) or ""

    def to_representation(self, value: str) -> Any:
        return value or None


class SecondsField(serializers.FloatField):
    """Whole numbers stay whole."""

    def to_representation(self, value: float) -> Any:
        return int(value) if float(value).is_integer() else value
