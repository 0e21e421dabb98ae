"""Making an endpoint or a connection match a script's declaration, through the ordinary writes."""

from collections.abc import Iterable
from contextlib import suppress

from django.core.exceptions import ValidationError
from django.db import transaction

from capture.core.actors import Actor
from capture.core.declaring import defaults_of
from capture.core.writing import Changes
from deliveries.endpoints import channels, configuration, connections
from deliveries.models import Audience, Channel, Connection, Endpoint
from deliveries.models.endpoints import read_secret
from deliveries.transports.kind import Setting
from deliveries.transports.kinds import KINDS, connection_kinds


def declare_connection(actor: Actor, connection: Connection, declared: Changes) -> Connection:
    if not connection._state.adding and declared["kind"] != connection.kind:
        raise ValidationError({"kind": "The kind cannot change. Declare another connection, with another key."})
    defaults = {**defaults_of(Connection), **_unset(connection_kinds()[declared["kind"]].settings)}
    return connections.save_connection(actor, connection, {**defaults, **declared})


@transaction.atomic
def declare_endpoint(actor: Actor, endpoint: Endpoint, declared: Changes) -> Endpoint:
    """A pause and the signing secret stay as they are unless it gives them."""
    values = {**defaults_of(Endpoint, "paused"), "customer_id": None, **declared}
    wanted, present = [_whole_channel(each) for each in values.pop("channels")], endpoint.active_channels
    _check_channels(wanted, present)
    if endpoint._state.adding:
        return configuration.save_endpoint(actor, endpoint, values | {"channels": wanted})

    if secret := values.pop("secret", None):
        with suppress(ValidationError):  # Rotating names the fault.
            endpoint.refuse_replaced(read_secret(secret))
        configuration.rotate_secret(actor, endpoint, secret)
    endpoint = configuration.save_endpoint(actor, endpoint, values)
    oldest = {(each.name, each.kind): each for each in reversed(present)}
    matched = [oldest.get((each["name"], each["kind"])) for each in wanted]
    wanted = [{**each, "erased_members": endpoint.erased_members} for each in wanted]
    edits = zip([each or Channel(endpoint=endpoint) for each in matched], wanted, strict=True)
    channels.save_channels(actor, endpoint, edits, deleting=[each for each in present if each not in matched])
    return endpoint


def _unset(settings: Iterable[Setting]) -> Changes:
    return {setting.name: setting.when_unset for setting in settings}


def _whole_channel(declared: Changes) -> Changes:
    kind = KINDS[declared["kind"]]
    settings = [*kind.options, *(() if kind.connection.is_shared else kind.connection.settings)]
    given = {name: value for name, value in declared.items() if value is not None}
    return {**defaults_of(Channel), **_unset(settings), "members": [], **given, "name": given.get("name") or kind.label}


def _check_channels(wanted: list[Changes], present: list[Channel]) -> None:
    """What a new channel needs is needed every time, so that a declaration does not depend on an earlier one."""
    errors = {}
    for number, each in enumerate(wanted):
        kind, at = KINDS[each["kind"]], f"channels.{number}"
        if any(earlier["name"] == each["name"] for earlier in wanted[:number]):
            cause = "Channels are matched by name, so give each its own. One without a name is named after its kind."
            errors[f"{at}.name"] = ValidationError(cause, "unique")
        elif (kinds := {old.kind for old in present if old.name == each["name"]}) and kind.name not in kinds:
            cause = "The kind cannot change. To replace the channel and cancel what waits for it, change its name too."
            errors[f"{at}.kind"] = ValidationError(cause, "invalid")
        if kind.connection.is_shared and not each.get("connection"):
            errors[f"{at}.connection"] = ValidationError("This kind of channel needs a connection.", "required")
        if kind.address and each["audience"] == Audience.MEMBERS and not each["members"]:
            errors[f"{at}.members"] = ValidationError("This kind of channel needs at least one member.", "required")
    if errors:
        raise ValidationError(errors)
