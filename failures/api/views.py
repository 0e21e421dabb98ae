from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from capture.core import audit
from capture.core.actors import CUSTOMER
from capture.core.api.views import IsOperator, KeyedView
from capture.core.models import Scope
from capture.core.paging import page_of
from failures import erasures, groups, jobs, orders
from failures.api import serializers
from failures.filters import FailureFilter
from failures.histogram import histogram
from failures.models import FailureEvent, Job


class FailuresView(KeyedView):
    audit_action = "search_events"
    not_remembered = {"post"}

    def read(self, serializer_class: type[serializers.FailureFilterSerializer]) -> tuple[FailureFilter, Any]:
        serializer = serializer_class(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        events = FailureEvent.objects.unresolved().visible_to(self.actor)
        failures = FailureFilter(serializer.as_query(), events, request=self.request)
        if not failures.is_valid():
            raise ValidationError(failures.errors.as_data())
        return failures, serializer.validated_data


class SearchView(FailuresView):
    admits = {Scope.READ: {"post"}}

    @extend_schema(request=serializers.SearchSerializer, responses=serializers.FoundSerializer)
    def post(self, request: Request) -> Response:
        """Unresolved failures, newest first."""
        failures, data = self.read(serializers.SearchSerializer)
        audit.record(self.actor, self.audit_action, note=failures.describe())
        page = page_of(failures.qs.select_related("delivery"), data.get("cursor"), data.get("limit"))
        groups.attach_blocked(page.rows)
        found = {"results": page.rows, "next": page.next_cursor, "as_of": failures.as_of}
        counts = {"total": failures.qs.count(), "older": failures.older().count()}
        return Response(serializers.FoundSerializer(found | counts).data)


class HistogramView(FailuresView):
    admits = {Scope.READ: {"post"}}

    @extend_schema(request=serializers.SplitSerializer, responses=serializers.HistogramSerializer)
    def post(self, request: Request) -> Response:
        """Unresolved failures over time, empty buckets included."""
        failures, data = self.read(serializers.SplitSerializer)
        return Response(serializers.HistogramSerializer({"buckets": histogram(failures, data["split"])}).data)


class ErrorGroupsView(FailuresView):
    admits = {Scope.READ: {"post"}}

    @extend_schema(request=serializers.FailureFilterSerializer, responses=serializers.ErrorGroupsSerializer)
    def post(self, request: Request) -> Response:
        """Unresolved failures by category, then by pattern."""
        failures, _ = self.read(serializers.FailureFilterSerializer)
        audit.record(self.actor, self.audit_action, note=failures.describe())
        return Response(serializers.ErrorGroupsSerializer(groups.by_error(failures.qs)).data)


class BulkView(FailuresView):
    not_remembered = set()

    @extend_schema(request=serializers.BulkSerializer, responses={202: serializers.JobSerializer})
    def post(self, request: Request) -> Response:
        """Start a job that handles every matching failure, oldest first. Give `event_ids` or a filter."""
        failures, data = self.read(serializers.BulkSerializer)
        failures.keep_to(self.environment)
        options = {name: data[name] for name in ("note", "rate_per_second", "limit") if name in data}
        job = orders.start(self.actor, failures, orders.Order(Job.Action(self.audit_action), **options))
        return Response(serializers.JobSerializer(job).data, status.HTTP_202_ACCEPTED)


class ResubmitView(BulkView):
    admits = {CUSTOMER: {"post"}}
    audit_action = Job.Action.RESUBMIT


class SkipView(BulkView):
    audit_action = Job.Action.SKIP


class ErasuresView(KeyedView):
    permission_classes = [IsOperator]
    audit_action = erasures.ACTION

    @extend_schema(request=serializers.ErasureSerializer, responses={202: serializers.JobSerializer})
    def post(self, request: Request) -> Response:
        """Erase a recipient or a customer from the key's environment. This cannot be undone."""
        serializer = serializers.ErasureSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        job = erasures.start(self.actor, self.environment, **serializer.validated_data)
        return Response(serializers.JobSerializer(job).data, status.HTTP_202_ACCEPTED)


class JobViewSet(KeyedView, mixins.RetrieveModelMixin, viewsets.GenericViewSet[Job]):
    """A job is a bulk resubmit, skip, backfill or erasure. To see one, you need to read all its endpoints."""

    admits = {Scope.READ: {"retrieve"}, CUSTOMER: {"retrieve", "cancel"}}
    audited_as = {"cancel": "cancel_job"}
    queryset = Job.objects.all()
    serializer_class = serializers.JobSerializer

    def get_queryset(self) -> QuerySet[Job]:
        return self.queryset.visible_to(self.actor)

    def get_object(self) -> Job:
        job = super().get_object()
        jobs.catch_up(job)
        return job

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        """Stop the job. A resubmit's unsent deliveries go back to Failed. A backfill's are cancelled.

        This needs a Contributor on all its endpoints."""
        job = self.get_object()
        jobs.cancel(self.actor, job)
        return Response(self.get_serializer(job).data)
