"""The output of real processes."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter

import psutil

from tests.support.installation import CHECKOUT
from tests.support.receivers import wait_until

SECRET = "T0PSECRET"
UNRULY = f"""
import logging, multiprocessing, threading, warnings
from capture.core import logs

logs.take_over_output("json")
logging.root.addHandler(logs.Handler("json"))
secret = "{SECRET}"

def fail():
    raise ValueError(secret)

def talk():
    for _ in range(20):
        logging.getLogger("long").warning("x" * 100_000)
    fail()

warnings.warn("Out of date")
runners = [*(multiprocessing.get_context("fork").Process(target=talk) for _ in range(3)), threading.Thread(target=fail)]
for runner in runners:
    runner.start()
for runner in runners:
    runner.join()
fail()
"""


def entries(text):
    return [json.loads(line) for line in text.splitlines()]


def test_every_line_is_an_object_and_debug_shows_no_secret(install, receiver):
    capture = install(CAPTURE_LOG_FORMAT="JSON", CAPTURE_LOG_LEVEL="Debug").with_tables()
    process = capture.start("run")
    capture.key = capture.command("createkey", "admin").stdout.strip()
    for status in (204, 503):
        channel = {"kind": "webhook", "url": f"{receiver(status).url}/{SECRET}", "template": "{{ payload }}"}
        capture.endpoint("", channels=[channel | {"headers": {"X-Token": SECRET}}], retry_delays=[])
    capture.publish([SECRET])
    capture.request("POST", f"/in/{SECRET}?token={SECRET}")
    wait_until(lambda: capture.log.read_text().count('"deliveries.attempts"') == 2)
    web = next(each for each in process.children() if serves(each))
    web.children()[0].kill()
    wait_until(lambda: "gunicorn" in capture.log.read_text())
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0

    text = capture.log.read_text()
    loggers = {entry["logger"] for entry in entries(text)}
    assert loggers >= {"stdout", "capture.requests", "deliveries.attempts", "gunicorn.error"}
    assert "capture changepassword admin" in text
    assert [word for word in (SECRET, capture.key, "Bearer", "SELECT", "the password") if word in text] == []


def test_a_first_run_shows_the_password_on_a_terminal_and_keeps_it_out_of_the_log(install):
    capture, (screen, terminal) = install(CAPTURE_LOG_FORMAT="json"), os.openpty()
    with capture.log.open("w") as log, os.fdopen(screen) as shown:
        command = capture.command_line("run", [])
        capture.started.append(psutil.Popen(command, env=capture.variables, stdout=terminal, stderr=log))
        os.close(terminal)
        password = next(line for line in shown if "the password" in line).split()[-1]
    assert entries(capture.log.read_text())
    assert password not in capture.log.read_text()


def serves(process):
    return any(each.status == psutil.CONN_LISTEN for each in process.net_connections("tcp4"))


def test_a_refusal_to_start_is_an_object_too(install):
    capture = install(CAPTURE_LOG_FORMAT="json", CAPTURE_LOG_LEVEL="loud")
    [entry] = entries(capture.command("worker", check=False).stderr)
    assert entry["text"].startswith("CAPTURE_LOG_LEVEL is not usable: 'loud' is not one of debug")
    capture.variables["CAPTURE_LOG_FORMAT"] = "xml"
    assert "CAPTURE_LOG_FORMAT is not usable" in capture.command("web", check=False).stderr


def test_warnings_uncaught_exceptions_and_long_lines_stay_whole_in_a_pipe():
    done = subprocess.run([sys.executable, "-c", UNRULY], cwd=CHECKOUT, capture_output=True, text=True, timeout=60)
    found = entries(done.stderr)
    loggers = Counter(entry["logger"] for entry in found)
    assert (loggers["long"], loggers["py.warnings"]) == (60, 1)
    assert [entry["traceback"].splitlines()[-1] for entry in found if "traceback" in entry] == ["ValueError"] * 5
    assert SECRET not in done.stderr
