"""Reading rows by their ids, for the queries that a drain repeats many times a second."""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

import msgspec
from django.db.models import Model, QuerySet
from django.db.models.expressions import RawSQL

from capture.database import is_postgresql, keeping_plans, run_prepared

Row = TypeVar("Row", bound=Model)


def objects_among(constant: QuerySet[Row], ids: Iterable[str]) -> list[Row]:
    """Like `constant.filter(pk__in=ids)`, but the ORM writes the SQL only once. The query has no other parameter."""
    with keeping_plans():
        return list(constant.model._default_manager.raw(_sql_of(constant), [_as_parameter(ids)]))


def values_among(constant: QuerySet[Any, Any], ids: Iterable[str]) -> list[tuple[Any, ...]]:
    """The same for a `values_list` of texts and numbers."""
    return run_prepared(_sql_of(constant), [_as_parameter(ids)])


@cache
def _sql_of(constant: QuerySet[Any, Any]) -> str:
    each_id = "SELECT unnest(string_to_array(%s, ','))" if is_postgresql() else "SELECT value FROM json_each(%s)"
    sql, _ = constant.filter(pk__in=RawSQL(each_id, [""])).query.sql_with_params()  # noqa: S611
    return sql


def _as_parameter(ids: Iterable[str]) -> str:
    return ",".join(ids) if is_postgresql() else msgspec.json.encode(list(ids)).decode()
