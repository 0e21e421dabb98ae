"""A receipt with its PDF, to a buyer whom the message names."""

import json

from capture.console.demo.company import live_shop
from messages_app import addressing, attachments
from messages_app.models import Message
from messages_app.publishing import PublishContext, publish


def send_receipt() -> None:
    shop = live_shop()
    payload = {"title": "Your receipt for order 48102", "text": "Thank you for your order. Your receipt is attached."}
    message = Message(event_type="receipt.issued", payload=json.dumps(payload), publisher="storefront")
    message.new_tags = ["48102"]
    addressing.address(message, ["A Buyer <buyer@example.com>"], PublishContext.of(shop.pk).routes, [], "to")
    attachments.attach(message, [("Receipt 48102.pdf", "application/pdf", _pdf("Order 48102: 2 mugs, EUR 24.00"))])
    publish(shop.pk, [message])


def _pdf(line: str) -> bytes:
    text = f"BT /F 18 Tf 60 760 Td ({line}) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        f"<</Length {len(text)}>>stream\n{text}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body, index = "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    return f"{body}{index}trailer<</Size 6/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()
