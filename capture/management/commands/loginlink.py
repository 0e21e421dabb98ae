from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from capture.core import installation, logins
from capture.core.actors import CAPTURE
from capture.core.models import User


class Command(BaseCommand):
    help = "Prints a link that logs the user in once, within ten minutes, with no password and no single sign-on."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user")

    def handle(self, *, user: str, **options: Any) -> str:
        installation.require_set_up()
        if not (holder := User.objects.filter(username=user).first()):
            raise CommandError(f"There is no user {user!r}. `capture createsuperuser` makes an operator.")
        if not holder.may_log_in:
            raise CommandError(f"{user} is deactivated or a service account, and cannot log in.")
        return logins.make_link(CAPTURE, holder)
