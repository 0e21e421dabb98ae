"""Empty databases with today's tables. Migrating takes seconds, so it is done once and the result is copied."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.postgresql import postgresql, programs_folder

CHECKOUT = Path(__file__).parents[2]
_KEPT_IN = CHECKOUT / ".pytest_cache" / "migrated"
_WHAT_SHAPES_THE_TABLES = [
    "constraints.txt",
    "capture/settings.py",
    "capture/core/db/**/*.py",
    "capture/core/migrations/*.py",
    "[a-z]*/migrations/*.py",
]


def copy_to_sqlite(path):
    shutil.copy(_kept("sqlite3", _make_sqlite), path)


def copy_to_postgresql(url):
    options = ["--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=on", f"--file={_kept('sql', _make_dump)}"]
    subprocess.run([programs_folder() / "psql", *options, url], check=True, stdout=subprocess.DEVNULL)


def _kept(suffix, make):
    sources = sorted(path for pattern in _WHAT_SHAPES_THE_TABLES for path in CHECKOUT.glob(pattern))
    digest = hashlib.sha256(b"".join(path.name.encode() + path.read_bytes() for path in sources))
    kept = _KEPT_IN / f"{digest.hexdigest()[:16]}.{suffix}"
    _KEPT_IN.mkdir(parents=True, exist_ok=True)
    with (_KEPT_IN / f"{suffix}-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kept.exists():
            with tempfile.TemporaryDirectory(dir=_KEPT_IN) as folder:
                make(Path(folder)).rename(kept)
    return kept


def _make_sqlite(folder):
    _migrate(folder, "")
    return folder / "capture.sqlite3"


def _make_dump(folder):
    with postgresql(fsync=False) as server:
        _migrate(folder, url := server.new_database())
        subprocess.run([programs_folder() / "pg_dump", "--no-owner", f"--file={folder}/dump", url], check=True)
    return folder / "dump"


def _migrate(folder, url):
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("CAPTURE_", "DJANGO_"))}
    variables |= {"CAPTURE_DATA_DIR": str(folder), "DATABASE_URL": url}
    subprocess.run([sys.executable, CHECKOUT / "manage.py", "migrate", "--verbosity=0"], env=variables, check=True)
