"""What the filters of all lists share: text that stays out of URLs, time ranges, and the active filters in words."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

import django_filters
from django import forms
from django.core.validators import ProhibitNullCharactersValidator
from django.db.models import Q, QuerySet
from django.http import QueryDict
from django.utils import formats, timezone
from django.utils.text import Truncator, capfirst

from capture.core import sealing
from capture.core.actors import actor_of
from capture.core.db.ids import first_id

# Up to this many ids are written into a query, where they let the database start from its index.
FEW = 1000
_SPANS = {"24h": timedelta(hours=24), "7d": timedelta(days=7), "30d": timedelta(days=30)}


class TextField(forms.CharField):
    def to_python(self, value: Any) -> Any:
        text = super().to_python(sealing.unseal(value or ""))
        # Django would run the other validators all the same, and some ask the database, which refuses a NUL.
        ProhibitNullCharactersValidator()(text)
        return text


class TextFilter(django_filters.CharFilter):
    field_class = TextField

    def __init__(self, *, max_length: int = 500, **options: Any) -> None:
        super().__init__(max_length=max_length, **options)


def in_utc(moment: datetime) -> str:
    """With no plus sign, which a URL would have to escape."""
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


class MomentField(forms.DateTimeField):
    """ISO 8601. Without an offset, in the viewer's zone."""

    def to_python(self, value: Any) -> datetime | None:
        moment = super().to_python(value)
        if moment and not 1970 <= moment.year <= 2999:
            raise forms.ValidationError("Use a time between the years 1970 and 2999.", code="out_of_range")
        return moment and moment.astimezone(UTC)


class UntilFilter(django_filters.DateTimeFilter):
    """Lists start with the newest, so this leads straight to a time."""

    field_class = MomentField

    def __init__(self) -> None:
        super().__init__(label="Before", help_text="Only what was created before this time, in ISO 8601.")

    def filter(self, queryset: QuerySet[Any], value: datetime | None) -> QuerySet[Any]:
        return queryset.filter(pk__lt=first_id(queryset.model._meta.pk.prefix, value)) if value else queryset


class RangeFilter(django_filters.ChoiceFilter):
    """The time range of the Messages and Deliveries lists. It counts back from their `until`, or else from now."""

    parent: "ListFilter"

    def __init__(self, **kwargs: Any) -> None:
        choices = [("24h", "Last 24 hours"), ("7d", "Last 7 days"), ("30d", "Last 30 days"), ("all", "All time")]
        help_text = "Counts back from `until`, or else from now."
        super().__init__(choices=choices, empty_label=None, help_text=help_text, **kwargs)

    @property
    def past_end(self) -> datetime | None:
        until = self.parent.form.cleaned_data.get("until")
        return until if until and until < timezone.now() else None

    def labels(self) -> dict[str, str]:
        """A range that ends in the past is not the last one."""
        return {
            value: f"{text.removeprefix('Last ')} before" if self.past_end and value in _SPANS else text
            for value, text in self.extra["choices"]
        }

    def filter(self, queryset: QuerySet[Any], value: str) -> QuerySet[Any]:
        if value not in _SPANS:
            return queryset
        start = (self.past_end or timezone.now()) - _SPANS[value]
        return queryset.filter(pk__gte=first_id(queryset.model._meta.pk.prefix, start))


def _refuse_customer(value: Any) -> None:
    raise forms.ValidationError("Customers cannot filter by this.", "staff_only")


class ListFilter(django_filters.FilterSet):
    # A customer is refused the other fields, whose matches would tell of what they cannot read.
    for_customers: ClassVar[Collection[str]] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.request and actor_of(self.request).customer:
            for name in self.form.fields.keys() - {*self.for_customers}:
                self.form.fields[name].validators = [_refuse_customer]

    @classmethod
    def for_links(cls, query: QueryDict) -> QueryDict:
        """The same search, with every address in it sealed."""
        query = query.copy()
        for name, each in cls.base_filters.items():
            if isinstance(each, TextFilter) and name in query:
                query.setlist(name, [sealing.seal(text) for text in query.getlist(name)])
        return query

    def terms(self) -> dict[str, str]:
        """Each filter that is in force, in words, by its name. One that was refused is there too."""
        self.is_valid()
        terms = {}
        for field in self.form:
            if field.errors:
                terms[field.name] = f"{capfirst(field.label)}: not usable"
            elif (value := self.form.cleaned_data[field.name]) and (text := self.in_words(field.name, value)):
                terms[field.name] = f"{capfirst(field.label)}: {Truncator(text).chars(300)}"
        return terms

    def in_words(self, name: str, value: Any) -> str | None:
        """None for a value that leaves nothing out."""
        if isinstance(value, datetime):
            return formats.date_format(timezone.localtime(value), "DATETIME_FORMAT")
        if isinstance(each := self.filters.get(name), RangeFilter) and value in _SPANS and each.past_end:
            return f"{each.labels()[value]} {self.in_words('until', each.past_end)}"
        if not (labels := dict(getattr(self.form.fields[name], "choices", ()))):
            return sealing.shown(value)
        return None if value == "all" else ", ".join(str(labels[each]) for each in _listed(value))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def matching_any(rows: QuerySet[Any], indexed: Q, *subqueries: QuerySet[Any, Any]) -> QuerySet[Any]:
    """The rows that meet the condition, or whose id one of the subqueries gives.

    With a subquery under an OR, both databases read the whole table. So each is run ahead, and only a long one stays.
    """
    long = Q()
    for subquery in subqueries:
        if len(ids := list(subquery[: FEW + 1])) > FEW:
            long |= Q(pk__in=subquery)
        else:
            indexed |= Q(pk__in=ids)
    if long and not (indexed and rows.model._base_manager.filter(indexed).exists()):
        return rows.filter(long)
    return rows.filter(indexed | long)
