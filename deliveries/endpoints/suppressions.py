"""Changing the suppression list by hand."""

import re

from django.core.exceptions import ValidationError
from django.db import transaction

from capture.core.actors import Actor, Role
from capture.core.models import Environment, keyed_digest
from capture.core.writing import lock
from deliveries.models import Connection, Suppression
from deliveries.queue import successors, suppressing
from deliveries.transports.kinds import KINDS
from deliveries.transports.outcomes import SuppressionCause
from deliveries.transports.pasting import parse_members

NOT_ONE = "Give one whole mail address, or one phone number with its + and country code."
SEVERAL = "This looks like a list. Give one whole mail address or phone number at a time."
_ADDRESS_MARK = re.compile(r"@|(?<![\w.])\+\d")


def add_suppression(actor: Actor, environment: Environment, text: str) -> tuple[Suppression, bool]:
    """Returns the entry, and whether it is new."""
    actor.require(Role.DEVELOPER, environment, "create_suppression")
    address, mask = _one_address(environment, text)
    entry = Suppression(
        environment=environment, recipient=mask, recipient_digest=keyed_digest(address), cause=SuppressionCause.MANUAL
    )
    return suppressing.enter(actor, entry)


@transaction.atomic
def delete_suppression(actor: Actor, entry: Suppression) -> None:
    entry = lock(actor, Role.DEVELOPER, entry, "delete_suppression")
    suppressing.record(actor, "delete_suppression", entry)
    successors.forget_originals(entry)
    entry.delete()


def _one_address(environment: Environment, text: str) -> tuple[str, str]:
    """With its mask. The text is read as a member would be, on each of the environment's connections."""
    connections = list(Connection.objects.shared().filter(environment=environment).defer("secrets"))
    found: set[tuple[str, str]] = set()
    faults: list[ValidationError] = []
    for kind in KINDS.values():
        if not (sort := kind.address):
            continue
        for settings in [each.plain_values for each in connections if each.kind == kind.connection.name] or [{}]:
            try:
                found |= {(address, sort.mask(address)) for address in parse_members([text], sort, settings)}
            except ValidationError as error:
                if sort.columns and sort.columns.resembles.search(text):
                    faults += error.error_list
    if len(found) == 1:
        return found.pop()
    # A one-line field joins a pasted list's lines, and what is wrong with the joined entry would only mislead.
    if len(_ADDRESS_MARK.findall(text)) > 1:
        raise ValidationError({"recipient": ValidationError(SEVERAL, "invalid")})
    raise ValidationError({"recipient": faults[0] if faults and not found else ValidationError(NOT_ONE, "invalid")})
