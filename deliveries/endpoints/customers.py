"""What a customer may set on an endpoint or a channel. Anything that is not named here is for staff."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from capture.core.actors import Actor
from capture.core.exceptions import Conflict, Denied, LimitReached
from capture.core.models import Project
from capture.core.writing import Changes, Edit
from deliveries.models import Channel, Connection, Endpoint
from deliveries.models.event_types import patterns_matching
from deliveries.queue.transitions.refusing import may_yet_be_sent
from deliveries.transports.kinds import FOR_CUSTOMERS
from deliveries.transports.outbound.customers import check_url

MAX_CHANNELS = 5
_CAPPED = ("timeout_seconds", "max_in_flight")
_ENDPOINT_FIELDS = {"name", "event_types", "retry_delays", "rate_per_second", "paused", "secret", *_CAPPED}
_CHANNEL_FIELDS = {"name", "kind", *(setting.name for setting in FOR_CUSTOMERS.connection.settings)}
_NOT_THEIRS = "Customers cannot set this."


def claim(actor: Actor, new: Endpoint, values: Changes) -> None:
    """Make an unsaved endpoint its customer's own."""
    if actor.customer:
        new.customer_id, new.made_by_customer = actor.customer.id, True
        new.paused_by_customer = bool(values.get("paused"))
        actor.grants.endpoints[new.pk] = actor.customer.role


def note_who_paused(edit: Edit[Endpoint], *, paused: bool) -> None:
    """Before the pause is set. Staff who pause again take over a customer's pause, but not the other way round."""
    if not (edit.actor.customer and edit.obj.paused_by_staff):
        edit.set({"paused_by_customer": paused and bool(edit.actor.customer)})
    elif not paused:
        raise Conflict("Support has paused this endpoint. Ask them to resume it.", "paused_by_staff")


def check_endpoint(edit: Edit[Endpoint], values: Changes) -> None:
    """Before the values are set. The edit holds the environment's lock, so the limit holds in a race."""
    endpoint, limit = edit.obj, settings.CAPTURE_CUSTOMER_ENDPOINTS
    own = Endpoint.objects.active().filter(environment=endpoint.environment_id, customer_id=endpoint.customer_id)
    if edit.is_new and own.filter(made_by_customer=True).count() >= limit:
        raise Conflict(f"You can have {limit} endpoints. Delete one to add another.", "endpoint_limit")

    differing = {name: value for name, value in values.items() if value != getattr(endpoint, name, None)}
    for name in differing.keys() - _ENDPOINT_FIELDS:
        edit.refuse(name, _NOT_THEIRS, "staff_only")
    for name in _CAPPED:
        if (differing.get(name) or 0) > (most := getattr(Endpoint(), name)):
            edit.refuse(name, f"Use at most {most}.", "max_value")
    delays, usual = differing.get("retry_delays") or (), FOR_CUSTOMERS.delays
    if len(delays) > len(usual) or sum(delays) > sum(usual):
        edit.refuse("retry_delays", f"Use at most {len(usual)} delays, of {sum(usual)} seconds in all.", "max_value")
    if not endpoint.made_by_customer:
        _check_added_types(edit, differing.get("event_types") or [])


def _check_added_types(edit: Edit[Endpoint], patterns: list[str]) -> None:
    """On an endpoint that staff made, a customer may add no pattern. It would also match types that are not offered."""
    projects = Project.objects.filter(environments=edit.obj.environment_id, event_types__offered=True)
    if added := {*patterns} - {*edit.obj.event_types, *projects.values_list("event_types__name", flat=True)}:
        cause = f"This endpoint was set up for you, and takes only event types from the catalogue, not {min(added)!r}."
        edit.refuse("event_types", cause, "not_offered")


def note_added_types(edit: Edit[Endpoint], patterns: list[str]) -> None:
    """Before the patterns are set. A name that one of staff's patterns covers is not the customer's addition."""
    added = set(edit.obj.added_by_customer)
    if edit.actor.customer:
        staffs = set(edit.obj.event_types) - added
        added = {name for name in patterns if staffs.isdisjoint(patterns_matching(name))}
    else:
        staffs = set(patterns) - added
        added = {name for name in added.intersection(patterns) if staffs.isdisjoint(patterns_matching(name))}
    edit.set({"added_by_customer": sorted(added)}, audited=False)


