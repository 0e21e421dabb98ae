"""Keeps what is typed into a search box out of URLs, whenever it is someone's address."""

import re

from django.contrib import messages
from django.http import HttpRequest, QueryDict

from capture.models import keyed_digest, user_of
from deliveries.filters import without_addresses
from deliveries.models import Endpoint
from deliveries.recipients import digests_for

_NEARLY_AN_ADDRESS = re.compile(r"[^\s*]@|\A\W*(?:\d\W*){7,}\Z")


def fit_for_links(request: HttpRequest, query: QueryDict) -> QueryDict:
    query, text = without_addresses(query), query.get("q", "")
    if "q" in query and _NEARLY_AN_ADDRESS.search(text[:1000]) and not _names_a_target(request, text):
        messages.warning(request, "That is not one whole mail address, or a number with its country code.")
        del query["q"]
        query["recipient"] = keyed_digest(text)
    return query


def is_an_address(text: str) -> bool:
    """Or a mistyped mail address, which is no less private."""
    return bool(digests_for(text) or ("@" in text and _NEARLY_AN_ADDRESS.search(text[:1000])))


def _names_a_target(request: HttpRequest, text: str) -> bool:
    endpoints = Endpoint.objects.visible_to(user_of(request))
    return "\0" not in text and endpoints.filter(name__icontains=text.strip()[:1000]).exists()
