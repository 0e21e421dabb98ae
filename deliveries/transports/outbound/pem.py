"""Certificates and private keys, from PEM as people paste it. The messages never quote the text."""

import re
import secrets
import ssl
from base64 import b64decode
from tempfile import NamedTemporaryFile

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from django.core.exceptions import ValidationError
from django.utils import timezone

MAX_LENGTH = 65_536
# Checking a longer one takes seconds.
MAX_RSA_BITS = 4096

_PEM, _PKCS8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END \1-----")
# Also as they are written in JSON or in a variable.
_SPACES = re.compile(r"\s|\\[rn]")
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)


def has_key(text: str) -> bool:
    return "PRIVATE KEY-----" in text


def has_certificate(text: str) -> bool:
    return "BEGIN CERTIFICATE-----" in text


def clean_authorities(text: str) -> str:
    return _as_text(_certificates_in(text))


def clean_chain(text: str) -> str:
    """With the holder's own certificate first, which is the one that has issued none of the others."""
    chain = _certificates_in(text)
    issuers = {each.issuer.public_bytes() for each in chain if each.issuer != each.subject}
    chain.sort(key=lambda each: each.subject.public_bytes() in issuers)
    if (end := chain[0].not_valid_after_utc) < timezone.now():
        raise ValidationError(f"The certificate expired on {end:%Y-%m-%d}.", code="invalid")
    return _as_text(chain)


def clean_key(text: str) -> str:
    if "BEGIN ENCRYPTED" in text or "Proc-Type:" in text:
        fault = "The key is encrypted. Remove its passphrase with: openssl pkey -in key.pem"
        raise ValidationError(fault, code="invalid")
    if len(found := _blocks(text, "PRIVATE KEY")) != 1:
        raise ValidationError("Enter one private key as PEM, from -----BEGIN PRIVATE KEY----- on.", code="invalid")
    try:
        key = serialization.load_der_private_key(found[0], None, unsafe_skip_rsa_key_validation=True)
        if isinstance(key, RSAPrivateKey) and key.key_size > MAX_RSA_BITS:
            raise ValidationError(f"Use an RSA key of at most {MAX_RSA_BITS} bits.", code="invalid")
        key = serialization.load_der_private_key(found[0], None)
    except _UNREADABLE:
        raise ValidationError("The key is damaged, or is not a key for TLS.", code="invalid") from None
    return key.private_bytes(_PEM, _PKCS8, serialization.NoEncryption()).decode()


def identity_fault(chain: str, key: str) -> str:
    """Why these two cannot be used together, if they cannot."""
    try:
        load_identity(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), chain, key)
    except ssl.SSLError as error:
        if re.search("MISMATCH|NO_CERTIFICATE_ASSIGNED", str(error.reason)):
            return "The key does not belong to the certificate."
        return "The key or the certificate is too weak for TLS, or of a kind that it cannot use."
    return ""


def load_identity(context: ssl.SSLContext, chain: str, key: str) -> None:
    """Python reads a key only from a file. That gets it under a password that is used once and never leaves memory."""
    password = secrets.token_hex().encode()
    locked = _cleaned_key(key).private_bytes(_PEM, _PKCS8, serialization.BestAvailableEncryption(password))
    with NamedTemporaryFile(buffering=0) as file:
        file.write(chain.encode() + locked)
        context.load_cert_chain(file.name, password=password)


def _cleaned_key(key: str) -> PrivateKeyTypes:
    return serialization.load_pem_private_key(key.encode(), None, unsafe_skip_rsa_key_validation=True)


def _certificates_in(text: str) -> list[x509.Certificate]:
    if not (found := _blocks(text, "CERTIFICATE")):
        raise ValidationError("Enter a certificate as PEM, from -----BEGIN CERTIFICATE----- on.", code="invalid")
    try:
        certificates = [x509.load_der_x509_certificate(each) for each in dict.fromkeys(found)]
        # Each library reads some parts only when they are used, and refuses other things than the other.
        _ = [(each.subject, each.issuer) for each in certificates]
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=_as_text(certificates))
    except (*_UNREADABLE, ssl.SSLError):
        raise ValidationError("A certificate is damaged. Copy it again.", code="invalid") from None
    return certificates


def _as_text(certificates: list[x509.Certificate]) -> str:
    return "".join(each.public_bytes(_PEM).decode() for each in certificates)


def _blocks(text: str, sort: str) -> list[bytes]:
    """Whatever stands between the blocks is passed over, and so are blocks of other sorts."""
    if len(text) > MAX_LENGTH:
        raise ValidationError(f"Use at most {MAX_LENGTH} characters.", code="max_length")
    bodies = [body for label, body in _BLOCK.findall(text) if label.endswith(sort)]
    fault = ValidationError("The text is cut off or damaged. Copy it with its BEGIN and END lines.", code="invalid")
    if text.count(f"{sort}-----") != 2 * len(bodies):
        raise fault
    try:
        return [b64decode(_SPACES.sub("", body), validate=True) for body in bodies]
    except ValueError:
        raise fault from None
