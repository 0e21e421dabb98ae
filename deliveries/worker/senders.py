"""The threads that make attempts. They never touch the database."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

from django.utils import timezone

from capture.core.fairness import in_turns
from deliveries.models import Delivery, Screening
from deliveries.queue.transitions import Refusal, Report
from deliveries.queue.transitions.removal import DISABLED, MEMBER_LEFT, NO_CONNECTION, removal_of
from deliveries.queue.transitions.waiting import DROPPED, EXPIRED
from deliveries.transports.kind import SendRequest
from deliveries.transports.outbound import shortages
from deliveries.transports.outcomes import Blame, Cause, Outcome, SendError, Verdict, internal_fault, shortage
from deliveries.transports.transformations import on_behalf_of, passes
from deliveries.worker.faults import log_fault
from deliveries.worker.loading import Claimed
from deliveries.worker.memory import Memory
from deliveries.worker.threads import Threads

# The most sends beyond the shared ones, for channels that have nothing in flight.
RESERVE = 256
# The most claimed deliveries that may wait for a thread, so that a new delivery never waits long behind them.
MOST_UNSTARTED = 160
SHORTEST_GATHER, LONGEST_GATHER = 0.012, 0.1
NOT_ASKED_AGAIN = "That was the answer to an earlier login; asking again for each delivery could lock the account."


class Senders:
    """Up to `size` sends that channels share, and a reserve for channels that have nothing in flight.

    However many of the shared sends hang, a healthy channel therefore still gets one.
    """

    def __init__(self, size: int, on_progress: Callable[[], None]) -> None:
        self._size, self._on_progress = size, on_progress
        self._threads = Threads(self._send, self._refuse, on_progress)
        self._finished: deque[Report] = deque()
        # What is left of the last claim, by identity.
        self._latest: set[int] = set()
        self._latest_finished = threading.Event()
        # From the claim until the outcome is recorded.
        self.held: list[Delivery] = []

    @property
    def shared_free(self) -> int:
        return self._free_of(self._size)

    @property
    def all_free(self) -> int:
        return self._free_of(self._size + min(self._size, RESERVE))

    def _free_of(self, places: int) -> int:
        return max(min(places - len(self.held), MOST_UNSTARTED - len(self._threads.waiting)), 0)

    def memory(self) -> Memory:
        return Memory(self.held)

    def by_channel(self) -> Counter[str]:
        return Counter(delivery.channel_id for delivery in self.held)

    def delivery_ids(self) -> list[str]:
        return [delivery.pk for delivery in self.held]

    def submit(self, claimed: Claimed) -> None:
        if claimed:
            self.held += [delivery for delivery, _ in claimed]
            self._latest = {id(delivery) for delivery, _ in claimed}
            self._latest_finished.clear()
            # A channel's second send may find its first one's connection free by then.
            self._threads.add(in_turns(claimed, lambda claim: claim[0].channel_id))

    def _send(self, claim: tuple[Delivery, SendRequest]) -> None:
        self._finish(attempt(*claim))

    def _refuse(self, claim: tuple[Delivery, SendRequest]) -> None:
        self._finish(Report(claim[0], shortage("threads").outcome, timezone.now(), 0))

    def _finish(self, report: Report) -> None:
        self._finished.append(report)
        self._latest.discard(id(report.delivery))
        if not self._latest:
            self._latest_finished.set()
        self._on_progress()

    def gather(self) -> None:
        """Finished sends wait a little for the others, so that they are recorded together."""
        if self._finished:
            quickest = min(report.duration_ms for report in self._finished.copy()) / 1000
            self._latest_finished.wait(min(max(quickest / 30, SHORTEST_GATHER), LONGEST_GATHER))

    def finished(self) -> list[Report]:
        return [self._finished.popleft() for _ in range(len(self._finished))]

    def release(self, reports: Iterable[Report]) -> None:
        # By identity, because a delivery whose lease was lost and claimed again is held twice.
        recorded = {id(report.delivery) for report in reports}
        self.held = [delivery for delivery in self.held if id(delivery) not in recorded]


def attempt(delivery: Delivery, request: SendRequest) -> Report:
    started_at, started = timezone.now(), time.monotonic()
    try:
        with on_behalf_of(delivery.channel_id, _seconds_to_wait(delivery, request, started_at)):
            outcome = _without_sending(delivery, request) or delivery.channel.transport.send(_personal(request))
    except SendError as error:
        outcome = error.outcome
    except MemoryError:
        outcome = shortage("memory").outcome
    except Exception as error:
        if lack := shortages.behind(error):
            outcome = lack.outcome
        else:
            log_fault(delivery, error)
            outcome = internal_fault(error)
    return Report(delivery, outcome, started_at, round((time.monotonic() - started) * 1000))


def _personal(request: SendRequest) -> SendRequest:
    """The loader's event is shared by all of a message's deliveries."""
    if not request.address:
        return request
    return replace(request, event=request.event.addressed_to(request.address, request.recipient_name))


def _seconds_to_wait(delivery: Delivery, request: SendRequest, now: datetime) -> float:
    timeout = request.channel.timeout_seconds
    return min(timeout, (delivery.expires_at - now).total_seconds()) if delivery.expires_at else timeout


def _without_sending(delivery: Delivery, request: SendRequest) -> Outcome | None:
    if reason := _reason_to_cancel(delivery, request):
        return Outcome(Verdict.CANCELLED, reason)
    if delivery.channel.connection.deleted_at:
        return NO_CONNECTION
    if delivery.endpoint.disabled and not delivery.is_test:
        return DISABLED
    if delivery.standing_refusal:
        reason = f"{delivery.standing_refusal} {NOT_ASKED_AGAIN}"
        return Outcome(Verdict.TRY_AGAIN, reason, Cause.LOGIN_REFUSED, blame=Blame.CHANNEL)
    return None


def _reason_to_cancel(delivery: Delivery, request: SendRequest) -> str | None:
    if removal := removal_of(delivery.channel):
        return removal
    if delivery.recipient_digest and not request.address:
        return Refusal.PERSON_ERASED.label if delivery.is_addressed else MEMBER_LEFT
    # Only a worker that has lost its lease can find that.
    if not request.event.payload or (delivery.attachment_bytes and not request.attachments):
        return Refusal.PAYLOAD_ERASED.label
    if delivery.suppression:
        return delivery.suppression
    if delivery.has_expired(timezone.now()):
        return EXPIRED
    if delivery.screening == Screening.UNDECIDED and not passes(delivery.channel.filter, request.event):
        return DROPPED
    return None
