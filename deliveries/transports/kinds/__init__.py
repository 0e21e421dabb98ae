"""The registry of the kinds of channel. Each is one module here, and nothing outside that module names it."""

from deliveries.transports.kind import ConnectionKind, Kind, Setting
from deliveries.transports.kinds import discord, mail, ntfy, pagerduty, slack, sms, teams, telegram, webhook

KINDS: dict[str, Kind] = {
    module.KIND.name: module.KIND for module in (webhook, slack, teams, discord, telegram, pagerduty, ntfy, mail, sms)
}


def connection_kinds() -> dict[str, ConnectionKind]:
    return {kind.connection.name: kind.connection for kind in KINDS.values()}


def kind_choices() -> list[tuple[str, str]]:
    return [(kind.name, kind.label) for kind in KINDS.values()]


def shared_connection_choices() -> list[tuple[str, str]]:
    return [(each.name, each.label) for each in connection_kinds().values() if each.is_shared]


def all_settings(*, shared: bool) -> dict[str, Setting]:
    """Of every shared kind of connection, or of every other. Of those with one name, the first."""
    found: dict[str, Setting] = {}
    for each in connection_kinds().values():
        for setting in each.settings if each.is_shared == shared else ():
            found.setdefault(setting.name, setting)
    return found


def all_options() -> dict[str, Setting]:
    """Kinds that have an option of one name mean the same by it."""
    return {option.name: option for kind in KINDS.values() for option in kind.options}


# The one kind that customers see and make.
FOR_CUSTOMERS = webhook.KIND
# For the API's docs page.
EXAMPLE_CHANNEL = {"kind": "webhook", "url": "https://example.com/hook"}
EXAMPLE_CONNECTION = {"kind": "smtp", "host": "mail.example.com", "port": 587, "from_address": "alerts@example.com"}
