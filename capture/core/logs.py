"""The log: one entry a line, plain or as JSON. Give an entry values of its own with `extra={"fields": {...}}`."""

import fcntl
import io
import json
import logging
import re
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TextIO

TRACEBACK = "Traceback (most recent call last):"
_LEVELS = ("debug", "info", "warning", "error", "critical")
_OTHER_NAMES = {"warn": "warning", "fatal": "critical", "text": "plain"}
# An exception's text may hold a URL, an address or a row's values. The texts of these types never do.
_SAFE_ERRORS = (
    "AttributeError|ImportError|ModuleNotFoundError|NameError|OperationalError|InterfaceError|EncryptionKeyError"
)
# A traceback's frames and its exception's type. Of the text, only a safe error's first line or an errno's words.
_PLACES = re.compile(
    r'^(?:[ |]+File ".*\n(?:(?: +\|)? {4}.*\n)*(?:[ |]+\[Previous line.*\n)?)+[ |]*'
    rf"(?:(?:\w+\.)*(?:{_SAFE_ERRORS}): .*|[\w.]*(?:: \[Errno -?\d+\] [\w /-]+)?)",
    re.M,
)
# django-q2 puts the exception's text between a failed task's name and its traceback.
_FAILED_TASK = re.compile(r"\A(Failed '.*?' \(.*?\)) - .*", re.S)
_DJANGOS_ADVICE = re.compile(r"You may need to add .* to ALLOWED_HOSTS\.")
_BARE_VALUE = re.compile(r"[\w./<>:-]+")


def format_named(text: str) -> str:
    return _one_of(("plain", "json"), text)


def level_named(text: str) -> int:
    return logging.getLevelNamesMapping()[_one_of(_LEVELS, text).upper()]


def _one_of(names: tuple[str, ...], text: str) -> str:
    word = text.strip("\"'").lower()
    if (name := _OTHER_NAMES.get(word, word)) not in names:
        raise ValueError(f"{text!r} is not one of {', '.join(names)}")
    return name


class Handler(logging.StreamHandler[TextIO]):
    def __init__(self, log_format: str) -> None:
        super().__init__(sys.__stderr__)
        self._line = _as_json if log_format == "json" else _as_plain

    def format(self, record: logging.LogRecord) -> str:
        text, _, traceback = _text_of(record).partition(TRACEBACK)
        if record.name == "django-q":
            text = _FAILED_TASK.sub(r"\1", text)
        if record.exc_info:
            traceback = logging.Formatter().formatException(record.exc_info)
        places = "\nwhich led to\n".join(_PLACES.findall(traceback))
        return self._line(record, text.strip(), getattr(record, "fields", {}), places)

    def emit(self, record: logging.LogRecord) -> None:
        """A pipe keeps only short writes whole, so processes take turns. The lock ends with a process that dies."""
        try:
            self._lock_stream(fcntl.LOCK_EX)
            super().emit(record)
        finally:
            self._lock_stream(fcntl.LOCK_UN)

    def _lock_stream(self, operation: int) -> None:
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.lockf(self.stream, operation)


def _text_of(record: logging.LogRecord) -> str:
    if record.name == "gunicorn.error" and isinstance(record.args, tuple) and record.args:
        return str(record.msg) % tuple(
            type(each).__name__ if isinstance(each, Exception) else each for each in record.args
        )
    if record.name == "django.security.DisallowedHost":
        return _DJANGOS_ADVICE.sub("Capture answers only for the host of CAPTURE_PUBLIC_URL.", record.getMessage())
    return record.getMessage()


def _as_json(record: logging.LogRecord, text: str, fields: dict[str, Any], places: str) -> str:
    entry = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "pid": record.process,
        "text": text,
    }
    return json.dumps(entry | fields | ({"traceback": places} if places else {}), default=str)


def _as_plain(record: logging.LogRecord, text: str, fields: dict[str, Any], places: str) -> str:
    """Only an entry starts at the margin, whatever its text holds."""
    pairs = [f"{name}={_quoted(str(value))}" for name, value in fields.items() if value is not None]
    first = " ".join([logging.Formatter().formatTime(record), record.levelname, f"{record.name}:", text, *pairs])
    lines = [first, *([TRACEBACK, *places.splitlines()] if places else [])]
    return "\n  ".join(map(_printable, lines))


def _quoted(value: str) -> str:
    return value if _BARE_VALUE.fullmatch(value) else json.dumps(value, ensure_ascii=False)


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class _Printed(io.TextIOBase):
    """Makes entries of what is printed. Python prints a traceback in many pieces, and then flushes."""

    def __init__(self, name: str, level: int, log_format: str) -> None:
        self._record = {"name": name, "levelno": level, "levelname": logging.getLevelName(level)}
        self._handler, self._is_plain = Handler(log_format), log_format == "plain"
        self._of_thread = threading.local()

    def write(self, text: str) -> int:
        pending = self._of_thread.pending = getattr(self._of_thread, "pending", "") + text
        if pending.endswith("\n") and TRACEBACK not in pending:
            self.flush()
        return len(text)

    def flush(self) -> None:
        text, self._of_thread.pending = getattr(self._of_thread, "pending", ""), ""
        if self._is_plain and TRACEBACK not in text:
            self._handler.stream.write(text)
        elif text.strip():
            heading = "An exception was not caught. " if text.startswith(TRACEBACK) else ""
            self._handler.handle(logging.makeLogRecord(self._record | {"msg": heading + text}))


def take_over_output(log_format: str) -> None:
    """For a server. multiprocessing, gunicorn and Python itself print some faults, and have no hook for that."""
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # A log that cannot be written cannot take the report of that either.
    sys.stderr = _Printed("stderr", logging.ERROR, log_format)
    if log_format == "json":
        sys.stdout = _Printed("stdout", logging.INFO, log_format)
