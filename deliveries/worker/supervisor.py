"""Keeps one django-q2 cluster running, and keeps its drains coming."""

import gc
import logging
import multiprocessing
import secrets
import socket
import time
import uuid
from contextlib import suppress
from datetime import timedelta

from django import db
from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone
from django.utils.module_loading import import_string
from django_q.brokers import get_broker
from django_q.cluster import Sentinel
from django_q.models import OrmQ, Schedule
from django_q.tasks import async_task

from capture.core.db.connecting import OUTAGES, describe_outage, unless_locked
from capture.core.db.limits import DRAIN, USUAL, set_limits
from capture.core.db.locks import LockSpace, lock_names
from capture.core.processes import ProcessGroup, StopRequest, stop_all
from deliveries.models import Heartbeat
from deliveries.transports.outbound import idle, sockets
from deliveries.worker import pulses
from deliveries.worker.drain import drain
from deliveries.worker.health import Health

logger = logging.getLogger(__name__)

# How long a drain works before a successor takes over.
SHIFT = timedelta(minutes=1)
# Covers a shift, the wait for the previous drain's slowest send, and then the wait for this drain's own.
LONGEST_DRAIN = timedelta(minutes=30)
# How long a successor may wait for a free django-q2 worker before the cluster counts as stuck.
HANDOVER = timedelta(seconds=30)
# The same, when the slot's drain has died.
START = timedelta(seconds=5)
SECONDS_BETWEEN_WATCHES = 2


class Cluster:
    def __init__(self) -> None:
        self.name = f"{socket.gethostname()[:60]}-{secrets.token_hex(4)}"
        self._broker = get_broker(self.name)
        self.pulses = pulses.shared(settings.CAPTURE_DRAINS)
        self._requested_at: dict[int, float] = {}
        self.processes = ProcessGroup(self._run, grace_seconds=settings.CAPTURE_MAX_TIMEOUT_SECONDS + 10)

    def _run(self) -> None:
        set_limits(USUAL)
        pulses.of_this_cluster[:] = self.pulses
        # django-q2's `Cluster` would only add a process around this one, and that hangs when the group is signalled.
        Sentinel(multiprocessing.Event(), multiprocessing.Event(), uuid.uuid4(), self._broker)

    def request_drains(self) -> None:
        """For each slot whose drain has done its shift, or has died."""
        for slot, pulse in enumerate(self.pulses):
            has_shift_left = pulse.has_drain and (_since(pulse.started_at) < SHIFT or pulse.is_handing_over)
            if not (has_shift_left or self._awaits_drain(slot)):
                asked_at = time.monotonic()
                async_task(drain, self.name, slot, broker=self._broker, timeout=LONGEST_DRAIN.seconds)
                self._requested_at[slot] = asked_at

    def _awaits_drain(self, slot: int) -> bool:
        return bool(self._requested_at.get(slot, 0) > self.pulses[slot].started_at)

    def fault(self) -> str | None:
        """Judged by the drains, since a cluster can be alive and yet run nothing."""
        if not self.processes.leader_is_alive:
            return "it died"
        # No task starts in an outage, and replacing the cluster then would lose the outcomes that its drains keep.
        outage_at = max(pulse.outage_at for pulse in self.pulses)
        for slot, pulse in enumerate(self.pulses):
            if pulse.is_silent:
                return "a drain fell silent"
            patience = HANDOVER if pulse.has_drain or not pulse.pid else START
            if self._awaits_drain(slot) and _since(max(self._requested_at[slot], outage_at)) > patience:
                return "it starts no tasks"
        return None

    def forget(self) -> None:
        with suppress(*OUTAGES):
            Heartbeat.objects.filter(cluster=self.name).delete()
            OrmQ.objects.filter(key=self.name).delete()


def _since(moment: float) -> timedelta:
    return timedelta(seconds=time.monotonic() - moment)


def supervise(stop: StopRequest, health: Health) -> None:
    idle.raise_descriptor_limit()
    sockets.tls_context()  # Loaded once here, rather than by every sender thread that starts at the same moment.
    gc.freeze()  # Objects that the collector never visits stay shared with the forked processes.
    set_limits(DRAIN)
    cluster, retiring, next_watch_at = Cluster(), list[Cluster](), 0.0
    has_tidied = False
    try:
        while not stop:
            if fault := cluster.fault():
                logger.error("Replacing the django-q2 cluster, because %s.", fault)
                cluster.processes.stop()
                retiring.append(cluster)
                cluster = Cluster()
            health.pulses, health.round_at = cluster.pulses, time.monotonic()
            try:
                cluster.request_drains()
                if not has_tidied:
                    register_schedules()
                    _forget_dead_clusters()
                    has_tidied = True
                if time.monotonic() >= next_watch_at:
                    next_watch_at = time.monotonic() + SECONDS_BETWEEN_WATCHES
                    run_watches()
            except db.Error as error:
                logger.error("%s Trying again.", describe_outage(error))
                health.outage_at = time.monotonic()
                connection.close()
            for ended in [old for old in retiring if old.processes.has_ended()]:
                ended.forget()
                retiring.remove(ended)
            time.sleep(0.5)
    finally:
        stop_all([each.processes for each in (cluster, *retiring)])
        for each in (cluster, *retiring):
            each.forget()


def run_watches() -> None:
    """Only an outage is raised. Any other fault would come back after a restart, and must not stop the sending."""
    for watch in settings.WORKER_WATCHES:
        try:
            with unless_locked():
                import_string(watch)()
        except OUTAGES:
            raise
        except Exception:
            logger.exception("%s failed, and will be tried again.", watch)


@transaction.atomic
def register_schedules() -> None:
    lock_names(LockSpace.SCHEDULES, ["all"])  # Workers often start at the same moment.
    Schedule.objects.exclude(func__in=settings.SCHEDULED_TASKS).delete()
    for task, minutes in settings.SCHEDULED_TASKS.items():
        if not Schedule.objects.filter(func=task).update(minutes=minutes):
            Schedule.objects.create(name=task, func=task, schedule_type=Schedule.MINUTES, minutes=minutes)


def _forget_dead_clusters() -> None:
    long_ago = timezone.now() - timedelta(hours=1)
    Heartbeat.objects.filter(beat_at__lt=long_ago).delete()
    OrmQ.objects.filter(lock__lt=long_ago).delete()
