import base64
from datetime import timedelta

import pytest
from cryptography.fernet import Fernet
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from capture.console import rotation
from capture.core.db import encryption
from deliveries.models import Addressee, Attachment
from deliveries.worker import memory
from deliveries.worker.claiming import Claimer
from deliveries.worker.recording import record
from deliveries.worker.senders import Senders, attempt
from messages_app import retention
from messages_app.models import Message
from tests.deliveries.test_recipients import ADA, OPEN, refused
from tests.support.working import claim, work

PDF = b"%PDF-1.4\n.\n" + bytes(range(256)) * 200


def file(content=PDF, **fields):
    return {"filename": "receipt.pdf", "content": base64.b64encode(content).decode(), **fields}


def files_in(mail):
    parts = mail.parsed.iter_attachments()
    return [(part.get_filename(), part.get_content_type(), part.get_payload(decode=True)) for part in parts]


def test_only_mail_sends_them_and_a_replay_does_too(api, wire):
    mail, hook = wire("mail", html_template="<p>Hi</p>"), wire("webhook")
    table = file("ä;1\n".encode("latin-1"), filename="a.csv", content_type="Text/CSV; charset=latin-1")
    message = api.publish({"text": ".\n.Attached"}, attachments=[file(), table])
    work()
    api.act("replay", message)
    work()
    first, again = mail.server.mails
    assert (
        files_in(first)
        == files_in(again)
        == [("receipt.pdf", "application/pdf", PDF), ("a.csv", "text/csv", b"\xe4;1\n")]
    )
    assert (first.body(), first.body("html")) == (".\n.Attached", "<p>Hi</p>")
    assert not any(part.defects for part in first.parsed.walk())
    assert hook.server.received[0].json == {"text": ".\n.Attached"}


def test_a_message_that_is_routed_later_has_its_files(api, wire):
    message = api.publish(to=[ADA], attachments=[file()])
    mail = wire("mail", **OPEN)
    api.post(f"/api/messages/{message['id']}/route")
    work()
    assert files_in(mail.server.mails[0])[0][2] == PDF


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        *((name, name) for name in ("März 2027.pdf", 'a"; b=c.txt', "100%20.txt", "名" * 250 + ".pdf", "a b" * 40)),
        ("../../etc\\passwd", ".._.._etc_passwd"),
        ("report\u202efdp.exe", "reportfdp.exe"),
    ],
    ids=range(7),
)
def test_an_odd_name_arrives_as_text(api, wire, given, kept):
    mail = wire("mail")
    delivery = mail.send(attachments=[file(filename=given)])
    assert files_in(mail.server.mails[0])[0][0] == kept
    download = api.request("GET", f"/api/messages/{delivery['message']}/attachments/1", expect=200)
    assert download["Content-Disposition"].startswith("attachment; filename")


@pytest.mark.parametrize("content_type", ["message/rfc822", "multipart/mixed; boundary=x"])
def test_a_type_that_cannot_be_base64_goes_as_bytes(wire, content_type):
    mail = wire("mail")
    mail.send(attachments=[file(content_type=content_type)])
    assert files_in(mail.server.mails[0]) == [("receipt.pdf", "application/octet-stream", PDF)]


def test_base64_is_taken_as_tools_write_it(api):
    for text in (base64.encodebytes(PDF), base64.urlsafe_b64encode(PDF).rstrip(b"=")):
        message = api.publish(attachments=[file() | {"content": text.decode()}])
        assert Attachment.objects.get(message=message["id"]).content == PDF


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("content", each) for each in ("%PDF-1.4", "data:text/plain;base64,YQ==", "é", "", "YQ==YQ==", 5, None)),
        *(("filename", each) for each in ("", "..", "a\r\nb.pdf", "a" * 256)),
        *(("content_type", each) for each in ("pdf", "text/plain\r\nBcc: a", "text/é")),
    ],
)
def test_a_fault_is_named(api, field, value):
    assert refused(api, attachments=[file(), file() | {field: value}])["attr"] == f"attachments.1.{field}"
    assert not Message.objects.exists()


