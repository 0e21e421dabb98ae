"""What an attempt can come to."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from django.db import models

# A sentence's last clause, a bracket or a whole later sentence that names one of Capture's settings.
_ADVICE = re.compile(r"; [^.;]*CAPTURE_[^.]*| \([^()]*CAPTURE_[^()]*\)|(?<=\.) [^.;(]*CAPTURE_[^.]*\.")


def without_advice(reason: str) -> str:
    """For a customer, who cannot act on what it tells an operator to set."""
    return _ADVICE.sub("", reason)


class Verdict(Enum):
    DELIVERED = auto()
    TRY_AGAIN = auto()
    PERMANENT = auto()
    UNSUPPORTED = auto()
    # Nothing was sent, and no attempt is counted.
    CANCELLED = auto()


class Blame(Enum):
    """Whose fault a failure is, which decides what it means for other deliveries."""

    # It broke or did not answer. The channel is failing until something arrives.
    RECEIVER = auto()
    # Or the recipient's. It says nothing against a channel that reaches others.
    MESSAGE = auto()
    # Or its connection's. Others would be refused alike, so one at a time is sent until one gets through.
    CHANNEL = auto()
    # The receiver asks to slow down. That uses none of the retry schedule.
    NOBODY = auto()
    # Capture ran out of something, such as sockets, and sent nothing. No attempt is counted.
    CAPTURE = auto()


class Cause(models.TextChoices):
    """Failures with one cause are repaired in one way."""

    TIMEOUT = "timeout"
    DNS = "dns", "Host not found"
    CONNECTION = "connection"
    TLS = "tls", "TLS"
    ADDRESS_REFUSED = "address_refused", "Address not allowed"
    BAD_REPLY = "bad_reply", "Unreadable reply"
    HTTP_3XX = "http_3xx", "HTTP redirect (3xx)"
    HTTP_4XX = "http_4xx", "HTTP client error (4xx)"
    HTTP_5XX = "http_5xx", "HTTP server error (5xx)"
    LOGIN_REFUSED = "login_refused", "Login refused"
    RECIPIENT_REFUSED = "recipient_refused", "Recipient refused"
    MAIL_REFUSED = "mail_refused", "Mail refused"
    NO_CONNECTION = "no_connection", "Connection deleted"
    DISABLED = "disabled", "Endpoint disabled"
    TOO_LARGE = "too_large", "Too large for the channel"
    TRANSFORMATION = "transformation"
    INTERNAL = "internal", "Fault in Capture"


class SuppressionCause(models.TextChoices):
    """Why an address gets nothing more. A policy, a full mailbox or a quota is never one."""

    NO_MAILBOX = "no_mailbox", "The mailbox does not exist"
    INVALID_NUMBER = "invalid_number", "The number is not valid"
    COMPLAINT = "complaint", "The recipient reported a mail as spam"
    UNSUBSCRIBED = "unsubscribed", "The recipient unsubscribed"
    MANUAL = "manual", "It was added by hand"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    # A sentence of Capture's own, which never quotes a reply, an address or a URL.
    reason: str
    cause: Cause | None = None
    status_code: int | None = None
    # The seconds that the receiver asked Capture to wait.
    retry_after: float | None = None
    # The scrubbed start of an error reply, for endpoints with `record_error_detail`.
    detail: str = ""
    provider_id: str = ""
    segments: int | None = None
    blame: Blame = Blame.RECEIVER
    # What an operator should know of a shared connection although it works. Shown there until a send has none.
    advice: str = ""
    # Puts the recipient on the suppression list.
    suppresses: SuppressionCause | None = None
    # The account's daily quota is used up, so the refusal ends by itself within a day.
    is_over_quota: bool = False

    @property
    def is_an_attempt(self) -> bool:
        return self.verdict != Verdict.CANCELLED and self.blame != Blame.CAPTURE

    @property
    def asks_to_wait(self) -> bool:
        return self.blame == Blame.NOBODY or bool(self.retry_after)


class SendError(Exception):
    """Ends an attempt early with this outcome."""

    # Whether the request had set out, so that the receiver may have acted on it.
    may_have_arrived = False

    def __init__(
        self, reason: str, cause: Cause, verdict: Verdict = Verdict.TRY_AGAIN, blame: Blame = Blame.RECEIVER
    ) -> None:
        super().__init__(reason)
        self.outcome = Outcome(verdict, reason, cause, blame=blame)


def shortage(what: str) -> SendError:
    return SendError(f"Capture's worker ran out of {what}, so nothing was sent.", Cause.INTERNAL, blame=Blame.CAPTURE)


def internal_fault(error: Exception) -> Outcome:
    reason = f"A fault in Capture ({type(error).__name__}) stopped this delivery; the worker's log has the place."
    return Outcome(Verdict.PERMANENT, reason, Cause.INTERNAL)
