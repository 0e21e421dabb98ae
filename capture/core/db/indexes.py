"""SQLite uses a partial index only when the query repeats the index's condition, even one that the query implies."""

from collections.abc import Collection

from django.db.models import Q

from capture.core.db.connecting import is_postgresql

# PostgreSQL infers the condition from a list up to this long. Repeating it would make its row estimate far too low.
_IMPLIED_UP_TO = 100


def one_of(field: str, values: Collection[str], *, unindexed: str = "") -> Q:
    """`field IN values`, written so that it can use a partial index that leaves out the value `unindexed`."""
    condition = Q((f"{field}__in", values))
    if unindexed in values or (is_postgresql() and len(values) <= _IMPLIED_UP_TO):
        return condition
    return condition & ~Q((field, unindexed))
