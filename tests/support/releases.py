"""Earlier releases, taken from git."""

import subprocess
import sys

from tests.support.installation import CHECKOUT
from tests.support.needs import go_without

RELEASES = {"format 1": "5d3536da10ef4ee0a708f26be06ceb3404585916"}


def released_program(commit, folder):
    """Unpacks it, and returns the command that runs it."""
    source = subprocess.run(f"git archive {commit}", shell=True, cwd=CHECKOUT, capture_output=True)
    if source.returncode:
        go_without(f"This test needs git, and a clone with the whole history. {source.stderr.decode()}")
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x"], input=source.stdout, cwd=folder, check=True)
    return [sys.executable, str(folder / "manage.py")]
