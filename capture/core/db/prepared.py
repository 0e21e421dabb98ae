"""Queries that run so often that the ORM writes their SQL only once. It takes longer to write than they take to run."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec
from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import Expression, Model, QuerySet
from django.db.models.base import ModelState

from capture.core.db.connecting import is_postgresql, run_prepared, send_prepared

Row = TypeVar("Row", bound=Model)


class Given(Expression):
    """In a `Prepared` query, a text, number or time that is given by this name each time it runs."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self]

    def adapt(self, value: Any) -> object:
        return connection.ops.adapt_datetimefield_value(value) if isinstance(value, datetime) else value


class GivenTexts(Given):
    """Like `Given`, for the list of texts in an `in` look-up."""

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return texts_in("%s"), [self]

    def adapt(self, value: Iterable[str]) -> object:
        return as_texts(value)


def texts_in(placeholder: str) -> str:
    """A subquery whose column `value` has each text of a parameter that `as_texts` made."""
    if is_postgresql():
        # Through an array, which the planner takes to be short. So it uses an index even while a table is small.
        return f"(SELECT unnest(ARRAY(SELECT json_array_elements_text({placeholder}))) AS value)"
    return f"(SELECT value FROM json_each({placeholder}))"  # noqa: S608


def as_texts(values: Iterable[str]) -> str:
    return msgspec.json.encode(list(values)).decode()


class Prepared(Generic[Row]):
    def __init__(self, queryset: QuerySet[Row, Any]) -> None:
        self._queryset = queryset

    def objects(self, **given: Any) -> list[Row]:
        """The rows as model instances. `select_related` is not supported."""
        compiler, *_ = self._compiled
        names = [alias or column.target.attname for column, _, alias in compiler.select]
        return [loaded(compiler.query.model, zip(names, row, strict=True)) for row in self.rows(**given)]

    def rows(self, **given: Any) -> list[Any]:
        """The rows of a `values_list`."""
        return self.converted(run_prepared(*self.statement(**given)))

    def converted(self, rows: list[Any]) -> list[Any]:
        compiler, *_ = self._compiled
        return [tuple(row) for row in compiler.apply_converters(rows, self._converters)] if self._converters else rows

    def send(self, **given: Any) -> None:
        send_prepared(*self.statement(**given))

    def statement(self, **given: Any) -> tuple[str, list[object]]:
        _, sql, parameters = self._compiled
        return sql, [each.adapt(given[each.name]) if isinstance(each, Given) else each for each in parameters]

    @cached_property
    def _compiled(self) -> tuple[Any, str, tuple[object, ...]]:
        compiler = self._queryset.query.get_compiler(connection.alias)
        return compiler, *compiler.as_sql()

    @cached_property
    def _converters(self) -> Any:
        compiler, *_ = self._compiled
        return compiler.get_converters([column for column, *_ in compiler.select])


def loaded(model: type[Row], values: Iterable[tuple[str, Any]]) -> Row:
    """An instance with these columns, and the others deferred. `from_db` takes ten times as long."""
    row, state = object.__new__(model), ModelState()
    state.adding, state.db = False, DEFAULT_DB_ALIAS
    row.__dict__.update(values, _state=state)
    return row
