"""A throwaway PostgreSQL. `python -m tests.support.postgresql make test` runs the tests on one."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.receivers import free_port


def programs_folder():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


class PostgreSQL:
    def __init__(self, folder):
        self.folder, self.port = folder, str(free_port())
        self.owner = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self.address = ["-h", "127.0.0.1", "-p", self.port, "-U", "postgres"]

    def run(self, program, *arguments, check=True):
        command = [programs_folder() / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self.owner, check=check, stdout=subprocess.DEVNULL)

    def start(self):
        self.run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k {self.folder}")

    def crash(self, check=True):
        self.run("pg_ctl", "stop", "-D", "data", "-m", "immediate", check=check)

    def sql(self, *statements):
        self.run("psql", *self.address, *(f"--command={each}" for each in statements))

    def processes(self):
        main = psutil.Process(int(Path(self.folder, "data", "postmaster.pid").read_text().split()[0]))
        return [main, *main.children()]

    def new_database(self):
        name = f"capture_{secrets.token_hex(4)}"
        self.run("createdb", *self.address, name)
        return f"postgres://postgres@127.0.0.1:{self.port}/{name}"


@contextmanager
def postgresql(*, fsync=True):
    """Only timings need `fsync`. What was written outlasts a crash of the server without it."""
    if not programs_folder():
        raise FileNotFoundError("PostgreSQL's server programs are missing. On Debian: apt-get install postgresql")
    with tempfile.TemporaryDirectory(prefix="capture-postgresql-") as folder:
        server = PostgreSQL(folder)
        if server.owner:
            shutil.chown(folder, server.owner)
        server.run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "-N")
        if not fsync:
            with Path(folder, "data", "postgresql.conf").open("a") as configuration:
                print("fsync = off", file=configuration)
        server.start()
        try:
            yield server
        finally:
            server.crash(check=False)


if __name__ == "__main__":
    with postgresql(fsync=False) as started:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"DATABASE_URL": started.new_database()}))
