"""`GET /api/metrics`. Every figure comes from the database, so any web process gives the same answer."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Count, Sum
from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.request import Request

from capture.console.health import SiteHealth
from capture.core.api.views import IsOperator, KeyedView
from capture.core.models import Scope
from deliveries.models import AttemptCount, Endpoint, FailureKind
from failures import durations
from failures.tally_sources import ATTEMPT, DELIVERY

QUEUE_CAP = 1_000_000
# Endpoints that customers made have series of their own, so that their faults need not wake anybody.
_MAKERS: dict[bool, dict[str, str]] = {False: {}, True: {"made_by": "customer"}}


class SiteCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        health = SiteHealth()
        yield GaugeMetricFamily("capture_workers", "Workers with a live drain.", health.workers())
        queue = GaugeMetricFamily("capture_queue", f"Unfinished deliveries, up to {QUEUE_CAP}.", labels=["status"])
        for status, count in health.queue(QUEUE_CAP).items():
            queue.add_metric([status], min(count.value, QUEUE_CAP))
        yield queue
        yield from _by_maker()
        failing = health.failing_endpoint_count()
        yield GaugeMetricFamily("capture_failing_endpoints", "Staff's unpaused endpoints that fail.", failing)
        yield _histogram("capture_attempt_duration_seconds", "How long attempts took.", ATTEMPT)
        yield _histogram("capture_time_to_delivery_seconds", "From when a delivery was due until it arrived.", DELIVERY)


def _by_maker() -> list[Metric]:
    due = GaugeMetricFamily("capture_oldest_due_seconds", "How long the oldest due delivery has waited.")
    attempts = CounterMetricFamily("capture_attempts", "Attempts ever made.")
    backlog = GaugeMetricFamily("capture_failure_backlog", "Unresolved failures.")
    for by_customer, maker in _MAKERS.items():
        endpoints = Endpoint.objects.filter(made_by_customer=by_customer)
        if by_customer and not endpoints.exists():
            continue
        health = SiteHealth(endpoints)
        due_at = health.oldest_due_at()
        due.add_sample(due.name, maker, (timezone.now() - due_at).total_seconds() if due_at else 0)
        totals = {result: Sum(result, default=0) for result in ("succeeded", "failed")}
        for result, total in AttemptCount.objects.filter(made_by_customer=by_customer).aggregate(**totals).items():
            attempts.add_sample(f"{attempts.name}_total", {"result": result, **maker}, total)
        unresolved = dict(health.backlog().values_list("status").annotate(count=Count("*")))
        for status in FailureKind.values:
            backlog.add_sample(backlog.name, {"status": status, **maker}, unresolved.get(status, 0))
    return [due, attempts, backlog]


def _histogram(name: str, meaning: str, series: str) -> Metric:
    family = HistogramMetricFamily(name, meaning, labels=["project", "kind", "made_by"])
    for each in durations.histograms(series):
        buckets = [(floatToGoString(bound), count) for bound, count in each.buckets]
        family.add_metric([each.project, each.kind, *_MAKERS[each.made_by_customer].values()], buckets, each.seconds)
    return family


class AnyAccept(DefaultContentNegotiation):
    """Scrapers ask for formats of their own, and all of them read the plain one."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type


class PrometheusView(KeyedView):
    admits = {Scope.METRICS: {"get"}}
    audit_action = "read_metrics"
    permission_classes = [IsOperator]
    content_negotiation_class = AnyAccept

    @extend_schema(responses={(200, "text/plain"): OpenApiTypes.STR})
    def get(self, request: Request) -> HttpResponse:
        """The whole site's queue, workers, attempts and backlog in Prometheus's text format, for operators."""
        return HttpResponse(generate_latest(SiteCollector()), content_type="text/plain; version=0.0.4; charset=utf-8")
