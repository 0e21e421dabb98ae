"""Reading large texts a few at a time. One payload can take 25 MiB, so a number of rows is no bound on memory."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Func, IntegerField, Model

MOST_ROWS, MOST_BYTES = 50, 8 * 1024 * 1024


class _Bytes(Func):
    function = "octet_length"
    output_field = IntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        return self.as_sql(compiler, connection, template="length(CAST(%(expressions)s AS BLOB))", **context)


def portions(model: type[Model], ids: Sequence[str], field: str) -> Iterator[list[str]]:
    """The ids in their order, in lists whose texts in that field may be loaded together."""
    for start in range(0, len(ids), MOST_ROWS):
        some = ids[start : start + MOST_ROWS]
        sizes = dict(model._default_manager.filter(pk__in=some).values_list("pk", _Bytes(field)))
        portion: list[str] = []
        taken = 0
        for pk in some:
            if portion and taken + sizes.get(pk, 0) > MOST_BYTES:
                yield portion
                portion, taken = [], 0
            portion.append(pk)
            taken += sizes.get(pk, 0)
        yield portion
