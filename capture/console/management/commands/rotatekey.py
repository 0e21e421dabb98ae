from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from capture.console import rotation
from capture.core import audit, installation
from capture.core.actors import CAPTURE
from capture.core.db import encryption

STEPS = """\
CAPTURE_ENCRYPTION_KEYS holds one key, and only you can change it. With OLD for that key and NEW for {new}
  1. Set it to OLD,NEW and restart every process on every host.
  2. Set it to NEW,OLD and restart them again.
  3. Run `capture rotatekey`.
  4. Set it to NEW."""


class Command(BaseCommand):
    help = "Encrypts every secret with a new key. It is safe to interrupt, and to run while Capture is running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--retire", action="store_true", help="make no new key, and drop the old ones instead")

    def handle(self, *, retire: bool, **options: Any) -> str:
        installation.require_set_up()
        if settings.CAPTURE_ENCRYPTION_KEYS:
            return self._follow_variable()
        try:
            with rotation.one_rotation_at_a_time():
                return self._retire_old_keys() if retire else self._add_key()
        except OSError as error:
            raise CommandError(f"Cannot write {error.filename or encryption.key_file()} ({error.strerror}).") from None

    def _follow_variable(self) -> str:
        if len(settings.CAPTURE_ENCRYPTION_KEYS) == 1:
            raise CommandError(STEPS.format(new=encryption.new_key()))
        return (
            f"{self._encrypt_again()} with the first key in CAPTURE_ENCRYPTION_KEYS.\n"
            "If every process already has that key first, you can now remove the others."
        )

    def _add_key(self) -> str:
        rotation.write_key_file([encryption.new_key(), *encryption.read_keys()])
        return (
            f"{self._encrypt_again()} with a new key in {encryption.key_file()}. Back that file up now.\n"
            "It still holds the old key, which earlier backups need. `capture rotatekey --retire` drops it."
        )

    def _retire_old_keys(self) -> str:
        # Once more, for a rotation that was interrupted and for secrets that were being saved as it began.
        done = self._encrypt_again()
        rotation.write_key_file(encryption.read_keys()[:1])
        return f"{done} with the newest key, which is now the only one in {encryption.key_file()}."

    def _encrypt_again(self) -> str:
        count = rotation.encrypt_again()
        audit.record(CAPTURE, "rotate_encryption_key", note=f"{count} secrets, by command")
        return f"Encrypted every stored secret and private value ({count:,})"
