"""A project that offers webhooks, and one of its customers."""

from ipaddress import ip_network

from capture.core import customers
from capture.core.actors import CAPTURE, Actor, Customer
from deliveries.endpoints.configuration import save_endpoint
from deliveries.models import Endpoint
from messages_app.models import EventType


def open_shop(environment, settings):
    settings.CAPTURE_CUSTOMER_NETWORKS = [ip_network("127.0.0.1/32")]
    for name in ("invoice.paid", "order.shipped"):
        fields = {"description": f"Sent on {name}.", "example_payload": '{"id": 1}', "offered": True}
        EventType.objects.create(project=environment.project, name=name, **fields)


def link_for(environment, customer_id="acme", **options):
    return f"/portal/enter/{customers.make_link(CAPTURE, environment, customer_id, **options).secret}"


def own_endpoint(environment, url, customer_id="acme", name="Production"):
    changes = {"name": name, "retry_delays": [], "channels": [{"kind": "webhook", "url": url}]}
    customer = Actor(customer=Customer(environment.pk, customer_id))
    return save_endpoint(customer, Endpoint(environment=environment), changes)
