"""What a kind of channel declares about itself, and the values that it is given. Everything else follows from these."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils import timezone

from deliveries.transports.outbound.oauth import Credentials
from deliveries.transports.outcomes import Blame, Outcome, SuppressionCause
from deliveries.transports.transformations import Event

MINUTE, HOUR = 60, 3600
PATIENT_DELAYS = (5, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 5 * HOUR, 10 * HOUR, 10 * HOUR)
# A person has no use for a notice that is a day late.
BRIEF_DELAYS = (MINUTE, 5 * MINUTE, 30 * MINUTE, 3 * HOUR)

# The same whether or not the delivery exists.
NOT_PROVEN = "The provider's signature is missing or wrong."

# A connection's values, secrets included, by the names of its settings.
Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Setting:
    # In the API, "a.b" is the field b of an object a.
    name: str
    label: str
    # Returns a value that is not empty as it is to be stored, or raises ValidationError.
    clean: Callable[[Any], Any] | None = None
    # str, int, bool, or dict for "Name: value" pairs.
    takes: type = str
    # For a str that programs may also give as a JSON number.
    may_be_number: bool = False
    choices: Mapping[str, str] = field(default_factory=dict)
    default: Any = None
    help_text: str = ""
    keeps_spaces: bool = False
    has_lines: bool = False
    is_required: bool = False
    # The name of a setting that makes this one required.
    required_with: str = ""
    # Encrypted, and never read back.
    is_secret: bool = False
    # Given the value, where the connection leads. When that changes, the connection has moved.
    place: Callable[[Any], object] | None = None
    # So that it cannot be sent to a new place by someone who does not know it.
    is_needed_after_move: bool = False
    # The names of the settings whose places it is sent to while they are set. Without any, every move counts.
    goes_to: Sequence[str] = ()
    # The heading under which a form folds it away, as few need it.
    section: str = ""

    @property
    def when_unset(self) -> Any:
        return self.default or (None if self.takes is int else self.takes())

    def cleaned(self, value: Any) -> Any:
        if value in (None, "", {}):
            return self.when_unset
        if self.choices and value not in self.choices:
            raise ValidationError(f"Use one of: {', '.join(self.choices)}.", code="invalid_choice")
        return self.clean(value) if self.clean else value

    def moves(self, old: Any, new: Any) -> bool:
        return self.place is not None and (old and self.place(old)) != (new and self.place(new))


@dataclass(frozen=True)
class FetchedReport:
    """The kind has made sure that it is about this delivery."""

    delivery_id: str
    # As it was when it was sent. An erasure takes it off the delivery.
    recipient_digest: str
    # Where it was sent from, since retention may have removed the delivery.
    environment_id: int
    # Whom it is about, if it says. One about anyone but the delivery's recipient is ignored.
    address: str
    # The same when it is fetched again. At most 64 characters.
    fingerprint: str
    report: "ProviderReport"


@dataclass(frozen=True)
class Fetched:
    reports: Sequence[FetchedReport]
    # Where to go on from.
    position: str
    has_more: bool = False
    # What ended the fetch early, as a reason.
    fault: str = ""


@dataclass(frozen=True)
class InboxKind:
    """A place where reports wait to be fetched."""

    # The name of the plain setting without which a connection has none.
    setting: str
    # Given the settings, the last position or "", and the seconds that it may take.
    fetch: Callable[[Settings, str, float], Fetched]


@dataclass(frozen=True)
class ConnectionKind:
    name: str
    label: str
    settings: Sequence[Setting]
    # An operator makes a shared one, which channels then name. Any other's settings are given with its channel.
    is_shared: bool = False
    # Tries the settings within so many seconds, and sends nothing.
    probe: Callable[[Settings, float], Outcome] | None = None
    # Given a channel's changes before they are cleaned, puts each part under the setting that it belongs to.
    arrange: Callable[[Settings], Settings] = lambda entered: entered
    # What is missing from the settings as a whole: pairs of a setting's name and a sentence.
    faults: Callable[[Settings], Iterable[tuple[str, str]]] = lambda settings: ()
    # A shared connection's refresh token is kept alive, and its tokens are erased once it no longer gives these.
    oauth_credentials: Callable[[Settings], Credentials | None] = lambda settings: None
    inbox: InboxKind | None = None


@dataclass(frozen=True)
class Columns:
    """How to find the addresses in a pasted table."""

    # Found in every address, even a mistyped one, and in no name.
    resembles: re.Pattern[str]
    heading: re.Pattern[str]
    # Given an address, its row and its place there, whether other cells could be part of it.
    is_split: Callable[[str, list[str], int], bool] = lambda address, row, column: False


@dataclass(frozen=True, eq=False)
class AddressSort:
    # One pasted entry in its one spelling, or ValidationError.
    parse: Callable[[str, Settings], str]
    # In lower case and with "**" in it, by which a search knows a mask.
    mask: Callable[[str], str]
    # Every address that a searched text could be, given a way to read the plain settings of all connections.
    spellings: Callable[[str, Callable[[], Iterable[Settings]]], Iterable[str]]
    # Without it, only lists can be pasted.
    columns: Columns | None = None


@dataclass(frozen=True)
class ChannelConfig:
    """A channel with its connection and endpoint, as they were when it was loaded."""

    settings: Settings
    template: str = ""
    subject_template: str = ""
    html_template: str = ""
    # By the names of its kind's options.
    options: Settings = field(default_factory=dict)
    timeout_seconds: float = 15
    record_error_detail: bool = False
    # Then it reaches only the networks that are open to customers.
    set_by_customer: bool = False
    # Each with the time at which it stops signing, if it has been replaced.
    dated_secrets: Sequence[tuple[str, datetime | None]] = ()

    @property
    def signing_secrets(self) -> list[str]:
        return [secret for secret, until in self.dated_secrets if until is None or until > timezone.now()]

    def without_templates(self) -> "ChannelConfig":
        """And without the Content-Type that described what they give."""
        settings = dict(self.settings)
        if headers := settings.get("headers"):
            settings["headers"] = {name: text for name, text in headers.items() if name.lower() != "content-type"}
        return replace(self, settings=settings, template="", subject_template="", html_template="")


@dataclass(frozen=True)
class EncodedFile:
    filename: str
    content_type: str
    # Each ends in CRLF.
    base64_lines: bytes = field(repr=False)


@dataclass(frozen=True)
class SendRequest:
    """All that one attempt needs."""

    delivery_id: str
    event: Event
    channel: ChannelConfig
    # The recipient's whole address.
    address: str = ""
    # The delivery's, and so the same on each attempt.
    created_at: datetime = field(default_factory=timezone.now)
    expires_at: datetime | None = None
    # The one that the message gave with the address.
    recipient_name: str = ""
    attachments: Sequence[EncodedFile] = ()
    recipient_digest: str = ""
    # Empty unless the channel lets its recipients unsubscribe.
    unsubscribe_url: str = ""
    # The one that the message was published with, if any.
    traceparent: str = ""
    environment_id: int = 0


@dataclass(frozen=True)
class ProviderReport:
    """A provider's last word on something that it had accepted."""

    provider_id: str
    arrived: bool
    reason: str
    # If it did not arrive.
    blame: Blame = Blame.MESSAGE
    # Puts the recipient on the suppression list.
    suppresses: SuppressionCause | None = None