def refuse_changing_hands(edit: Edit[Endpoint], customer_id: object) -> None:
    """Not even by staff, since one customer's URL would then be sent the messages of others."""
    endpoint = edit.obj
    if edit.is_new or customer_id == endpoint.customer_id or "customer_id" in edit.errors:
        return
    redirected = endpoint.channels.filter(deleted_at=None, connection__set_by_customer=True)
    if endpoint.made_by_customer or redirected.exists():
        cause = "Its customer made it or chose its URL, so it cannot get others' messages. Add another endpoint."
        edit.refuse("customer_id", cause, "set_by_customer")


def checked_channel_changes(edit: Edit[Channel], changes: Changes) -> dict[str, Any]:
    """Without the empty values of staff's fields, which would clear what the customer cannot see."""
    channel = edit.obj
    if edit.is_new and not channel.endpoint.made_by_customer:
        # It would get the types that are not offered, past the filters and templates of the others.
        cause = "This endpoint was set up for you, and takes no more channels. Add an endpoint of your own."
        raise Denied(cause, [channel.endpoint], edit.action)
    if edit.is_new:
        _check_turnover(channel.endpoint)
    for name in changes.keys() - _CHANNEL_FIELDS:
        if changes[name]:
            edit.refuse(name, _NOT_THEIRS, "staff_only")
    if changes.get("kind", channel.kind) != FOR_CUSTOMERS.name:
        edit.refuse("kind", f"Customers can use only {FOR_CUSTOMERS.name} channels.", "staff_only")
    return {name: changes[name] for name in changes.keys() & _CHANNEL_FIELDS} | {"kind": FOR_CUSTOMERS.name}


def _check_turnover(endpoint: Endpoint) -> None:
    """Deleted channels and endpoints keep their rows, so limit how fast a customer can add new ones."""
    most = 2 * MAX_CHANNELS * settings.CAPTURE_CUSTOMER_ENDPOINTS
    own = Endpoint.objects.filter(environment=endpoint.environment_id, customer_id=endpoint.customer_id)
    lately = Channel.objects.filter(endpoint__in=own, created_at__gt=timezone.now() - timedelta(days=1))
    if lately.count() >= most:
        raise LimitReached(f"You can add {most} URLs in 24 hours. Change one that you have, or wait.", "channel_quota")


def is_set_by_customer(edit: Edit[Channel], connection: Connection, changes: Changes) -> bool:
    """Once these changes are made. It stays so until staff give every one of its URLs anew."""
    urls = [setting.name for setting in connection.transport.settings if setting.place]
    if edit.actor.customer:
        return connection.set_by_customer or any(name in edit.changes and changes[name] for name in urls)
    return connection.set_by_customer and any(name not in changes and connection.values[name] for name in urls)


def refuse_private_urls(edit: Edit[Channel], connection: Connection, changes: Changes) -> None:
    for setting in connection.transport.settings:
        if setting.place and changes.get(setting.name) and setting.name in edit.changes:
            with edit.checking(setting.name):
                check_url(changes[setting.name])


def refuse_carrying_secrets(edit: Edit[Channel], connection: Connection, changes: Changes) -> None:
    """Staff may have set them, so a customer enters anew each that their change would put to another use.

    Even another path of the same host may be somebody else's, and another scope gets another token.
    """
    if edit.is_new:
        return
    changed = [each for each in connection.transport.settings if each.name in edit.changes]
    touched, moved = {each.section for each in changed} - {""}, {each.section for each in changed if each.place} - {""}
    has_new_url = "url" in edit.changes
    if has_new_url and edit.obj.template:
        edit.refuse("url", "What is sent to this URL was set up for you, so ask support to change it.", "staff_only")
    elif has_new_url and _holds_messages_of_others(edit.obj.endpoint):
        edit.refuse("url", "Its URL cannot change until support has cleared its earlier events.", "staff_only")
    for setting in connection.transport.settings:
        is_kept = connection.values[setting.name] and setting.name not in {*changes, *edit.errors}
        is_borrowed = setting.is_needed_after_move and (has_new_url or setting.section in touched)
        if is_kept and (is_borrowed or setting.section in moved):
            what = "The URL" if has_new_url and is_borrowed else f"Another {setting.section} setting"
            edit.refuse(setting.name, f"{what} has changed, so enter this again or remove it.", "required")


def _holds_messages_of_others(endpoint: Endpoint) -> bool:
    """Waiting or failed, from before staff gave it this customer id."""
    unsent = endpoint.deliveries.filter(may_yet_be_sent())
    return not endpoint.made_by_customer and unsent.exclude(message__customer_id=endpoint.customer_id).exists()
