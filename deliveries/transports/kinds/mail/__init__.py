"""One mail to one recipient."""

import html
from dataclasses import replace
from email import charset, policy
from email.header import Header
from email.message import Message
from email.mime.multipart import MIMEMultipart
from email.mime.nonmultipart import MIMENonMultipart
from email.utils import formataddr, formatdate

from capture.core.validators import validate_name
from deliveries.transports import addresses, transformations
from deliveries.transports.kind import BRIEF_DELAYS, ChannelConfig, Kind, SendRequest, Setting
from deliveries.transports.kinds.mail import attachments, reports
from deliveries.transports.kinds.mail.connection import CONNECTION, clean_named_address, sender_of, server_of
from deliveries.transports.layout import Layout, subject_of
from deliveries.transports.notices import notice_of
from deliveries.transports.outbound import smtp
from deliveries.transports.outcomes import Outcome
from deliveries.transports.transformations import Event
from deliveries.transports.unsubscribing import UNSUBSCRIBE, one_click_headers

LAYOUT = Layout(1_000_000, lambda subject, text: text or subject, measure=len)

# The older API, because the newer one decodes "=?…?=" in a subject, which may then hold anything.
_POLICY = policy.compat32.clone(linesep="\r\n")
_UTF8 = charset.Charset("utf-8")
_UTF8.body_encoding = charset.QP
_PLAIN_SUBJECT_LENGTH = 69


def render(channel: ChannelConfig, event: Event) -> dict[str, str]:
    parts = {
        "subject": subject_of(channel, event, notice_of(event)) or event.event_type,
        "text": LAYOUT.fill(channel, event),
    }
    if event.unsubscribe_url and not channel.template:  # Many mail programs show no button for the header.
        parts["text"] += f"\n\nUnsubscribe: {event.unsubscribe_url}"
    if channel.html_template:
        page = transformations.render(channel.html_template, event, html.escape, name="HTML template")
        parts["html"] = LAYOUT.within_limit(page)
    return parts


def send(request: SendRequest) -> Outcome:
    channel = request.channel
    parts = render(channel, replace(request.event, unsubscribe_url=request.unsubscribe_url))
    server = server_of(channel.settings)
    message_id = reports.message_id_of(request.delivery_id, server.sender)
    mail = _part("plain", parts["text"])
    if "html" in parts:
        mail = MIMEMultipart("alternative", _subparts=[mail, _part("html", parts["html"])])
    mail = attachments.with_room_for(request.attachments, mail)
    name, _ = sender_of(channel.settings["from_address"])
    mail["From"] = _named("From", channel.options["from_name"] or name, server.sender)
    if reply_to := channel.options["reply_to"]:
        mail["Reply-To"] = _named("Reply-To", *sender_of(reply_to))
    mail["To"] = _named("To", request.recipient_name, request.address)
    mail["Subject"] = _subject(parts["subject"])  # type: ignore[assignment]
    mail["Date"] = formatdate(request.created_at.timestamp(), usegmt=True)
    mail["Message-ID"] = message_id
    mail[reports.REFERENCE_HEADER] = reports.reference_to(
        request.delivery_id, request.recipient_digest, request.environment_id
    )
    mail["Auto-Submitted"] = "auto-generated"  # Keeps out-of-office replies away.
    content = one_click_headers(request.unsubscribe_url) + mail.as_bytes(policy=_POLICY)
    pieces = attachments.pieces(mail, content, request.attachments)
    outcome = smtp.send(server, request.address, pieces, channel.timeout_seconds)
    return replace(outcome, provider_id=message_id)


def _clean_name(text: str) -> str:
    validate_name(text)
    return text


def _named(header: str, name: str, address: str) -> str:
    """`formataddr` would leave "=?…?=" for the reader to decode, and make one encoded word of any length."""
    if name.isascii() and "=?" not in name:
        return formataddr((name, address))
    return f"{Header(name, _UTF8, header_name=header).encode()} <{address}>"


def _part(subtype: str, text: str) -> Message:
    part = MIMENonMultipart("text", subtype)
    part.set_payload(f"{text}\n", _UTF8)
    return part


def _subject(text: str) -> str | Header:
    is_plain = text.isascii() and "=?" not in text and len(text) <= _PLAIN_SUBJECT_LENGTH
    return text if is_plain else Header(text, _UTF8, header_name="Subject")


KIND = Kind(
    "mail",
    "Mail",
    CONNECTION,
    render,
    send,
    templates=["subject_template", "template", "html_template"],
    options=[
        Setting("from_name", "From name", _clean_name, help_text="Replaces the name in the connection's from address."),
        Setting("reply_to", "Reply to", clean_named_address, help_text="Such as Help <help@example.com>."),
        UNSUBSCRIBE,
    ],
    address=addresses.MAIL_ADDRESS,
    sends_attachments=True,
    nouns=("mail", "mails"),
    delays=BRIEF_DELAYS,
    provider_id_label="Message-ID",
)
