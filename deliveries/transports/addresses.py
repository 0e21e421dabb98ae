"""Mail addresses, and what every sort of address shares."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import idna
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.utils.text import Truncator

from deliveries.transports.kind import AddressSort, Columns, Settings

MAX_ENTRY_LENGTH = 500
MAX_ADDRESS_LENGTH = 254

_IN_ANGLES = re.compile(r'(?P<name>(?:"[^"]*"|[^<>"])*)<(?P<address>[^<>]*)>')
_NAME_BEFORE = re.compile(r"^[^\d@+:]*:|^[^\d@+(]+ (?=\(?\+)")
_NAME_AFTER = re.compile(r"\([^\d@()]*\)$")
_QUOTED = re.compile(r"""(["'])(.*)\1""")
_SCHEME = re.compile(r"^[a-z]+:(?=\S)", re.IGNORECASE)
_AN_ADDRESS = re.compile(r"@|\+\d")
# What Outlook makes of a link in plain text.
_LINK_AFTER = re.compile(r"([^\s<>]+@[^\s<>]+)<mailto:\1>")
# How a spreadsheet is told that a cell is text.
_FORMULA = re.compile(r'^=(?=["+])')


def mail_address(entry: str) -> str:
    """In lower case and in ASCII."""
    local, _, domain = (part.strip() for part in without_name(entry).lower().rpartition("@"))
    if "***" in local:
        raise refusal(entry, "is masked; enter the whole address")
    if domain and not local.isascii():
        raise refusal(entry, "has letters outside ASCII before the @, which many mail servers cannot carry")
    try:
        address = f"{local}@{idna.encode(domain, uts46=True).decode()}"
        validate_email(address)
    except (UnicodeError, ValidationError):
        raise refusal(entry, "is not a mail address") from None
    # Mail libraries decode "=?…?=", and unquote quotes, into the name of another mailbox.
    if len(address) > MAX_ADDRESS_LENGTH or "=?" in local or '"' in local:
        raise refusal(entry, "is not a mail address")
    return address


def name_and_address(entry: str) -> tuple[str, str]:
    """For a sender, whose name is kept."""
    named = _IN_ANGLES.fullmatch(entry.strip())
    return named["name"].replace('"', "").strip() if named else "", mail_address(entry)


def display_name(entry: str) -> str:
    """The name beside an address of any sort, as one line. Empty if there is none."""
    text = _SCHEME.sub("", " ".join(visible(entry).split()))
    if named := _IN_ANGLES.fullmatch(text):
        name = named["name"].strip()
    else:
        beside = _NAME_BEFORE.search(text) or _NAME_AFTER.search(text)
        name = beside[0].strip(" :()") if beside else ""
    if quoted := _QUOTED.fullmatch(name):
        name = re.sub(r"\\(.)", r"\1", quoted[2])
    return "" if _AN_ADDRESS.search(name) else "".join(filter(str.isprintable, name)).strip()


def _mail_spellings(text: str, connections: Callable[[], Iterable[Settings]]) -> Iterator[str]:
    with suppress(ValidationError):
        # An address copied out of a sentence or a list brings its punctuation along.
        yield mail_address(text.strip().strip(",;."))


MAIL_ADDRESS = AddressSort(
    parse=lambda entry, settings: mail_address(entry),
    mask=lambda address: f"{address[0]}***@{address.rpartition('@')[2]}",
    spellings=_mail_spellings,
    columns=Columns(
        resembles=re.compile(r"[^\s@] ?@"),
        heading=re.compile(r"mail|add?ress|correo|courriel|e-?post|recipient|member", re.IGNORECASE),
    ),
)


def visible(text: str) -> str:
    """Without the direction marks and joiners that contact apps add, and with full-width forms made plain."""
    if text.isascii():
        return text
    # A footnote's ¹ must not become a digit.
    marked = ("\ufffd" if unicodedata.category(c) == "No" else c for c in text if unicodedata.category(c) != "Cf")
    return unicodedata.normalize("NFKC", "".join(marked))


def without_name(entry: str) -> str:
    text = visible(entry).strip()
    if len(text) > MAX_ENTRY_LENGTH:
        raise refusal(entry, f"is longer than {MAX_ENTRY_LENGTH} characters")
    text = _LINK_AFTER.sub(r"\1", _FORMULA.sub("", text))
    if named := _IN_ANGLES.fullmatch(text):
        name, text = re.sub(r'"[^"]*"', "", named["name"]), named["address"]
        if _AN_ADDRESS.search(name) and _NAME_BEFORE.sub("", name).strip(" '").lower() != text.strip().lower():
            raise refusal(entry, "holds two addresses; put a comma between them")
    return _NAME_AFTER.sub("", _NAME_BEFORE.sub("", text)).strip().strip("\"'")


def refusal(entry: str, fault: str) -> ValidationError:
    shown = Truncator(entry[:100]).chars(60)
    return ValidationError("%(entry)r %(fault)s.", code="invalid", params={"entry": shown, "fault": fault})
