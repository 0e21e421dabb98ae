from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

import msgspec
from django.contrib import messages as notices
from django.db.models import Case, Min, Q, QuerySet, Sum, When
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from rest_framework.exceptions import APIException

from capture.addresses import public_link
from capture.pages.views import SupportPage, SupportView
from deliveries.access import Role, Roles
from deliveries.models import Delivery, Endpoint, Status
from deliveries.pages.deliveries import cards_for
from deliveries.pages.scope import key_of
from deliveries.pages.searches import fit_for_links, is_an_address
from deliveries.pages.views import ScopedListPage, endpoint_choices
from messages_app import actions
from messages_app.figures import figures_for
from messages_app.filters import MessageFilter, search
from messages_app.models import EventType, Message, MessageStatus
from messages_app.payloads import PAYLOAD_PREVIEW
from messages_app.statuses import attach_statuses

TABS = (MessageStatus.SUCCEEDED, MessageStatus.RETRYING, MessageStatus.FAILED, MessageStatus.NO_ENDPOINT)
DELIVERIES_SHOWN = 50
# A message this young that has no result yet makes its page refresh itself.
FRESH = timedelta(minutes=1)
UNDECIDED = (MessageStatus.PENDING, MessageStatus.RETRYING)
TROUBLE_FIRST = Case(
    When(status=Status.FAILED, then=0),
    When(completed_at=None, attempt_count__gt=0, then=1),
    When(status__in=[Status.SUCCEEDED, Status.CANCELLED], then=3),
    default=2,
)


def _awaits_result(message: Message) -> bool:
    return message.status in UNDECIDED if message.is_test else message.status == MessageStatus.PENDING


class MessagesPage(ScopedListPage[Message]):
    name = "messages"
    template_name = "messages_app/messages.html"
    filterset_class = MessageFilter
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
    }

    def get_queryset(self) -> QuerySet[Message]:
        return Message.objects.visible_to(self.user).filter(environment__in=self.scope.ids).defer("payload")

    def post(self, request: HttpRequest) -> HttpResponse:
        """The form posts, so that an address in its search box gets into no URL, unless messages are known by it."""
        text = request.POST.get("q", "").replace("\0", "").strip()
        if not is_an_address(text) or search(Message.objects.visible_to(self.user), text).exists():
            return self.redirect_to(request.POST)
        notices.info(request, "No message has that as its customer id or key, so these are the deliveries to it.")
        recipient = fit_for_links(request, QueryDict(urlencode({"q": text})))
        return redirect(reverse("deliveries", query={"scope": request.POST.get("scope", ""), **recipient.dict()}))

    def complete(self, rows: Sequence[Message]) -> None:
        environments = {environment.pk: environment for environment in self.scope.environments}
        for message in attach_statuses(rows, self.user):
            message.environment = environments[message.environment_id]

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        since, rows = timezone.now() - FRESH, kwargs["page"].rows
        testable = self.endpoints().filter(Roles.of(self.user).condition(Role.CONTRIBUTOR, endpoint="pk"))
        return super().get_context_data(
            tabs=TABS,
            statuses=MessageStatus.values,
            figures=figures_for(self.user, self.scope.ids),
            event_types=self._known_event_types(testable),
            testable=endpoint_choices(testable.filter(deleted_at=None)),
            api_address=public_link("/api/messages", self.request),
            is_live=any(_awaits_result(row) and row.created_at > since for row in rows),
            elsewhere=None if rows else self._found_elsewhere(),
            **kwargs,
        )

    def _found_elsewhere(self) -> Message | None:
        others = Message.objects.visible_to(self.user).exclude(environment__in=self.scope.ids).defer("payload")
        return others.filter(pk=self.request.GET.get("q", "").strip().lower()).first()

    def _known_event_types(self, testable: QuerySet[Endpoint]) -> list[str]:
        roles = Roles.of(self.user)
        projects = [each.project_id for each in self.scope.environments if roles.in_environment(each.pk) >= Role.READER]
        examples = EventType.objects.filter(
            Q(project__in=projects) | Q(project__in=testable.values("environment__project"))
        )
        known = {*examples.values_list("name", flat=True)}
        known.update(self.get_queryset().order_by("-pk").values_list("event_type", flat=True)[:500])
        for patterns in self.endpoints().filter(deleted_at=None).values_list("event_types", flat=True)[:200]:
            known.update(pattern for pattern in patterns if "*" not in pattern)
        return sorted(known)[:500]


class MessagePage(SupportPage):
    template_name = "messages_app/message.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        readable = Message.objects.visible_to(self.user).select_related("environment__project", "source")
        [message] = attach_statuses([get_object_or_404(readable, pk=kwargs["pk"])], self.user)
        deliveries = Delivery.objects.visible_to(self.user).filter(message=message)
        trouble_first = deliveries.order_by(TROUBLE_FIRST, "pk")
        shown = list(trouble_first.for_display().prefetch_related("attempts")[: DELIVERIES_SHOWN + 1])
        is_cut = len(message.payload) > PAYLOAD_PREVIEW
        # Laid out without being parsed, so numbers and the order of keys stay as they were published.
        payload = message.payload if is_cut else msgspec.json.format(message.payload)
        return super().get_context_data(
            section="messages",
            message=message,
            message_scope=key_of(message.environment),
            cards=cards_for(self.user, shown[:DELIVERIES_SHOWN]),
            has_more=len(shown) > DELIVERIES_SHOWN,
            endpoints=Endpoint.objects.filter(pk__in=deliveries.values("endpoint")).order_by("name")[:DELIVERIES_SHOWN],
            totals=deliveries.aggregate(
                attempts=Sum("attempt_count", default=0), next_at=Min("next_attempt_at", filter=Q(attempt_count__gt=0))
            ),
            payload=payload[:PAYLOAD_PREVIEW],
            payload_is_cut=len(payload) > PAYLOAD_PREVIEW,
            payload_bytes=len(message.payload.encode()),
            has_expired=message.has_expired,
            may_route=Roles.of(self.user).in_environment(message.environment_id) >= Role.DEVELOPER,
            is_live=message.status in UNDECIDED,
        )


class PayloadView(SupportView):
    def get(self, request: HttpRequest, pk: str) -> HttpResponse:
        message = get_object_or_404(Message.objects.visible_to(self.user), pk=pk)
        return HttpResponse(message.payload, content_type="application/json")


class RouteAction(SupportView):
    def post(self, request: HttpRequest, pk: str) -> HttpResponse:
        message = get_object_or_404(Message.objects.visible_to(self.user).defer("payload"), pk=pk)
        try:
            actions.route(request, message)
        except APIException as refusal:
            notices.error(request, f"Nothing was done. {refusal}")
        else:
            notices.success(request, "The message now matches, and is on its way.")
        return self.go_back(message.get_absolute_url())
