import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import connection


class Command(BaseCommand):
    help = "Backs up the SQLite database to a new file. It is safe to run while Capture is running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> str:
        if connection.vendor != "sqlite":
            raise CommandError("This command is for SQLite. Back PostgreSQL up with pg_dump.")
        # No check of the schema's version, so that a backup can still be made between installing and migrating.
        database = Path(connection.settings_dict["NAME"])
        if not database.exists():
            raise CommandError(f"There is no database at {database}; check CAPTURE_DATA_DIR.")
        try:
            if file.exists():
                raise CommandError(f"{file} exists already; name a new file.")
            _copy(database, file)
        except (OSError, sqlite3.Error) as error:
            raise CommandError(f"Cannot back up to {file} ({getattr(error, 'strerror', error)}).") from None
        return f"Saved {file}. Back up the encryption key too: the file cannot be restored without it."


def _copy(database: Path, file: Path) -> None:
    """The file appears only once it is whole."""
    with tempfile.TemporaryDirectory(dir=file.parent) as folder, closing(sqlite3.connect(database)) as source:
        draft = Path(folder, file.name)
        source.execute("VACUUM INTO ?", [str(draft)])
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.rename(file)
