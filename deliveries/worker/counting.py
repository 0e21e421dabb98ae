"""Counting attempts for `/api/metrics`."""

import random
from collections import Counter
from collections.abc import Sequence

from capture.core.db.connecting import send_prepared
from deliveries.queue.transitions import Report
from deliveries.transports.outcomes import Verdict

# Enough that drains seldom wait for each other, and that no row gathers many old versions during a backup.
_PARTS = 64
# The ORM's upsert can replace a value, but not add to it.
_ADD = """
    INSERT INTO deliveries_attemptcount AS old (made_by_customer, part, succeeded, failed) VALUES (%s, %s, %s, %s)
    ON CONFLICT (made_by_customer, part)
    DO UPDATE SET succeeded = old.succeeded + excluded.succeeded, failed = old.failed + excluded.failed
"""


def count(attempts: Sequence[Report]) -> None:
    """Inside the transaction that records them."""
    seen = Counter((r.delivery.endpoint.made_by_customer, r.outcome.verdict == Verdict.DELIVERED) for r in attempts)
    part = random.randrange(_PARTS)  # noqa: S311
    for by_customer in sorted({by_customer for by_customer, _ in seen}):
        send_prepared(_ADD, [by_customer, part, seen[by_customer, True], seen[by_customer, False]])
