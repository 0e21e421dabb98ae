"""Several statements in one round trip.

They go as one text. PostgreSQL's pipelines would do the same, but its time limits do not apply between the statements
of a pipeline, so a worker that froze there would keep its locks.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import psycopg
from psycopg.sql import quote

_TABLE = re.compile(r'(?:INTO|UPDATE|FROM) "?(\w+)')


class BatchingConnection(psycopg.Connection[Any]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.is_batching = False
        # These go ahead of the next statement that is executed.
        self.unsent: list[str] = []
        self._plans: dict[str, str] = {}

    def invocation(self, sql: str, parameters: Sequence[Any] | Mapping[str, Any]) -> str:
        """A statement that runs the SQL by a kept plan."""
        if sql not in self._plans:
            places = tuple(f"${number + 1}" for number in range(len(parameters)))
            numbered = sql % (dict(zip(parameters, places, strict=True)) if isinstance(parameters, Mapping) else places)
            # Its first table shows in PostgreSQL's log and activity, where the SQL does not.
            name = "_".join(["plan", str(len(self._plans)), *_TABLE.findall(sql)[:1]])
            self.execute(f"PREPARE {name} AS {numbered}")
            self._plans[sql] = name
        values = parameters.values() if isinstance(parameters, Mapping) else parameters
        arguments = ", ".join(quote(value, self) for value in values)
        return f"EXECUTE {self._plans[sql]}" + (arguments and f"({arguments})")

    def flush(self) -> None:
        if self.unsent:
            self.execute(self.unsent.pop())

    def rollback(self) -> None:
        self.unsent.clear()
        super().rollback()

    def _deallocate(self, name: bytes | None) -> Any:
        if name is None:  # psycopg drops every plan after a rollback, and not only its own.
            self._plans.clear()
        return super()._deallocate(name)


class BatchingCursor(psycopg.ClientCursor[Any]):
    connection: Any

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        if not (unsent := self.connection.unsent):
            return super().execute(query, params, **options)
        statements = ";".join([*unsent, self.mogrify(query, params)])
        unsent.clear()
        return super().execute(statements).set_result(-1)
