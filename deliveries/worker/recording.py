"""Recording outcomes, so that neither one delivery's fault nor one held lock costs the others theirs."""

import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from django.db import transaction

from capture.core.db.connecting import batched, is_lock_timeout
from capture.core.db.limits import IMPATIENT, time_limits
from deliveries.queue import transitions
from deliveries.queue.transitions import Report
from deliveries.queue.transitions.removal import DISABLED
from deliveries.transports.outcomes import Blame, Cause, Verdict, internal_fault
from deliveries.worker import counting, learning
from deliveries.worker.faults import is_own_fault, log_fault

logger = logging.getLogger(__name__)

# How long to try the parts of a batch that failed. It is short, since meanwhile the drain renews no lease.
SORTING_SECONDS = 1.5


def record(reports: Sequence[Report]) -> list[Report]:
    """Returns those that have to wait, untried ones first. An outage is raised, and recording them again is safe."""
    if _record_together(reports):
        return []
    by_channel = defaultdict(list)
    for report in reports:
        by_channel[report.delivery.channel_id].append(report)
    parts, waiting, ends_at = deque(by_channel.values()), [], time.monotonic() + SORTING_SECONDS
    with time_limits(IMPATIENT):
        while parts and time.monotonic() < ends_at:
            if len(part := parts.popleft()) == 1:
                waiting += [] if _record_alone(*part) else part
            elif not _record_together(part):
                parts += [part[: len(part) // 2], part[len(part) // 2 :]]
    return [*chain.from_iterable(parts), *waiting]


def _record_together(reports: Sequence[Report]) -> bool:
    try:
        _commit(reports)
    except Exception as error:
        if not (is_lock_timeout(error) or is_own_fault(error)):
            raise
        return False
    return True


def _record_alone(report: Report) -> bool:
    """One that cannot be recorded at all is left to its lease, which ends and so brings it back."""
    try:
        _commit([report])
    except Exception as error:
        if is_lock_timeout(error):
            return False
        if not is_own_fault(error):
            raise
        log_fault(report.delivery, error)
        outcome = report.outcome
        if outcome.verdict == Verdict.DELIVERED:  # It stays so, though without what the provider said of it.
            plainer = replace(outcome, provider_id="", segments=None, advice="")
        else:
            plainer = outcome if outcome.cause == Cause.INTERNAL else internal_fault(error)
        return plainer == outcome or _record_alone(replace(report, outcome=plainer))
    return True


@batched()
@transaction.atomic
def _commit(reports: Sequence[Report]) -> None:
    write(reports)


def write(reports: Sequence[Report]) -> None:
    """Inside the caller's transaction."""
    finished = transitions.finish(reports)
    for reason, count in Counter(r.outcome.reason for r in finished if r.outcome.blame == Blame.CAPTURE).items():
        logger.error("%s Deliveries put off: %d.", reason, count)
    attempts = [report for report in finished if report.outcome.is_an_attempt and report.outcome != DISABLED]
    learning.learn_from(attempts)
    counting.count(attempts)
