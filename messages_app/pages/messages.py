from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from django.contrib import messages as notices
from django.core.exceptions import ValidationError
from django.db.models import Case, QuerySet, Sum, When, prefetch_related_objects
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404
from rest_framework.exceptions import APIException

from capture.core.api.errors import error_response
from capture.core.filters import TextField
from capture.core.origins import public_link
from capture.core.pages.views import Action, SupportPage, SupportView
from deliveries.models import Delivery, Endpoint, Status
from deliveries.pages.cards import cards_for
from deliveries.pages.selection import key_of, list_holding
from deliveries.pages.views import SelectionListPage
from deliveries.queue.searching import singled_out
from messages_app import actions, addressing, attachments
from messages_app.figures import figures_for
from messages_app.filters import MessageFilter
from messages_app.models import Message, MessageStatus
from messages_app.pages.testing import known_event_types, testable
from messages_app.payloads import PAYLOAD_PREVIEW, laid_out
from messages_app.publishing import PublishContext
from messages_app.statuses import attach_statuses

TABS = ("succeeded", "pending", "retrying", "failed", "skipped", "cancelled", "no_endpoint")
DELIVERIES_SHOWN = 50
TROUBLE_FIRST = Case(
    When(status=Status.FAILED, then=0),
    When(completed_at=None, attempt_count__gt=0, then=1),
    When(status__in=[Status.SUCCEEDED, Status.CANCELLED], then=3),
    default=2,
)


class MessagesPage(SelectionListPage[Message]):
    name = "messages"
    template_name = "messages_app/messages.html"
    label = "Messages"
    filterset_class = MessageFilter
    portable = ("q", "status", "event_type", "customer_id", "range", "until")
    columns = {
        "id": "pk",
        "project": "environment.project.slug",
        "event_type": "event_type",
        "status": "status",
        "customer_id": "customer_id",
        "session_id": "session_id",
        "idempotency_key": "idempotency_key",
        "publisher": "publisher",
        "source_kind": "source_kind",
        "test": "is_test",
        "created_at": "created_at",
        "tags": "tag_texts",
    }

    @property
    def controls(self) -> Sequence[str]:  # type: ignore[override]
        return ("q", "event_type", "customer_id", "range", "until", *(["project"] if self.selection.is_all else []))

    def readable(self) -> QuerySet[Message]:
        return Message.objects.visible_to(self.actor).defer("payload")

    def complete(self, rows: Sequence[Message]) -> None:
        prefetch_related_objects(rows, "tags")
        environments = {environment.pk: environment for environment in self.selection.environments}
        for message in attach_statuses(rows, self.actor):
            message.environment = environments[message.environment_id]

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(
            tabs=TABS,
            statuses=MessageStatus.values,
            figures=figures_for(self.actor, self.selection.ids),
            event_types=[] if self.is_refresh else known_event_types(self.actor, self.selection),
            may_test=testable(self.actor, self.selection).exists(),
            api_address=public_link("/api/messages", self.request),
            **kwargs,
        )


