"""Form fields that take lists, headers and templates as people type them."""

import json
import re
import unicodedata
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

_QUOTED_OR_BARE = re.compile(r'("(?:[^"\\]|\\.)*+"?)|([^",;\uff0c\uff1b\r\n]+)')
_NEEDS_NO_QUOTES = re.compile(r"[\w*][\w*.:/-]*")
_OTHER_QUOTES = "'`\u2018\u2019\u201c\u201d"
_BULLETS = ("-", "\u2013", "\u2022")
_DOTTED = re.compile(r"\w\.[\w*]")


class ListField(forms.CharField):
    """Items between commas, semicolons or spaces, as pasted from code or a document. Double quotes keep one exact."""

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        texts = map(str, value)
        return ", ".join(t if _NEEDS_NO_QUOTES.fullmatch(t) else json.dumps(t, ensure_ascii=False) for t in texts)

    def to_python(self, value: Any) -> Any:
        items = []
        text = str(super().to_python(value)).removeprefix("[").removesuffix("]")
        for quoted, bare in _QUOTED_OR_BARE.findall(text):
            items += [_unquoted(quoted)] if quoted else self.words_of(bare)
        return list(filter(None, items))

    def words_of(self, text: str) -> list[str]:
        return [word.strip(_OTHER_QUOTES) for word in _without_invisibles(text).split() if word not in _BULLETS]


def _unquoted(text: str) -> str:
    try:
        return str(json.loads(text, strict=False)).strip()
    except ValueError:
        raise ValidationError("A quotation mark is not closed, or a backslash is not doubled.", "invalid") from None


def _without_invisibles(text: str) -> str:
    return "".join(character for character in text if unicodedata.category(character) != "Cf")


class EventTypesField(ListField):
    """Any text is an event type, so one that is misread would pass, and then match nothing or everything."""

    def words_of(self, text: str) -> list[str]:
        words = super().words_of(text)
        if len(words) > 1 and not all(map(_DOTTED.search, words)):
            raise ValidationError(
                "%(text).60r could be one event type or several. Put commas between types, and double quotes around "
                "a type that has spaces.",
                "invalid",
                {"text": text.strip()},
            )
        return words


class DelaysField(ListField):
    """Empty leaves the schedule to the channel's kind, and "none" allows a single attempt."""

    def prepare_value(self, value: Any) -> Any:
        return "none" if value == [] else super().prepare_value(value)

    def to_python(self, value: Any) -> Any:
        text = (value or "").strip().lower()
        if text in ("", "none", "[]"):
            return [] if text else None
        if (number := re.search(r"\d+,\d+", text)) and re.search(r"\d(,?\s|;)\s*\d", text):
            cause = f"{number[0]} could be one delay or two. Write numbers like 1800 or 0.5, with a space after commas."
            raise ValidationError(cause, code="invalid")
        try:
            delays = [float(word) for word in super().to_python(text)]
        except ValueError:
            raise ValidationError("Enter seconds, such as 5, 300, 1800.", code="invalid") from None
        return [int(delay) if delay.is_integer() else delay for delay in delays]


class HeadersField(forms.CharField):
    widget = forms.Textarea(attrs={"rows": 2, "autocomplete": "off"})

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool((data or "").strip())

    def to_python(self, value: Any) -> Any:
        headers: dict[str, str] = {}
        for number, line in enumerate(_without_invisibles(str(super().to_python(value))).splitlines(), 1):
            if header := re.fullmatch(r"([^\s:\"']+)\s*:(.*)", line.replace("\xa0", " ").strip()):
                if header[1].lower() in map(str.lower, headers):
                    cause = f"Line {number} repeats a header. Give each header once, with commas between its values."
                    raise ValidationError(cause, code="invalid")
                headers[header[1]] = header[2].strip()
            elif line.strip():
                raise ValidationError(f"Line {number} is not of the form Name: value.", code="invalid")
        return headers


class SourceField(forms.CharField):
    """A filter or a template. Browsers send each line break as two characters."""

    def widget_attrs(self, widget: forms.Widget) -> dict[str, Any]:
        return {"rows": 4, "class": "vLargeTextField", "spellcheck": "false"}

    def to_python(self, value: Any) -> Any:
        return str(super().to_python(value)).replace("\r\n", "\n")


class PasteField(forms.CharField):
    """Keeps the text whole, since a tab at its start is a table's empty cell."""

    widget = forms.Textarea(attrs={"rows": 3, "autocomplete": "off"})

    def to_python(self, value: Any) -> Any:
        return [value] if value and value.strip() else None
