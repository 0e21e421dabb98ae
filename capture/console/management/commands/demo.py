import secrets
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser, call_command

from capture import server
from capture.console.demo import company, customer, history, receipts, traffic
from capture.console.demo.receivers import Receivers
from capture.core import installation
from capture.core.processes import ProcessGroup, stop_all


class Command(BaseCommand):
    help = "Runs Capture with a month of sample data and local receivers, in a temporary folder."

    def add_arguments(self, parser: CommandParser) -> None:
        server.add_bind_option(parser)

    def handle(self, **options: Any) -> None:
        if not getattr(settings, "IS_DEMO", False):
            raise CommandError("The demo needs its own settings, which keep it from real data: run `capture demo`.")
        server.listen().close()
        self.stdout.write("Writing a month of sample data…")
        receivers, password = Receivers(), secrets.token_urlsafe(9)
        installation.set_up()
        company.create(receivers)
        customer.create(receivers)
        company.create_users(password)
        history.write()
        traffic.start_stuck_session()
        traffic.send_login_code()
        receipts.send_receipt()
        self.stdout.write(f"Log in with the password {password} as one of:\n  {installation.OPERATOR:10} operator")
        for username, (role, name) in company.USERS.items():
            self.stdout.write(f"  {username:10} {role} of {name}")
        self.stdout.write(
            f"The customer {customer.ID} has this link to their portal, which works once:\n  {customer.link()}"
        )
        self.stdout.flush()
        outside_world = ProcessGroup(lambda: traffic.trickle(receivers), grace_seconds=1)
        try:
            call_command("run")
        finally:
            stop_all([outside_world])
