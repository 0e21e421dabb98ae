"""Reading and writing many rows without the ORM's work for each value."""

# ruff: noqa: S608  The SQL is built from the names of tables and columns alone.

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
from django.db import connection
from django.db.models import DateTimeField, Model, QuerySet, UUIDField
from django.db.models.base import ModelState

from capture.core.db.connecting import is_postgresql, send_prepared
from capture.core.db.prepared import GivenTexts, Prepared, as_texts, texts_in

Row = TypeVar("Row", bound=Model)
# A row's values, by the names of its columns.
Record = Mapping[str, Any]
Columns = dict[str, list[Any]]

_RECORDS = "json_populate_recordset(NULL::{}, %s)"
# SQLite takes 32,766 values in one statement.
_ROWS_PER_STATEMENT = 500


def insert(rows: Sequence[Model], *, unless_present: bool = False) -> None:
    """`bulk_create` without its preparing of each value, for models whose fields store their values as they are."""
    if not rows:
        return
    model = type(rows[0])
    table, names = model._meta.db_table, [f.attname for f in model._meta.concrete_fields if not f.db_returning]
    conflict = "ON CONFLICT DO NOTHING" if unless_present else ""
    if is_postgresql():
        records = [{name: values[name] for name in names} for values in map(vars, rows)]
        source = f"SELECT {_quoted(names)} FROM {_RECORDS.format(table)}"
        _execute_with_json(f"INSERT INTO {table} ({_quoted(names)}) {source} {conflict}", records)
        return
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        chunk = rows[start : start + _ROWS_PER_STATEMENT]
        columns = _prepared_columns(model, [vars(row) for row in chunk], names)
        # Only full chunks get a statement of their own size, since SQLite caches each statement with its values.
        if len(chunk) == _ROWS_PER_STATEMENT:
            _insert_at_once(table, columns, conflict)
        else:
            _execute_for_each(f"INSERT INTO {table} ({_quoted(names)}) VALUES {_places(names)} {conflict}", columns)


def _insert_at_once(table: str, columns: Columns, conflict: str) -> None:
    """Passing values is most of an insert's cost on SQLite, so one that all the rows share is passed once."""
    _, *others = columns
    shared = {name: columns[name][0] for name in others if len(set(columns[name])) == 1}
    own = {name: column for name, column in columns.items() if name not in shared}
    values = ", ".join([_places(own)] * _ROWS_PER_STATEMENT)
    # Without a WHERE, SQLite would read ON CONFLICT as a join's condition.
    source = f"SELECT {'%s, ' * len(shared)}* FROM (VALUES {values}) WHERE true"
    parameters = [*shared.values(), *chain.from_iterable(zip(*own.values(), strict=True))]
    with connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {table} ({_quoted([*shared, *own])}) {source} {conflict}", parameters)


def _places(names: Collection[str]) -> str:
    return f"({', '.join(['%s'] * len(names))})"


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def variant(row: Row, **values: Any) -> Row:
    """A copy with some other values, for `insert`. Django takes ten times as long to make an instance."""
    other = object.__new__(type(row))
    other.__dict__ = vars(row) | values
    return other


def blank(model: type[Row]) -> Callable[..., Row]:
    """A quick way to make new rows for `insert`. A default that is a function is called only now."""
    defaults = model()
    return lambda **values: variant(defaults, _state=ModelState(), **values)


def update_all(model: type[Model], ids: Iterable[str], values: Record) -> None:
    """Like `filter(pk__in=ids).update(**values)`."""
    changes = ", ".join(f'"{name}" = %s' for name in values)
    prepared = [model._meta.get_field(name).get_db_prep_value(value, connection) for name, value in values.items()]  # type: ignore[union-attr]
    sql = f"UPDATE {model._meta.db_table} SET {changes} WHERE {model._meta.pk.attname} IN {texts_in('%s')}"
    send_prepared(sql, [*prepared, as_texts(ids)])


def update(model: type[Model], records: Sequence[Record]) -> None:
    """`bulk_update` without its CASE for every column. The records all have the same columns, the key among them."""
    if not records:
        return
    table, key = model._meta.db_table, model._meta.pk.attname
    names = [name for name in records[0] if name != key]
    if is_postgresql():
        changes = ", ".join(f'"{name}" = new."{name}"' for name in names)
        sql = f"UPDATE {table} old SET {changes} FROM {_RECORDS.format(table)} new WHERE old.{key} = new.{key}"
        _execute_with_json(sql, records)
    else:
        changes = ", ".join(f'"{name}" = %s' for name in names)
        columns = _prepared_columns(model, records, [*names, key])
        _execute_for_each(f"UPDATE {table} SET {changes} WHERE {key} = %s", columns)


def _execute_with_json(sql: str, records: Sequence[Record]) -> None:
    send_prepared(sql, [msgspec.json.encode(records).decode()])


def _execute_for_each(sql: str, columns: Columns) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(sql, list(zip(*columns.values(), strict=True)))


def _prepared_columns(model: type[Model], records: Sequence[Record], names: Sequence[str]) -> Columns:
    columns = {name: list(map(itemgetter(name), records)) for name in names}
    for name, column in columns.items():
        if isinstance(field := model._meta.get_field(name), DateTimeField | UUIDField):
            prepared = {value: field.get_db_prep_value(value, connection) for value in set(column)}
            column[:] = map(prepared.__getitem__, column)
    return columns


def objects_among(constant: QuerySet[Row], ids: Iterable[str]) -> list[Row]:
    """Like `constant.filter(pk__in=ids)`, but the ORM writes the SQL only once."""
    return _among(constant).objects(ids=ids)


def values_among(constant: QuerySet[Any, Any], ids: Iterable[str]) -> list[tuple[Any, ...]]:
    """Like `objects_among`, for a `values_list`."""
    return _among(constant).rows(ids=ids)


def lock_among(constant: QuerySet[Any, Any], ids: Iterable[str]) -> None:
    """Like `objects_among`, for a `select_for_update` whose rows are not needed."""
    _among(constant).send(ids=ids)


@cache
def _among(constant: QuerySet[Any, Any]) -> Prepared[Any]:
    return Prepared(constant.filter(pk__in=GivenTexts("ids")))
