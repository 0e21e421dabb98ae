"""Recording outcomes, so that neither one delivery's fault nor one held lock costs the others theirs."""

from collections.abc import Sequence
from dataclasses import replace

from django.db import transaction

from capture.core.db.connecting import batched, is_lock_timeout
from capture.core.db.limits import IMPATIENT, time_limits
from deliveries.queue import transitions
from deliveries.queue.transitions import Report
from deliveries.transports.outcomes import Cause, Verdict, internal_fault
from deliveries.worker import learning
from deliveries.worker.faults import is_own_fault, log_fault


def record(reports: Sequence[Report]) -> list[Report]:
    """Returns those that have to wait for a lock. An outage is raised, and recording them again is then safe."""
    try:
        _commit(reports)
    except Exception as error:
        if not (is_lock_timeout(error) or is_own_fault(error)):
            raise
        with time_limits(IMPATIENT):
            return [report for report in reports if not _record_alone(report)]
    return []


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
    learning.learn_from(transitions.finish(reports))
