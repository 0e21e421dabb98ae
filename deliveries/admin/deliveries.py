from collections import Counter
from collections.abc import Iterable
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import format_html

from capture.core.actors import Role, actor_of
from capture.core.admin.base import OperatorAdmin, entered_in
from capture.core.admin.history import HistoryAdmin
from deliveries.admin.visibility import EndpointFilter, VisibleAdmin
from deliveries.endpoints import actions
from deliveries.models import REPLAYABLE, Attempt, Delivery, Screening, Status, with_status
from deliveries.queue import transitions
from deliveries.queue.searching import search
from deliveries.queue.transitions import RefusedError
from deliveries.queue.waits import attach_waits
from deliveries.transports.kind import Kind
from deliveries.transports.kinds import KINDS

QUEUED = "queued"


def act_on_each(request: HttpRequest, act: actions.Action, deliveries: QuerySet[Delivery], done: str) -> None:
    actor_of(request).require(Role.CONTRIBUTOR, deliveries, act.__name__)
    results = Counter[str]()
    for delivery in deliveries:
        try:
            act(actor_of(request), delivery)
            results[done] += 1
        except RefusedError as error:
            results[f"refused. {error}"] += 1
    for result, count in results.items():
        messages.add_message(request, messages.SUCCESS if result == done else messages.WARNING, f"{count} {result}")


def send_again(
    model_admin: OperatorAdmin[Any],
    request: HttpRequest,
    act: actions.Action,
    deliveries: QuerySet[Delivery],
    done: str,
) -> HttpResponse | None:
    """Asks first when that costs money."""
    if "_confirmed" in request.POST or not (billed := _billed_if_sent(deliveries, replaying=act is actions.replay)):
        act_on_each(request, act, deliveries, done)
        return None
    actor_of(request).require(Role.CONTRIBUTOR, deliveries, act.__name__)
    return model_admin.page(
        request,
        "admin/deliveries/send_again.html",
        title="Send again?",
        billed=billed,
        entered=entered_in(request),
    )


def _billed_if_sent(deliveries: QuerySet[Delivery], *, replaying: bool) -> list[tuple[Kind, int]]:
    costly = deliveries.filter(channel__kind__in=[name for name, kind in KINDS.items() if kind.billed_by])
    refused = transitions.refusals(list(costly), replaying=replaying)
    counts = Counter(costly.exclude(pk__in=refused).values_list("channel__kind", flat=True))
    return [(KINDS[name], count) for name, count in counts.items()]


class NamesDestination:
    """Django would link to admin pages that a Reader may not open, or that went with a deletion."""

    @admin.display(description="endpoint")
    def endpoint_link(self, row: Any) -> str:
        return format_html('<a href="{}">{}</a>', row.endpoint.get_absolute_url(), row.endpoint)

    @admin.display(description="channel")
    def channel_name(self, delivery: Delivery) -> str:
        return str(delivery.channel)


class StatusFilter(admin.SimpleListFilter):
    title = parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [*Status.choices, (QUEUED, "Pending, and not scheduled for later")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.value() == QUEUED:
            return queryset.filter(with_status(Status.PENDING)).exclude(send_at__gt=timezone.now())
        return queryset.filter(with_status(status)) if (status := self.value()) else queryset


class AttemptInline(admin.TabularInline[Attempt, Delivery]):
    model = Attempt
    fields = ["at", "status_code", "reason", "duration_ms"]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True  # Whoever got this far may read the delivery.


@admin.register(Delivery)
class DeliveryAdmin(NamesDestination, VisibleAdmin[Delivery], HistoryAdmin[Delivery]):
    list_display = ["created_at", "status", "endpoint", "channel", "recipient", "event_type", "attempt_count", "id"]
    list_filter = [StatusFilter, "environment", ("endpoint", EndpointFilter)]
    search_fields = ["id"]
    search_help_text = "A delivery's or a message's id, a tag, a whole or masked address, or an endpoint's name."
    inlines = [AttemptInline]
    actions = ("retry", "skip", "replay")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Delivery]:
        return Delivery.objects.visible_to(actor_of(request)).for_display()

    def search(self, request: HttpRequest, queryset: QuerySet[Delivery], text: str) -> QuerySet[Delivery]:
        return search(queryset, text, actor_of(request))

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        in_project = actor_of(request).role_on(obj.environment) >= Role.READER
        message = "message" if in_project or obj.screening == Screening.PASSED else "message_id"
        what = ["id", message, "event_type", "endpoint_link", "channel_name", "recipient", "session_id"]
        return [*what, "status", "reason", "waiting_for", "provider_id", "created_at", "completed_at"]

    def buttons_for(self, request: HttpRequest, obj: Delivery) -> Iterable[str]:
        if actor_of(request).role_on(obj.endpoint) < Role.CONTRIBUTOR:
            return ()
        if obj.status == Status.FAILED:
            return ("retry", "skip")
        return ("replay",) if obj.status in REPLAYABLE else ()

    @admin.display
    def waiting_for(self, delivery: Delivery) -> str | None:
        attach_waits([delivery])
        return render_to_string("deliveries/wait.html", {"wait": delivery.wait}) if delivery.wait else None

    @admin.display
    def event_type(self, delivery: Delivery) -> str:
        return delivery.message.event_type

    @admin.action(description="Retry", permissions=["act"])
    def retry(self, request: HttpRequest, queryset: QuerySet[Delivery]) -> HttpResponse | None:
        return send_again(self, request, actions.retry, queryset, "queued again.")

    @admin.action(description="Skip", permissions=["act"])
    def skip(self, request: HttpRequest, queryset: QuerySet[Delivery]) -> None:
        act_on_each(request, actions.skip, queryset, "skipped.")

    @admin.action(description="Replay", permissions=["act"])
    def replay(self, request: HttpRequest, queryset: QuerySet[Delivery]) -> HttpResponse | None:
        return send_again(self, request, actions.replay, queryset, "queued under a new id.")
