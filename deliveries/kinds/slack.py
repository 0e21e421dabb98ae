"""Slack's incoming webhooks, and those of servers that imitate them."""

import msgspec

from deliveries.kinds.http import post_json
from deliveries.kinds.layout import Layout, under_heading
from deliveries.kinds.parcel import Parcel
from deliveries.models import Channel
from deliveries.outcomes import Outcome
from deliveries.templating import escapes
from deliveries.transformations import Event

LAYOUT = Layout(40_000, under_heading("*"), escapes.for_slack)


def render(channel: Channel, event: Event) -> dict[str, str]:
    return {"text": LAYOUT.fill(channel, event)}


def send(parcel: Parcel) -> Outcome:
    return post_json(parcel, msgspec.json.encode(render(parcel.channel, parcel.event)))
