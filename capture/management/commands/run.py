import os
import sys
import time
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser, call_command

from capture import server
from capture.core import installation, people
from capture.core.actors import CAPTURE
from capture.core.models import ApiKey, Environment, Scope, User
from capture.core.origins import public_link
from capture.core.processes import ProcessGroup, StopRequest, stop_all

WELCOME = """
Log in as {operator} with the password {password}
Then publish a message:

curl {address}/api/messages \\
  -H 'Authorization: Bearer {key}' \\
  -H 'Content-Type: application/json' \\
  -d '{{"event_type": "hello.world", "payload": {{"text": "Hello"}}}}'

The password and the key are shown only this once.
This key can only publish and cancel. `capture createkey {operator}` makes one for the rest of the API.
"""


class Command(BaseCommand):
    help = "Sets up what is missing, then runs the web server and the worker until SIGINT or SIGTERM."

    def add_arguments(self, parser: CommandParser) -> None:
        server.add_bind_option(parser)

    def handle(self, **options: Any) -> None:
        with server.listen() as listener:
            stop = StopRequest()
            password = installation.set_up()
            self.stdout.write(f"Capture is at {public_link()} (Ctrl-C stops it)")
            # A JSON log is collected, so it gets no secret. A person at the terminal still does.
            if password and (settings.CAPTURE_LOG_FORMAT != "json" or os.isatty(1)):
                print(self._welcome(password), file=sys.__stdout__, flush=True)
            elif password is not None:
                self.stdout.write(installation.way_in())
            self.stdout.flush()
            web = ProcessGroup(lambda: server.WebServer(listener).run(), server.GRACE_SECONDS + 5)
        worker = ProcessGroup(lambda: call_command("worker", verbosity=0), settings.CAPTURE_MAX_TIMEOUT_SECONDS + 20)
        while not stop and web.leader_is_alive and worker.leader_is_alive:
            time.sleep(0.1)
        ended = "worker" if web.leader_is_alive else "web server"
        stop_all([web, worker])
        if not stop:
            raise CommandError(f"The {ended} ended unexpectedly, so Capture has stopped.")

    def _welcome(self, password: str) -> str:
        operator = User.objects.get(username=installation.OPERATOR)
        live = Environment.objects.get(project__slug=installation.DEFAULT_PROJECT, name=Environment.Name.LIVE)
        changes = {"name": "First key", "scope": Scope.PUBLISH}
        key = people.save_key(CAPTURE, ApiKey(user=operator, environment=live), changes).token
        return WELCOME.format(operator=operator, password=password, address=public_link(), key=key)
