"""The `capture` command: Django's command line, with a plain sentence for a bad setting or a database outage."""

import argparse
import atexit
import gc
import os
import signal
import sys
from importlib.metadata import version

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, get_commands, load_command_class

from capture.core import envvars, files, logs
from capture.core.db.connecting import OUTAGES, describe_outage

EVERYDAY_COMMANDS = ("run", "demo", "setup", "web", "worker", "createkey", "send", "backup")


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "capture.settings")
    os.umask(0o077)
    # Start-up and hundreds of sends in flight make many objects, which the default of 700 would scan again and again.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)  # Collecting them all on the way out would be a fifth of a short command's time.
    command = sys.argv[1:2]
    if command in (["--version"], ["version"]):
        print(f"Capture {version('capture')}")
        return
    if command == ["demo"]:
        os.environ["DJANGO_SETTINGS_MODULE"] = "capture.console.demo.settings"
    elif command == ["send"]:  # A client of the API, whose user may have no home to keep a data folder in.
        os.environ["CAPTURE_DATA_DIR"] = files.temporary_folder("capture-send-")
    _pass_bind_to_settings()
    try:
        if command in (["run"], ["web"], ["worker"]) and not {"-h", "--help"} & set(sys.argv):
            # Ahead of the settings, so that an error in a setting is in the log's format too.
            logs.take_over_output(envvars.read("CAPTURE_LOG_FORMAT", "plain", logs.format_named))
        settings.INSTALLED_APPS  # noqa: B018  Django would hide a bad setting behind "Unknown command".
        if command in ([], ["-h"], ["--help"]):
            print(_overview())
        elif command == ["send"]:  # Loading the apps would nearly double its time.
            load_command_class("messages_app", "send").run_from_argv(sys.argv)
        else:
            execute_from_command_line()
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        if "--traceback" in sys.argv:
            raise
        print("Interrupted. The command did not finish.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except OUTAGES as error:
        if "--traceback" in sys.argv:
            raise
        sys.exit(describe_outage(error))


def _overview() -> str:
    django.setup()
    lines = [f"  {name:<10} {load_command_class(get_commands()[name], name).help}" for name in EVERYDAY_COMMANDS]
    more = "`capture help COMMAND` has a command's options, and `capture help` lists every command."
    return "\n".join(["Usage: capture COMMAND [OPTIONS]", "", *lines, "", more])


def _pass_bind_to_settings() -> None:
    # Allowed hosts follow from the bound address, and settings load before a command parses its options.
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--bind")
    if bind := parser.parse_known_args()[0].bind:
        os.environ["CAPTURE_BIND"] = bind
