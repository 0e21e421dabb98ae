from collections import Counter
from typing import Any

from django.conf import settings
from django.http import QueryDict
from rest_framework import serializers

from capture.core.api.schema import example_request
from capture.core.api.serializers import NameField, OptionalNameField, StrictSerializer
from capture.core.db import ids
from deliveries.models import FailureKind
from deliveries.models.event_types import refuse_pattern
from deliveries.queue.transitions import code_of
from deliveries.transports.outcomes import Cause
from failures.filters import MAX_IDS, MAX_TEXT, RANGES
from failures.models import FailureEvent, Job
from failures.models.jobs import LAPSED, MAX_RATE, MIN_RATE, NOTE_LENGTH


def _text(help_text: str | None = None, **options: Any) -> serializers.CharField:
    """A blank value, as from an unset variable, is refused. Ignoring it would match everything."""
    return serializers.CharField(required=False, allow_null=True, max_length=MAX_TEXT, help_text=help_text, **options)


def _moment(help_text: str) -> serializers.DateTimeField:
    return serializers.DateTimeField(required=False, allow_null=True, help_text=help_text)


@example_request(range="12h", category="timeout")
class FailureFilterSerializer(StrictSerializer):
    """Selects unresolved failures, as the Failed page's filters do. A failure must match every field given."""

    range = serializers.ChoiceField(list(RANGES), required=False, help_text="`1d` by default.")
    since = _moment("Only failures at or after this time. Replaces `range`.")
    until = _moment("Only failures before this time. Replaces `range`.")
    as_of = _moment("Leaves out later failures. Pass a search's `as_of` to act on just what it found.")
    endpoints = serializers.ListField(
        child=serializers.CharField(), required=False, allow_empty=False, max_length=MAX_IDS
    )
    statuses = serializers.ListField(
        child=serializers.ChoiceField(FailureKind.choices), required=False, allow_empty=False, max_length=10
    )
    q = _text("The id of a delivery, message or session, or a mail's Message-ID.")
    event_type = _text(validators=[refuse_pattern])
    event_id = _text("The delivery's id, or its mail's Message-ID.")
    last_message_id = _text("The message's id.")
    session_id = _text()
    publisher = _text()
    subscriber = _text("The channel's name.")
    error = _text("A substring, in any letter case.")
    category = serializers.ChoiceField(Cause.choices, required=False)
    pattern = _text("As `error-groups` returns it.")

    def as_query(self) -> QueryDict:
        query = QueryDict(mutable=True)
        for name, value in self.validated_data.items():
            if value:
                query.setlist(name, [str(each) for each in (value if isinstance(value, list) else [value])])
        return query


class SearchSerializer(FailureFilterSerializer):
    limit = serializers.IntegerField(required=False, min_value=1, max_value=settings.CAPTURE_MAX_PAGE_SIZE)
    cursor = serializers.RegexField(rf"^{ids.PATTERN}$", required=False, allow_null=True)


class SplitSerializer(FailureFilterSerializer):
    split = serializers.ChoiceField(["status", "endpoint"], default="status")


class BulkSerializer(FailureFilterSerializer):
    event_ids = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        allow_empty=False,
        max_length=MAX_IDS,
        help_text="The ids of the deliveries to act on. The time range is then ignored.",
    )
    note = serializers.CharField(required=False, allow_blank=True, max_length=NOTE_LENGTH)
    rate_per_second = serializers.FloatField(required=False, allow_null=True, min_value=MIN_RATE, max_value=MAX_RATE)
    limit = serializers.IntegerField(
        required=False, min_value=1, help_text="Act on only this many of the oldest matches, as a trial."
    )


class FailureSerializer(serializers.ModelSerializer[FailureEvent]):
    event_id = serializers.CharField(source="delivery_id")
    last_message_id = serializers.CharField(source="delivery.message_id")
    session_id = OptionalNameField()
    blocked = serializers.IntegerField(help_text="How many deliveries of its session are waiting behind it.")

    class Meta:
        model = FailureEvent
        fields = [
            "event_id",
            "last_message_id",
            "endpoint",
            "event_type",
            "status",
            "session_id",
            "publisher",
            "subscriber",
            "error",
            "category",
            "pattern",
            "blocked",
            "updated_at",
        ]


class FoundSerializer(serializers.Serializer[Any]):
    results = FailureSerializer(many=True)
    next = serializers.CharField(allow_null=True, help_text="The `cursor` of the next page.")
    total = serializers.IntegerField()
    older = serializers.IntegerField(help_text="How many matches are older than the range.")
    as_of = serializers.DateTimeField()


class BucketSerializer(serializers.Serializer[Any]):
    start = serializers.DateTimeField()
    end = serializers.DateTimeField()
    counts = serializers.DictField(child=serializers.IntegerField())


class HistogramSerializer(serializers.Serializer[Any]):
    buckets = BucketSerializer(many=True)


class PatternSerializer(serializers.Serializer[Any]):
    pattern = serializers.CharField()
    count = serializers.IntegerField()


class CategorySerializer(serializers.Serializer[Any]):
    category = serializers.ChoiceField(Cause.choices)
    count = serializers.IntegerField()
    patterns = PatternSerializer(many=True)


class ErrorGroupsSerializer(serializers.Serializer[Any]):
    categories = CategorySerializer(many=True)
    total = serializers.IntegerField()
    truncated = serializers.BooleanField(help_text="Some patterns are left out. The counts still cover every match.")


class ErasureSerializer(StrictSerializer):
    recipient = serializers.CharField(required=False, help_text="A mail address or a phone number, in any spelling.")
    customer_id = NameField(required=False)


class JobSerializer(serializers.ModelSerializer[Job]):
    done = serializers.IntegerField(
        source="carried_out", help_text="How many items the job has tried, skipped or erased."
    )
    refused = serializers.SerializerMethodField(help_text="Counts by refusal code.")

    class Meta:
        model = Job
        fields = ["id", "action", "status", "total", "done", "refused", "note", "created_at", "finished_at"]

    def get_refused(self, job: Job) -> dict[str, int]:
        counts = Counter[str]()
        for refusal, count in job.refused.items():
            counts[code_of(refusal.removeprefix(LAPSED))] += count
        return counts
