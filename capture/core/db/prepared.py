"""Queries that run so often that the ORM writes their SQL only once. It takes longer to write than they take to run."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec
from django.db import connection
from django.db.models import Expression, Model, QuerySet

from capture.core.db.connecting import keeping_plans, run_prepared

Row = TypeVar("Row", bound=Model)


class Given(Expression):
    """In a `Prepared` query, a text or a number that is given by this name each time it runs."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self]

    def adapt(self, value: Any) -> object:
        return value


class GivenTexts(Given):
    """The same for an `in` look-up."""

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "(SELECT value FROM json_each(%s))", [self]

    def as_postgresql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        # Through an array, which the planner takes to be short. So it uses an index even while a table is small.
        return "(SELECT unnest(ARRAY(SELECT json_array_elements_text(%s))))", [self]

    def adapt(self, value: Iterable[str]) -> object:
        return msgspec.json.encode(list(value)).decode()


class Prepared(Generic[Row]):
    def __init__(self, queryset: QuerySet[Row, Any]) -> None:
        self._queryset = queryset

    def objects(self, **given: Any) -> list[Row]:
        with keeping_plans():
            return list(self._queryset.model._default_manager.raw(*self._statement(given)))

    def rows(self, **given: Any) -> list[Any]:
        """For a `values_list`."""
        compiler, *_ = self._compiled
        return list(compiler.results_iter([run_prepared(*self._statement(given))], tuple_expected=True))

    def _statement(self, given: dict[str, Any]) -> tuple[str, list[object]]:
        _, sql, parameters = self._compiled
        return sql, [each.adapt(given[each.name]) if isinstance(each, Given) else each for each in parameters]

    @cached_property
    def _compiled(self) -> tuple[Any, str, tuple[object, ...]]:
        compiler = self._queryset.query.get_compiler(connection.alias)
        return compiler, *compiler.as_sql()
