"""Writes to connections."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone

from capture.core import audit
from capture.core.actors import Actor, Role
from capture.core.writing import Changes, Edit, lock
from deliveries.models import Allowance, Connection, Inbox, Lane
from deliveries.queue import transitions
from deliveries.queue.transitions.removal import NO_CONNECTION
from deliveries.transports.kind import Setting
from deliveries.transports.kinds import all_settings


@transaction.atomic
def save_connection(actor: Actor, connection: Connection, changes: Changes) -> Connection:
    """For a shared one. `changes` has its fields and its settings side by side."""
    edit, known = Edit(actor, Role.OPERATOR, connection), all_settings(shared=True)
    edit.set({name: value for name, value in changes.items() if name not in known}, fixed=["kind"])
    stored, has_moved = checked_settings(edit, edit.obj, changes, known)
    edit.set(stored, audited=False)
    connection = edit.save()
    state = Allowance.objects.filter(pk=connection.pk)
    if has_moved:
        transitions.start_afresh(connection.channels.all())
        state.update(slowed_until=None, advice="")
    if stored:
        afresh = {"due_at": timezone.now(), "read_at": None, "failing_since": None, "fault": ""}
        Inbox.objects.filter(pk=connection.pk).update(**afresh)
    # New settings may be the repair, so what was refused is tried again at once, though still one at a time.
    untried = {"refused_since": timezone.now(), "refusal": "", "next_login_at": None}
    if stored and state.exclude(refused_since=None).update(**untried):
        transaction.on_commit(partial(transitions.retry_now, connection.channels.all()))
    return connection


def checked_settings(
    edit: Edit[Any], connection: Connection, changes: Changes, known: Mapping[str, Setting]
) -> tuple[dict[str, Any], bool]:
    """The connection's two columns with these changes, and whether it has moved. Faults and changes go to the edit."""
    own, before = {setting.name: setting for setting in connection.transport.settings}, connection.values
    entered, after = {name: value for name, value in changes.items() if name in known}, dict(before)
    for name, value in entered.items():
        if name in own:
            with edit.checking(name):
                after[name] = own[name].cleaned(value)
        elif value and value != known[name].default:
            edit.refuse(name, "This kind has no such setting.")

    differing = [setting for setting in own.values() if after[setting.name] != before[setting.name]]
    is_new = connection._state.adding
    moved = {each.name for each in differing if not is_new and each.moves(before[each.name], after[each.name])}
    for name, setting in own.items():
        if name in edit.errors:
            continue
        has_moved = any(after[place] for place in moved & {*setting.goes_to}) if setting.goes_to else bool(moved)
        if not after[name] and (setting.is_required or after.get(setting.required_with)):
            edit.refuse(name, "This field is required.", "required")
        elif has_moved and setting.is_needed_after_move and after[name] and name not in entered:
            edit.refuse(name, "It would now be sent to another address, so enter it again.", "required")
    for name, fault in connection.transport.faults(after) if not own.keys() & edit.errors else ():
        edit.refuse(name, fault, "required")

    for setting in differing:
        old = None if is_new else before[setting.name]
        edit.changes[setting.name] = audit.SECRET if setting.is_secret else audit.change(old, after[setting.name])
    columns = {"settings": False, "secrets": True}
    split = {
        column: {n: v for n, v in after.items() if own[n].is_secret == secret} for column, secret in columns.items()
    }
    return (split if differing or is_new else {}), bool(moved)


@transaction.atomic
def delete_connection(actor: Actor, connection: Connection) -> None:
    """Its channels' deliveries fail from now on, and can be retried once a channel has another connection."""
    connection = lock(actor, Role.OPERATOR, connection, "delete_connection")
    erase(connection)
    channels = connection.channels.filter(deleted_at=None)
    Lane.reset(channels, cause=NO_CONNECTION.reason)
    audit.record(actor, "delete_connection", connection, *channels.select_related("endpoint"))
    transaction.on_commit(partial(transitions.retry_now, channels))


def erase(connection: Connection) -> None:
    connection.deleted_at, connection.secrets = timezone.now(), {}
    connection.save(update_fields=["deleted_at", "secrets"])
