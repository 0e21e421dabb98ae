from typing import Any

from django.core.management import BaseCommand

from capture.core import installation


class Command(BaseCommand):
    help = "Creates or upgrades the database. The first run also makes the keys, a project and the first operator."

    def handle(self, **options: Any) -> None:
        if password := installation.set_up():
            self.stdout.write(f"Operator: {installation.OPERATOR}\nPassword: {password} (shown only this once)")
        elif password is not None:
            self.stdout.write(installation.way_in())
        self.stdout.write("Capture is set up.")
