"""Writes to endpoints."""

from functools import partial
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from capture.core import audit, writing
from capture.core.actors import Actor, Role
from capture.core.writing import Changes, Edit, lock
from deliveries.endpoints import channels, customers
from deliveries.models import Channel, Endpoint
from deliveries.models.endpoints import new_secret, read_secret
from deliveries.queue import successors, transitions
from deliveries.queue.transitions.removal import ENDPOINT_DELETED
from deliveries.queue.waking import wake_drains


@transaction.atomic
def save_endpoint(actor: Actor, endpoint: Endpoint, changes: Changes) -> Endpoint:
    """A new one needs `channels`, a list of each one's changes, and any may be given a `secret`.

    A `customer_id` of None means every customer.
    """
    values = dict(changes)
    if endpoint._state.adding:
        customers.claim(actor, endpoint, values)
    paused = None if endpoint._state.adding else values.pop("paused", None)
    disabled = values.pop("disabled", None)
    if disabled and not endpoint.disabled:
        raise ValidationError({"disabled": ValidationError("Only Capture disables an endpoint. Pause it.", "invalid")})
    if values or (paused is None and disabled is None):
        endpoint = _edit(Edit(actor, Role.DEVELOPER, endpoint), values)
    if disabled is False:
        endpoint = enable(actor, endpoint)
    return endpoint if paused is None else set_paused(actor, endpoint, paused=paused)


def _edit(edit: Edit[Endpoint], values: dict[str, Any]) -> Endpoint:
    new_channels = values.pop("channels", None)
    secret = values.pop("secret", None)
    if edit.actor.customer:
        customers.check_endpoint(edit, values)
    if values.get("customer_id") == "":
        cause = "A blank customer id would match every customer. For that, give null or leave it out."
        edit.refuse("customer_id", cause, "blank")
    if "customer_id" in values:
        values["customer_id"] = values["customer_id"] or ""
        customers.refuse_changing_hands(edit, values["customer_id"])
    if "event_types" in values and not (edit.is_new or edit.obj.made_by_customer):
        customers.note_added_types(edit, values["event_types"])
    edit.set(values)
    if secret is not None and not edit.is_new:
        with edit.checking("secret"):
            edit.set(edit.obj.rotated_to(read_secret(str(secret))))
    if edit.is_new:
        with edit.checking("secret"):
            edit.obj.secret = new_secret() if secret is None else read_secret(str(secret))
        if not new_channels:
            edit.refuse("channels", "An endpoint needs at least one channel.", "required")
    endpoint = edit.save()
    if isinstance(new_channels, list):
        channels.save_channels(edit.actor, endpoint, ((Channel(endpoint=endpoint), each) for each in new_channels))
    elif "key" in edit.changes:
        successors.hand_over(endpoint)
    return endpoint


@transaction.atomic
def set_paused(actor: Actor, endpoint: Endpoint, *, paused: bool) -> Endpoint:
    edit = Edit(actor, Role.CONTRIBUTOR, endpoint, "pause" if paused else "resume")
    customers.note_who_paused(edit, paused=paused)
    edit.set({"paused": paused})
    wake_drains()
    return edit.save()


@transaction.atomic
def enable(actor: Actor, endpoint: Endpoint) -> Endpoint:
    """It starts with a clean record. What it missed since `disabled_at` is for a backfill to send."""
    edit = Edit(actor, Role.CONTRIBUTOR, endpoint, "enable")
    if edit.obj.disabled:
        edit.set({"disabled_at": None, "disabled_because": ""})
        transitions.start_afresh(edit.obj.channels.all())
    return edit.save()


def reveal_secret(actor: Actor, endpoint: Endpoint) -> str:
    actor.require(Role.DEVELOPER, endpoint, "reveal_secret")
    audit.record(actor, "reveal_secret", endpoint)
    return str(endpoint.secret)


@transaction.atomic
def rotate_secret(actor: Actor, endpoint: Endpoint, secret: str | None = None) -> str:
    """To the one given, or else to a random one."""
    edit = Edit(actor, Role.DEVELOPER, endpoint, "rotate_secret")
    with edit.checking("secret"):
        edit.set(edit.obj.rotated_to(new_secret() if secret is None else read_secret(secret)))
    return str(edit.save().secret)


def end_old_secrets(actor: Actor, endpoint: Endpoint) -> Endpoint:
    return writing.end_old_secrets(actor, Role.DEVELOPER, endpoint)


@transaction.atomic
def delete_endpoint(actor: Actor, endpoint: Endpoint) -> None:
    """Cancels what waits for it and erases its secrets. Its row, its history and its roles stay."""
    endpoint = lock(actor, Role.DEVELOPER, endpoint, "delete_endpoint")
    audit.record(actor, "delete_endpoint", endpoint, *endpoint.active_channels)
    endpoint.deleted_at, endpoint.secret, endpoint.replaced_secrets, endpoint.paused = timezone.now(), "", [], False
    endpoint.paused_by_customer = False
    endpoint.save()
    for channel in endpoint.active_channels:
        channels.retire(channel)
    transaction.on_commit(partial(transitions.cancel, endpoint.deliveries.all(), ENDPOINT_DELETED))
