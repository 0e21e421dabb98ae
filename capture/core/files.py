"""The data folder, and the files of secrets in it. The settings use this module, so it imports no models."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured


def private_folder(path: Path) -> Path:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.stat().st_mode & 0o077:
            path.chmod(0o700)
    except OSError as error:
        raise ImproperlyConfigured(f"The data folder {path} is not usable: {error.strerror}.") from None
    return path.resolve()


def temporary_folder(prefix: str) -> str:
    """A new folder that is removed when the process ends."""
    path = tempfile.mkdtemp(prefix=prefix)
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


def stored_secret(path: Path, generate: Callable[[], str]) -> str:
    """Return the secret in a file, generating it first if there is none."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            print(generate(), file=draft, flush=True)
            os.fsync(draft.fileno())
            # A link appears whole and never replaces, so processes that start together agree on one secret.
            with suppress(FileExistsError):
                path.hardlink_to(draft.name)
        _sync_folder(path.parent)
    return path.read_text().strip()


def replace_secret(path: Path, secret: str) -> None:
    """When this returns, the whole file is on disk, so data may be encrypted with what it holds."""
    path = path.resolve()
    draft = path.with_suffix(".new")
    with draft.open("w") as file:
        print(secret, file=file, flush=True)
        os.fsync(file.fileno())
    draft.replace(path)
    _sync_folder(path.parent)


def _sync_folder(path: Path) -> None:
    """A power cut can lose a new file's name until its folder has been synced too."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