def test_the_limit_is_for_all_of_a_messages_files(api, settings):
    half = bytes(settings.CAPTURE_MAX_ATTACHMENT_BYTES // 2)
    wrapped = file() | {"content": base64.encodebytes(half).decode()}
    api.publish("x" * (settings.CAPTURE_MAX_PAYLOAD_BYTES - 2), attachments=[wrapped, wrapped])
    for extra in (b"x", half * 2):
        assert "attachments" in refused(api, 413, attachments=[wrapped, wrapped, file(extra)])["detail"]


def test_a_repeat_must_have_the_same_files(api):
    first = api.publish(attachments=[file()], idempotency_key="k")
    assert api.publish(attachments=[file()], idempotency_key="k") == first
    for other in ([], [file(b"other")], [file(filename="other.pdf")]):
        assert refused(api, 409, attachments=other, idempotency_key="k")["code"] == "idempotency_conflict"
    assert Attachment.objects.count() == 1


def test_whoever_reads_the_payload_downloads_them_and_never_inline(api, api_as, logged_in):
    message = api.publish(attachments=[file(b"<script>", filename="a.html")])
    path, viewer, stranger = f"/messages/{message['id']}", api_as("viewer"), api_as()
    listed = {"number": 1, "filename": "a.html", "content_type": "text/html", "size": 8}
    assert viewer.get(f"/api{path}")["attachments"] == [listed]
    for got in (
        viewer.request("GET", f"/api{path}/attachments/1"),
        logged_in(viewer.user).get(f"{path}/attachments/1"),
    ):
        assert (got.content, got["Content-Type"]) == (b"<script>", "application/octet-stream")
        assert got["Content-Disposition"] == 'attachment; filename="a.html"'
    for number in (0, 2, 10**30):
        viewer.get(f"/api{path}/attachments/{number}", 404)
    stranger.get(f"/api{path}/attachments/1", 404)
    assert logged_in(stranger.user).get(f"{path}/attachments/1").status_code == 404


def test_they_are_encrypted_outlast_a_new_key_and_go_with_their_message(api, wire, live, settings, later):
    mail = wire("mail", **OPEN)
    api.publish(to=[ADA], attachments=[file()])
    assert b"%PDF" not in bytes(Attachment.objects.get().ciphertext)
    new_key = Fernet.generate_key().decode()
    settings.CAPTURE_ENCRYPTION_KEYS = [new_key, *encryption.read_keys()]
    rotation.encrypt_again()
    settings.CAPTURE_ENCRYPTION_KEYS = [new_key]
    encryption.cipher.cache_clear()
    work()
    assert files_in(mail.server.mails[0])[0][2] == PDF
    later(days=2)
    list(retention.prune(live.pk, timezone.now() - timedelta(days=1)))
    assert not Attachment.objects.exists()
    assert not Addressee.objects.exists()


def test_a_sensitive_messages_files_reach_its_recipient_and_nobody_else(api, wire, operator, logged_in):
    mail, browser = wire("mail", **OPEN), logged_in(operator)
    message = api.publish({"text": "Yours"}, to=[ADA], attachments=[file()], sensitive=True)
    path = f"/messages/{message['id']}"
    api.get(f"/api{path}/attachments/1", 409)
    assert browser.get(f"{path}/attachments/1").status_code == 409
    assert api.get(f"/api{path}")["attachments"] == []
    assert "receipt.pdf" not in browser.get(path).text
    work()
    assert files_in(mail.server.mails[0])[0][2] == PDF


def test_a_mail_is_not_sent_without_its_files(api, wire):
    mail, message = wire("mail"), api.publish(attachments=[file()])
    Attachment.objects.all().delete()
    work()
    assert (api.status(message), mail.server.mails) == ("cancelled", [])


def test_a_file_is_loaded_and_encoded_once_for_all_recipients(api, wire):
    mail, claimer, copies = wire("mail", **OPEN), Claimer(), set()
    api.publish(to=[f"reader{n}@example.com" for n in range(40)], attachments=[file()])
    with CaptureQueriesContext(connection) as queries:
        while claimed := claimer.claim(Senders(128, lambda: None)):
            copies |= {id(request.attachments[0].base64_lines) for _, request in claimed}
            record(reports := [attempt(*each) for each in claimed])
            claimer.expect_room(reports)
            del claimed
    assert (len(mail.server.mails), len(copies)) == (40, 1)
    assert sum("deliveries_attachment" in str(query["sql"]) for query in queries) == 1


def test_the_workers_budget_counts_a_messages_files_once(api, wire, monkeypatch):
    monkeypatch.setattr(memory, "SHARED_BUDGET", len(PDF))
    wire("mail", **OPEN)
    first = api.publish(to=[ADA, "bo@example.org"], attachments=[file()])
    api.publish(to=[ADA], attachments=[file()])
    assert sorted(delivery.pk for delivery, _ in claim()) == first["deliveries"]
