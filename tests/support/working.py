"""The worker's own parts, stepped by the test instead of by a drain."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from django.db import connections
from django.utils import timezone

from deliveries.models import Delivery
from deliveries.queue import transitions
from deliveries.queue.transitions import Report
from deliveries.transports.outcomes import Cause, Outcome, Verdict
from deliveries.worker.claiming import Claimer
from deliveries.worker.gate import rule_on_next
from deliveries.worker.recording import record
from deliveries.worker.senders import Senders, attempt


def claim(threads=128):
    return Claimer().claim(Senders(threads, lambda: None))


def send(claimed):
    record([attempt(delivery, request) for delivery, request in claimed])


def work():
    """Send until nothing is due."""
    for _ in range(1000):
        claimer = Claimer()
        claimed = claimer.claim(Senders(128, lambda: None))
        if not (claimed or claimer.unruled):
            return
        send(claimed)
        for channel_id in claimer.unruled:
            rule_on_next(channel_id)
    raise AssertionError("the queue never empties")


def recover(*dead_holders):
    """What a drain does once others have had their time to come back."""
    return transitions.recover_abandoned(dead_holders, transitions.neglected_leases(timezone.now()))


def fail_all_that_is_due():
    """Without sending, for more failures than there is time to make with a receiver."""
    gone = Outcome(Verdict.PERMANENT, "The receiver answered HTTP 410 Gone.", Cause.HTTP_4XX, 410)
    while due := list(Delivery.objects.filter(status="pending").select_related("channel")[:1000]):
        transitions.start([delivery.pk for delivery in due], holder=1)
        for delivery in due:
            delivery.leased_by = 1
        transitions.finish([Report(delivery, gone, timezone.now(), 1) for delivery in due])


def at_once(*calls):
    """Run each on a thread and a database connection of its own. The test needs real transactions."""
    ready = threading.Barrier(len(calls))

    def run(call):
        ready.wait()
        with closing(connections["default"]):
            return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))
