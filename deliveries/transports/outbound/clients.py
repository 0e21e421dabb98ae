"""On whose behalf a request is made: which networks it may reach, how it proves itself, and whom it trusts."""

import ssl
from base64 import b64encode
from functools import lru_cache
from typing import NamedTuple

from deliveries.transports.outbound import pem, shortages, sockets

# Each holds all the usual authorities, which take most of a megabyte.
MAX_CONTEXTS = 128


class Client(NamedTuple):
    """Kept connections and tokens are shared only between equal ones."""

    # A customer chose the URL, and reads the reasons.
    is_customer: bool = False
    # These three are PEM.
    certificate: str = ""
    key: str = ""
    authority: str = ""

    def __repr__(self) -> str:
        return f"Client(is_customer={self.is_customer})"

    def tls_context(self) -> ssl.SSLContext:
        if self.certificate or self.authority:
            return _own_context(self.certificate, self.key, self.authority)
        return sockets.tls_context()


STAFF = Client()


def basic_auth(user_and_password: bytes) -> str:
    """The value of an Authorization header, for "user:password"."""
    return f"Basic {b64encode(user_and_password).decode()}"


@lru_cache(maxsize=MAX_CONTEXTS)
def _own_context(certificate: str, key: str, authority: str) -> ssl.SSLContext:
    context = sockets.new_tls_context()
    if authority:
        context.load_verify_locations(cadata=authority)
    if certificate:
        # For servers that ask for it only on some paths.
        context.post_handshake_auth = True
        with shortages.named():
            pem.load_identity(context, certificate, key)
    return context
