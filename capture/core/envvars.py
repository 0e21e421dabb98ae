"""Reads settings from environment variables, and names the variable when a value is unusable."""

import ipaddress
import json
import os
import re
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import idna
from django.core.exceptions import ImproperlyConfigured

T = TypeVar("T")
Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def read(name: str, default: T, parse: Callable[[str], T]) -> T:
    return _parsed(name, _variable(name), default, parse)


def secret(name: str, default: T, parse: Callable[[str], T]) -> T:
    """From the variable, or from the file that NAME_FILE names. The errors of `parse` must not quote their text."""
    file_variable = f"{name}_FILE"
    if not _variable(file_variable):
        return read(name, default, parse)
    if _variable(name):
        raise ImproperlyConfigured(f"Both {name} and {file_variable} are set. Keep one of them.")
    return _parsed(file_variable, _file_named_by(file_variable), default, parse)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _file_named_by(name: str) -> str:
    """Errors leave out the path, since it may be the secret itself, given by mistake."""
    try:
        saved = Path(os.path.expanduser(_variable(name))).read_bytes()  # noqa: PTH111  pathlib's raises on "~x".
        # Windows tools write a byte-order mark, and PowerShell writes UTF-16.
        if text := saved.decode(json.detect_encoding(saved)).strip():
            return text
        fault = "is empty"
    except OSError as error:
        fault = f"cannot be read ({error.strerror})"
    except UnicodeDecodeError:
        fault = "is not text in UTF-8"
    raise ImproperlyConfigured(f"The file that {name} names {fault}.")


def _parsed(name: str, text: str, default: T, parse: Callable[[str], T]) -> T:
    try:
        return parse(text) if text else default
    except (ValueError, OSError) as error:
        raise ImproperlyConfigured(f"{name} is not usable: {error}.") from None


def count(name: str, default: int) -> int:
    return read(name, default, _positive)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"{text!r} is not a whole number above zero")
    return int(text)


def on_or_off(text: str) -> bool:
    if text.lower() not in ("true", "on", "yes", "1", "false", "off", "no", "0"):
        raise ValueError(f"{text!r} is neither true nor false")
    return text.lower() in ("true", "on", "yes", "1")


def together(**values: object) -> None:
    """For variables that are of no use without each other."""
    if any(values.values()) and (missing := [name for name, value in values.items() if not value]):
        given = next(name for name in values if name not in missing)
        raise ImproperlyConfigured(f"{given} is set, so set {' and '.join(missing)} too.")


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def networks(text: str) -> list[Network]:
    return [ipaddress.ip_network(word, strict=False) for word in words(text.replace(";", " "))]


def host_and_port(text: str) -> tuple[str, int]:
    parts = urlsplit(f"//{text}")
    if not parts.hostname or not parts.port:
        raise ValueError("give a host and a port, such as 127.0.0.1:8000")
    return parts.hostname, parts.port


def origin(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.path.strip("/"):
        raise ValueError("give a scheme and a host with no path, such as https://capture.example.com")
    return f"{parts.scheme}://{parts.netloc.lower()}"


def issuer(text: str) -> str:
    """Providers show it with or without a last slash, or as the address of their discovery document."""
    parts = urlsplit(text)
    is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not (parts.scheme == "https" or is_local) or not parts.hostname or parts.port == 0 or set(text) & set("?#@"):
        raise ValueError("give an https URL with no query, such as https://login.example.com/realms/staff")
    return text.rstrip("/").removesuffix("/.well-known/openid-configuration")


def proxy_url(text: str) -> str:
    with suppress(ValueError):  # urllib's errors quote the part that they cannot read, which may be the password.
        parts = urlsplit(text)
        if parts.scheme == "http" and parts.hostname and parts.port != 0:
            return text
    raise ValueError("give an http URL, such as http://proxy.example.com:3128, with any password percent-encoded")


@dataclass(frozen=True)
class Hosts:
    """A domain and the names under it, or the addresses in a network. The empty domain is every host."""

    within: str | Network
    port: int | None = None

    def include(self, host: str, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if isinstance(self.within, str):
            return not self.within or f".{host.rstrip('.')}".endswith(f".{self.within}")
        try:
            return ipaddress.ip_address(host) in self.within
        except ValueError:
            return False


def host_patterns(text: str) -> list[Hosts]:
    """In the forms that other programs take in `no_proxy`."""
    return [_host_pattern(word) for word in words(text.replace(";", " "))]


def _host_pattern(word: str) -> Hosts:
    if word == "*":
        return Hosts("")
    with suppress(ValueError):
        return Hosts(ipaddress.ip_network(word, strict=False))
    with suppress(ValueError):
        parts = urlsplit(f"//{word.removeprefix('*.').removeprefix('.')}")
        if parts.hostname and parts.geturl() == f"//{parts.netloc}" and "@" not in word:
            with suppress(ValueError):
                return Hosts(ipaddress.ip_network(parts.hostname), parts.port)
            name = parts.hostname.rstrip(".")
            name = name if name.isascii() else idna.encode(name, uts46=True).decode()
            if re.fullmatch(r"([\w-]+\.)*(?!\d+$)[\w-]+", name):
                return Hosts(name, parts.port)
    raise ValueError(f"{word!r} is not a host name, an address or a range, such as example.com or 10.0.0.0/8")


def certificates_file(text: str) -> str:
    path = str(Path(text).expanduser().resolve(strict=True))
    try:
        ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        raise ValueError(f"{path} holds no certificates in PEM form") from None
    return path
