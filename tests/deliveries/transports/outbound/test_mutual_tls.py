"""A channel's own client certificate and authority."""

import gc
import ssl
import tempfile
import weakref
from datetime import timedelta
from pathlib import Path
from textwrap import indent

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from django.utils import timezone

from deliveries.transports.outbound import clients, idle
from tests.support.api import error_of
from tests.support.oauth_provider import Provider
from tests.support.receivers import wait_until

ROOT = trustme.CA()
INTERMEDIATE = ROOT.create_child_ca()
AUTHORITY = ROOT.cert_pem.bytes().decode()


def identity(name="ada.test", authority=INTERMEDIATE, **options):
    issued = authority.issue_cert(name, **options)
    return "".join(each.bytes().decode() for each in issued.cert_chain_pems), issued.private_key_pem.bytes().decode()


def encrypted(key, form):
    opened = serialization.load_pem_private_key(key.encode(), None)
    return opened.private_bytes(serialization.Encoding.PEM, form, serialization.BestAvailableEncryption(b"x")).decode()


CHAIN, KEY = identity()


def demanding():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ROOT.issue_cert("127.0.0.1").configure_cert(context)
    ROOT.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    return context


@pytest.fixture
def hook(receiver):
    def note(request):
        hook.callers.append(request.socket.getpeercert()["subjectAltName"][0][1])
        return 204

    hook = receiver(note, demanding())
    hook.callers = []
    return hook


@pytest.fixture
def line_with(wire, hook):
    def make(certificate="", key="", authority=AUTHORITY, **more):
        given = {"client_certificate": certificate, "client_key": key, "ca_certificate": authority, **more}
        return wire("webhook", hook, endpoint={"retry_delays": []}, **given)

    return make


PASTES = {
    "plain": (CHAIN, KEY),
    "CRLF": (CHAIN.replace("\n", "\r\n"), KEY.replace("\n", "\r\n")),
    "indented": (indent(CHAIN, "  "), indent(KEY, "\t")),
    "one line": (CHAIN.replace("\n", " "), KEY.replace("\n", "\\n")),
    "together": (f"\ufeffBag Attributes\n  friendlyName: é-1\n{KEY}subject=CN = ada\n{CHAIN}", ""),
    "together as the key": ("", CHAIN + KEY),
    "together twice": (CHAIN + KEY, CHAIN + KEY),
    "root first": (AUTHORITY + INTERMEDIATE.cert_pem.bytes().decode() + CHAIN, KEY),
    "with parameters": (CHAIN, f"-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n{KEY}"),
    "RSA": identity(key_type=trustme.KeyType.RSA),
}


@pytest.mark.parametrize("paste", PASTES)
def test_a_certificate_works_however_it_is_pasted(line_with, hook, paste):
    assert (line_with(*PASTES[paste]).send()["status"], hook.callers) == ("succeeded", ["ada.test"])


def test_what_cannot_work_is_refused_on_save(api, line_with):
    path, forms = line_with().path, serialization.PrivateFormat
    for certificate, key, fault in [
        (CHAIN, identity()[1], "does not belong"),
        (CHAIN, PASTES["RSA"][1], "does not belong"),
        (CHAIN, encrypted(KEY, forms.PKCS8), "is encrypted"),
        (CHAIN + encrypted(KEY, forms.TraditionalOpenSSL), "", "is encrypted"),
        (CHAIN, "", "required"),
        ("", KEY, "required"),
        (CHAIN, KEY + identity()[1], "one private key"),
        (CHAIN, KEY[:40] + KEY[44:], "damaged"),
        (CHAIN[:-40], KEY, "cut off"),
        (CHAIN[:40] + CHAIN[44:], KEY, "damaged"),
        ("client.pem", KEY, "as PEM"),
        (*identity(not_after=timezone.now() - timedelta(days=1)), "expired on"),
    ]:
        answer = api.patch(path, {"client_certificate": certificate, "client_key": key}, expect=400)
        assert fault in error_of(answer)["detail"]


def test_a_kept_connection_serves_only_its_own_identity(api, line_with, hook):
    line, (other_chain, other_key) = line_with(CHAIN, KEY), identity("bob.test")
    for change in ({}, {}, {"client_certificate": other_chain + other_key}):
        api.patch(line.path, change)
        assert line.send()["status"] == "succeeded"
    assert hook.received[0].socket is hook.received[1].socket
    assert "not signed by a trusted" in (api.patch(line.path, {"ca_certificate": None}) and line.send()["reason"])
    removed = api.patch(line.path, {"ca_certificate": AUTHORITY, "client_certificate": None})
    assert (removed["secrets_set"], line.send()["status"]) == (["url", "ca_certificate"], "failed")
    assert hook.callers == ["ada.test", "ada.test", "bob.test"]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ((), "asks for a client certificate"),
        (identity(authority=trustme.CA()), "refused the client certificate"),
        ((CHAIN, KEY, trustme.CA().cert_pem.bytes().decode()), "the channel's own authority did not sign it"),
    ],
    ids=["none", "unknown", "wrong authority"],
)
def test_a_refusal_is_named(line_with, given, reason):
    assert reason in line_with(*given).send()["reason"]


def test_the_token_url_gets_the_certificate_too(line_with, receiver):
    assert line_with(CHAIN, KEY, oauth2=Provider(receiver, demanding()).oauth2).send()["status"] == "succeeded"


def test_the_key_is_not_read_back_and_does_not_follow_a_move(api, line_with, receiver):
    path = line_with(CHAIN, KEY).path
    assert "BEGIN" not in str([api.get(path), api.get("/api/audit")])
    for move in ({"url": receiver().url}, {"oauth2": Provider(receiver).oauth2}):
        assert error_of(api.patch(path, move, expect=400))["attr"] == "client_key"


def test_the_key_is_never_on_disk_in_the_clear(line_with, monkeypatch, tmp_path):
    written, load = [], ssl.SSLContext.load_cert_chain

    def note_and_load(context, path, **options):
        written.append(Path(path).read_text())
        load(context, path, **options)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(ssl.SSLContext, "load_cert_chain", note_and_load)
    assert line_with(*identity()).send()["status"] == "succeeded"
    assert {text.count("BEGIN ENCRYPTED PRIVATE KEY") for text in written} == {1}
    assert list(tmp_path.iterdir()) == []


def test_a_context_that_has_left_the_cache_goes_with_its_last_connection(line_with, hook, monkeypatch):
    made, new = [], clients.sockets.new_tls_context
    monkeypatch.setattr(clients.sockets, "new_tls_context", lambda: made.append(new()) or made[-1])
    assert line_with(*identity()).send()["status"] == "succeeded"
    context = weakref.ref(made.pop())
    clients._own_context.cache_clear()
    monkeypatch.setattr(idle, "IDLE_SECONDS", 0)
    wait_until(lambda: (gc.collect(), context())[1] is None, 10)
