"""The times that a count is for, on the pages that count and then send: staff's and the portal's."""

from collections.abc import Mapping
from datetime import UTC

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.http import urlencode

from capture.core.filters import MomentField

# The prefix of the boxes for the times. The plain names hold the exact times that were counted.
TYPED = "typed"
TYPED_TIMES = (f"{TYPED}-since", f"{TYPED}-until")


class SpanForm(forms.Form):
    since = MomentField(label="From", show_hidden_initial=True)
    until = MomentField(label="To", required=False, show_hidden_initial=True)


def as_query(typed: Mapping[str, object], names: tuple[str, ...]) -> dict[str, str]:
    return {name.removeprefix(f"{TYPED}-"): str(typed[name]) for name in names if name in typed}


def new_count(request: HttpRequest, kept: tuple[str, ...] = TYPED_TIMES) -> HttpResponse | None:
    """Leads to the count for the typed times, unless the person confirms the one that they were shown."""
    if "count" not in request.POST:
        with timezone.override(UTC):  # Elsewhere a time is ambiguous when the clocks go back, and counts as changed.
            if not SpanForm(request.POST, prefix=TYPED).has_changed():
                return None
        messages.warning(request, "You changed the times, so nothing was sent yet. Check the new count.")
    return redirect(f"{request.path}?{urlencode(request.GET.dict() | as_query(request.POST, kept))}")
