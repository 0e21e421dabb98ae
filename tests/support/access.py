"""Access that a test starts with. It is not what the test is about, so the audit log does not keep it."""

import threading
from unittest import mock

from capture.core import audit, people
from capture.core.actors import CAPTURE
from capture.core.models import ApiKey
from deliveries.endpoints import roles

# Patches that overlap would leave the last one in place.
PATCHING = threading.Lock()


def set_role(holder, subject, role):
    with PATCHING, mock.patch.object(audit, "record"):
        roles.set_role(CAPTURE, holder, subject, role)


def issue_key(user, environment, name="tests", **fields):
    with PATCHING, mock.patch.object(audit, "record"):
        changes = {"user": user, "environment": environment, "name": name, **fields}
        return people.save_key(CAPTURE, ApiKey(), changes).token
