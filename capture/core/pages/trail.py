"""The way back to the list that a person came from. It is in the URL, so each tab has its own."""

from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from django.http import QueryDict
from django.urls import Resolver404, resolve
from django.utils.http import url_has_allowed_host_and_scheme

# A `back` URL holds the previous `back`. Past this length the inner one is dropped, and if need be the whole.
_LONGEST = 3000


@dataclass(frozen=True)
class Back:
    url: str
    label: str


def is_local(url: str) -> bool:
    return url.startswith("/") and url.isprintable() and url_has_allowed_host_and_scheme(url, None)


def back_to(url: str) -> Back | None:
    """None unless it is a page that can be come back to."""
    try:
        match = resolve(urlsplit(url).path if is_local(url) else "")
    except Resolver404:
        return None
    label = getattr(match.func, "view_class", None) and getattr(match.func.view_class, "label", "")  # type: ignore[attr-defined]
    return Back(url, label) if label else None


def leading_back(path: str, query: QueryDict) -> str:
    """The parameter with which another page leads back to this one."""
    shorter = query.copy()
    shorter.pop("back", None)
    ways = (urlencode({"back": url_of(path, each)}, safe="/") for each in (query, shorter))
    return next((way for way in ways if len(way) <= _LONGEST), "")


def url_of(path: str, query: QueryDict) -> str:
    return f"{path}?{query.urlencode(safe='/')}" if query else path
