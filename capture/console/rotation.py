"""Changing the encryption key while other processes go on reading and writing secrets."""

import fcntl
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.apps import apps
from django.db import transaction
from django.db.models import Model

from capture.core import files
from capture.core.db.connecting import yield_to_writers
from capture.core.db.encryption import EncryptedField, key_file
from capture.core.models import Keyring

BATCH = 100


@contextmanager
def one_rotation_at_a_time() -> Iterator[None]:
    """Of two at once, one could drop the key that the other had just encrypted with."""
    with key_file().with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def write_key_file(keys: Sequence[str]) -> None:
    files.replace_secret(key_file(), "\n".join(keys))


def encrypt_again() -> int:
    """Store every secret under the first key. Returns how many there are."""
    # The keyring goes last: start-up reads it, and must go on needing the old key for as long as any secret does.
    return sum(_encrypt_table(model) for model in sorted(apps.get_models(), key=lambda model: model is Keyring))


def _encrypt_table(model: type[Model]) -> int:
    fields = [field.name for field in model._meta.fields if isinstance(field, EncryptedField)]
    if not fields:
        return 0
    table = model._base_manager.order_by("pk")
    remaining, count = table, 0
    while True:
        started = time.monotonic()
        with transaction.atomic():
            rows = list(remaining.select_for_update(no_key=True).values_list("pk", *fields)[:BATCH])
            for pk, *values in rows:
                if secrets := {field: value for field, value in zip(fields, values, strict=True) if value}:
                    table.filter(pk=pk).update(**secrets)
                    count += len(secrets)
        if not rows:
            return count
        remaining = table.filter(pk__gt=rows[-1][0])
        yield_to_writers(time.monotonic() - started)
