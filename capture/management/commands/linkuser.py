from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, CommandParser

from capture.core import identities, installation
from capture.core.actors import CAPTURE
from capture.core.models import User


class Command(BaseCommand):
    help = "Lets someone log in to their existing user by single sign-on, in place of the new user that it made."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("old", help="the user to keep, who loses their password")
        parser.add_argument("new", help="the user that the person's first single sign-on made, who is deactivated")

    def handle(self, *, old: str, new: str, **options: Any) -> str:
        installation.require_set_up()
        users = User.objects.in_bulk([old, new], field_name="username")
        try:
            identities.move_identity(CAPTURE, users[new], users[old])
        except KeyError as missing:
            raise CommandError(f"There is no user {missing}.") from None
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        if users[old].api_keys.filter(revoked_at=None).exists():
            self.stderr.write(
                f"The API keys of {old} stop after {settings.CAPTURE_OIDC_KEY_DAYS} days without a login."
            )
        return f"{old} now logs in by single sign-on, and {new} is deactivated."
