"""What someone tries first, before reading the manual."""

import re
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version

import pytest

from tests.support.api import error_of
from tests.support.installation import CHECKOUT, Installation
from tests.support.screens import see
from tests.support.working import work


@pytest.fixture
def capture(tmp_path):
    with closing(Installation(tmp_path, None)) as installation:
        yield installation


def test_the_version_is_captures_own(capture):
    assert capture.command("--version").stdout == f"Capture {version('capture')}\n"


def test_the_bare_command_explains_the_everyday_commands(capture):
    listed = re.findall(r"^  (\w+) +\w", capture.command().stdout, re.MULTILINE)
    assert listed == ["run", "demo", "setup", "web", "worker", "createkey", "send", "backup"]


def test_the_example_receiver_leaves_no_endpoint_behind_when_it_is_killed(capture):
    capture.set_up().start("web")
    command = [sys.executable, CHECKOUT / "examples/receiver.py", capture.origin]
    with subprocess.Popen(command, env={"CAPTURE_API_KEY": capture.key}, stdout=subprocess.PIPE) as receiver:
        try:
            receiver.stdout.readline()
            assert len(capture.get("/api/endpoints")["results"]) == 1
        finally:
            receiver.terminate()
    assert capture.get("/api/endpoints")["results"] == []


@pytest.mark.parametrize("word", ["NaN", "Infinity", "-Infinity"])
def test_what_python_writes_for_a_float_that_json_lacks_is_named(api, word):
    body = f'{{"event_type": "a \\" NaN",\n"payload": [{word}]}}'.encode()
    assert error_of(api.post("/api/messages", body, expect=400))["detail"] == (
        f"The JSON is broken at line 2, column 13: JSON has no {word}; use null or a string."
    )


def test_the_page_that_an_alert_links_to_says_why_deliveries_are_being_retried(api, receiver, logged_in, operator):
    endpoint = api.endpoint(receiver(503).url)
    api.publish()
    work()
    page = see(logged_in(operator), f"/endpoints/{endpoint['id']}")
    assert page.column("Status") == ["Pending"]
    assert "The receiver answered HTTP 503" in page.text
