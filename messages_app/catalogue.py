"""Writes to a project's event types. They count in both its environments, so they need the live one."""

from django.db import transaction
from django.shortcuts import get_object_or_404

from capture.core import audit
from capture.core.actors import Actor, Role
from capture.core.exceptions import Denied
from capture.core.models import Environment, Project
from capture.core.writing import Changes, Edit, lock
from messages_app.models import EventType


@transaction.atomic
def put_event_type(actor: Actor, project: Project, name: str, changes: Changes) -> tuple[EventType, bool]:
    """Returns it, and whether it is new."""
    _lock_catalogue(actor, project, "change_event_type")
    found = project.event_types.filter(name=name).first()
    edit = Edit(actor, Role.NONE, found or EventType(project=project, example_payload="{}"))
    edit.set({**changes, "name": name})
    return edit.save(), edit.is_new


@transaction.atomic
def delete_event_type(actor: Actor, project: Project, name: str) -> None:
    _lock_catalogue(actor, project, "delete_event_type")
    event_type = get_object_or_404(project.event_types, name=name)
    audit.record(actor, "delete_event_type", event_type)
    event_type.delete()


def _lock_catalogue(actor: Actor, project: Project, action: str) -> None:
    live = project.environments.get(name=Environment.Name.LIVE)
    if actor.key and actor.key.environment_id != live.pk:
        raise Denied("Event types decide what live customers receive, so changing one needs a live key.", [], action)
    lock(actor, Role.DEVELOPER, live, action)