class MessagePage(SupportPage):
    label = "Message"
    template_name = "messages_app/message.html"

    @cached_property
    def message(self) -> Message:
        readable = Message.objects.visible_to(self.actor).select_related("environment__project", "source")
        return attach_statuses([get_object_or_404(readable, pk=self.kwargs["pk"])], self.actor)[0]

    def usual_way_back(self) -> str:
        return list_holding(self.request, "messages", self.message.environment_id)

    def searched_for(self, deliveries: QuerySet[Delivery]) -> list[str]:
        """Those whose id or address was searched for on the way here. Masks are too alike to tell them by."""
        try:
            text = TextField().clean(self.back and QueryDict(urlsplit(self.back.url).query).get("q"))
        except ValidationError:
            return []
        theirs = singled_out(text)
        return list(deliveries.filter(theirs).values_list("pk", flat=True)[:DELIVERIES_SHOWN]) if theirs else []

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        message = self.message
        deliveries = Delivery.objects.visible_to(self.actor).filter(message=message)
        wanted = self.searched_for(deliveries)
        # With no ids, this would become ORDER BY 1, which PostgreSQL reads as the first column.
        wanted_first = [Case(When(pk__in=wanted, then=0), default=1)] if wanted else []
        ordered = deliveries.order_by(*wanted_first, TROUBLE_FIRST, "pk")
        shown = list(ordered.for_display()[: DELIVERIES_SHOWN + 1])
        cards = cards_for(self.actor, shown[:DELIVERIES_SHOWN])
        is_cut = len(message.payload) > PAYLOAD_PREVIEW
        payload = message.payload if is_cut or message.why_withheld else laid_out(message.payload)
        addressees = addressing.visible_to(self.actor, message)
        return super().get_context_data(
            section="messages",
            to=list(addressees.values_list("masked", flat=True)),
            unused=list(addressing.unused(addressees).values_list("masked", flat=True)),
            lacks_to=not message.is_routed and not addressees.exists() and _is_wanted_with_to(message),
            attachments=attachments.listed(message),
            message=message,
            message_selection=key_of(message.environment),
            cards=sorted(cards, key=lambda card: (card.delivery.pk not in wanted, card.place)),
            searched_for=wanted,
            has_more=len(shown) > DELIVERIES_SHOWN,
            endpoints=Endpoint.objects.filter(pk__in=deliveries.values("endpoint")).order_by("name")[:DELIVERIES_SHOWN],
            attempt_count=deliveries.aggregate(count=Sum("attempt_count", default=0))["count"],
            payload=payload[:PAYLOAD_PREVIEW],
            payload_is_cut=len(payload) > PAYLOAD_PREVIEW,
            payload_bytes=len(message.payload.encode()),
            has_expired=message.has_expired,
            may_cancel=actions.may_cancel(self.actor, message),
            may_route=actions.may_route(self.actor, message),
        )


class PayloadView(SupportView):
    def get(self, request: HttpRequest, pk: str) -> HttpResponse:
        message = get_object_or_404(Message.objects.visible_to(self.actor), pk=pk)
        try:
            message.require_content()
        except APIException as refusal:
            return error_response(request, refusal)
        return HttpResponse(message.payload, content_type="application/json")


class AttachmentView(SupportView):
    def get(self, request: HttpRequest, pk: str, number: int) -> HttpResponse:
        message = get_object_or_404(Message.objects.visible_to(self.actor).defer("payload"), pk=pk)
        try:
            return attachments.download(message, number)
        except APIException as refusal:
            return error_response(request, refusal)


class MessageAction(Action):
    @cached_property
    def message(self) -> Message:
        return get_object_or_404(Message.objects.visible_to(self.actor).defer("payload"), pk=self.kwargs["pk"])

    def home(self) -> str:
        return self.message.get_absolute_url()


class CancelAction(MessageAction):
    def post(self, request: HttpRequest, pk: str) -> HttpResponse:
        if not actions.cancel(self.actor, self.message):
            notices.info(request, "Nothing was left to cancel.")
        elif self.message.deliveries.filter(status=Status.IN_FLIGHT).exists():
            notices.warning(request, "Cancelled. A send that is under way may still arrive, but is not tried again.")
        else:
            notices.success(request, "Cancelled. Nothing more of this message will be sent.")
        return self.finish()


class RouteAction(MessageAction):
    def post(self, request: HttpRequest, pk: str) -> HttpResponse:
        try:
            actions.route(self.actor, self.message)
        except APIException as refusal:
            notices.error(request, f"Nothing was done. {refusal}")
        else:
            notices.success(request, "The message now matches, and was queued.")
        return self.finish()


def _is_wanted_with_to(message: Message) -> bool:
    """Whether the only channels that subscribe to it deliver to those whom a message names."""
    [routes] = PublishContext.of(message.environment_id).routes_of([message])
    return bool(routes) and all(route.sort_named for route in routes)
