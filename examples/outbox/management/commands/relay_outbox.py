import logging
import os
import time
from typing import Any

import requests
from django.core.management import BaseCommand, CommandError, CommandParser

from outbox.models import OutboxMessage

logger = logging.getLogger(__name__)


class Command(BaseCommand):
    help = "Publishes the outbox's messages to Capture, oldest first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--once", action="store_true", help="stop when the outbox is empty or Capture is down")

    def handle(self, *, once: bool, **options: Any) -> None:
        session = requests.Session()
        session.headers["Authorization"] = f"Bearer {os.environ['CAPTURE_API_KEY'].strip()}"
        while True:
            try:
                while message := OutboxMessage.objects.filter(refusal="").order_by("pk").first():
                    relay(session, message)
            except requests.RequestException as error:
                if once:
                    raise CommandError(error) from error
                logger.warning("The outbox waits for Capture: %s", error)
            if once:
                return
            time.sleep(1)


def relay(session: requests.Session, message: OutboxMessage) -> None:
    """It needs no lock. After a crash or beside a second relay, Capture knows the key and stores nothing more."""
    answer = session.post(
        f"{os.environ['CAPTURE_URL'].rstrip('/')}/api/messages",
        data=message.body,
        headers={"Content-Type": "application/json", "Idempotency-Key": str(message.idempotency_key)},
        timeout=30,
        allow_redirects=False,
    )
    row = OutboxMessage.objects.filter(pk=message.pk)
    if answer.status_code == 202:
        row.delete()
    elif is_about_the_message(answer):
        logger.error("Capture refused outbox message %s: %s", message.pk, answer.text)
        row.update(refusal=f"{answer.status_code} {answer.text}")
    else:
        raise requests.HTTPError(f"Capture answered {answer.status_code}.", response=answer)


def is_about_the_message(answer: requests.Response) -> bool:
    """A 400 that is not JSON is about the address. That, like a wrong key or a full quota, can be put right."""
    is_from_the_api = answer.headers.get("Content-Type") == "application/json"
    return answer.status_code == 413 or (is_from_the_api and answer.status_code in (400, 409))
