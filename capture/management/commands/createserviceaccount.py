from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import transaction

from capture.core import installation, people
from capture.core.actors import CAPTURE, PROJECT_ROLES
from capture.core.models import Project, User
from deliveries.endpoints.roles import set_role

OPERATOR = "operator"


class Command(BaseCommand):
    help = "Makes a user that cannot log in, to hold API keys."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--role", choices=[*PROJECT_ROLES, OPERATOR], help="publishing needs developer")
        parser.add_argument("--project", help=f"where it has the role (default: {installation.DEFAULT_PROJECT})")

    def handle(self, *, name: str, role: str | None, project: str | None, **options: Any) -> str:
        installation.require_set_up()
        if project and role not in PROJECT_ROLES:
            raise CommandError("--project goes with --role viewer or developer. An operator has the whole site.")
        changes = {"username": name, "is_service_account": True, "is_superuser": role == OPERATOR}
        slug = project or installation.DEFAULT_PROJECT
        try:
            with transaction.atomic():
                account = people.save_user(CAPTURE, User(), changes)
                if role in PROJECT_ROLES:
                    set_role(CAPTURE, account, Project.objects.get(slug=slug), role)
        except Project.DoesNotExist:
            raise CommandError(f"There is no project {slug!r}. Give a project's slug with --project.") from None
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        return f"Made the service account {account}. `capture createkey` gives it a key."
