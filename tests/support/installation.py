"""Capture as real processes, started the way an operator starts them."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import requests

from tests.support import migrated
from tests.support.migrated import CHECKOUT
from tests.support.receivers import free_port, wait_until

CAPTURE = [sys.executable, str(CHECKOUT / "manage.py")]
_NOT_SERVING = ("worker", "shell", "setup")
_SET_UP = "from django.core.management import call_command; call_command('setup'); call_command('createkey', 'admin')"


class Installation:
    def __init__(self, folder, database_url=None, **variables):
        self.folder, self.bind = Path(folder), f"127.0.0.1:{free_port()}"
        self.origin = f"http://{self.bind}"
        self.program, self.log = CAPTURE, self.folder / "output.log"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CAPTURE_", "DATABASE_", "DJANGO_"))}
        self.variables = inherited | {
            "CAPTURE_DATA_DIR": str(self.folder / "data"),
            "CAPTURE_ALLOWED_NETWORKS": "127.0.0.1/32",
            "DATABASE_URL": database_url or "",
            **variables,
        }
        self.started, self._seen, self.key = [], set(), None

    def command(self, *arguments, check=True, **options):
        done = subprocess.run(
            [*self.program, *arguments], env=self.variables, capture_output=True, text=True, timeout=600, **options
        )
        assert not (check and done.returncode), done.stderr
        return done

    def with_tables(self):
        """Spares `setup` its migrations."""
        if url := self.variables["DATABASE_URL"]:
            migrated.copy_to_postgresql(url)
        else:
            (data := Path(self.variables["CAPTURE_DATA_DIR"])).mkdir(exist_ok=True)
            migrated.copy_to_sqlite(data / "capture.sqlite3")
        return self

    def set_up(self):
        if self.program == CAPTURE:
            self.with_tables()
        self.key = self.command("shell", "--no-imports", "--command", _SET_UP).stdout.split()[-1]
        return self

    def command_line(self, command, arguments):
        return [*self.program, command, *([] if command in _NOT_SERVING else ["--bind", self.bind]), *arguments]

    def start(self, command, *arguments):
        with self.log.open("ab") as log:
            process = psutil.Popen(
                self.command_line(command, arguments),
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                # A shell's background jobs ignore SIGINT, and children inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self.started.append(process)
        if command not in _NOT_SERVING:
            wait_until(lambda: self._is_healthy(process))
        return process

    def _is_healthy(self, process):
        assert process.poll() is None, self.log.read_text()
        with suppress(requests.RequestException):
            return self.request("GET", "/healthz").ok
        return False

    def request(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.key}", "Connection": "close"} | options.pop("headers", {})
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.origin + path, headers=headers, timeout=60, **options)

    def get(self, path, **query):
        return _json(self.request("GET", path, params=query))

    def post(self, path, body=None):
        return _json(self.request("POST", path, json=body))

    def endpoint(self, url, **fields):
        return self.post("/api/endpoints", {"name": "Billing", "channels": [{"kind": "webhook", "url": url}], **fields})

    def publish(self, payloads, event_type="invoice.paid", **fields):
        messages = [{"event_type": event_type, "payload": payload, **fields} for payload in payloads]
        return self.post("/api/messages/batch", {"messages": messages})["results"]

    def deliveries(self, status):
        return self.get("/api/deliveries", status=status, limit=500)["results"]

    def family(self, process):
        """The process and its descendants, which are remembered in case they become orphans."""
        members = []
        with suppress(psutil.NoSuchProcess):
            members = [process, *process.children(recursive=True)]
        self._seen.update(members)
        return members

    def senders_to(self, receiver, worker):
        """The worker's processes that have a connection to the receiver, which are drains."""
        found = []
        for process in self.family(worker):
            with suppress(psutil.NoSuchProcess):
                if any(each.raddr == receiver.server_address for each in process.net_connections("tcp4")):
                    found.append(process)
        return found

    def running(self):
        found = set()
        for process in [*self.started, *self._seen]:
            if process not in found and _is_alive(process):  # Finding a family reads every process on the machine.
                found.update(self.family(process))
        return [process for process in found if _is_alive(process)]

    def kill(self, processes):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def kill_all(self, spared=()):
        """Each is frozen first. Otherwise one could fork a child that nobody has seen, and leave it an orphan."""
        frozen = set()
        while moving := set(self.running()) - frozen - set(spared):
            for process in moving:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            frozen |= moving
        self.kill(frozen)
        wait_until(lambda: not frozen & set(self.running()))

    def close(self):
        self.kill_all()
        for process in self.started:
            process.wait()
        if self.log.exists():
            print(self.log.read_text()[-5000:])


def _json(response):
    assert response.ok, f"{response.status_code} {response.text}"
    return response.json()


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
