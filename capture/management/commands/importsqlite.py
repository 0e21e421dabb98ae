"""Rows are copied as they are stored, so secrets stay encrypted and times keep their microseconds."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser, call_command
from django.core.management.color import no_style
from django.db import DataError, IntegrityError, connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.models import Model

from capture.core.db import encryption
from capture.core.db.limits import MAINTENANCE, time_limits
from capture.core.models import Keyring


class Command(BaseCommand):
    help = "Copies every row of a stopped SQLite installation into the empty PostgreSQL database in DATABASE_URL."

    def add_arguments(self, parser: CommandParser) -> None:
        default = settings.CAPTURE_DATA_DIR / "capture.sqlite3"
        parser.add_argument("file", nargs="?", type=Path, default=default, help="default: the one in the data folder")

    def handle(self, *, file: Path, **options: Any) -> str:
        if connection.vendor != "postgresql":
            raise CommandError("Set DATABASE_URL to the PostgreSQL database that you want to move to.")
        if Keyring._meta.db_table in connection.introspection.table_names() and Keyring.objects.exists():
            raise CommandError("The PostgreSQL database already holds an installation; use an empty one.")
        try:
            with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=rw", uri=True, timeout=1)) as source:
                _take_over(source)
                call_command("migrate", interactive=False, verbosity=0)
                total = self._copy_all(source)
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise CommandError(f"{file} is in use; stop Capture first.") from None
            raise CommandError(f"Cannot read {file} as Capture's database ({error}).") from None
        except (DataError, IntegrityError) as error:
            cause = str(error).partition("\n")[0]  # The other lines quote the row.
            raise CommandError(f"PostgreSQL refused a row ({cause}), so nothing was copied.") from None
        return f"Copied {total:,} rows. Start Capture with this DATABASE_URL and the same keys."

    @time_limits(MAINTENANCE)
    @transaction.atomic
    def _copy_all(self, source: sqlite3.Connection) -> int:
        models = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
        tables = [model._meta.db_table for model in models]
        # Migrating made permissions and content types, whose ids may differ from those that the roles refer to.
        connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), tables))
        total = 0
        for model in models:
            if count := _copy_table(source, model):
                self.stdout.write(f"{model._meta.db_table}: {count:,}")
                total += count
        with connection.cursor() as cursor:
            for statement in [*connection.ops.sequence_reset_sql(no_style(), models), f"ANALYZE {_quoted(tables)}"]:
                cursor.execute(statement)
        return total


def _take_over(source: sqlite3.Connection) -> None:
    """Lock every other process out, and check that this version and this key can read the database."""
    source.execute("PRAGMA locking_mode = EXCLUSIVE")
    source.execute("BEGIN EXCLUSIVE")
    if set(source.execute("SELECT app, name FROM django_migrations")) != set(MigrationLoader(None).disk_migrations):
        raise CommandError("The SQLite database is of another version; run `capture setup` without DATABASE_URL first.")
    for [token] in source.execute("SELECT digest_key FROM capture_keyring"):
        encryption.decrypt(token)


def _copy_table(source: sqlite3.Connection, model: type[Model]) -> int:
    table = _quoted([model._meta.db_table])
    columns = _quoted([str(field.column) for field in model._meta.local_concrete_fields])
    with connection.cursor() as cursor, connection.wrap_database_errors:
        with cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
            for row in source.execute(f"SELECT {columns} FROM {table}"):  # noqa: S608
                copy.write_row(row)
        count: int = cursor.rowcount
    return count


def _quoted(names: list[str]) -> str:
    return ", ".join(map(connection.ops.quote_name, names))
