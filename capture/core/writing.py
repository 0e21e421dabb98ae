"""The steps of every write: authorise, lock, validate, save what differs, and audit. Use them in a transaction."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Model
from django.http import Http404

from capture.core import audit
from capture.core.actors import Actor, Role
from capture.core.db.encryption import EncryptedField
from capture.core.models import Environment
from capture.core.models.secrets import HasSecret

M = TypeVar("M", bound=Model)
S = TypeVar("S", bound=HasSecret)
Changes = Mapping[str, Any]


def lock_environment(environment_id: int) -> None:
    """Take this lock first: a save may change the environment's revision, and a deletion spans several rows."""
    list(Environment.objects.filter(pk=environment_id).select_for_update(no_key=True).order_by().values_list("pk"))


def lock(actor: Actor, role: Role, obj: M, action: str) -> M:
    """The object as it is now, or a new one as it was given. One that was deleted meanwhile is a 404."""
    actor.require(role, obj, action)
    if environment_id := getattr(obj, "environment_id", None):
        lock_environment(environment_id)
    if obj._state.adding:
        return obj
    current = type(obj)._base_manager.select_for_update(no_key=True).filter(pk=obj.pk).order_by("pk").first()
    if current is None or getattr(current, "deleted_at", None):
        raise Http404
    return current


class Edit(Generic[M]):
    """Creating or changing one object. It gathers every fault, and `save` raises them together."""

    def __init__(self, actor: Actor, role: Role, obj: M, action: str = "") -> None:
        self.actor, self.is_new = actor, obj._state.adding
        self.action = action or f"{'create' if self.is_new else 'change'}_{audit.noun_of(obj)}"
        self.obj = lock(actor, role, obj, self.action)
        # For the audit log.
        self.changes: dict[str, Any] = {}
        self.errors: dict[str, list[ValidationError]] = defaultdict(list)
        self._differing: set[str] = set()

    def set(self, values: Changes, *, fixed: Collection[str] = (), audited: bool = True) -> None:
        """The `fixed` fields are set once, when the object is created."""
        for name, new in values.items():
            if not self.is_new and (old := getattr(self.obj, name)) == new:
                continue
            if name in fixed and not self.is_new:
                self.refuse(name, f"The {name} cannot change. Add another {self.obj._meta.verbose_name} instead.")
                continue
            setattr(self.obj, name, new)
            self._differing.add(name)
            if audited and not self.is_new:
                self._note(name, old, new)

    def _note(self, name: str, old: object, new: object) -> None:
        is_secret = name == "password" or isinstance(self.obj._meta.get_field(name), EncryptedField)
        self.changes[name] = audit.SECRET if is_secret else audit.change(old, new)

    def refuse(self, name: str, cause: str, code: str = "invalid") -> None:
        self.errors[name].append(ValidationError(cause, code))

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        try:
            yield
        except ValidationError as error:
            self.errors[name] += error.error_list

    def validate(self) -> None:
        """Checks only the changed fields, so that a value that is older than a rule does not block other changes."""
        fields = self.obj._meta.fields
        own = {field.name for field in fields if field.editable and not field.is_relation}
        checked = (own if self.is_new else own & self._differing) - self.errors.keys()
        try:
            self.obj.clean_fields(exclude={field.name for field in fields} - checked)
            if not self.errors and self._differing:
                self.obj.validate_unique()
                self.obj.validate_constraints()
        except ValidationError as error:
            error.update_error_dict(self.errors)
        if self.errors:
            raise ValidationError(dict(self.errors))

    def save(self, *, unaudited: Collection[str] = ()) -> M:
        """The audit log lists a new object's fields, except the `unaudited`."""
        self.validate()
        if self.is_new:
            self.obj.save()
            for field in self.obj._meta.fields:
                if (
                    field.editable
                    and not field.primary_key
                    and field.name not in unaudited
                    and (value := getattr(self.obj, field.name)) not in ("", None)
                ):
                    self._note(field.name, None, value)
        elif self._differing:
            self.obj.save(update_fields=self._differing)
        if self.changes:
            audit.record(self.actor, self.action, self.obj, changes=self.changes)
        return self.obj


@transaction.atomic
def save_record(actor: Actor, obj: M, changes: Changes) -> M:
    """For what only operators change, and has no rules beyond its model's."""
    edit = Edit(actor, Role.OPERATOR, obj)
    edit.set(changes)
    return edit.save()


@transaction.atomic
def delete_record(actor: Actor, obj: Model) -> None:
    action = f"delete_{audit.noun_of(obj)}"
    obj = lock(actor, Role.OPERATOR, obj, action)
    audit.record(actor, action, obj)
    obj.delete()


@transaction.atomic
def end_old_secrets(actor: Actor, role: Role, obj: S) -> S:
    edit = Edit(actor, role, obj, "end_old_secrets")
    edit.set(edit.obj.without_old_secrets(edit.obj.secret))
    return edit.save()
