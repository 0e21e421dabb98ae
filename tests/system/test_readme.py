"""The README's commands, as they are written there, but on a free port and with a data folder of their own."""

import re
import subprocess

import psutil
import pytest

from tests.support.installation import CHECKOUT
from tests.support.receivers import wait_until


@pytest.mark.needs("curl")
def test_the_first_webhook_is_verified(install):
    capture = install().with_tables()
    section = (CHECKOUT / "README.md").read_text().partition("## A first webhook")[2]
    first, second = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]
    inherited = {name: value for name, value in capture.variables.items() if not name.startswith(("MAKE", "ARGS"))}
    del inherited["CAPTURE_ALLOWED_NETWORKS"]

    def terminal(commands):
        commands = commands.replace("127.0.0.1:8000", capture.bind).replace(
            "receiver.py", f"receiver.py {capture.origin}"
        )
        with capture.log.open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "cwd": CHECKOUT}
            variables = inherited | {"CAPTURE_BIND": capture.bind}
            capture.started.append(psutil.Popen(["bash", "-c", f"{commands}\nwait"], env=variables, **options))

    terminal(first)
    wait_until(lambda: "Ctrl-C stops it" in capture.log.read_text())
    terminal(second)
    wait_until(lambda: re.search(r"`(Verified .*?)`", section)[1] in capture.log.read_text())
