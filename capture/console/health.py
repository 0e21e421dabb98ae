"""How the whole site is doing, for the admin's home page and for Prometheus."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Min, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from capture.core.pages.counts import Count
from deliveries.models import UNFINISHED, Channel, Delivery, Endpoint, Heartbeat, Priority, with_status
from deliveries.queue.claims import channels_with_pending
from failures.models import FailureEvent

QUEUE_CAP = 100_000


@dataclass(frozen=True)
class SiteHealth:
    """The figures for the given endpoints. None means every endpoint."""

    endpoints: QuerySet[Endpoint] | None = None

    @property
    def _of_endpoints(self) -> Q:
        return Q() if self.endpoints is None else Q(endpoint__in=self.endpoints)

    @property
    def _channels(self) -> QuerySet[Channel]:
        return Channel.objects.filter(self._of_endpoints, endpoint__paused=False)

    def workers(self) -> int:
        return Heartbeat.objects.alive().values("cluster").distinct().count()

    def queue(self, cap: int = QUEUE_CAP) -> dict[str, Count]:
        """Leaves out those that are scheduled for later."""
        deliveries = Delivery.objects.filter(self._of_endpoints).exclude(send_at__gt=timezone.now())
        return {status.value: Count.of(deliveries.filter(with_status(status)), cap) for status in UNFINISHED}

    def oldest_due_at(self) -> datetime | None:
        """Leaves out paused endpoints and bulk resubmits, whose deliveries are meant to wait."""
        pending = Delivery.objects.filter(next_attempt_at__isnull=False, channel=OuterRef("pk"))
        queue = pending.order_by("next_attempt_at")
        urgent = (Priority.TEST, Priority.LIVE)
        heads = {p.name: Min(Subquery(queue.filter(priority=p).values("next_attempt_at")[:1])) for p in urgent}
        waiting = self._channels.filter(pk__in=channels_with_pending())
        found: list[datetime | None] = list(waiting.aggregate(**heads).values())
        return min((moment for moment in found if moment and moment <= timezone.now()), default=None)

    def backlog(self) -> QuerySet[FailureEvent]:
        return FailureEvent.objects.unresolved().filter(self._of_endpoints)

    def failing(self) -> QuerySet[Channel]:
        failing = Channel.objects.to_repair().filter(self._of_endpoints)
        return failing.select_related("lane", "endpoint__environment__project").order_by("lane__failing_since")

    def failing_endpoint_count(self) -> int:
        return self.failing().order_by().values("endpoint").distinct().count()
