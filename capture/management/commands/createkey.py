from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, CommandParser

from capture.core import installation, people
from capture.core.actors import CAPTURE
from capture.core.models import ApiKey, Environment, Scope, User

LONGEST_SECONDS = 100 * 365 * 24 * 3600


class Command(BaseCommand):
    help = "Prints a new API key, which acts as the user in one environment."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user", help="a username, best that of a service account")
        parser.add_argument("--project", default=installation.DEFAULT_PROJECT, help="the slug (default: %(default)s)")
        parser.add_argument("--environment", default="live", choices=Environment.Name.values, help="default: live")
        parser.add_argument("--name", help="the publisher that its messages show (default: the user's name)")
        parser.add_argument(
            "--scope", default="full", choices=Scope.values, help="an application needs only publish (default: full)"
        )
        parser.add_argument("--expires-in", type=int, metavar="SECONDS", help="default: never")

    def handle(self, *, user: str, project: str, environment: str, expires_in: int | None, **options: Any) -> str:
        installation.require_set_up()
        key, changes = ApiKey(), {"name": options["name"] or user, "scope": options["scope"]}
        if expires_in is not None:
            if not 0 < expires_in <= LONGEST_SECONDS:
                raise CommandError("--expires-in: Give from 1 second to 100 years, or leave it out for no expiry.")
            changes["expires_at"] = key.created_at + timedelta(seconds=expires_in)
        try:
            key.user = User.objects.get(username=user)
            key.environment = Environment.objects.get(project__slug=project, name=environment)
            people.save_key(CAPTURE, key, changes)
        except User.DoesNotExist:
            raise CommandError(f"There is no user {user!r}.") from None
        except Environment.DoesNotExist:
            raise CommandError(f"There is no project {project!r}. Give a project's slug with --project.") from None
        except ValidationError as error:
            option = "--name: " if "name" in error.message_dict else ""
            raise CommandError(option + " ".join(error.messages)) from None
        if warning := people.warning_about(key):
            self.stderr.write(warning)
        return key.token
