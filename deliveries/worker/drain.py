"""A drain: the django-q2 task that claims due deliveries, has them sent, and records what came of them."""

import logging
import math
import signal
import sys
import threading
import time

from django import db
from django.conf import settings
from django.db import connection
from django.utils import timezone

from capture.core import cpu
from capture.core.db import presence
from capture.core.db.connecting import describe_outage, forget_plans, unless_locked, yield_to_writers
from capture.core.db.limits import DRAIN, IMPATIENT, set_limits, time_limits
from capture.core.processes import StopRequest
from deliveries.models import Heartbeat
from deliveries.queue import claims, transitions
from deliveries.queue.transitions import Report
from deliveries.queue.waking import listen_for_work, poll_seconds
from deliveries.worker import pulses
from deliveries.worker.claiming import Claimer
from deliveries.worker.faults import SURROUNDINGS
from deliveries.worker.gate import Gate
from deliveries.worker.recording import record
from deliveries.worker.recovery import Recovery
from deliveries.worker.senders import Senders

logger = logging.getLogger(__name__)

BEAT_SECONDS = 1


def drain(cluster: str, slot: int) -> None:
    stop = StopRequest()
    # Each sender that waits for the interpreter wakes this often to ask for it, which at the usual 5 ms adds up.
    sys.setswitchinterval(0.05)
    cpu.take_turns()
    cpu.keep_to_one_core(slot, among=settings.CAPTURE_DRAINS)
    Drain(cluster, slot).run(stop)
    if stop:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


class Drain:
    def __init__(self, cluster: str, slot: int) -> None:
        self._heartbeat = Heartbeat(cluster=cluster, slot=slot, started_at=timezone.now())
        self._pulse = pulses.of_this_cluster[slot]
        # None while it is not connected.
        self._recovery: Recovery | None = None
        self._next_beat_at = 0.0
        self._woken = threading.Event()
        self._senders = Senders(settings.CAPTURE_SENDERS, self._woken.set)
        self._claimer = Claimer(slot, settings.CAPTURE_DRAINS)
        self._gate = Gate()
        # Outcomes are kept until they are recorded, so an outage causes no second send.
        self._reports: list[Report] = []
        self._behind_locks: list[Report] = []

    def run(self, stop: object) -> None:
        """Work until `stop` is true or a successor has started, then finish the sends in flight."""
        ended = threading.Event()
        threading.Thread(target=listen_for_work, args=[self._hear_of_work, ended, self._announce], daemon=True).start()
        self._pulse.take_over()
        try:
            while (taking_work := self._pulse.beat() and not stop) or self._senders.held:
                try:
                    self._step(taking_work)
                except SURROUNDINGS as error:
                    logger.error("%s", describe_outage(error) if isinstance(error, db.Error) else repr(error))
                    connection.close()
                    self._recovery, self._pulse.outage_at = None, time.monotonic()
                    time.sleep(1)
        finally:
            ended.set()
            self._gate.close()

    def _announce(self) -> None:
        """Called on the main and the listening connection, so that losing one does not make the drain look dead."""
        set_limits(DRAIN)
        presence.announce(self._claimer.number)

    def _hear_of_work(self) -> None:
        if self._claimer.expect_new_work():
            self._woken.set()

    def _step(self, taking_work: bool) -> None:
        if self._recovery is None:
            self._announce()
            claims.prepare_drain_connection()
            self._recovery = Recovery(self._claimer.number)
        self._woken.clear()
        started = time.monotonic()
        self._reports += self._senders.finished()
        if taking_work and len(self._reports) == 1:
            self._continue_session(*self._reports)
        self._behind_locks += self._record(self._reports)
        self._reports = []
        if started >= self._next_beat_at:
            self._beat()
            self._tidy(self._recovery)
        if taking_work:
            self._senders.submit(self._claimer.claim(self._senders))
            self._gate.visit(self._claimer.unruled)
        if self._senders.held:
            yield_to_writers(time.monotonic() - started)
        if not (taking_work and self._claimer.has_more):
            self._woken.wait(min(poll_seconds(), self._claimer.seconds_until_scan if taking_work else math.inf))
            self._senders.gather()

    def _continue_session(self, report: Report) -> None:
        if (claimed := self._claimer.record_and_claim_next(report, self._senders)) is not None:
            self._reports = []
            self._senders.release([report])
            self._senders.submit(claimed)
            self._gate.visit(self._claimer.unruled)

    def _record(self, reports: list[Report]) -> list[Report]:
        """Returns those that have to wait for a lock."""
        waiting = record(reports) if reports else []
        kept = set(map(id, waiting))
        if recorded := [report for report in reports if id(report) not in kept]:
            self._claimer.expect_room(recorded)
            self._senders.release(recorded)
        return waiting

    def _beat(self) -> None:
        transitions.renew_leases(self._senders.delivery_ids())
        with unless_locked():
            self._heartbeat.beat()
        self._next_beat_at = time.monotonic() + BEAT_SECONDS

    def _tidy(self, recovery: Recovery) -> None:
        forget_plans()
        if self._behind_locks:
            with time_limits(IMPATIENT):
                self._behind_locks = self._record(self._behind_locks)
        with unless_locked():
            recovery.take_up_abandoned()
            self._claimer.leases_since = recovery.leases_since
            if transitions.cancel_expired():
                self._next_beat_at -= BEAT_SECONDS * 0.9  # More have expired, so come back soon.