@dataclass(frozen=True)
class Kind:
    """`render` and `send` may raise SendError. They run in many threads, and never use the database."""

    name: str
    label: str
    connection: ConnectionKind
    # What would be sent, part by part.
    render: Callable[[ChannelConfig, Event], dict[str, str]]
    send: Callable[[SendRequest], Outcome]
    templates: Sequence[str] = ("subject_template", "template")
    # What each channel sets for itself, whichever connection it uses. None is required or secret.
    options: Sequence[Setting] = ()
    # With one, a channel has members, and each gets a delivery.
    address: AddressSort | None = None
    sends_attachments: bool = False
    # One of what it sends, and several, for a question such as "send 12 mails again?".
    nouns: tuple[str, str] = ("message", "messages")
    delays: Sequence[float] = PATIENT_DELAYS
    # For each channel.
    rate_per_second: float | None = None
    # What the admin fills in as a new channel's throttle.
    offered_throttle: Mapping[str, int] | None = None
    # Whether a firing stays open at the provider until its resolve is sent.
    opens_incidents: bool = False
    # Who bills a repeat, if anyone does.
    billed_by: str = ""
    provider_id_label: str = "Provider's id"
    # Given a request about a delivery, its id and its connection's settings. Raises APIException unless the request
    # is the provider's, and returns None if it says nothing final.
    read_report: Callable[[HttpRequest, str, Settings], ProviderReport | None] | None = None
