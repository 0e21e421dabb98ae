"""Which URLs, hosts, headers and secrets can be saved. The messages never quote a value, which may be a secret."""

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv6Address
from urllib.parse import urlsplit

import requests
import urllib3
from django.core.exceptions import ValidationError

MAX_URL_LENGTH = MAX_SECRET_LENGTH = 4096
MAX_HEADERS = 50
MAX_HEADER_LENGTH = 8192

_HOST = re.compile(r"\[[0-9a-f:.]+\]|([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,255}")
_OWN_HEADERS = re.compile(
    r"host|content-length|transfer-encoding|connection|upgrade|expect|te|trailer"
    r"|webhook-(id|timestamp|signature)|capture-(event-type|message-id)",
    re.IGNORECASE,
)


def origin_of(url: str) -> tuple[str, str, int]:
    """The scheme, host and port that a send to this URL would reach."""
    request = requests.PreparedRequest()
    request.prepare_url(url, None)
    parts = urllib3.util.parse_url(str(request.url))
    default_port = 443 if parts.scheme == "https" else 80
    return str(parts.scheme), str(parts.host), default_port if parts.port is None else parts.port


def clean_url(url: str) -> str:
    """Unlike Django's validator, this takes host names without a dot, as containers have."""
    if len(url) > MAX_URL_LENGTH:
        raise ValidationError(f"Use at most {MAX_URL_LENGTH} characters.", code="max_length")
    if not url.lower().startswith(("http://", "https://")):
        raise ValidationError("Enter a URL that starts with https:// or http://.", code="invalid")
    if not url.isprintable() or " " in url or "\\" in url:
        raise ValidationError("A URL cannot hold spaces, backslashes or control characters.", code="invalid")
    try:
        # The standard library reads the URL too, wherever its host is shown or its secrets are scrubbed.
        host, port = origin_of(url)[1], urlsplit(url).port
    except ValueError:
        host, port = "", 0
    if port == 0 or len(host) > 253 or not _HOST.fullmatch(host):
        hint = " Percent-encode any of / ? # [ ] in a user or password." if "@" in url else ""
        raise ValidationError(f"The URL's host or port is not valid.{hint}", code="invalid")
    return url


def clean_headers(headers: Mapping[str, str]) -> Mapping[str, str]:
    if len(headers) > MAX_HEADERS:
        raise ValidationError(f"Use at most {MAX_HEADERS} headers.", code="max_length")
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValidationError("A header's name has only letters, digits and hyphens.", code="invalid")
        if _OWN_HEADERS.fullmatch(name):
            raise ValidationError(f"The header {name} is set automatically, so leave it out.", code="reserved")
        if len(value) > MAX_HEADER_LENGTH or not (value.isascii() and value.isprintable()):
            raise ValidationError(
                f"The value of {name} must be one line of at most {MAX_HEADER_LENGTH} ASCII characters.", code="invalid"
            )
    return headers


def clean_host(text: str) -> str:
    with suppress(ValueError, ValidationError):
        if ":" in text:
            return str(IPv6Address(text.strip("[]")))
        if not re.search(r"[/@?#]", text):
            return origin_of(clean_url(f"http://{text}"))[1]
    raise ValidationError("Enter only a host name or an IP address, such as mail.example.com.", code="invalid")


def clean_port(port: int) -> int:
    if not 1 <= port <= 65_535:
        raise ValidationError("Use a port from 1 to 65535.", code="out_of_range")
    return port


def clean_origin(text: str) -> str:
    url = urlsplit(clean_url(text))
    if url.path.strip("/") or url.query or url.fragment or "@" in url.netloc:
        raise ValidationError("Enter only the scheme, the host and the port.", code="invalid")
    return f"{url.scheme}://{url.netloc}".lower()


def clean_secret(text: str) -> str:
    if len(text) > MAX_SECRET_LENGTH or not text.isprintable():
        raise ValidationError(f"Use one line of at most {MAX_SECRET_LENGTH} characters.", code="invalid")
    return text
