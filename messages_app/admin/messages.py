from collections.abc import Iterable
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.text import Truncator
from rest_framework.exceptions import APIException

from capture.core.actors import Role, actor_of
from capture.core.admin.base import OperatorAdmin
from capture.core.admin.history import CursorChangeList, HistoryAdmin
from deliveries.admin.deliveries import NamesDestination
from deliveries.admin.visibility import VisibleAdmin
from deliveries.models import Delivery
from messages_app import actions, addressing, attachments
from messages_app.filters import SEARCH_HELP, search
from messages_app.models import EventType, Message, MessageStatus
from messages_app.payloads import PAYLOAD_PREVIEW
from messages_app.statuses import attach_statuses, having_status


class StatusFilter(admin.SimpleListFilter):
    title = parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return MessageStatus.choices

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (status := self.value()) not in MessageStatus.values:
            return queryset
        return having_status(queryset, str(status), actor_of(request))


class MessageList(CursorChangeList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        attach_statuses(self.result_list, actor_of(request))


class DeliveryInline(NamesDestination, admin.TabularInline[Delivery, Message]):
    model = Delivery
    fields = readonly_fields = ("endpoint_link", "channel_name", "recipient", "status", "attempt_count", "reason")
    show_change_link = True
    view_on_site = False

    def get_queryset(self, request: HttpRequest) -> QuerySet[Delivery]:
        return Delivery.objects.visible_to(actor_of(request)).select_related("endpoint", "channel")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True


@admin.register(Message)
class MessageAdmin(VisibleAdmin[Message], HistoryAdmin[Message]):
    list_display = ["created_at", "outcome", "event_type", "customer_id", "publisher", "environment", "id"]
    list_filter = [StatusFilter, "environment", "is_test"]
    search_fields = ["id"]
    search_help_text = SEARCH_HELP
    inlines = [DeliveryInline]
    actions = ("route", "cancel")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Message]:
        return super().get_queryset(request).defer("payload").prefetch_related("environment__project")

    def get_list_select_related(self, request: HttpRequest) -> Any:
        return ()

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return MessageList

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Message | None:
        message = super().get_object(request, object_id, from_field)
        if message:
            message.to = list(addressing.visible_to(actor_of(request), message).only("message", "masked"))
        return message and attach_statuses([message], actor_of(request))[0]

    def search(self, request: HttpRequest, queryset: QuerySet[Message], text: str) -> QuerySet[Message]:
        return search(queryset, text, actor_of(request))

    def get_fields(self, request: HttpRequest, obj: Message | None = None) -> list[Any]:
        what = ["id", "environment", "event_type", "outcome", "customer_id", "session_id", "tagged", "idempotency_key"]
        origin = ["publisher", "source_kind", "source" if request.user.is_superuser else "source_id", "source_ip"]
        origin.append("traceparent")
        times = ["created_at", "send_at", "cancelled_at", "expires_at"]
        return [*what, "supersedes_key", *origin, *times, "named", "attached", "payload_start"]

    def buttons_for(self, request: HttpRequest, obj: Message) -> Iterable[str]:
        if actions.may_cancel(actor_of(request), obj):
            return ("cancel",)
        return ("route",) if actions.may_route(actor_of(request), obj) else ()

    @admin.display(description="status")
    def outcome(self, message: Message) -> str:
        return message.status.label

    @admin.display(description="tags")
    def tagged(self, message: Message) -> str:
        return ", ".join(message.tag_texts)

    @admin.display(description="to")
    def named(self, message: Message) -> str:
        return ", ".join(map(str, message.to))

    @admin.display(description="attachments")
    def attached(self, message: Message) -> str:
        return render_to_string("messages_app/attachments.html", {"attachments": attachments.listed(message)})

    @admin.display(description="payload")
    def payload_start(self, message: Message) -> str:
        if message.why_withheld:
            return message.why_withheld
        return format_html('<pre class="payload">{}</pre>', Truncator(message.payload).chars(PAYLOAD_PREVIEW))

    @admin.action(description="Route to today's endpoints", permissions=["develop"])
    def route(self, request: HttpRequest, queryset: QuerySet[Message]) -> None:
        actor_of(request).require(Role.DEVELOPER, queryset, "route")
        for message in queryset:
            try:
                actions.route(actor_of(request), message)
            except APIException as refusal:
                self.message_user(request, f"{message}: {refusal}", messages.WARNING)
            else:
                self.message_user(request, f"{message} is on its way.")

    @admin.action(description="Cancel what has not been sent", permissions=["develop"])
    def cancel(self, request: HttpRequest, queryset: QuerySet[Message]) -> None:
        actor_of(request).require(Role.DEVELOPER, queryset, "cancel")
        count = sum(actions.cancel(actor_of(request), message) for message in queryset)
        self.message_user(
            request, f"Cancelled {count} message{pluralize(count)}." if count else "Nothing was left to cancel."
        )


@admin.register(EventType)
class EventTypeAdmin(OperatorAdmin[EventType]):
    list_display = ["name", "project", "offered"]
    list_filter = ["project", "offered"]
    search_fields = ["name"]
