"""Storing attempts, each with its line in the log."""

import logging
from collections.abc import Sequence

from django.db import transaction

from capture.core.db import bulk
from deliveries.models import Attempt, Delivery

logger = logging.getLogger("deliveries.attempts")


def store(attempts: Sequence[tuple[Delivery, Attempt]]) -> None:
    """Logged on commit, since a transaction that fails is tried again."""
    bulk.insert([attempt for _, attempt in attempts])
    logs_successes = logger.isEnabledFor(logging.DEBUG)
    if logged := [(delivery, attempt) for delivery, attempt in attempts if logs_successes or not attempt.succeeded]:
        transaction.on_commit(lambda: _log(logged))


def _log(attempts: Sequence[tuple[Delivery, Attempt]]) -> None:
    for delivery, attempt in attempts:
        fields = {
            "delivery": delivery.pk,
            "message": delivery.message_id,
            "endpoint": delivery.endpoint_id,
            "channel": delivery.channel_id,
            "attempt": delivery.attempt_count + 1,
            "status_code": attempt.status_code,
            "duration_ms": attempt.duration_ms,
            "reason": attempt.reason,
        }
        if attempt.succeeded:
            logger.debug("An attempt succeeded.", extra={"fields": fields})
        else:
            logger.warning("An attempt failed.", extra={"fields": fields})
