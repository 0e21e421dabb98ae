"""Secrets at rest. The first key encrypts, and any of the keys decrypts."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import models


class EncryptionKeyError(ImproperlyConfigured):
    """The key is missing, or is not the one that the stored secrets were encrypted with."""


def key_file() -> Path:
    return settings.CAPTURE_DATA_DIR / "encryption.key"


def read_keys() -> list[str]:
    try:
        return settings.CAPTURE_ENCRYPTION_KEYS or key_file().read_text(errors="replace").split()
    except FileNotFoundError:
        raise EncryptionKeyError(
            f"The encryption key is missing: restore {key_file()} or set CAPTURE_ENCRYPTION_KEYS."
        ) from None
    except OSError as error:
        raise EncryptionKeyError(f"The encryption key in {key_file()} cannot be read ({error.strerror}).") from None


def new_key() -> str:
    return Fernet.generate_key().decode()


def _current_cipher() -> MultiFernet:
    try:
        return MultiFernet([Fernet(key) for key in read_keys()])
    except ValueError:
        raise EncryptionKeyError(f"{_key_origin()} does not hold a Fernet key (32 bytes in base64).") from None


cipher = cache(_current_cipher)


def stored_forms(values: Iterable[Any]) -> list[str]:
    """As an `EncryptedField` stores each, with one reading of the key."""
    # Never from the cache, or a running process would go on using a key that has been rotated out.
    current = _current_cipher()
    return [current.encrypt(json.dumps(value).encode()).decode() if value else "" for value in values]


def decrypt(token: str) -> str:
    with suppress(InvalidToken):
        return cipher().decrypt(token).decode()
    cipher.cache_clear()  # The key file may have been rotated or restored since it was read.
    try:
        return cipher().decrypt(token).decode()
    except InvalidToken:
        raise EncryptionKeyError(
            f"The encryption key in {_key_origin()} is not the one that this database's secrets were stored with."
        ) from None


def _key_origin() -> str:
    return "CAPTURE_ENCRYPTION_KEYS" if settings.CAPTURE_ENCRYPTION_KEYS else str(key_file())


class EncryptedField(models.TextField[Any, Any]):
    """Any JSON value, stored encrypted. It cannot be searched, and an empty value stays empty."""

    def get_prep_value(self, value: Any) -> str:
        return stored_forms([value])[0] if value else ""

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return json.loads(decrypt(value)) if value else self.get_default()

    def value_to_string(self, obj: models.Model) -> str:
        """So that `dumpdata` writes it encrypted."""
        return self.get_prep_value(self.value_from_object(obj))

    def to_python(self, value: Any) -> Any:
        """For `loaddata`."""
        return self.from_db_value(value)

    def clean(self, value: Any, model_instance: models.Model | None) -> Any:
        """Without `to_python`, since what people enter is not encrypted."""
        self.validate(value, model_instance)
        self.run_validators(value)
        return value
