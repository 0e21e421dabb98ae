"""Writes to channels."""

from collections.abc import Collection, Iterable
from functools import partial

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from capture.core import audit
from capture.core.actors import Actor, Role
from capture.core.writing import Changes, Edit, lock
from deliveries.endpoints import connections, customers
from deliveries.endpoints.members import MEMBER_CHANGES, checked_members
from deliveries.endpoints.throttles import clean_throttle
from deliveries.models import TEMPLATES, Audience, Channel, Connection, Delivery, Endpoint, Lane, Member
from deliveries.queue import successors, transitions
from deliveries.queue.throttling.periods import end_periods
from deliveries.queue.transitions.removal import CHANNEL_DELETED
from deliveries.transports.kinds import all_options, all_settings
from deliveries.transports.transformations import validate_filter, validate_template
from deliveries.transports.unsubscribing import UNSUBSCRIBE

MAX_CHANNELS = 100
TRANSFORMATIONS = ["filter", *TEMPLATES]


@transaction.atomic
def save_channel(actor: Actor, channel: Channel, changes: Changes) -> Channel:
    """`changes` has its fields, options and members, and its own connection's settings or a shared one's id or key."""
    channel = _save(actor, channel, changes)
    successors.hand_over(channel.endpoint)
    return channel


def save_channels(
    actor: Actor, endpoint: Endpoint, edits: Iterable[tuple[Channel, Changes]], deleting: Collection[Channel] = ()
) -> None:
    """Raises the faults of them all together, each under its place in the list. Use it in a transaction."""
    for channel in deleting:  # First, to make room for the new ones.
        _delete(actor, channel)
    errors: dict[str, list[ValidationError]] = {}
    now = timezone.now()
    for number, (channel, changes) in enumerate(edits):
        if channel._state.adding:  # Of channels that are added together, none is the successor of another.
            channel.created_at = now
        try:
            _save(actor, channel, changes)
        except ValidationError as error:
            errors |= {f"channels.{number}.{name}": found for name, found in error.error_dict.items()}
    if errors:
        raise ValidationError(errors)
    successors.hand_over(endpoint, deleting)


@transaction.atomic
def _save(actor: Actor, channel: Channel, changes: Changes) -> Channel:
    edit = Edit(actor, Role.DEVELOPER, channel)
    channel = edit.obj
    if edit.is_new:
        channel.endpoint = lock(actor, Role.DEVELOPER, channel.endpoint, edit.action)
        most = customers.MAX_CHANNELS if actor.customer else MAX_CHANNELS
        if channel.endpoint.channels.filter(deleted_at=None).count() >= most:
            edit.refuse("endpoint", f"An endpoint takes at most {most} channels.", "max_length")
    if actor.customer:
        changes = customers.checked_channel_changes(edit, changes)
    edit.set({name: changes[name] for name in ("kind", *TRANSFORMATIONS) if name in changes}, fixed=["kind"])
    kind = channel.transport
    if changes.get("audience"):
        edit.set({"audience": changes["audience"]})
    if channel.audience == Audience.MESSAGE and not kind.address:
        edit.refuse("audience", f"{kind.label} channels cannot deliver to those whom a message names.")
    edit.set({"name": changes.get("name", channel.name) or kind.label})

    unfit = {*TEMPLATES} - {*kind.templates} - {"subject_template"}  # A kind without a subject ignores that one.
    unfit |= {*all_settings(shared=False)} if kind.connection.is_shared else {"connection"}
    unfit |= set() if kind.address else {*MEMBER_CHANGES}
    unfit |= all_options().keys() - channel.option_values.keys()
    for name in sorted(unfit):
        if changes.get(name):
            edit.refuse(name, f"{kind.label} channels have no such setting.")
    _set_options(edit, changes)
    check_template = partial(validate_template, can_unsubscribe=UNSUBSCRIBE in kind.options)
    for name in TRANSFORMATIONS:
        if changes.get(name) and name not in unfit:
            with edit.checking(name):
                (validate_filter if name == "filter" else check_template)(changes[name])
    _refuse_empty_links(edit)
    if "throttle" in changes:
        with edit.checking("throttle"):
            edit.set({"throttle": clean_throttle(changes["throttle"])})

    leads_elsewhere = (_choose_connection if kind.connection.is_shared else _edit_own_connection)(edit, changes)
    store_members = checked_members(edit, changes) if kind.address and "connection" not in edit.errors else None
    edit.save(unaudited=unfit if kind.address else {*unfit, "audience"})
    if store_members:
        store_members()
    if edit.changes:
        Endpoint.objects.filter(pk=channel.endpoint_id).mark_changed()
    if "throttle" in edit.changes:
        end_periods(channel)
    if leads_elsewhere and not edit.is_new:
        transitions.start_afresh(Channel.objects.filter(pk=channel.pk))
    return channel


