"""Setting an installation up, and checking that it has been."""

import secrets

from django.conf import settings
from django.core.management import CommandError
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder

from capture.core.db import encryption, migrating
from capture.core.files import stored_secret
from capture.core.models import Keyring, Plan, Project, User

OPERATOR = "admin"
DEFAULT_PROJECT = "default"


def set_up() -> str | None:
    """Create whatever is missing. The first run returns the operator's password, or "" if passwords are off."""
    if _needs_migrating():
        if MigrationRecorder(connection).has_table():
            print("Upgrading the database. A large one takes minutes.", flush=True)
        migrating.migrate()
    return create_first_objects()


def create_first_objects() -> str | None:
    if Keyring.objects.first():
        return None
    if not settings.CAPTURE_ENCRYPTION_KEYS:
        stored_secret(encryption.key_file(), encryption.new_key)
    with transaction.atomic():
        Keyring.objects.create(pk=1)
        for name, days in Plan.STANDARD.items():
            Plan.objects.get_or_create(name=name, defaults={"retention_days": days, "is_default": name == Plan.DEFAULT})
        Project.objects.get_or_create(slug=DEFAULT_PROJECT, defaults={"name": "Default"})
        if User.objects.filter(username=OPERATOR).exists():
            return None
        password = secrets.token_urlsafe(15) if settings.CAPTURE_PASSWORD_LOGIN else ""
        User.objects.create_superuser(OPERATOR, password=password or None)
        return password


def way_in() -> str:
    """For a first operator who is shown no password."""
    command = "changepassword" if settings.CAPTURE_PASSWORD_LOGIN else "loginlink"
    return f"To log in, first run `capture {command} {OPERATOR}`."


def require_set_up() -> None:
    """Also proves the encryption key, which reading the keyring needs."""
    if _needs_migrating() or not Keyring.objects.first():
        raise CommandError("The database is not set up for this version of Capture; run `capture setup` first.")


def _needs_migrating() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
