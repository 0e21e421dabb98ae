"""Which certificates are trusted, on every version of Python, and what is said of the others."""

import ssl
import subprocess
from datetime import timedelta

import pytest
import trustme
from django.utils import timezone

from deliveries.transports.outbound import http, sockets
from tests.deliveries.transports.outbound.conftest import fault_of
from tests.support.needs import require


@pytest.fixture
def trust(settings, tmp_path):
    def trust(pem):
        (tmp_path / "bundle.pem").write_bytes(pem)
        settings.CAPTURE_CA_BUNDLE = str(tmp_path / "bundle.pem")

    sockets.tls_context.cache_clear()
    yield trust
    sockets.tls_context.cache_clear()


def serving(authority, name="127.0.0.1", **options):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name, **options).configure_cert(context)
    return context


@pytest.fixture
def plain_openssl(tmp_path, trust):
    """An authority and a server's certificate as tutorials make them, with no key usage."""
    require("openssl")

    def make(extensions):
        (tmp_path / "extensions").write_text(f"subjectAltName=IP:127.0.0.1\n{extensions}")
        new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        for line in (
            f"req -x509 {new_key} -subj /CN=authority -keyout ca.key -out ca.pem",
            f"req {new_key} -subj /CN=server -keyout server.key -out server.csr",
            "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile extensions -out server.pem",
        ):
            subprocess.run(["openssl", *line.split()], cwd=tmp_path, check=True, capture_output=True)
        trust((tmp_path / "ca.pem").read_bytes())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
        return context

    return make


def test_an_authority_made_with_plain_openssl_is_trusted(deliver, receiver, plain_openssl):
    assert deliver(receiver(tls=plain_openssl("")).url)["status"] == "succeeded"


def test_the_bundle_may_hold_only_an_intermediate_authority(receiver, trust):
    intermediate = trustme.CA().create_child_ca()
    trust(intermediate.cert_pem.bytes())
    assert http.post(receiver(tls=serving(intermediate)).url, b"1", {}, 10).status == 204


def test_tls_faults_are_named_and_nothing_is_sent(receiver, trust):
    authority = trustme.CA()
    trust(authority.cert_pem.bytes())
    for context, cause in [
        (serving(trustme.CA()), "CAPTURE_CA_BUNDLE does not hold its authority"),
        (serving(authority, "other.test"), "is for another"),
        (serving(authority, not_after=timezone.now() - timedelta(days=1)), "has expired"),
    ]:
        hook = receiver(tls=context)
        assert cause in fault_of(hook.url).reason
        assert hook.received == []


def test_the_bundle_is_advised_only_where_it_would_help(receiver, trust, plain_openssl):
    assert "CAPTURE_CA_BUNDLE adds one" in fault_of(receiver(tls=serving(trustme.CA())).url).reason
    sockets.tls_context.cache_clear()
    reason = fault_of(receiver(tls=plain_openssl("extendedKeyUsage=clientAuth")).url).reason
    assert "certificate purpose" in reason
    assert "CAPTURE_CA_BUNDLE" not in reason
