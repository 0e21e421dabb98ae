"""Bounces (RFC 3464) and complaints (RFC 5965), and the signed reference by which they name a delivery."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from email import message_from_bytes
from email.message import Message
from email.utils import getaddresses

from django.core.exceptions import ValidationError
from django.utils.crypto import constant_time_compare, salted_hmac

from deliveries.transports.addresses import mail_address
from deliveries.transports.kind import FetchedReport, ProviderReport
from deliveries.transports.outbound.smtp_replies import meaning_for_recipient, says_no_mailbox
from deliveries.transports.outcomes import SuppressionCause

CONTENT_TYPE = "multipart/report"
REFERENCE_HEADER = "X-Capture-Ref"

_REFERENCE = re.compile(
    rf"{REFERENCE_HEADER}:\s*(\w{{32}})\.([0-9a-f]{{32}})\.([0-9]{{1,18}})\.([0-9a-f]{{24}})", re.IGNORECASE
)
_STATUS = re.compile(r"(?<![\d.])[45]\.\d{1,3}\.\d{1,3}(?!\.?\d)")
# The others, such as "auth-failure" and "not-spam", are no wish of the recipient's.
_COMPLAINTS = {"abuse", "fraud", "opt-out"}
# RFC 6590: a provider may hide who complained.
_REDACTED = re.compile(r"(redacted|[0-9a-f]{32,}|[\w+/]{22,}=+)@", re.IGNORECASE)


def reference_to(delivery_id: str, recipient_digest: str, environment_id: int) -> str:
    """Signed, because a delivery's id is no secret. Only the mail itself carries the signature."""
    named = f"{delivery_id}.{recipient_digest}.{environment_id}"
    return f"{named}.{salted_hmac(REFERENCE_HEADER, named, algorithm='sha256').hexdigest()[:24]}"


def message_id_of(delivery_id: str, sender: str) -> str:
    return f"<{delivery_id}@{sender.rpartition('@')[2]}>"


def read(raw: bytes, sender: str) -> list[FetchedReport]:
    """Nothing, unless it says something final of a mail that Capture sent."""
    try:
        mail = message_from_bytes(raw)
        delivery_id, digest, environment_id = next(_references(mail), ("", "", 0))
    except RecursionError:
        return []
    if not delivery_id or mail.get_content_type() != CONTENT_TYPE:
        return []
    message_id, found = message_id_of(delivery_id, sender), list[tuple[str, ProviderReport]]()
    # Only its own parts: the mail that it quotes may be a report too.
    for part in _parts(mail):
        for fields in _parts(part):
            if part.get_content_type() == "message/delivery-status":
                found += _bounce(fields, message_id)
            elif part.get_content_type() == "message/feedback-report":
                found += _complaint(fields, message_id)
    if not found:  # Google's status part is sometimes empty.
        failed = filter(None, map(_address, _field(mail, "X-Failed-Recipients").split(",")))
        found = [(address, ProviderReport(message_id, False, "The mail bounced.")) for address in failed]
    fingerprint = hashlib.sha256(_field(mail, "Message-ID").encode(errors="replace") or raw).hexdigest()
    return [
        FetchedReport(delivery_id, digest, environment_id, address, fingerprint, report) for address, report in found
    ]


def _references(mail: Message) -> Iterator[tuple[str, str, int]]:
    """Servers quote the headers as a mail, as a part of their own, or in the text for people."""
    for part in mail.walk():
        body = part.get_payload(decode=True)
        text = body.decode("latin-1") if isinstance(body, bytes) else ""
        header = f"{REFERENCE_HEADER}: {_field(part, REFERENCE_HEADER)}"
        for found in _REFERENCE.findall(f"{header} {text}"):
            named = (found[0], found[1], int(found[2]))
            if constant_time_compare(".".join(found), reference_to(*named)):
                yield named


def _bounce(fields: Message, message_id: str) -> Iterator[tuple[str, ProviderReport]]:
    final, original = _address(_field(fields, "Final-Recipient")), _address(_field(fields, "Original-Recipient"))
    if not _field(fields, "Action").lower().startswith(("failed", "expired")):
        return
    status, diagnosis = _status_and_diagnosis(fields)
    reply = (550 if status[0] == "5" else 450, f"{status} {diagnosis}".encode(errors="replace"))
    meaning = meaning_for_recipient(reply)
    ending = f"({status}): {meaning}." if meaning else f"({status})."
    if final:
        cause = SuppressionCause.NO_MAILBOX if says_no_mailbox(reply) else None
        yield final, ProviderReport(message_id, False, f"The mail bounced {ending}", suppresses=cause)
    if original and original != final:
        # The recipient's own address exists, and may lead to other mailboxes too.
        yield original, ProviderReport(message_id, False, f"The mail was forwarded, and bounced there {ending}")


def _status_and_diagnosis(fields: Message) -> tuple[str, str]:
    """The status is often a bare 5.0.0, with a more telling one in the reply that is quoted."""
    given, diagnosis = _field(fields, "Status"), _field(fields, "Diagnostic-Code")
    if given.startswith("5.1.351"):
        # Microsoft 365's guess at another server's refusal, which follows the arrow.
        given, diagnosis = "5.0.0", diagnosis.partition("->")[2]
    first, *others = _STATUS.findall(f"{given} {diagnosis}") or ["5.0.0"]
    telling = (each for each in [first, *others] if each[0] == first[0] and not each.endswith(".0.0"))
    return next(telling, first), diagnosis


def _complaint(fields: Message, message_id: str) -> Iterator[tuple[str, ProviderReport]]:
    if _field(fields, "Feedback-Type").lower() not in _COMPLAINTS:
        return
    report = ProviderReport(
        message_id, True, "The recipient reported it as spam.", suppresses=SuppressionCause.COMPLAINT
    )
    named = getaddresses([str(each) for each in fields.get_all("Original-Rcpt-To", [])])
    addresses = [address for _, text in named if not _REDACTED.match(text) and (address := _address(text))]
    for address in addresses or [""]:
        yield address, report


def _parts(part: Message) -> list[Message]:
    return [each for each in part.get_payload() if isinstance(each, Message)] if part.is_multipart() else []


def _field(fields: Message, name: str) -> str:
    return " ".join(str(fields.get(name, "")).split())


def _address(text: str) -> str:
    """From a field such as "rfc822; ada@example.com". Empty if it is no mail address."""
    with suppress(ValidationError):
        return mail_address(text.rpartition(";")[2])
    return ""
