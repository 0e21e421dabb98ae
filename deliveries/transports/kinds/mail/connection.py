"""An SMTP connection: its settings, its test, and the mailbox that its bounces come to."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from capture.core.validators import validate_name
from deliveries.transports import addresses
from deliveries.transports.kind import ConnectionKind, Fetched, FetchedReport, InboxKind, Setting, Settings
from deliveries.transports.kinds.mail import reports
from deliveries.transports.outbound import imap, oauth, smtp
from deliveries.transports.outbound.validation import clean_host, clean_port, clean_secret, clean_url, origin_of
from deliveries.transports.outcomes import Cause, Outcome, SendError, Verdict

sender_of = lru_cache(maxsize=256)(addresses.name_and_address)


def server_of(settings: Settings) -> smtp.Server:
    _, sender = sender_of(settings["from_address"])
    login = _oauth_credentials(settings) or settings["password"]
    return smtp.Server(settings["host"], settings["port"], settings["security"], sender, settings["username"], login)


def _oauth_credentials(settings: Settings) -> oauth.Credentials | None:
    if not settings["oauth_token_url"]:
        return None
    return oauth.Credentials(**{each.name.removeprefix("oauth_"): settings[each.name] for each in _OAUTH})


def _mailbox_of(settings: Settings) -> imap.Mailbox:
    return imap.Mailbox(
        host=settings["imap_host"],
        port=settings["imap_port"] or (993 if settings["imap_security"] == imap.TLS else 143),
        security=settings["imap_security"],
        folder=settings["imap_folder"],
        username=settings["imap_username"] or settings["username"],
        login=settings["imap_password"] or _oauth_credentials(settings) or settings["password"],
    )


def _probe(settings: Settings, timeout_seconds: float) -> Outcome:
    outcome = smtp.probe(server_of(settings), timeout_seconds)
    if outcome.cause == Cause.TIMEOUT and settings["security"] != smtp.TLS and "OAuth" not in outcome.reason:
        return replace(outcome, reason=f"{outcome.reason} A port such as 465 stays silent unless the security is TLS.")
    if outcome.verdict != Verdict.DELIVERED or not settings["imap_host"]:
        return outcome
    try:
        imap.Reader(_mailbox_of(settings)).probe(timeout_seconds)
    except SendError as error:
        return replace(error.outcome, reason=f"{_unreadable(error)} Sending is not affected: {outcome.reason}")
    return replace(outcome, reason=f"{outcome.reason} The mailbox for bounces can be read.")


def _fetch_reports(settings: Settings, position: str, seconds: float) -> Fetched:
    reader, found, fault = imap.Reader(_mailbox_of(settings), position), list[FetchedReport](), ""
    try:
        for raw in reader.new_mails(reports.CONTENT_TYPE, seconds):
            found += reports.read(raw, server_of(settings).sender)
    except SendError as error:
        fault = _unreadable(error)
    return Fetched(found, str(reader.position), reader.has_more and not fault, fault)


def _unreadable(error: SendError) -> str:
    return f"The mailbox for bounces cannot be read. {error}"


def _faults(settings: Settings) -> Iterator[tuple[str, str]]:
    if settings["oauth_token_url"]:
        if not settings["username"]:
            yield "username", "With OAuth, enter the address of the mailbox that sends."
        if not (settings["oauth_client_secret"] or settings["oauth_refresh_token"]):
            yield "oauth_client_secret", "Enter a client secret, a refresh token, or both."
    elif any(settings[each.name] for each in _OAUTH):
        yield "oauth_token_url", "Enter this to log in by OAuth, or else remove the other OAuth settings."
    elif settings["username"] and not settings["password"]:
        yield "password", "This field is required."
    if settings["imap_host"]:
        mailbox = _mailbox_of(settings)
        for name, value in (("imap_username", mailbox.username), ("imap_password", mailbox.login)):
            if not value:
                yield name, "This field is required, since the connection has no login of its own."
    elif settings["imap_username"] or settings["imap_password"]:
        yield "imap_host", "Enter this to read bounces, or else remove the IMAP username and password."


def clean_named_address(text: str) -> str:
    validate_name(text)
    name, address = addresses.name_and_address(text)
    return f'"{name}" <{address}>' if name else address


def _password(name: str, label: str, help_text: str = "") -> Setting:
    return Setting(
        name, label, clean_secret, help_text=help_text, keeps_spaces=True, is_secret=True, is_needed_after_move=True
    )


_SECURITIES = {smtp.STARTTLS: "STARTTLS", smtp.TLS: "TLS", "none": "None"}
_IMAP_SECURITIES = {imap.TLS: "TLS (port 993)", imap.STARTTLS: "STARTTLS (port 143)", "none": "None (port 143)"}
_SENDING = [
    Setting("host", "Host", clean_host, is_required=True, place=str),
    Setting("port", "Port", clean_port, int, is_required=True, place=int, help_text="587 with STARTTLS, 465 with TLS."),
    Setting("security", "Security", choices=_SECURITIES, default=smtp.STARTTLS, place=str),
    Setting(
        "from_address",
        "From address",
        clean_named_address,
        is_required=True,
        help_text="Such as Alerts <a@example.com>.",
    ),
    Setting("username", "Username", clean_secret, required_with="password", is_secret=True),
    _password("password", "Password"),
]
_OAUTH = [
    Setting(
        "oauth_token_url",
        "Token URL",
        clean_url,
        place=origin_of,
        help_text="For Microsoft 365 or Google, in place of a password. Enter the mailbox's address as the username.",
    ),
    Setting("oauth_client_id", "Client id", clean_secret, required_with="oauth_token_url"),
    Setting("oauth_client_secret", "Client secret", clean_secret, is_secret=True, is_needed_after_move=True),
    Setting(
        "oauth_refresh_token",
        "Refresh token",
        clean_secret,
        is_secret=True,
        is_needed_after_move=True,
        help_text="Google needs one. Without it, Capture logs in with the client id and secret alone.",
    ),
    Setting(
        "oauth_scope",
        "Scope",
        clean_secret,
        help_text="For Microsoft 365 without a refresh token: https://outlook.office365.com/.default",
    ),
]
_IMAP = [
    Setting(
        "imap_host",
        "IMAP host",
        clean_host,
        place=str,
        help_text="The server of the from address's mailbox. Capture only reads bounces and complaints there.",
    ),
    Setting("imap_port", "IMAP port", clean_port, int, place=int, help_text="By default 993 with TLS, else 143."),
    Setting("imap_security", "IMAP security", choices=_IMAP_SECURITIES, default=imap.TLS, place=str),
    Setting("imap_folder", "Folder", clean_secret, default="INBOX"),
    Setting(
        "imap_username",
        "IMAP username",
        clean_secret,
        is_secret=True,
        help_text="Only needed if it differs from the username for sending.",
    ),
    _password("imap_password", "IMAP password", "Only needed if the login for sending does not open the mailbox."),
]
CONNECTION = ConnectionKind(
    "smtp",
    "SMTP",
    [
        *_SENDING,
        *(replace(each, section="Log in by OAuth") for each in _OAUTH),
        *(replace(each, section="Read bounces") for each in _IMAP),
    ],
    is_shared=True,
    probe=_probe,
    faults=_faults,
    oauth_credentials=_oauth_credentials,
    inbox=InboxKind("imap_host", _fetch_reports),
)
