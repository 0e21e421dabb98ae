import json
from operator import attrgetter
from typing import Any

from django import forms
from django.core import signing
from django.core.exceptions import BadRequest
from django.utils.text import Truncator

from capture.core.models import keyed_digest

SEEN = "_seen"


class WriteForm(forms.ModelForm[Any]):
    """Only parses, since the write validates. It carries the values that it first showed, to notice others' edits."""

    # For a form that is shown again although nothing is wrong with its input.
    is_held = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.data: Any = self.data.copy()
        self._stored: dict[str, Any] = {}
        for name, field in self.fields.items() if not self.instance._state.adding else ():
            # After Back, a browser would put the old values into the fresh form, where they would count as changes.
            shown_widget(field).attrs.setdefault("autocomplete", "off")
            if not field.disabled:
                value = getattr(field, "digest", None) or self.get_initial_for_field(field, name)
                self._stored[name] = json.loads(json.dumps(value, default=attrgetter("pk")))
        try:
            self._seen: dict[str, Any] = self._stored | (self._posted_seen() if self._stored else {})
        except signing.BadSignature:
            raise BadRequest("The form is damaged. Open it again.") from None
        self.initial.update({name: self._seen[name] for name in self._stored if not self._is_secret(name)})

    def _posted_seen(self) -> Any:
        return signing.loads(self.data[SEEN], salt=SEEN) if SEEN in self.data else {}

    def _is_secret(self, name: str) -> bool:
        return hasattr(self.fields[name], "digest")

    @property
    def seen(self) -> str:
        return signing.dumps(self._seen, salt=SEEN, compress=True)

    @property
    def changes(self) -> dict[str, Any]:
        """Every field of a new object. For an existing one, only the fields that the person changed."""
        names = self.cleaned_data if self.instance._state.adding else self.changed_data
        return {name: self.cleaned_data[name] for name in names}

    @property
    def changed_meanwhile(self) -> dict[str, str]:
        """A phrase for each field that someone else has saved since this form was first shown."""
        return {
            name: f"{self[name].label} is now {self._shown(name, stored)}"
            for name, stored in self._stored.items()
            if stored != self._seen[name]
        }

    def _shown(self, name: str, value: Any) -> str:
        field = self.fields[name]
        if self._is_secret(name):
            return "another one"
        if isinstance(value, bool):
            return "on" if value else "off"
        if isinstance(field, forms.ModelChoiceField) and field.queryset is not None:
            value = ", ".join(map(str, field.queryset.filter(pk__in=value if isinstance(value, list) else [value])))
        else:
            value = field.prepare_value(value)
        return "empty" if value in (None, "") else f"“{Truncator(str(value)).chars(200)}”"

    def clean(self) -> Any:
        for name, phrase in self.changed_meanwhile.items():
            if name in self.changed_data and self.fields[name].has_changed(self._stored[name], self[name].data):
                self.add_error(name, f"Someone changed this meanwhile: {phrase}. Save again to replace that.")
                self._seen[name] = self._stored[name]
        for name in self._seen.keys() - self.fields.keys():
            if (seen := self._seen.pop(name)) and self.data.get(name, seen) != seen:
                self.add_error(None, "Someone removed what you changed meanwhile. Check the form, and save again.")
        return super().clean()

    def _post_clean(self) -> None:
        """Sets only a new object's relations, since they decide who may write it."""
        for field in self.instance._meta.fields if self.instance._state.adding else ():
            if field.is_relation and self.cleaned_data.get(field.name):
                setattr(self.instance, field.name, self.cleaned_data[field.name])

    def is_valid(self) -> bool:
        return super().is_valid() and not self.is_held


def shown_widget(field: forms.Field) -> Any:
    """The admin wraps a foreign key's widget in one that has the links to add and change."""
    return getattr(field.widget, "widget", field.widget)


def replacing(secret: object, field: forms.Field) -> forms.Field:
    """Marks a field that replaces a secret. It is shown empty, so the form notices others' edits by a digest."""
    field.digest = keyed_digest(repr(secret))  # type: ignore[attr-defined]
    return field


def secret_input() -> forms.PasswordInput:
    """What was typed stays after an error, or the next Save would keep the old secret without a word."""
    return forms.PasswordInput({"class": "vTextField", "autocomplete": "new-password"}, render_value=True)
