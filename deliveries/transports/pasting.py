"""Lists of addresses as people paste them: from a mail's To line, a spreadsheet or a CSV file."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from django.core.exceptions import ValidationError

from deliveries.transports.addresses import refusal, visible
from deliveries.transports.kind import AddressSort, Columns, Settings

MAX_MEMBERS = 1000
TOO_MANY = f"A channel takes at most {MAX_MEMBERS} members."
NAMED_AT_MOST = 10

# A tab parts a spreadsheet's cells, unless it stands between a name and its <address>.
_CELL_BREAK = re.compile(r"\t(?! *<)")
_BETWEEN_SEMICOLONS = re.compile(r'(?:"[^"]{0,200}"|[^;])+')
_BETWEEN_COMMAS = re.compile(r'(?:"[^"]{0,200}"|[^,])+')
# Outlook leaves the comma in "Surname, Name <address>" unquoted. An address that has lost its @ is no surname.
_SURNAME_FIRST = re.compile(r"(?![^<]{0,300}\w\.[a-z]{2,20} ?,)(?:[^\d@<,]{1,100},){1,3}[^,@<]{1,100}<[^<>,]*>\s*")
# A one-line field turns the line breaks of a pasted column into spaces.
_BARE_MAIL_ADDRESSES = re.compile(r'\s*+(?:[^\s@<>"]++@[^\s@<>"]++\s*+)++')
_BULLET = re.compile(r"^\s*[-*•] +")
# An address that has lost its @ is no heading.
_DOMAIN = re.compile(r"\w\.[^\W\d]{2}")

Row = list[str]


@dataclass
class Paste:
    """What was understood."""

    # Each address, with the entry or the row that first gave it.
    addresses: dict[str, str] = field(default_factory=dict)
    # A table's headings, and its rows without an address.
    left_out: list[str] = field(default_factory=list)
    # Whether it took more than dropping names and punctuation, so that a person should check the result.
    is_interpreted: bool = False


@dataclass(frozen=True)
class _Entry:
    text: str
    # In a table, the cells of its row, and which of them it is in.
    row: Row = field(default_factory=list)
    column: int = 0


def parse_members(texts: Iterable[str], sort: AddressSort, settings: Settings) -> list[str]:
    """Each address once, in the order given."""
    return list(read_paste(texts, sort, settings).addresses)


def read_paste(texts: Iterable[str], sort: AddressSort, settings: Settings) -> Paste:
    """Each text is a list or a table. The error names the entries that are not addresses."""
    paste, errors, count = Paste(), [], 0
    for text in map(visible, texts):
        entries, left_out = _table(text, sort.columns) or (map(_Entry, listed(text)), [])
        paste.left_out += left_out
        for entry in entries:
            if (count := count + 1) > MAX_MEMBERS:
                raise ValidationError(TOO_MANY, code="max_length")
            try:
                address = _parse(entry, sort, settings)
            except ValidationError as error:
                errors.append(error)
            else:
                paste.addresses.setdefault(address, _shown(entry.row) or entry.text)
                paste.is_interpreted |= bool(entry.row) or not _is_spelt_out(address, entry.text)
    if errors:
        raise ValidationError(errors[:NAMED_AT_MOST])
    return paste


def _parse(entry: _Entry, sort: AddressSort, settings: Settings) -> str:
    address = sort.parse(entry.text, settings)
    if entry.row and sort.columns and sort.columns.is_split(address, entry.row, entry.column):
        raise refusal(_shown(entry.row), "may have one number in several columns; paste whole numbers alone")
    return address


def _is_spelt_out(address: str, entry: str) -> bool:
    return _bare(address) in _bare(entry) and not _SURNAME_FIRST.fullmatch(entry)


def _bare(text: str) -> str:
    return re.sub(r"[^\w+@]", "", text.lower())


def listed(text: str) -> Iterator[str]:
    for line in text.splitlines():
        parts = re.sub(r"> *,", ">;", _CELL_BREAK.sub(";", _BULLET.sub("", line)))
        for part in _BETWEEN_SEMICOLONS.findall(parts):
            entries = [part] if _SURNAME_FIRST.fullmatch(part) else _BETWEEN_COMMAS.findall(part)
            for entry in filter(None, map(str.strip, entries)):
                yield from entry.split() if _BARE_MAIL_ADDRESSES.fullmatch(entry) else [entry]


def _table(text: str, columns: Columns | None) -> tuple[Iterable[_Entry], list[str]] | None:
    """Its entries and what is left out. Only a table has cells that are passed over; in a list they would be typos."""
    if not columns or all(map(columns.resembles.search, listed(text))):
        return None
    unheaded = None
    for delimiter in ["\t"] * bool(_CELL_BREAK.search(text)) + sorted(",;", key=text.count, reverse=True):
        rows = _rows(text, delimiter)
        start = next((n for n, row in enumerate(rows) if any(map(columns.resembles.search, row))), 0)
        above, body = rows[:start], rows[start:]
        filled = {n for row in body for n, cell in enumerate(row) if columns.resembles.search(cell)}
        named = [n for n, cell in enumerate(above[-1] if above else []) if n in filled and _is_heading(cell, columns)]
        is_even = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
        if len(named) > 1:
            raise refusal(_shown([above[-1][n] for n in named]), "are several columns of addresses; paste only one")
        if named and (len(above[-1]) > 1 or not re.search("[,;]", above[-1][0])):
            return _column(body, named[0], [_shown(row) for row in above])
        if not unheaded and len(filled) == 1 and (delimiter == "\t" or (is_even and len(rows) > 1)):
            unheaded = _column(rows, filled.pop(), [])
    return unheaded


def _column(rows: list[Row], column: int, left_out: list[str]) -> tuple[list[_Entry], list[str]]:
    entries = []
    for row in rows:
        if column >= len(row):  # It does not line up with the others, so all of it has to be addresses.
            entries += [_Entry(text) for cell in row for text in listed(cell)]
        elif row[column]:
            entries += [_Entry(text, row, column) for text in listed(row[column])]
        else:
            left_out.append(_shown(row))
    return entries, left_out


def _rows(text: str, delimiter: str) -> list[Row]:
    with suppress(csv.Error):
        rows = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True)
        return [[cell.strip() for cell in row] for row in rows if any(map(str.strip, row))]
    return []


def _is_heading(cell: str, columns: Columns) -> bool:
    return bool(columns.heading.search(cell)) and not _DOMAIN.search(cell)


def _shown(row: Row) -> str:
    return ", ".join(filter(None, row))
