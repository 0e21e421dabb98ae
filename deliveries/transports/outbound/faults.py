"""Network errors in Capture's own words. The exceptions' texts hold URLs and replies, so none is quoted."""

import errno
import re
import socket
import ssl
from collections.abc import Iterator
from http.client import HTTPException

from django.conf import settings

from deliveries.transports.outbound.clients import STAFF, Client
from deliveries.transports.outbound.sockets import ReplyTooLongError
from deliveries.transports.outcomes import Cause, SendError

# OpenSSL's X509_V_ERR_… numbers.
_CERTIFICATE_FAULTS = {
    7: "has a signature that is not its authority's",
    9: "is not valid yet, or its authority's is not",
    10: "has expired, or its authority's has",
    62: "is for another host name",
    64: "is for another address",
}
_UNKNOWN_AUTHORITY = {2, 18, 19, 20, 21}
# The alerts with which a server turns a client away.
_CLIENT_REFUSED = re.compile(r"ALERT_(\w*CERTIFICATE|UNKNOWN_CA|ACCESS_DENIED)")


def explain(error: BaseException, timeout_seconds: float, client: Client = STAFF) -> SendError:
    for cause in _causes(error):
        match cause:
            case TimeoutError():
                return SendError(f"No answer within {timeout_seconds:g} s.", Cause.TIMEOUT)
            case socket.gaierror() | UnicodeError():
                return SendError("The host name could not be resolved.", Cause.DNS)
            case ssl.SSLCertVerificationError():
                return SendError(f"The server's TLS certificate {_certificate_fault(cause, client)}.", Cause.TLS)
            case ssl.SSLError(reason=str(alert)) if _CLIENT_REFUSED.search(alert):
                what = "refused the client certificate" if client.certificate else "asks for a client certificate"
                return SendError(f"The server {what}.", Cause.TLS)
            case ssl.SSLError() if client.certificate:
                return SendError("The TLS exchange failed; the server may not take the client certificate.", Cause.TLS)
            case ssl.SSLError():
                return SendError("The TLS exchange failed; the port may not speak TLS.", Cause.TLS)
            case ConnectionRefusedError():
                return SendError("The connection was refused.", Cause.CONNECTION)
            case ConnectionError():
                return SendError("The connection was closed before an answer came.", Cause.CONNECTION)
            case ReplyTooLongError() | HTTPException():
                return SendError("The reply was malformed or too long.", Cause.BAD_REPLY)
            case OSError(errno=errno.EHOSTUNREACH | errno.ENETUNREACH | errno.EADDRNOTAVAIL | errno.EAFNOSUPPORT):
                return SendError("The host cannot be reached.", Cause.CONNECTION)
    return SendError("The connection failed.", Cause.CONNECTION)


def _certificate_fault(error: ssl.SSLCertVerificationError, client: Client) -> str:
    if error.verify_code not in _UNKNOWN_AUTHORITY:
        # Except for a wrong name, the message is a fixed phrase of OpenSSL's.
        return _CERTIFICATE_FAULTS.get(error.verify_code, f"was refused: {error.verify_message}")
    if client.authority:
        hint = "the channel's own authority did not sign it"
    elif client.is_customer:
        hint = "a channel can be given an authority of its own"
    elif settings.CAPTURE_CA_BUNDLE:
        hint = "CAPTURE_CA_BUNDLE does not hold its authority"
    else:
        hint = "CAPTURE_CA_BUNDLE adds one"
    return f"is not signed by a trusted authority ({hint}), or the server left out an intermediate certificate"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        # urllib3 keeps a TLS error that follows the handshake only as an argument.
        wrapped = next((each for each in error.args if isinstance(each, ssl.SSLError)), None)
        error = error.__cause__ or error.__context__ or wrapped