def _set_options(edit: Edit[Channel], changes: Changes) -> None:
    channel, before = edit.obj, edit.obj.option_values
    for option in channel.transport.options:
        if option.name in changes and changes[option.name] != before[option.name]:
            with edit.checking(option.name):
                if (value := option.cleaned(changes[option.name])) != before[option.name]:
                    edit.set({"options": channel.options | {option.name: value}}, audited=False)
                    edit.changes[option.name] = audit.change(None if edit.is_new else before[option.name], value)


def _refuse_empty_links(edit: Edit[Channel]) -> None:
    """A template's unsubscribe link would lead nowhere on a channel that offers none."""
    for name in () if edit.obj.offers_unsubscribe else TEMPLATES:
        if "unsubscribe_url" in (template := getattr(edit.obj, name)) and name not in edit.errors:
            try:
                validate_template(template)
            except ValidationError:
                edit.refuse(name, "It uses unsubscribe_url, so the channel must let its recipients unsubscribe.")


def _choose_connection(edit: Edit[Channel], changes: Changes) -> bool:
    """Returns whether it is another one."""
    channel, wanted = edit.obj, changes.get("connection")
    if not wanted:
        if edit.is_new:
            edit.refuse("connection", "This kind of channel needs a connection.", "required")
        return False
    shared = Connection.objects.shared().filter(environment=channel.environment_id)
    connection = shared.filter(pk=wanted).first() or shared.filter(key=wanted).first()
    if connection is None:
        edit.refuse("connection", "The endpoint's own environment has no such connection.", "does_not_exist")
    elif connection.transport != channel.transport.connection:
        edit.refuse("connection", f"Choose a connection of the kind {channel.transport.connection.label}.")
    else:
        edit.set({"connection": connection})
    return "connection" in edit.changes


def _edit_own_connection(edit: Edit[Channel], changes: Changes) -> bool:
    """Returns whether a setting that says where it leads has changed, if only in its path."""
    channel = edit.obj
    if edit.is_new:
        kind = channel.transport.connection.name
        channel.connection = Connection(kind=kind, name=channel.pk, environment_id=channel.environment_id)
    connection = channel.connection
    changes = connection.transport.arrange(changes)
    stored, _ = connections.checked_settings(edit, connection, changes, all_settings(shared=False))
    if edit.actor.customer:
        customers.refuse_carrying_secrets(edit, connection, changes)
    if (by_customer := customers.is_set_by_customer(edit, connection, changes)) != connection.set_by_customer:
        edit.changes["set_by_customer"] = audit.change(None if edit.is_new else not by_customer, by_customer)
        stored["set_by_customer"] = by_customer
    if by_customer:
        customers.refuse_private_urls(edit, connection, changes)
    if stored and not edit.errors:
        for column, value in stored.items():
            setattr(connection, column, value)
        connection.save()
    leading = [each.name for each in connection.transport.settings if each.place or each.is_required]
    return any(name in edit.changes for name in leading)


@transaction.atomic
def delete_channel(actor: Actor, channel: Channel) -> None:
    _delete(actor, channel)
    successors.hand_over(channel.endpoint)


def _delete(actor: Actor, channel: Channel) -> None:
    channel = lock(actor, Role.DEVELOPER, channel, "delete_channel")
    audit.record(actor, "delete_channel", channel)
    retire(channel)
    transaction.on_commit(partial(transitions.cancel, Delivery.objects.through(channel), CHANNEL_DELETED))


def retire(channel: Channel) -> None:
    channel.deleted_at = timezone.now()
    channel.save(update_fields=["deleted_at"])
    Member.objects.filter(channel=channel).delete()
    if not channel.transport.connection.is_shared:
        connections.erase(channel.connection)
    # Nothing may hold back a delivery that slips in during the deletion, since its claim is what cancels it.
    Lane.reset(Channel.objects.filter(pk=channel.pk))
