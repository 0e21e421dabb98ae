from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import Prefetch, QuerySet, prefetch_related_objects
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.parsers import BaseParser
from rest_framework.request import Request
from rest_framework.response import Response

from capture.core.actors import CUSTOMER, Role
from capture.core.api.views import KeyedView
from capture.core.models import Scope
from deliveries.models import Delivery
from deliveries.queue.filters import named_endpoints
from deliveries.transports.tracing import read_traceparent
from messages_app import actions, addressing, attachments, publishing
from messages_app.api import receipts
from messages_app.api.parsers import BatchParser, MessageParser
from messages_app.api.serializers import (
    BatchReceiptSerializer,
    BatchSerializer,
    MessageDetailSerializer,
    MessageSerializer,
    NewMessageSerializer,
    ReceiptSerializer,
    TestSendSerializer,
    naming_message,
)
from messages_app.fanout import TooManyDeliveries
from messages_app.filters import MessageFilter
from messages_app.models import Message
from messages_app.statuses import attach_statuses

IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    location=OpenApiParameter.HEADER,
    description="Makes the publish safe to repeat. The same key with a different message gets 409.",
)


class MessageViewSet(KeyedView, mixins.ListModelMixin, viewsets.GenericViewSet[Message]):
    """A message is one published event. Its `status` sums up the deliveries that you may read."""

    admits = {
        Scope.PUBLISH: {"create", "batch", "cancel"},
        Scope.READ: {"list", "retrieve", "payload", "attachment"},
        CUSTOMER: {"payload", "test"},
    }
    queryset = Message.objects.defer("payload").prefetch_related("tags")
    serializer_class = MessageSerializer
    filterset_class = MessageFilter
    with_body = {"create", "batch", "test"}
    not_remembered = {"create"}
    audited_as = {
        **dict.fromkeys(["create", "batch"], "publish"),
        **dict.fromkeys(["payload", "attachment"], "read_message"),
        "test": "send_test",
    }

    def get_queryset(self) -> QuerySet[Message]:
        return self.queryset.visible_to(self.actor)

    def get_parsers(self) -> list[BaseParser]:
        return [MessageParser()] if "create" in self.action_map.values() else super().get_parsers()

    def paginate_queryset(self, queryset: Any) -> Any:
        return attach_statuses(super().paginate_queryset(queryset) or [], self.actor)

    @extend_schema(responses=MessageDetailSerializer)
    def retrieve(self, request: Request, pk: str) -> Response:
        [message] = attach_statuses([self.get_object()], self.actor)
        deliveries = Delivery.objects.visible_to(self.actor).for_display()
        prefetch_related_objects([message], Prefetch("deliveries", deliveries.order_by("pk")), "deliveries__attempts")
        message.to = list(addressing.visible_to(self.actor, message).only("message", "masked"))
        message.shown_attachments = attachments.listed(message)
        return Response(MessageDetailSerializer(message, context=self.get_serializer_context()).data)

    @extend_schema(responses={(200, "application/json"): OpenApiTypes.ANY})
    @action(detail=True)
    def payload(self, request: Request, pk: str) -> HttpResponse:
        """Download the payload, exactly as published. A sensitive payload gets 409, and an erased one 410."""
        message = self.get_object()
        message.require_content()
        return HttpResponse(message.payload, content_type="application/json")

    @extend_schema(responses={(200, attachments.ANY_TYPE): OpenApiTypes.BINARY})
    @action(detail=True, url_path="attachments/<int:number>")
    def attachment(self, request: Request, pk: str, number: int) -> HttpResponse:
        """Download an attachment. Attachments are numbered from 1."""
        return attachments.download(self.get_object(), number)

    @extend_schema(request=NewMessageSerializer, responses={202: ReceiptSerializer}, parameters=[IDEMPOTENCY_KEY])
    def create(self, request: Request) -> Response:
        """Publish a message. Capture answers once the message is safely stored."""
        self.actor.require(Role.DEVELOPER, self.environment, "publish")
        data = dict(request.data)
        if (key := self.idempotency_key()) and data.setdefault("idempotency_key", key) != key:
            raise serializers.ValidationError(
                {"idempotency_key": "This differs from the Idempotency-Key header. Send only one of the two."}
            )
        [accepted] = self._publish([_validated(NewMessageSerializer, data)])
        return Response(vars(accepted), status.HTTP_202_ACCEPTED)

    @extend_schema(request=BatchSerializer, responses={202: BatchReceiptSerializer})
    @action(detail=False, methods=["post"], parser_classes=[BatchParser])
    def batch(self, request: Request) -> Response:
        """Publish many messages. All are stored, in the order given, or none."""
        self.actor.require(Role.DEVELOPER, self.environment, "publish")
        answers = self._publish(_validated(BatchSerializer, request.data)["messages"])
        return Response({"results": [vars(accepted) for accepted in answers]}, status.HTTP_202_ACCEPTED)

    @extend_schema(request=TestSendSerializer, responses={202: ReceiptSerializer})
    @action(detail=False, methods=["post"])
    def test(self, request: Request) -> Response:
        """Send a test to one endpoint, whatever it subscribes to. The payload is the event type's example."""
        data = _validated(TestSendSerializer, request.data)
        try:
            [endpoint] = named_endpoints(self.actor, [data["endpoint"]])
        except ValidationError as error:
            raise ValidationError({"endpoint": error}) from None
        accepted = actions.send_test(self.actor, endpoint, data["event_type"], data.get("to") or ())
        return Response(vars(accepted), status.HTTP_202_ACCEPTED)

    @extend_schema(request=None, responses={202: ReceiptSerializer})
    @action(detail=True, methods=["post"])
    def route(self, request: Request, pk: str) -> Response:
        """Match a `no_endpoint` message against today's endpoints. If there is still none, the answer is 409."""
        return Response(vars(actions.route(self.actor, self.get_object())), status.HTTP_202_ACCEPTED)

    @extend_schema(request=None, responses=ReceiptSerializer)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        """Cancel whatever has not been sent. A delivery in flight finishes its attempt, and is not tried again."""
        message = self.get_object()
        actions.cancel(self.actor, message)
        return Response(vars(receipts.of_cancelling(self.actor, message)))

    def _publish(self, items: list[dict[str, Any]]) -> list[publishing.Accepted]:
        assert self.actor.key
        source_ip, key_name = self.actor.ip, self.actor.key.name
        traceparent = read_traceparent(self.request.META.get("HTTP_TRACEPARENT", ""))
        messages, named = [], [item.pop("to", None) or () for item in items]
        for position, item in enumerate(items):
            tags, files = item.pop("tags", None), item.pop("attachments", None) or ()
            message = Message(**item | {"publisher": item.get("publisher") or key_name, "source_ip": source_ip})
            message.new_tags, message.traceparent = tags or (), traceparent
            message.user_id = self.actor.key.user_id
            with naming_message(position) if self.action == "batch" else nullcontext():
                attachments.attach(message, [(f["filename"], f.get("content_type", ""), f["content"]) for f in files])
            messages.append(message)
        if any(named):
            self._address(messages, named)
        return receipts.of_publishing(self.actor, self.environment, messages)

    def _address(self, messages: list[Message], named: list[Sequence[str]]) -> None:
        # Also those that make no delivery, since each is read and stored.
        if sum(map(len, named)) > (limit := settings.CAPTURE_MAX_REQUEST_DELIVERIES):
            raise TooManyDeliveries(f"One request names at most {limit} addresses (CAPTURE_MAX_REQUEST_DELIVERIES).")
        context = publishing.PublishContext.as_read(self.environment)
        addressing.address_repeats(self.environment.pk, messages, named)
        matches = context.routes_of(messages)
        for position, (message, entries, routes) in enumerate(zip(messages, named, matches, strict=True)):
            if message.to:
                continue
            at = f"messages.{position}.to" if self.action == "batch" else "to"
            addressing.address(message, entries, context.routes, routes, at)


def _validated(serializer_class: type[serializers.Serializer[Any]], data: Any) -> dict[str, Any]:
    return dict(_shared(serializer_class).run_validation(data))


@cache
def _shared(serializer_class: type[serializers.Serializer[Any]]) -> serializers.Serializer[Any]:
    """Building a serializer's fields costs more than validating with them, which leaves no state behind."""
    return serializer_class()
