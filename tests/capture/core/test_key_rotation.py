from io import StringIO

import pytest
from cryptography.fernet import Fernet
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db.models import TextField
from django.db.models.functions import Cast

from capture.console import rotation
from capture.core import models
from capture.core.db import encryption
from capture.core.db.encryption import EncryptedField, EncryptionKeyError
from deliveries.models import Channel, Member
from tests.support.working import work


@pytest.fixture(autouse=True)
def own_key_file(settings, tmp_path):
    settings.CAPTURE_DATA_DIR = tmp_path
    encryption.cipher.cache_clear()
    yield
    encryption.cipher.cache_clear()


@pytest.fixture
def hook(api, receiver):
    """A receiver, in an installation that holds secrets of several kinds."""
    hook = receiver()
    api.endpoint({"kind": "webhook", "url": hook.url, "headers": {"X-Token": "t"}})
    Member.objects.create(channel=Channel.objects.get(), address="ada@example.com", masked="a***", digest="d")
    return hook


def rotate(*arguments):
    return call_command("rotatekey", *arguments, stdout=StringIO())


def secrets_under(key):
    """Every stored secret, which this key alone must be able to open."""
    return sorted(
        Fernet(key).decrypt(token)
        for model in apps.get_models()
        for field in model._meta.fields
        if isinstance(field, EncryptedField)
        for token in model._base_manager.values_list(Cast(field.name, TextField()), flat=True)
        if token
    )


def test_rotating_the_key_file_changes_no_secret_and_no_digest(api, hook, monkeypatch):
    monkeypatch.setattr(rotation, "BATCH", 1)
    api.endpoint(hook.url, event_types=["other"])
    [old] = encryption.read_keys()
    before, digest = secrets_under(old), models.keyed_digest("ada@example.com")

    assert rotate().startswith("Encrypted every stored secret and private value (6) with a new key")
    new, kept = encryption.read_keys()
    assert (kept, secrets_under(new)) == (old, before)
    rotate("--retire")
    assert encryption.read_keys() == [new]

    models.keyring._digest_key.cache_clear()
    assert models.keyed_digest("ada@example.com") == digest
    api.publish()
    work()
    assert hook.received[0].headers["x-token"] == "t"


def test_a_running_process_writes_and_reads_with_the_new_key(api, hook):
    [old], new = encryption.read_keys(), encryption.new_key()
    rotation.write_key_file([new, old])
    [token] = encryption.stored_forms([481516])
    assert Fernet(new).decrypt(token) == b"481516"
    assert encryption.decrypt(token) == "481516"


def test_retiring_finishes_a_rotation_that_was_interrupted(hook):
    [old], new = encryption.read_keys(), encryption.new_key()
    before = secrets_under(old)
    rotation.write_key_file([new, old])
    rotate("--retire")
    assert secrets_under(new) == before


def test_keys_from_the_environment_are_rotated_in_the_steps_that_the_command_names(hook, settings):
    [old] = settings.CAPTURE_ENCRYPTION_KEYS = encryption.read_keys()
    before = secrets_under(old)
    with pytest.raises(CommandError, match="Set it to OLD,NEW") as steps:
        rotate()
    new = str(steps.value).splitlines()[0].split()[-1]
    settings.CAPTURE_ENCRYPTION_KEYS = [new, old]
    assert "you can now remove the others" in rotate()
    assert secrets_under(new) == before


def test_a_wrong_key_rotates_nothing_and_uses_up_no_attempt(api, hook):
    message = api.publish()
    right, wrong = encryption.read_keys(), [encryption.new_key()]
    rotation.write_key_file(wrong)
    encryption.cipher.cache_clear()
    for action in (rotate, work):
        with pytest.raises(EncryptionKeyError):
            action()
    assert encryption.read_keys() == wrong

    rotation.write_key_file(right)
    work()
    assert (api.status(message), api.delivery(message)["attempt_count"]) == ("succeeded", 1)
