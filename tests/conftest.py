import gc
import itertools
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta

import pytest
import time_machine
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone
from hypothesis import settings as hypothesis_settings

from capture.core import installation, models
from capture.core.actors import PROJECT_ROLES
from capture.core.db import limits
from capture.core.models import Environment, User
from deliveries.models import Endpoint
from tests.support import migrated, needs
from tests.support.access import set_role
from tests.support.api import Api
from tests.support.receivers import Receiver

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slow files start first, so that no process is left alone with one at the end."""
    slowest = [
        "system/test_worker",
        "system/test_outages",
        "system/test_upgrade",
        "system/test_commands",
        "system/test_web_server",
        "system/test_faults",
        "system/",
        "browser/",
        "access/",
        "tests/test_",
        "transports/",
        "",
    ]
    items.sort(key=lambda item: next(rank for rank, part in enumerate(slowest) if part in item.nodeid.split("::")[0]))
    gc.freeze()  # All that was imported is here to stay, and need not be looked over in every test.
    gc.set_threshold(20_000)  # As the `capture` command does.


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        needs.require(*mark.args)


@pytest.fixture(scope="session")
def django_db_keepdb(django_db_keepdb, django_db_modify_db_settings):
    """On SQLite, Django is handed a file that has its tables already. It goes with the data folder."""
    if connection.vendor != "sqlite":
        return django_db_keepdb
    migrated.copy_to_sqlite(connection.settings_dict["TEST"]["NAME"])
    return True


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """A test's own transaction idles for as long as the test waits for anything else."""
    with django_db_blocker.unblock():
        limits.set_limits(replace(limits.USUAL, idle_transaction=0))


@pytest.fixture(scope="session", autouse=True)
def emptying_by_deletion():
    """After a test that commits. PostgreSQL's TRUNCATE would make new files for every table and index."""

    def deletions(operations, style, tables, **options):
        return [f"DELETE FROM {operations.quote_name(table)}" for table in tables]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("django.db.backends.postgresql.operations.DatabaseOperations.sql_flush", deletions)
        yield


@pytest.fixture(autouse=True)
def commit_hooks(monkeypatch):
    """A test's own transaction never commits, so `on_commit` hooks run when the outermost block inside it ends."""
    leave = transaction.Atomic.__exit__

    def leave_and_run_hooks(block, *error):
        leave(block, *error)
        if connection.atomic_blocks and connection.atomic_blocks[-1]._from_testcase and not connection.needs_rollback:
            hooks, connection.run_on_commit = connection.run_on_commit, []
            for _, hook, _ in hooks:
                hook()

    monkeypatch.setattr(transaction.Atomic, "__exit__", leave_and_run_hooks)


@pytest.fixture
def live(db):
    """The live environment of a new installation."""
    models.keyring._digest_key.cache_clear()
    installation.create_first_objects()
    return Environment.objects.get(project__slug="default", name="live")


@pytest.fixture
def operator(live):
    return User.objects.get(username="admin")


@pytest.fixture
def api(operator, live):
    return Api(operator, live)


@pytest.fixture
def user_with(live):
    """Makes a user with a role on the default project, or on an endpoint as the API returned it."""
    numbers = itertools.count(1)

    def make(role=None, endpoint=None, **fields):
        user = User.objects.create_user(f"{role or 'user'}{next(numbers)}", **fields)
        if role:
            set_role(user, live.project if role in PROJECT_ROLES else Endpoint.objects.get(pk=endpoint["id"]), role)
        return user

    return make


@pytest.fixture
def api_as(user_with, live):
    return lambda role=None, endpoint=None: Api(user_with(role, endpoint), live)


@pytest.fixture
def logged_in():
    def log_in(user):
        client = Client()
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        session = client.session
        session.set_expiry(timedelta(days=14))  # Tests move the clock past a session's usual end.
        session.save()
        return client

    return log_in


@pytest.fixture
def receiver():
    with ExitStack() as stack:
        yield lambda answer=204, tls=None: stack.enter_context(closing(Receiver(answer, tls)))


@pytest.fixture
def later():
    """Moves the clock forward by a timedelta's arguments."""
    with time_machine.travel(timezone.now()) as clock:
        yield lambda **span: clock.shift(timedelta(**span))
