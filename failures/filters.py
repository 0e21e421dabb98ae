"""The one filter behind the Failed page's list, tiles, chart and groups, its export, its API and its bulk jobs."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import django_filters
from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.http import QueryDict
from django.utils import timezone

from capture.core.actors import actor_of
from capture.core.db.ids import first_id
from capture.core.filters import ListFilter, MomentField, TextFilter, in_utc, matching_any
from capture.core.models import Environment
from deliveries.models import Endpoint, FailureKind
from deliveries.models.event_types import refuse_pattern
from deliveries.queue.filters import named_endpoints
from deliveries.queue.searching import as_id, in_session
from deliveries.transports.outcomes import Cause
from failures.models import FailureEvent

RANGES: dict[str, timedelta | None] = {
    "1h": timedelta(hours=1),
    "12h": timedelta(hours=12),
    "1d": timedelta(days=1),
    "3d": timedelta(days=3),
    "7d": timedelta(days=7),
    "30d": timedelta(days=30),
    "all": None,
}
DEFAULT_RANGE = "1d"
MAX_IDS = 1000
MAX_TEXT = 2000

Events = QuerySet[FailureEvent]
Period = tuple[datetime | None, datetime | None]


def describe_span(start: datetime, end: datetime) -> str:
    start, end = timezone.localtime(start), timezone.localtime(end)
    end_day = "" if start.date() == end.date() else f"{end.day} {end:%b}, "
    start_zone = "" if start.tzname() == end.tzname() else f" {start:%Z}"
    return f"{start.day} {start:%b}, {start:%H:%M}{start_zone} to {end_day}{end:%H:%M %Z}"


class SpanField(forms.CharField):
    """An ISO 8601 interval, `start/end`."""

    def to_python(self, value: Any) -> Any:
        if not value:
            return None
        start, _, end = value.partition("/")
        if not (start and end):
            raise ValidationError("Give two times, as start/end.", code="invalid")
        return MomentField().clean(start), MomentField().clean(end)


class IdsField(forms.Field):
    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[str]:
        ids = [forms.CharField(max_length=100).clean(each) for each in value or () if each.strip()]
        if len(ids) > MAX_IDS:
            raise ValidationError(f"Name at most {MAX_IDS}.", code="max_length")
        return ids


class IdsFilter(django_filters.Filter):
    field_class = IdsField


def _text(label: str, **options: Any) -> TextFilter:
    return TextFilter(label=label, max_length=MAX_TEXT, **options)


class TimeForm(forms.Form):
    """The fields that together give a period, rather than a condition each."""

    range = forms.ChoiceField(choices=[(name, name) for name in RANGES], required=False)
    since = MomentField(required=False)
    until = MomentField(required=False)
    span = SpanField(required=False, label="Bar")
    as_of = MomentField(required=False, label="Failed up to")

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until <= since:
            self.add_error("until", ValidationError("It must be later than since.", code="out_of_range"))


class FailureFilter(ListFilter):
    """Without a request, as in a job, the caller answers for which endpoints the queryset holds."""

    for_customers = ("range", "since", "until", "as_of", "endpoints", "statuses", "event_ids", "event_type")

    q = _text("Search", method="search")
    endpoints = IdsFilter(field_name="endpoint", lookup_expr="in", label="Endpoints")
    statuses = django_filters.MultipleChoiceFilter(
        "status", choices=FailureKind.choices, distinct=False, label="Status"
    )
    event_ids = IdsFilter(field_name="delivery", lookup_expr="in", label="Chosen")
    event_type = _text("Event type")
    event_id = _text("Event ID", method="by_id", field_name="delivery")
    last_message_id = _text("Message ID", method="by_id", field_name="delivery__message")
    session_id = _text("Session")
    publisher = _text("From")
    subscriber = _text("To")
    error = _text("Error contains", method="by_error")
    category = django_filters.ChoiceFilter(choices=Cause.choices, label="Category")
    pattern = _text("Pattern")
    project = _text("Project", field_name="environment__project__slug")
    environment = django_filters.ChoiceFilter(
        "environment__name", choices=Environment.Name.choices, label="Environment"
    )
    after_job = _text("Failed again after", method="by_job")

    class Meta:
        model = FailureEvent
        fields: list[str] = []
        form = TimeForm

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Conditions that the queryset has already, and that a job has to remember.
        self.bounds: dict[str, str] = {}
        if self.request:
            self.form.fields["event_type"].validators.append(refuse_pattern)
            self.form.fields["endpoints"].validators.append(lambda ids: named_endpoints(actor_of(self.request), ids))

    def keep_to(self, environment: Environment) -> None:
        self.bounds = {"project": environment.project.slug, "environment": environment.name}

    def search(self, events: Events, _: str, text: str) -> Events:
        meant = [in_session(text, "delivery__")]
        if found := as_id(text):
            meant += [Q(delivery=found), Q(delivery__message=found)]
        unresolved = FailureEvent.objects.unresolved().values_list("pk", flat=True)
        return matching_any(events, Q(), *map(unresolved.filter, meant))

    def by_id(self, events: Events, field: str, text: str) -> Events:
        return events.filter(**{field: as_id(text) or text})

    def by_job(self, events: Events, _: str, job_id: str) -> Events:
        return events.filter(delivery__in=FailureEvent.objects.filter(job=job_id).values("delivery"))

    def by_error(self, events: Events, _: str, text: str) -> Events:
        return events.filter(folded_error__contains=text.casefold())

    @property
    def values(self) -> dict[str, Any]:
        """The fields that were given."""
        return {name: value for name, value in self.form.cleaned_data.items() if value}

    @property
    def is_empty(self) -> bool:
        """Neither a selection nor a filter, which is too little for a bulk action."""
        return not self.values.keys() - {"as_of"}

    @cached_property
    def as_of(self) -> datetime:
        """What failed later is left out, and a range counts back from here."""
        now = timezone.now()
        as_of: datetime = min(self.values.get("as_of", now), now)
        return as_of

    @property
    def range(self) -> str | None:
        """None when exact times or a selection take its place."""
        return None if self.values.keys() & {"since", "until", "event_ids"} else self.values.get("range", DEFAULT_RANGE)

    @property
    def period(self) -> Period:
        if "event_ids" in self.values:
            return None, None
        if self.range is None:
            return self.values.get("since"), self.values.get("until")
        if (length := RANGES[self.range]) is None:
            return None, None
        since = self.as_of - length
        # The range moves with the clock. A chosen bar that it has begun to cut off stays whole, as its list does.
        start, end = self.values.get("span", (since, since))
        return (start if since - length < start < since < end else since), None

    def during(self, since: datetime | None, until: datetime | None) -> Events:
        """The matches of every field but those of time, from `since` up to but not including `until`."""
        events = self.queryset
        for name, each in self.filters.items():
            events = each.filter(events, self.form.cleaned_data[name])
        end = self.as_of + timedelta.resolution
        events = events.filter(pk__lt=first_id("fev", min(until or end, end)))
        matches: Events = events.filter(pk__gte=first_id("fev", since)) if since else events
        return matches

    def filter_queryset(self, queryset: Events) -> Events:
        since, until = self.period
        if self.span:
            # One of the chart's bars narrows the matches, while the chart itself goes on showing the period.
            start, end = self.span
            since, until = max(start, since or start), min(end, until or end)
        return self.during(since, until)

    @property
    def span(self) -> tuple[datetime, datetime] | None:
        return None if "event_ids" in self.values else self.values.get("span")

    def older(self) -> Events:
        since, _ = self.period
        return self.during(None, since) if since else self.queryset.none()

    def applied_to(self, events: Events) -> Events:
        matches: Events = FailureFilter(self.pinned_query(), events).qs
        return matches

    def in_words(self, name: str, value: Any) -> str | None:
        if name == "range":
            return self.range and ("all time" if value == "all" else f"last {value}")
        if name in ("since", "until", "span") and "event_ids" in self.values:
            return None
        if name == "span":
            return describe_span(*value)
        if name == "event_ids":
            return value[0] if len(value) == 1 else f"{len(set(value)):,} failures"
        if name == "endpoints":
            return ", ".join(
                map(str, Endpoint.objects.filter(pk__in=value).only("name", "deleted_at").order_by("name"))
            )
        return super().in_words(name, value)

    def pinned_query(self) -> QueryDict:
        """Parameters that select these same failures when they are read later, or in another time zone."""
        query = QueryDict(mutable=True)
        for name, value in (self.values | self.bounds | {"as_of": self.as_of, "range": self.range}).items():
            if isinstance(value, datetime):
                query[name] = in_utc(value)
            elif isinstance(value, tuple):
                query[name] = "/".join(map(in_utc, value))
            elif value:
                query.setlist(name, value if isinstance(value, list) else [value])
        return query

    def describe(self) -> str:
        """For the audit log. Free text is left out, since a person may have searched for an address."""
        safe = ("endpoints", "statuses", "range", "since", "until", "category", "environment")
        parts = [
            f"{name}={','.join(value) if isinstance(value, list) else value}" if name in safe else name
            for name, value in self.values.items()
        ]
        return "; ".join(parts) or "no filter"
