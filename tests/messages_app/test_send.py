import codecs
import io
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from messages_app.models import Message
from tests.support.receivers import Answer, free_port

TEXT = '{\r\n  "title": "Café",\r\n  "size": 1.10\r\n}'


@pytest.fixture
def served(live_server, api, monkeypatch):
    monkeypatch.setenv("CAPTURE_URL", live_server.url)
    monkeypatch.setenv("CAPTURE_API_KEY", api.token)


@pytest.fixture
def send(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("CAPTURE_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("CAPTURE_API_KEY", "cap_live_unknown")

    def run(saved, *options, event_type="backup.done"):
        (path := tmp_path / "event.json").write_bytes(saved)
        return call_command("send", event_type, str(path), *options)

    return run


def test_a_file_arrives_the_same_however_it_was_saved(send, served):
    for saved in (
        TEXT.encode(),
        f"\n{TEXT}\r\n\r\n".encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + TEXT.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    ):
        assert Message.objects.get(pk=send(saved)).payload == TEXT


def test_a_script_pipes_its_json_in_and_gets_the_id(send, served, monkeypatch, capsys, tmp_path):
    (tmp_path / "netrc").write_text("default login someone password else")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for _ in range(2):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"[1]\n")))
        call_command("send", "backup.done", "--idempotency-key=night-1", "--customer-id=c-1", "--expires-in=60")
    message, output = Message.objects.get(), capsys.readouterr()
    assert (message.event_type, message.payload, message.customer_id) == ("backup.done", "[1]", "c-1")
    assert message.expires_at
    assert output.out == f"{message.pk}\n" * 2
    assert "no endpoint matches 'backup.done'" in output.err
    assert "--to" in output.err


def test_options_may_stand_on_either_side_of_the_file(send, served, tmp_path):
    (path := tmp_path / "event.json").write_text("[1]")
    message = Message.objects.get(pk=call_command("send", "backup.done", "--tag", "a", str(path), "--tag", "b"))
    assert (message.payload, message.tags.count()) == ("[1]", 2)


def test_a_message_is_scheduled_under_a_key(send, served):
    time = timezone.now() + timedelta(days=1)
    message = Message.objects.get(pk=send(b"{}", f"--send-at={time}", "--supersedes-key=backup"))
    assert (message.send_at, message.supersedes_key) == (time, "backup")
    with pytest.raises(CommandError, match=r"400.*send_at: .*with its zone"):
        send(b"{}", "--send-at=09:00")


def test_a_message_is_marked_sensitive(send, served):
    message = Message.objects.get(pk=send(b'"481516"', "--sensitive"))
    assert (message.sensitive, message.payload, message.sealed.text) == (True, "", '"481516"')


def test_the_apis_refusal_is_passed_on(send, served):
    with pytest.raises(CommandError, match=r"401.*unknown or revoked"):
        send(b"{}", "--key=wrong")
    with pytest.raises(CommandError, match=r"400.*event_type: .*Capture's own"):
        send(b"{}", event_type="capture.x")


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        (b" \n", "is empty"),
        (b'{\n"a": 1,\n// why\n"b": 2}', "line 3"),
        (b'{"a": 1}\n{"a": 2}\n', "line 2"),
        (b'{\n"a": NaN\n}', "line 2"),
        (b'{}, "publisher": "someone else"', "line 1"),
        (TEXT.encode("cp1252"), "Line 2 is not valid UTF-8"),
        (b"[" * 100_000, "nested too deep"),
    ],
    ids=["empty", "comment", "two values", "NaN", "more fields", "Windows-1252", "bottomless"],
)
def test_a_broken_file_is_named_with_its_line(send, saved, complaint):
    with pytest.raises(CommandError, match=rf"event\.json.*{complaint}"):
        send(saved)


def test_a_missing_file_key_or_server_is_named(send, tmp_path, monkeypatch):
    with pytest.raises(CommandError, match=r"absent\.json: No such file"):
        call_command("send", "backup.done", str(tmp_path / "absent.json"))
    with pytest.raises(CommandError, match="connection was refused"):
        send(b"{}")
    with pytest.raises(CommandError, match="--url is not usable"):
        send(b"{}", "--url=localhost")
    monkeypatch.delenv("CAPTURE_API_KEY")
    with pytest.raises(CommandError, match="CAPTURE_API_KEY"):
        send(b"{}")


@pytest.mark.parametrize("answer", [Answer(202, b"[]"), Answer(502, b"<html>"), Answer(307, headers={"Location": "/"})])
def test_an_answer_from_something_else_is_not_taken_for_success(send, receiver, answer):
    other = receiver(answer)
    with pytest.raises(CommandError, match=f"{answer.status}.*not as Capture's API"):
        send(b"{}", f"--url={other.origin}")
    assert len(other.received) == 1


def test_each_tag_is_an_option_of_its_own(send, served):
    assert Message.objects.get(pk=send(b"1", "--tag", "INV-7", "--tag=a, b")).tag_texts == ["INV-7", "a, b"]


def test_an_argument_that_is_not_utf8_is_named(send):
    with pytest.raises(CommandError, match=r"caf.* is not valid UTF-8"):
        send(b"{}", "--customer-id=caf\udce9")


def test_a_message_takes_recipients_and_files(send, served, tmp_path):
    (pdf := tmp_path / "März.pdf").write_bytes(b"%PDF\xff")
    message = Message.objects.get(pk=send(b"{}", "--to=Ada <ada@example.com>", "--to=+12025550143", f"--attach={pdf}"))
    assert [each.address for each in message.addressees.all()] == ["ada@example.com", "+12025550143"]
    file = message.attachments.get()
    assert (file.filename, file.content_type, file.content) == ("März.pdf", "application/pdf", b"%PDF\xff")
    with pytest.raises(CommandError, match="No such file"):
        send(b"{}", f"--attach={tmp_path / 'missing.pdf'}")
