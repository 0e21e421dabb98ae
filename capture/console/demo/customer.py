"""The Shop's portal, and a customer who uses it."""

from capture.console.demo import events
from capture.console.demo.company import live_shop
from capture.console.demo.receivers import Receivers
from capture.core import customers
from capture.core.actors import CAPTURE, Actor, Customer
from capture.core.models import Portal
from capture.core.portals import save_portal
from capture.core.writing import save_record
from deliveries.endpoints.configuration import save_endpoint
from deliveries.models import Endpoint
from messages_app.models import EventType

ID = "northwind"
# The channel that had an outage today, and works again.
RECOVERED = "Fulfilment"
_OFFERED = {
    "invoice.paid": "An invoice was paid in full.",
    "invoice.overdue": "An invoice is past its due date.",
    "order.created": "A buyer placed an order.",
    "order.shipped": "An order left the warehouse.",
}


def create(receivers: Receivers) -> None:
    shop = live_shop()
    save_portal(CAPTURE, Portal(project=shop.project), {"colour": "#0f766e"})
    for name, description in _OFFERED.items():
        known = shop.project.event_types.filter(name=name).first() or EventType(project=shop.project)
        fields = {"name": name, "description": description, "example_payload": events.payload_of(name)}
        save_record(CAPTURE, known, fields | {"offered": True})
    for name, topic in (("Accounting", "invoice."), (RECOVERED, "order.")):
        channel = {"kind": "webhook", "name": name, "url": f"{receivers.origin}/steady"}
        types = [each for each in _OFFERED if each.startswith(topic)]
        changes = {"name": name, "event_types": types, "channels": [channel]}
        save_endpoint(Actor(customer=Customer(shop.pk, ID)), Endpoint(environment=shop), changes)


def link() -> str:
    return customers.make_link(CAPTURE, live_shop(), ID, life=customers.LONGEST_LIFE).url()
