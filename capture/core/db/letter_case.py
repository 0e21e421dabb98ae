"""Lookups that ignore the case of every letter. SQLite's LIKE ignores it only in ASCII."""

import re
from typing import Any

from django.db.models import CharField, Lookup, TextField, lookups


class _AnyCase(Lookup[Any]):
    pattern: str

    def as_sqlite(self, compiler: Any, connection: Any) -> Any:
        """Django runs a regular expression in Python, so text that LIKE can match stays with LIKE, which is faster."""
        if not isinstance(self.rhs, str) or self.rhs.isascii():
            return self.as_sql(compiler, connection)
        return compiler.compile(lookups.IRegex(self.lhs, self.pattern.format(re.escape(self.rhs))))


class IContains(_AnyCase, lookups.IContains):
    pattern = "{}"


class IExact(_AnyCase, lookups.IExact):
    pattern = r"\A{}\Z"


def register_lookups() -> None:
    for field in (CharField, TextField):
        field.register_lookup(IContains)
        field.register_lookup(IExact)
