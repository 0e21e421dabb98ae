from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from capture.core import installation
from capture.core.processes import StopRequest
from deliveries.worker.health import Health, HealthServer
from deliveries.worker.supervisor import supervise


class Command(BaseCommand):
    help = "Runs the worker alone. SIGINT and SIGTERM finish the sends in flight and then stop it."

    def handle(self, *, verbosity: int, **options: Any) -> None:
        stop = StopRequest()
        installation.require_set_up()
        health = Health()
        if settings.CAPTURE_WORKER_HEALTH_BIND:
            HealthServer(health, *settings.CAPTURE_WORKER_HEALTH_BIND).start()
        if verbosity:
            self.stdout.write("Capture's worker is running.")
            self.stdout.flush()
        supervise(stop, health)
