"""Where a URL that a customer set may lead. What is said of a refusal tells them nothing about the network inside."""

import socket
from contextlib import suppress
from ipaddress import ip_address

from django.conf import settings
from django.core.exceptions import ValidationError

from deliveries.transports.outbound import sockets
from deliveries.transports.outbound.guard import is_permitted
from deliveries.transports.outbound.validation import origin_of
from deliveries.transports.outcomes import Cause, SendError, Verdict

NOT_PUBLIC = "The address is not public. Use a URL that can be reached from the internet."


def check_url(url: str) -> None:
    """For a clean URL that is being saved. Names are left to the send, since a write must not wait for a resolver."""
    host = origin_of(url)[1].strip("[]").rstrip(".")
    written = sockets.written_addresses("127.0.0.1" if host.rpartition(".")[2] == "localhost" else host, 0)
    if written and not _permitted(written):
        raise ValidationError(NOT_PUBLIC, code="not_public")


def addresses_of(host: str, port: int) -> list[sockets.Address]:
    """A name that leads inside fails exactly as one that does not exist."""
    with suppress(socket.gaierror, UnicodeError):
        if allowed := _permitted(sockets.resolve(host, port)):
            return allowed
        if sockets.written_addresses(host, port):
            raise SendError(NOT_PUBLIC, Cause.ADDRESS_REFUSED, Verdict.PERMANENT)
    raise SendError("The host name could not be resolved to a public address.", Cause.DNS)


def _permitted(addresses: list[sockets.Address]) -> list[sockets.Address]:
    return [each for each in addresses if is_permitted(ip_address(each[1][0]), settings.CAPTURE_CUSTOMER_NETWORKS)]
