from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from capture.core.actors import CUSTOMER
from capture.core.api.serializers import StrictSerializer
from capture.core.api.views import KeyedView
from deliveries.models import Endpoint
from failures import backfills
from failures.api.serializers import JobSerializer
from failures.models.jobs import MAX_RATE, MIN_RATE


class SpanSerializer(StrictSerializer):
    since = serializers.DateTimeField(help_text="Only messages published at or after this time.")
    until = serializers.DateTimeField(
        required=False, allow_null=True, help_text="Only messages published before this time. By default, now."
    )


class BackfillSerializer(SpanSerializer):
    rate_per_second = serializers.FloatField(required=False, allow_null=True, min_value=MIN_RATE, max_value=MAX_RATE)


class MissedSerializer(serializers.Serializer[None]):
    count = serializers.IntegerField(help_text="How many messages. Filters, throttles and `to` may leave some unsent.")
    until = serializers.DateTimeField(help_text="Pass it to the backfill, to leave out what is published later.")


class EndpointView(KeyedView):
    audit_action = backfills.ACTION

    @property
    def endpoint(self) -> Endpoint:
        return get_object_or_404(Endpoint.objects.active().visible_to(self.actor), pk=self.kwargs["pk"])


class BackfillView(EndpointView):
    admits = {CUSTOMER: {"post"}}

    @extend_schema(request=BackfillSerializer, responses={202: JobSerializer})
    def post(self, request: Request, pk: str) -> Response:
        """Send the endpoint the stored messages that it missed. A job sends those that match now, oldest first."""
        endpoint, serializer = self.endpoint, BackfillSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        job = backfills.start(self.actor, endpoint, **serializer.validated_data)
        return Response(JobSerializer(job).data, status.HTTP_202_ACCEPTED)


class BackfillCountView(EndpointView):
    admits = {CUSTOMER: {"post"}}
    not_remembered = {"post"}

    @extend_schema(request=SpanSerializer, responses=MissedSerializer)
    def post(self, request: Request, pk: str) -> Response:
        """How many messages a backfill would send."""
        endpoint, serializer = self.endpoint, SpanSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        missed = backfills.find(self.actor, endpoint, **serializer.validated_data)
        return Response({"count": missed.count(), "until": missed.until})
