"""No test builds the image, so these hold its files to the commands and settings that exist."""

import re
import tomllib

import yaml
from django.core.management import get_commands

from tests.support.installation import CHECKOUT

DOCKERFILE, COMPOSE = ((CHECKOUT / name).read_text() for name in ("Dockerfile", "compose.yaml"))
SERVICES = yaml.safe_load(COMPOSE)["services"]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())


def test_the_commands_and_settings_exist(settings):
    commands = [*re.findall(r'^CMD \["(\w+)"', DOCKERFILE, re.MULTILINE)]
    commands += [service["command"][0] for service in SERVICES.values() if "build" in service]
    assert [name for name in commands if name in get_commands()] == ["run", "setup", "web", "worker"]
    assert [name for name in re.findall(r"CAPTURE_\w+", DOCKERFILE + COMPOSE) if not hasattr(settings, name)] == []


def test_ports_folders_and_times_agree(settings):
    image = dict(re.findall(r"(CAPTURE_\w+)=(?:0.0.0.0)?(\S+)", DOCKERFILE))
    web, worker = SERVICES["web"], SERVICES["worker"]
    assert f"{image['CAPTURE_BIND']}/healthz" in DOCKERFILE
    assert web["ports"][0].endswith(image["CAPTURE_BIND"])
    assert worker["healthcheck"]["test"][-1].endswith(f"{image['CAPTURE_WORKER_HEALTH_BIND']}/healthz")
    assert SERVICES["setup"]["volumes"] == web["volumes"] == worker["volumes"] == [f"keys:{image['CAPTURE_DATA_DIR']}"]
    assert worker["stop_grace_period"] == f"{settings.CAPTURE_MAX_TIMEOUT_SECONDS + 30}s"


def test_the_build_gets_what_the_package_needs_and_no_more():
    wheel = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {
        "pyproject.toml",
        "constraints.txt",
        PROJECT["project"]["readme"],
        *wheel["packages"],
        *wheel["force-include"],
    }
    assert set(re.findall(r"^!(.*)", (CHECKOUT / ".dockerignore").read_text(), re.MULTILINE)) == needed
