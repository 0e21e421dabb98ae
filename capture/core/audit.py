"""Writing the audit log. It never holds a payload, a whole address or a secret."""

import json
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from django.db.models import Model
from django.http import HttpRequest
from django.utils import timezone
from django.utils.encoding import escape_uri_path
from django.utils.text import Truncator

from capture.core import sealing
from capture.core.actors import Actor, Customer, actor_of
from capture.core.db import bulk
from capture.core.db.ids import first_id
from capture.core.exceptions import Denied
from capture.core.models import AuditEntry, AuditSubject

DETAIL_LENGTH = 1000
NAMED_IN_DETAIL = 3
SECRET = "changed"  # noqa: S105
_DENIAL = "capture.denial"


def noun_of(model: Model | type[Model]) -> str:
    return str(model._meta.verbose_name).lower().replace(" ", "_")


def change(old: object, new: object) -> dict[str, Any]:
    return {"old": _plain(old), "new": _plain(new)}


def _plain(value: object) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, str):
        return sealing.without_addresses(value)
    return value if value is None or isinstance(value, int | float) else str(value)


def record(
    actor: Actor,
    action: str,
    *objects: Model,
    note: str = "",
    changes: Mapping[str, Any] | None = None,
    denied: bool = False,
    customer: Customer | None = None,
) -> None:
    """The row also names the endpoint of each object that has one."""
    entry = AuditEntry(user=actor.name, ip=actor.ip, action=action, denied=denied, changes=dict(changes or {}))
    entry.key = f"{actor.key.name} ({actor.key.hint})" if actor.key else ""
    entry.customer_id = customer.shown_id if (customer := customer or actor.customer) else ""
    endpoints = [each.endpoint for each in objects if hasattr(each, "endpoint_id")]  # type: ignore[attr-defined]
    subjects = [
        AuditSubject(entry_id=entry.pk, kind=noun_of(each), object_id=str(each.pk), name=str(each))
        for each in dict.fromkeys(each for each in (*objects, *endpoints) if each.pk)
    ]
    named = ", ".join(map(str, subjects[:NAMED_IN_DETAIL])) + ", …" * (len(subjects) > NAMED_IN_DETAIL)
    entry.detail = "; ".join(filter(None, [named, note, *describe(entry.changes, 100)]))[:DETAIL_LENGTH]
    entry.save()
    bulk.insert(subjects)


def describe(changes: Mapping[str, Any], length: int) -> Iterable[str]:
    for name, values in changes.items():
        if values == SECRET:
            yield f"{name}: {SECRET}"
            continue
        old, new = (Truncator(json.dumps(values[key], ensure_ascii=False)).chars(length) for key in ("old", "new"))
        if name == "members":  # These are who left and who joined. An arrow would read as the whole list.
            yield from [f"members removed: {old}"] * bool(values["old"])
            yield from [f"members added: {new}"] * bool(values["new"])
        else:
            yield f"{name}: {new}" if values["old"] is None else f"{name}: {old} → {new}"


def record_unless_recent(actor: Actor, action: str, *, note: str) -> None:
    """For a page that fetches itself again, and would otherwise write the same row every few seconds."""
    recent = AuditEntry.objects.filter(pk__gte=first_id("aud", timezone.now() - timedelta(hours=1)), denied=False)
    recent = recent.filter(customer_id=actor.customer.shown_id) if actor.customer else recent
    if not recent.filter(user=actor.name, action=action, detail=note[:DETAIL_LENGTH]).exists():
        record(actor, action, note=note)


def note_denial(request: HttpRequest, error: Exception) -> None:
    if isinstance(error, Denied):
        request.META[_DENIAL] = error


def record_denial(request: HttpRequest) -> None:
    """Logs a 403 under the action's usual name, from the `Denied` error or the view's `audit_action` or `attempted`."""
    action, objects = "request", list[Model]()
    if match := request.resolver_match:
        owners = (getattr(match.func, name, None) for name in ("model_admin", "admin_site", "view_class", "cls"))
        owner: Any = next(filter(None, owners), None)
        action, objects = owner.attempted(request) if hasattr(owner, "attempted") else (match.url_name or action, [])
        action = getattr(owner, "audit_action", None) or action
    if denial := request.META.get(_DENIAL):
        action, objects = denial.action or action, denial.subjects or objects
    record(actor_of(request), action, *objects, note=f"{request.method} {escape_uri_path(request.path)}", denied=True)
