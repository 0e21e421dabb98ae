"""An error's pattern: what is left when the parts that differ from one failure to the next are taken out."""

import re

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?(?:Z|UTC|GMT|[+-]\d\d:?\d\d))?"
# A JSON reply's names and sentences are the error itself, so quotes around them do not make them values.
_QUOTED = re.compile(r"""(?P<json>"[^"\\]*"\s?:)|(?<![\w\\])"(?:[^"\\]|\\.)*"|(?<!\w)'[^']*'(?!\w)|`[^`]*`|“[^”]*”""")
_SENTENCE_NAMES = re.compile(r'"(?:error|errors|message|msg|detail|title|reason|description|error_description)"\s?:')
_REPLACEMENTS = [
    (re.compile(pattern), placeholder)
    for pattern, placeholder in (
        (r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b", "<id>"),
        (rf"\b\d{{4}}-\d\d-\d\d(?:[T ]{_CLOCK})?", "<time>"),
        (rf"\b(?:\w{{3}}, )?\d{{1,2}} {_MONTH} \d{{4}}(?: {_CLOCK})?|\b{_CLOCK}", "<time>"),
        (r"\b(?=[\w-]*\d)(?=[\w-]*[A-Za-z])\w[\w-]{7,}", "<id>"),
    )
]
# A status or an error code is the cause itself. Only its place tells it from other numbers.
_CODE = r"""
    \b(?i:[a-z]{2}TP(?:/[\d.]+)?|status|(?:status|error)?_?code|error|errno)[\s":=\#(\[]*\d{1,5}\b
    | \b(?i:answered|returned|responded|replied|said|got|received|with|upstream):?\ [3-5]\d\d\b
    | \b[45]\d\d(?=:?\ [A-Z]|[ -][45]\.\d)  # 502 Bad Gateway, 550 5.1.1
    | \([45]\d\d\)
    | \b[45]\.\d{1,3}\.\d{1,3}\b(?!\.\d)
"""
_NUMBER = re.compile(rf"(?P<code>{_CODE})|(?:\b|(?<=_)|(?=\d{{4}}))\d+(?:\.\d+|,\d{{3}})*", re.VERBOSE)


def pattern_of(error: str) -> str:
    text = _without_quoted_values(error)
    for pattern, placeholder in _REPLACEMENTS:
        text = pattern.sub(placeholder, text)
    return _NUMBER.sub(lambda match: match["code"] or "<n>", text)


def _without_quoted_values(text: str) -> str:
    sentence_follows = False

    def replace(match: re.Match[str]) -> str:
        nonlocal sentence_follows
        is_sentence, sentence_follows = sentence_follows, bool(_SENTENCE_NAMES.fullmatch(match[0]))
        if match["json"]:
            return match[0]
        if is_sentence:
            inside = match[0][1:-1].replace('\\"', '"')
            return f'"{_without_quoted_values(inside)}"'
        return "<value>"

    return _QUOTED.sub(replace, text)
