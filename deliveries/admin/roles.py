"""Granting roles from the page of a user, a group, a project or an endpoint."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Model
from django.http import HttpRequest
from django.utils.text import capfirst

from capture.core.actors import Actor, actor_of
from capture.core.admin.base import OperatorAdmin
from capture.core.admin.choices import AutocompleteWidget
from capture.core.audit import noun_of
from deliveries.admin.visibility import label_of
from deliveries.endpoints import roles

NO_ROLE = "none"


class HeldRoleField(forms.ChoiceField):
    """A role that is not posted stays as it is. It was left alone, or granted after the form was shown."""

    def get_bound_field(self, form: Any, field_name: str) -> Any:
        if field_name not in form.data:
            form.data[field_name] = form.get_initial_for_field(self, field_name)
            self.widget.attrs["data-sent-if-changed"] = True
        return super().get_bound_field(form, field_name)


class GrantsRoles(OperatorAdmin[Any]):
    """Each role's field is named for the other party, so a stale form cannot mistake one row for another."""

    def own_fields(self, request: HttpRequest, obj: Any) -> dict[str, forms.Field]:
        if not actor_of(request).is_operator:
            return {}
        fields: dict[str, forms.Field] = {}
        for holder, subject, held in roles.grants_of(obj) if obj else ():
            other = subject if holder == obj else holder
            choices = [*_choices(type(subject)), (NO_ROLE, "Remove this role")]
            label = f"{capfirst(noun_of(other))} {label_of(other)}"
            fields[_name_of(other)] = HeldRoleField(label=label, choices=choices, initial=held)
        fields = dict(sorted(fields.items(), key=lambda item: str(item[1].label).casefold()))
        for column, subject_model in self._other_parties():
            noun, widget = noun_of(column.related_model), AutocompleteWidget(column, self.admin_site)
            fields[f"add_{noun}"] = party = column.formfield(widget=widget, label=f"Add {noun}", required=False)
            party.label_from_instance = label_of
            choices = [("", "---------"), *_choices(subject_model)]
            fields[f"add_{noun}_role"] = forms.ChoiceField(label="As", choices=choices, required=False)
        return fields

    def role_fieldsets(self, request: HttpRequest, obj: Any) -> list[Any]:
        names = list(self.own_fields(request, obj))
        held = [name for name in names if name.startswith("role_")]
        adding = [(name.removesuffix("_role"), name) for name in names if name.endswith("_role")]
        return [("Roles", {"fields": [*held, *adding]})] if names else []

    def write(self, actor: Actor, obj: Any, changes: dict[str, Any]) -> Any:
        own = {name: value for name, value in changes.items() if not name.startswith(("role_", "add_"))}
        saved = self.write_own(actor, obj, own)
        for holder, subject, _ in roles.grants_of(saved):
            if role := changes.get(_name_of(subject if holder == saved else holder)):
                roles.set_role(actor, holder, subject, None if role == NO_ROLE else role)
        for column, subject_model in self._other_parties():
            name = f"add_{noun_of(column.related_model)}"
            other, role = changes.get(name), changes.get(f"{name}_role")
            if bool(other) != bool(role):
                raise ValidationError({name: "To add a role, fill in both fields."})
            if other and role:
                holder, subject = (saved, other) if isinstance(other, subject_model) else (other, saved)
                try:
                    roles.set_role(actor, holder, subject, role, replacing=False)
                except ValidationError as error:
                    raise ValidationError({name: error}) from None
        return saved

    def write_own(self, actor: Actor, obj: Any, changes: dict[str, Any]) -> Any:
        return super().write(actor, obj, changes)

    def remove(self, actor: Actor, obj: Any) -> None:
        roles.delete_with_access(actor, obj)

    def _other_parties(self) -> list[tuple[Any, Any]]:
        """For each table of this model's roles: the other party's column, and the model that the role is on."""
        return [
            (table._meta.get_field("content_object" if self.model is holder else noun_of(holder)), subject)
            for (holder, subject), table in roles.TABLES.items()
            if self.model in (holder, subject)
        ]


def _name_of(other: Model) -> str:
    return f"role_{noun_of(other)}_{other.pk}"


def _choices(subject: type) -> list[tuple[str, str]]:
    return [(codename, codename.title()) for codename in roles.ROLES[subject]]
