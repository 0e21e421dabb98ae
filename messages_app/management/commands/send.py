"""A client of the API. `capture.cli` runs it without loading the apps, so it must import no model."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import msgspec
import requests
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from capture.core import envvars, surrogates
from capture.core.api.parsers import describe_json_error
from capture.core.origins import public_link
from deliveries.transports.outbound.faults import explain
from deliveries.transports.posting import describe_status
from deliveries.transports.source_kinds import SourceKind

TIMEOUT_SECONDS = 30
OPTIONAL_FIELDS = [
    "to",
    "customer_id",
    "session_id",
    "tags",
    "idempotency_key",
    "publisher",
    "source_kind",
    "expires_in",
    "send_at",
    "supersedes_key",
    "sensitive",
]


class Command(BaseCommand):
    help = "Publishes a JSON file or standard input through the API, and prints the message's id."
    requires_system_checks = []

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        # Python 3.11's plain parsing refuses an optional FILE that comes after an option.
        parser.parse_args = parser.parse_intermixed_args  # type: ignore[method-assign]
        return parser

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("event_type", metavar="EVENT_TYPE")
        parser.add_argument("file", metavar="FILE", nargs="?", default="-", help="default: standard input")
        parser.add_argument("--url", help="Capture's address (default: CAPTURE_URL, or else this installation's)")
        parser.add_argument("--key", help="an API key (default: CAPTURE_API_KEY, which other users cannot see in ps)")
        parser.add_argument("--to", action="append", metavar="ADDRESS", help="an address or number; can be repeated")
        parser.add_argument("--attach", action="append", type=Path, metavar="FILE", help="for mail; can be repeated")
        parser.add_argument("--customer-id")
        parser.add_argument("--session-id")
        parser.add_argument("--tag", action="append", dest="tags", metavar="TAG", help="to find it by; up to 10 times")
        parser.add_argument("--idempotency-key", help="makes it safe to run the command again")
        parser.add_argument("--publisher", help="default: the key's name")
        parser.add_argument("--source-kind", choices=SourceKind.values)
        parser.add_argument("--expires-in", type=int, metavar="SECONDS")
        parser.add_argument("--send-at", metavar="TIME", help="with its zone, such as 2030-01-31T09:00:00Z")
        parser.add_argument("--supersedes-key", metavar="KEY", help="cancels older messages with it that still wait")
        parser.add_argument("--sensitive", action="store_true", default=None, help="never shown, and erased once sent")

    def handle(self, *, event_type: str, file: str, url: str | None, key: str | None, **options: Any) -> str:
        origin, key = _origin(url), _key(key)
        message = {name: options[name] for name in OPTIONAL_FIELDS if options[name] is not None}
        if options["attach"]:
            message["attachments"] = list(map(_read_attachment, options["attach"]))
        receipt = _post(origin, key, message | {"event_type": event_type, "payload": _read_payload(file)})
        if receipt["status"] == "no_endpoint":
            self.stderr.write(f"The message is stored, but no endpoint matches {event_type!r}.")
            self.stderr.write("If the endpoint mails or texts whoever a message names, add --to ADDRESS.")
        return str(receipt["id"])


def _origin(option: str | None) -> str:
    try:
        return envvars.origin(option) if option else envvars.read("CAPTURE_URL", public_link(), envvars.origin)
    except ValueError as error:
        raise CommandError(f"--url is not usable: {error}.") from None


def _key(option: str | None) -> str:
    key = (option or envvars.secret("CAPTURE_API_KEY", "", str)).strip()
    if not re.fullmatch(r"[!-~]+", key):
        making = "`capture createkey USER --scope publish` prints one."
        raise CommandError(f"Give an API key in CAPTURE_API_KEY or with --key. {making}")
    return key


def _read_payload(file: str) -> msgspec.Raw:
    name = "Standard input" if file == "-" else file
    try:
        saved = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        # Windows tools write a byte-order mark, and PowerShell writes UTF-16.
        body = saved.decode(json.detect_encoding(saved)).encode()
        if not body.strip():
            raise CommandError(f"{name} is empty. Give a JSON value, such as {{}}.")
        msgspec.json.decode(surrogates.hide(body), type=msgspec.Raw)
        return msgspec.Raw(body)
    except OSError as error:
        raise CommandError(f"{name}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise CommandError(f"{name}: Line {line} is not valid {error.encoding.upper()}. Save it as UTF-8.") from None
    except msgspec.DecodeError as error:
        raise CommandError(f"{name}: {describe_json_error(body, error)}") from None
    except RecursionError:
        raise CommandError(f"{name}: The JSON is nested too deep.") from None


def _read_attachment(file: Path) -> dict[str, str | bytes]:
    """msgspec writes bytes as base64."""
    try:
        return {"filename": file.name, "content": file.read_bytes()}
    except OSError as error:
        raise CommandError(f"{file}: {error.strerror}.") from None


def _post(origin: str, key: str, message: dict[str, Any]) -> dict[str, Any]:
    def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
        # As a plain header, the key would give way to an entry in .netrc.
        request.headers["Authorization"] = f"Bearer {key}"
        return request

    try:
        response = requests.post(
            f"{origin}/api/messages",
            msgspec.json.encode(message),
            headers={"Content-Type": "application/json"},
            auth=authorize,
            timeout=TIMEOUT_SECONDS,
            allow_redirects=False,
            verify=settings.CAPTURE_CA_BUNDLE or True,
        )
    except UnicodeEncodeError as error:
        raise CommandError(f"The argument {error.object!a} is not valid UTF-8.") from None
    except requests.RequestException as error:
        raise CommandError(f"{origin}: {explain(error, TIMEOUT_SECONDS)}") from None
    status = describe_status(response.status_code)
    try:
        answer = response.json()
        if response.status_code == requests.codes.accepted:
            return {"id": answer["id"], "status": answer["status"]}
        reasons = [": ".join(filter(None, [error["attr"], error["detail"]])) for error in answer["errors"]]
    except (ValueError, KeyError, TypeError):
        raise CommandError(f"{origin} answered {status}, and not as Capture's API does. Check the address.") from None
    raise CommandError(f"Capture answered {status}. {' '.join(reasons)}")
