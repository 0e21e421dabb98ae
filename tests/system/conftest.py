import os
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.support.installation import Installation
from tests.support.needs import require
from tests.support.postgresql import postgresql


@pytest.fixture(scope="session")
def database_server():
    """When the suite runs on PostgreSQL, a server of these tests' own, which they are free to crash."""
    if not os.environ.get("DATABASE_URL"):
        yield None
        return
    require("postgresql")
    with postgresql(fsync=False) as server:
        yield server


@contextmanager
def installations(tmp_path_factory, database_server):
    with ExitStack() as stack:

        def make(**variables):
            url = database_server and database_server.new_database()
            return stack.enter_context(closing(Installation(tmp_path_factory.mktemp("capture"), url, **variables)))

        yield make


@pytest.fixture
def install(tmp_path_factory, database_server):
    """Makes installations that are neither set up nor started."""
    with installations(tmp_path_factory, database_server) as make:
        yield make


@pytest.fixture(scope="module")
def shared_installation(tmp_path_factory, database_server):
    """One for a whole file, neither set up nor started."""
    with installations(tmp_path_factory, database_server) as make:
        yield make()


@pytest.fixture
def capture(install):
    return install().set_up()
