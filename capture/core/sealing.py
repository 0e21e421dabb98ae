"""Keeps an address that someone searched for out of URLs, and so out of logs, histories and copied links."""

import re
import unicodedata
from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken
from django.core.exceptions import ValidationError
from django.utils.crypto import salted_hmac

from capture.core.db import ids

_PREFIX = "sealed."
_SEALED = re.compile(rf"{re.escape(_PREFIX)}gAAAA[\w-]+")
# Loose on purpose, since a mistyped address is no less private.
_ADDRESS = re.compile(r"[^\s*]\s?@|(?<![\w-])(?:\d\W{0,3}){7,}(?![\w-])")
# The Message-ID of one of Capture's mails has an address's form, but is nobody's.
_MESSAGE_ID = re.compile(rf"(?<![^\s<]){ids.PATTERN}@", re.IGNORECASE)
# Such as an invoice's number. It may be a phone number too, so it stays out of URLs, but it is not masked.
_PLAIN_NUMBER = re.compile(r"#?[1-9]\d*(?:[-/]\d+)?")


def is_sealed(text: str) -> bool:
    return bool(_SEALED.fullmatch(text))


def looks_like_an_address(text: str) -> bool:
    """A mail address or a phone number."""
    return bool(_ADDRESS.search(_MESSAGE_ID.sub("", unicodedata.normalize("NFKC", text))))


def seal(text: str) -> str:
    """Encrypts text that looks like an address. Any other text stays as it is."""
    return text if is_sealed(text) or not looks_like_an_address(text) else encrypt(text)


def encrypt(text: str) -> str:
    """Seals any text."""
    return _PREFIX + _cipher().encrypt(text.encode()).decode().rstrip("=")


def unseal(text: str) -> str:
    if not is_sealed(text):
        return text
    token = text.removeprefix(_PREFIX)
    try:
        return _cipher().decrypt(token + "=" * (-len(token) % 4)).decode()
    except (InvalidToken, ValueError):
        raise ValidationError("This link's search can no longer be read. Search again.", "invalid") from None


def masked(text: str) -> str:
    """Hides most of a text that looks like an address. Any other text stays as it is."""
    if not looks_like_an_address(text):
        return text
    if found := re.search(r"(?i:mailto:)?([^\s<@])[^\s<@]*\s?@([\w.-]*)", text):
        return f"{found[1]}***@{found[2]}"
    return "****" + re.sub(r"\D", "", text)[-3:]


def without_addresses(text: str) -> str:
    """With each mail address and international number in it masked."""
    return re.sub(r"[^\s<>\"',;@]{1,64}@[\w.-]+|\+\d[\d ().-]{5,18}\d", lambda found: masked(found[0]), text)


def shown(text: str) -> str:
    """A search, sealed or not, as its box and its chip show it."""
    try:
        text = unseal(text)
    except ValidationError:
        return ""
    return text if _PLAIN_NUMBER.fullmatch(text) else masked(text)


def _cipher() -> Fernet:
    return Fernet(urlsafe_b64encode(salted_hmac("capture.sealing", "", algorithm="sha256").digest()))
