"""Which destinations a message goes to.

Each process keeps the routes of an environment's endpoints that take every customer's messages. A customer's own are
read when a message names that customer, so neither their number nor a change to one costs the others anything.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from capture.core.db.prepared import Given, GivenTexts, Prepared
from deliveries.models import Audience, Channel, Member, event_types
from deliveries.transports.kind import AddressSort, Settings
from deliveries.transports.kinds import KINDS


@dataclass(frozen=True)
class Route:
    """One channel, with each of its destinations as a masked recipient and its digest."""

    channel_id: str
    endpoint_id: str
    customer_id: str
    patterns: Sequence[str]
    made_by_customer: bool
    added_by_customer: Sequence[str]
    filter: str
    # The plain settings of its connection, which say how an address is read.
    settings: Settings
    recipients: Sequence[tuple[str, str]]
    sends_attachments: bool
    # If its recipients are those of this sort whom a message names.
    sort_named: AddressSort | None

    def needs_offer_of(self, event_type: str) -> bool:
        return self.made_by_customer or event_type in self.added_by_customer


_CHANNELS = Channel.objects.filter(deleted_at=None).values_list(
    "kind",
    "audience",
    "pk",
    "endpoint",
    "endpoint__customer_id",
    "endpoint__event_types",
    "endpoint__made_by_customer",
    "endpoint__added_by_customer",
    "filter",
    "connection__settings",
)
_OF_CUSTOMERS = Prepared(
    _CHANNELS.filter(
        endpoint__environment=Given("environment"),
        endpoint__customer_id__in=GivenTexts("customers"),
        endpoint__disabled_at=None,
    )
)
_MEMBERS = Prepared(
    Member.objects.filter(channel__in=GivenTexts("channels")).values_list("channel", "masked", "digest")
)


def _routes_of(channels: Sequence[Any]) -> list[Route]:
    members, routes = defaultdict(list), []
    if with_members := [pk for name, _, pk, *_ in channels if KINDS[name].address]:
        for channel_id, masked, digest in _MEMBERS.rows(channels=with_members):
            members[channel_id].append((masked, digest))
    for name, audience, pk, *columns in channels:
        kind = KINDS[name]
        recipients = members[pk] if kind.address else [("", "")]
        sort = kind.address if audience == Audience.MESSAGE else None
        if recipients or sort:
            routes.append(Route(pk, *columns, recipients, kind.sends_attachments, sort))  # type: ignore[call-arg]
    return routes


def settings_by_sort(routes: Iterable[Route]) -> dict[AddressSort, list[Settings]]:
    found: dict[AddressSort, list[Settings]] = {}
    for route in routes:
        if route.sort_named and route.settings not in found.setdefault(route.sort_named, []):
            found[route.sort_named].append(route.settings)
    return found


def _by_subscription(routes: Iterable[Route]) -> dict[tuple[str, str], list[Route]]:
    found = defaultdict(list)
    for route in routes:
        for pattern in route.patterns:
            found[pattern, route.customer_id].append(route)
    return found


class RoutingTable:
    def __init__(self, environment_id: int, revision: object) -> None:
        self.environment_id, self.revision = environment_id, revision
        routes = self._of_customers([""])
        self._for_everyone, self.settings_by_sort = _by_subscription(routes), settings_by_sort(routes)

    def matching(self, events: Sequence[tuple[str, str]]) -> list[list[Route]]:
        """For each event type and customer id, whether or not that type is offered."""
        own = _by_subscription(self._of_customers({customer_id for _, customer_id in events} - {""}))
        matches = {}
        for event_type, customer_id in set(events):
            found = {
                route.channel_id: route
                for pattern in event_types.patterns_matching(event_type)
                for route in (*self._for_everyone.get((pattern, ""), ()), *own.get((pattern, customer_id), ()))
            }
            matches[event_type, customer_id] = [found[channel_id] for channel_id in sorted(found)]
        return [matches[event] for event in events]

    def of_endpoint(self, endpoint_id: str) -> list[Route]:
        """Also of one that is disabled."""
        return _routes_of(list(_CHANNELS.filter(endpoint=endpoint_id).order_by("pk")))

    def _of_customers(self, ids: Collection[str]) -> list[Route]:
        return _routes_of(_OF_CUSTOMERS.rows(environment=self.environment_id, customers=ids)) if ids else []


_tables: dict[int, RoutingTable] = {}


def table_for(environment_id: int, revision: object) -> RoutingTable:
    table = _tables.get(environment_id)
    if table is None or table.revision != revision:
        table = _tables[environment_id] = RoutingTable(environment_id, revision)
    return table
