"""The only code that writes a delivery's status.

Each transition works on a batch, in one transaction, and touches only deliveries that still have the status it
starts from.
"""

from deliveries.queue.transitions.bringing_forward import end_delays, retry_now, start_afresh
from deliveries.queue.transitions.calling_off import call_off_for_erasure, cancel_for_good
from deliveries.queue.transitions.receipts import fail_after_acceptance, take_report
from deliveries.queue.transitions.refusing import Refusal, RefusedError, code_of, refusals
from deliveries.queue.transitions.repair import replay, retry, skip, take_back
from deliveries.queue.transitions.sending import (
    LEASE,
    Report,
    finish,
    neglected_leases,
    put_back,
    recover_abandoned,
    renew_leases,
    start,
)
from deliveries.queue.transitions.sessions import blocked_by
from deliveries.queue.transitions.throttled import apply_throttle, enqueue_summary, is_last_of_its_topic
from deliveries.queue.transitions.waiting import cancel, cancel_expired, enqueue

__all__ = [
    "LEASE",
    "Refusal",
    "RefusedError",
    "Report",
    "apply_throttle",
    "blocked_by",
    "call_off_for_erasure",
    "cancel",
    "cancel_expired",
    "cancel_for_good",
    "code_of",
    "end_delays",
    "enqueue",
    "enqueue_summary",
    "fail_after_acceptance",
    "finish",
    "is_last_of_its_topic",
    "neglected_leases",
    "put_back",
    "recover_abandoned",
    "refusals",
    "renew_leases",
    "replay",
    "retry",
    "retry_now",
    "skip",
    "start",
    "start_afresh",
    "take_back",
    "take_report",
]
