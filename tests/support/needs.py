"""What some tests need beside Python's packages. `@pytest.mark.needs("postfix", "root")` names it."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.browsers import chromium_program
from tests.support.postfix import MASTER
from tests.support.postgresql import programs_folder


def _package(found, program, package):
    return found, f"This test needs {program}. On Debian or Ubuntu: sudo apt-get install {package}"


_NEEDS = {
    "alertmanager": _package(shutil.which("prometheus-alertmanager"), "Alertmanager", "prometheus-alertmanager"),
    "chromium": (
        chromium_program(),
        "This test needs Chromium or Chrome on the PATH. On Debian: sudo apt-get install chromium-headless-shell",
    ),
    "curl": _package(shutil.which("curl"), "curl", "curl"),
    "dovecot": _package(Path("/usr/lib/dovecot/imap").exists(), "Dovecot", "dovecot-imapd"),
    "node": _package(shutil.which("node"), "Node.js", "nodejs"),
    "openssl": _package(shutil.which("openssl"), "OpenSSL", "openssl"),
    "postfix": _package(MASTER.exists(), "Postfix", 'postfix, and choose "No configuration"'),
    "postgresql": _package(programs_folder(), "PostgreSQL's server programs", "postgresql"),
    "prlimit": _package(shutil.which("prlimit"), "Linux's prlimit", "util-linux"),
    "promtool": _package(shutil.which("promtool"), "promtool", "prometheus"),
    "root": (os.geteuid() == 0, "This test starts a mail server, which only root can. Run the tests as root."),
}


def require(*names):
    for name in names:
        found, advice = _NEEDS[name]
        if not found:
            go_without(advice)


def go_without(advice):
    """Skips the test, except in CI, where everything has to run."""
    if os.environ.get("CI"):
        pytest.fail(advice, pytrace=False)
    pytest.skip(advice)
