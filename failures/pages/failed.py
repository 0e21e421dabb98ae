from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse

from capture.core import audit
from capture.core.actors import Role
from capture.core.pages.lists import ListPage
from capture.core.pages.views import Action
from deliveries.models import Channel, Endpoint, FailureKind
from deliveries.pages.views import MAX_CHOICES, endpoint_choices
from failures import groups, jobs
from failures.filters import RANGES, FailureFilter, describe_span
from failures.histogram import Bucket, histogram
from failures.models import FailureEvent, Job
from failures.pages import charts

VIEWS = {"list": "List", "endpoint": "By endpoint", "error": "By error"}
COLUMNS = {
    "endpoint": "Endpoint",
    "event_type": "Event type",
    "session": "Session",
    "from": "From",
    "to": "To",
    "attempts": "Attempts",
    "updated": "Updated",
    "error": "Error",
}
HIDDEN_COLUMNS_COOKIE = "capture_hidden_columns"
MORE_FILTERS = {"since", "until", "event_type", "event_id", "last_message_id", "session_id", "publisher", "subscriber"}
MORE_FILTERS |= {"category", "pattern", "project", "environment"}
ENDPOINTS_IN_CHART = 6


class FailedPage(ListPage[FailureEvent]):
    name = "failed"
    audit_action = "search_events"
    template_name = "failures/failed.html"
    label = "Failed"
    refresh_seconds = 4
    filterset_class = FailureFilter
    controls = ("q", "error", "endpoints", "statuses", *MORE_FILTERS)
    display_parameters = ("view", "split", *ListPage.display_parameters)
    columns = {
        "event_id": "delivery_id",
        "last_message_id": "delivery.message_id",
        "endpoint": "endpoint",
        "event_type": "event_type",
        "status": "status",
        "session_id": "session_id",
        "publisher": "publisher",
        "subscriber": "subscriber",
        "blocked": "blocked",
        "updated_at": "updated_at",
        "category": "category",
        # Capture's own reason, without the excerpt of a reply, which stays on the page.
        "error": "delivery.reason",
    }

    def get_queryset(self) -> QuerySet[FailureEvent]:
        return FailureEvent.objects.unresolved().visible_to(self.actor).select_related("delivery")

    def submitted(self) -> QueryDict:
        query, shown = super().submitted(), self.request.POST
        # Other times replace the chosen bar, which would otherwise hide most of what they cover.
        if any(_instant(shown.get(name)) != _instant(shown.get(f"shown_{name}")) for name in ("since", "until")):
            query.pop("span", None)
        return query

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if self.filter.is_valid() and not self.times_without_zone():
            record = audit.record_unless_recent if self.is_refresh else audit.record
            record(self.actor, self.audit_action, note=self.filter.describe())
        return super().get(request, *args, **kwargs)

    def complete(self, rows: Sequence[FailureEvent]) -> None:
        # Not by prefetching, whose query SQLite refuses for more than a thousand rows.
        endpoints = groups.endpoints_by_id([event.endpoint_id for event in rows])
        channels = Channel.objects.in_bulk({event.delivery.channel_id for event in rows})
        groups.attach_blocked(rows)
        for event in rows:
            event.endpoint = event.delivery.endpoint = endpoints[event.endpoint_id]
            event.delivery.channel = channels[event.delivery.channel_id]

    def terms(self) -> dict[str, str]:
        """A usable range is shown by its own buttons."""
        return {name: text for name, text in super().terms().items() if name != "range" or name in self.filter.errors}

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        asked: QueryDict = self.request.GET
        endpoints = Endpoint.objects.visible_to(self.actor)
        failing = endpoints.filter(pk__in=self.get_queryset().values("endpoint"))
        chosen_ids: list[str] = asked.getlist("endpoints")
        projects = {each.project.slug: each.project.name for each in self.actor.environments()}
        context = super().get_context_data(
            views=VIEWS,
            view_name=asked["view"] if asked.get("view") in VIEWS else "list",
            ranges=list(RANGES),
            statuses=FailureKind.values,
            endpoint_choices=endpoint_choices(failing, endpoints.filter(pk__in=chosen_ids)),
            project_choices=projects.items(),
            more_filters_are_wrong=MORE_FILTERS & self.filter.errors.keys(),
            running_jobs=jobs.under_way(Job.objects.visible_to(self.actor)),
            recent_jobs=Job.objects.repairs().visible_to(self.actor).exclude(finished_at=None).order_by("-pk")[:5],
            **kwargs,
        )
        if "errors" in kwargs:
            return context
        in_period = groups.by_endpoint(self.filter.during(*self.filter.period))
        listed = groups.by_endpoint(self.filter.qs) if self.filter.span else in_period
        return context | self._overview(in_period) | self._results(context["view_name"], kwargs["page"].rows, listed)

    def _overview(self, in_period: dict[str, Counter[str]]) -> dict[str, Any]:
        failures: FailureFilter = self.filter
        split = "endpoint" if self.request.GET.get("split") == "endpoint" else "status"
        buckets = histogram(failures, split)
        busiest = max(buckets, key=lambda bucket: bucket.counts.total())
        return {
            "failures": failures,
            "has_chart": bool(in_period),
            "busiest": busiest.counts.total(),
            "busiest_span": describe_span(busiest.start, busiest.end),
            "split": split,
            "chart": self._chart(buckets, list(in_period) if split == "endpoint" else None),
            "older": None if failures.span else self._older(),
        }

    def _chart(self, buckets: list[Bucket], endpoint_ids: list[str] | None) -> charts.Chart:
        series = [charts.Series(kind.value, kind.label, kind.value) for kind in FailureKind]
        if endpoint_ids is not None:
            worst = endpoint_ids[:ENDPOINTS_IN_CHART]
            labels = dict(endpoint_choices(Endpoint.objects.filter(pk__in=worst)))
            series = [charts.Series(pk, labels[pk], str(n)) for n, pk in enumerate(worst)]
            series += [charts.Series("", "Others", "other")] if worst != endpoint_ids else []
        keys, columns = {each.key for each in series}, []
        for bucket in buckets:
            counts = Counter[str]()
            for key, count in bucket.counts.items():
                counts[key if key in keys else ""] += count
            # By its end, since the first bucket's start moves with the clock.
            is_chosen = self.filter.values.get("span", (None, None))[1] == bucket.end
            query = self.link(span=None if is_chosen else bucket.span)
            columns.append(charts.Column(bucket.start, bucket.end, counts, query if counts else "", is_chosen))
        return charts.draw(columns, series, stacked=True)

    def _older(self) -> dict[str, Any] | None:
        older = self.filter.older()
        if (oldest := older.order_by("pk").values_list("updated_at", flat=True).first()) is None:
            return None
        age = self.filter.as_of - oldest + timedelta(minutes=5)  # So that it still fits when the link is followed.
        holding = next(name for name, length in RANGES.items() if length is None or length > age)
        return {"count": older.count(), "link": self.link(range=holding, since=None)}

    def _results(self, view: str, rows: list[FailureEvent], listed: dict[str, Counter[str]]) -> dict[str, Any]:
        worst = list(listed)[:MAX_CHOICES] if view == "endpoint" else []
        named = groups.endpoints_by_id(worst)
        hidden = self.request.COOKIES.get(HIDDEN_COLUMNS_COOKIE, "").split(".")
        return {
            "totals": _by_status(sum(listed.values(), Counter())),
            "affected": len(listed),
            "total": sum(counts.total() for counts in listed.values()),
            "by_endpoint": [(named[pk], _by_status(listed[pk]), listed[pk].total()) for pk in worst],
            "endpoints_left_out": len(listed) - len(worst),
            "by_error": groups.by_error(self.filter.qs) if view == "error" else None,
            "bulk_query": FailureFilter.for_links(self.filter.pinned_query()).urlencode(),
            "list_query": self.link(view="list"),
            "may_act": self.filter.qs.filter(self.actor.condition(Role.CONTRIBUTOR)).exists(),
            "actionable": {row.pk for row in rows if self.actor.role_on(row) >= Role.CONTRIBUTOR},
            "all_columns": COLUMNS,
            "shown": [name for name in COLUMNS if name not in hidden],
        }


def _instant(text: str | None) -> str:
    """Browsers leave out the seconds of a time when they are zero."""
    return f"{text}:00"[:19] if text else ""


def _by_status(counts: Counter[str]) -> dict[str, int]:
    return {status: counts[status] for status in FailureKind.values}


class ColumnsAction(Action):
    def home(self) -> str:
        return self.back.url if self.back else reverse("failed")

    def post(self, request: HttpRequest) -> HttpResponse:
        response = redirect(self.home())
        hidden = ".".join(name for name in COLUMNS if name not in request.POST.getlist("columns"))
        response.set_cookie(HIDDEN_COLUMNS_COOKIE, hidden, max_age=timedelta(days=400), httponly=True, samesite="Lax")
        return response
