"""Writing many rows without the ORM's work for each value."""

# ruff: noqa: S608  The SQL is built from the names of tables and columns alone.

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from django.db import connection
from django.db.models import DateTimeField, Model, UUIDField

from capture.database import is_postgresql, run_prepared

# A row's values, by the names of its columns.
Record = Mapping[str, Any]

_RECORDS = "json_populate_recordset(NULL::{}, %s)"


def insert(rows: Sequence[Model]) -> None:
    """`bulk_create` without its preparing of each value, for models whose fields store their values as they are."""
    if not rows:
        return
    model = type(rows[0])
    table, names = model._meta.db_table, [f.attname for f in model._meta.concrete_fields if not f.db_returning]
    columns = ", ".join(f'"{name}"' for name in names)
    records = [{name: values[name] for name in names} for values in map(vars, rows)]
    if is_postgresql():
        _execute_with_json(f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {_RECORDS.format(table)}", records)
    else:
        places = ", ".join(["%s"] * len(names))
        _execute_for_each(f"INSERT INTO {table} ({columns}) VALUES ({places})", records, model, names)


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
        _execute_for_each(f"UPDATE {table} SET {changes} WHERE {key} = %s", records, model, [*names, key])


def _execute_with_json(sql: str, records: Sequence[Record]) -> None:
    run_prepared(sql, [msgspec.json.encode(records).decode()])


def _execute_for_each(sql: str, records: Sequence[Record], model: type[Model], names: Sequence[str]) -> None:
    columns = [[record[name] for record in records] for name in names]
    for column, field in zip(columns, map(model._meta.get_field, names), strict=True):
        if isinstance(field, DateTimeField | UUIDField):
            prepared = {value: field.get_db_prep_value(value, connection) for value in set(column)}
            column[:] = map(prepared.__getitem__, column)
    with connection.cursor() as cursor:
        cursor.executemany(sql, list(zip(*columns, strict=True)))
