"""What happens while the demo runs."""

import json
import time
from datetime import timedelta

from django.utils import timezone

from capture.console.demo.company import live_shop
from capture.console.demo.events import Publishers, dice, payload_of
from capture.console.demo.receivers import Receivers
from messages_app import addressing
from messages_app.models import Message
from messages_app.publishing import PublishContext, publish


def start_stuck_session() -> None:
    """The Warehouse is down, so the first of these fails and holds up the others."""
    shop = live_shop()
    steps = ["order.created", "order.shipped", "order.shipped", "report.ready"]
    fields = {"publisher": "storefront", "session_id": "order-48213", "customer_id": "northwind"}
    publish(shop.pk, [Message(event_type=step, payload=payload_of(step), **fields) for step in steps])


def send_login_code() -> None:
    """Its page shows that it was sent, and then that it was erased, but never the code."""
    shop = live_shop()
    payload = json.dumps({"text": f"Your code is {dice.randrange(10**6):06}. It works for ten minutes."})
    message = Message(event_type="login.code", payload=payload, publisher="storefront", sensitive=True)
    message.expires_at = timezone.now() + timedelta(minutes=10)
    addressing.address(message, ["Grace <grace@example.com>"], PublishContext.of(shop.pk).routes, [], "to")
    publish(shop.pk, [message])


def trickle(receivers: Receivers) -> None:
    receivers.start()
    publishers = Publishers()
    while True:
        time.sleep(dice.uniform(3, 10))
        message = publishers.next_message()
        publish(message.environment_id, [message])
