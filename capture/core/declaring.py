"""What the declarations of endpoints, connections and sources share."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Model

from capture.core.actors import Actor
from capture.core.models import Declarable, Environment
from capture.core.validators import validate_name
from capture.core.writing import Changes, lock_environment

D = TypeVar("D", bound=Declarable)


def clean_key(given: str) -> str:
    key = given.strip()
    try:
        validate_name(key)
        if "" in key.split("/"):  # Such as team/$NAME with the variable unset.
            raise ValidationError("A key has text before and after each slash.", "blank")
    except ValidationError as error:
        raise ValidationError({"key": error}) from None
    return key


def free_key(given: str, obj: Any) -> str:
    """The cleaned key, unless another object has it. The model's constraint settles a race."""
    key, others = clean_key(given), type(obj)._default_manager.exclude(pk=obj.pk)
    if holder := others.filter(environment=obj.environment_id, key=key, deleted_at=None).first():
        raise ValidationError({"key": ValidationError(f"{holder.pk} already has this key.", "unique")})
    return key


@transaction.atomic
def declare(
    actor: Actor,
    model: type[D],
    environment: Environment,
    key: str,
    write: Callable[[Actor, D, Changes], D],
    body: Changes,
) -> tuple[D, bool]:
    """Gives `write` the object that has the key, or a new one. Returns it, and whether it is new."""
    lock_environment(environment.pk)  # So that of two first declarations, the second finds what the first made.
    identity = {"environment_id": environment.pk, "key": key, "deleted_at": None}
    found = model._default_manager.filter(**identity).first()
    return write(actor, found or model(**identity), body), found is None


def defaults_of(model: type[Model], *kept: str) -> dict[str, Any]:
    """What a declaration means by leaving a field out. Those that are `kept` stay as they are."""
    fields = [field for field in model._meta.fields if field.editable and not field.is_relation]
    return {field.name: field.get_default() for field in fields if field.name not in ("key", *kept)}
