"""A request that is made twice acts once: in the API by its Idempotency-Key, and in a browser by its form."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import wraps
from typing import Any

from django.conf import settings
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.utils import timezone

from capture.core.actors import actor_of
from capture.core.exceptions import Conflict
from capture.core.models import FirstAnswer, keyed_digest

KEY_LIFE = timedelta(hours=24)
# Long enough for a double click or a reload. A page may show a key, which Capture otherwise never keeps.
PAGE_LIFE = timedelta(minutes=5)
WAIT_SECONDS = 30
REDIRECTS = (302, 303)
_ALREADY_DONE = "already_done"

View = Callable[..., HttpResponse]


def once(name: str, content: str, act: Callable[[], HttpResponse], life: timedelta, memory: timedelta) -> HttpResponse:
    """The answer is given again for `life`, and a repeat is refused for `memory`. A refusal is not remembered.

    Inside a transaction, the act and its record are committed together, and a repeat waits for that.
    """
    now, pk = timezone.now(), keyed_digest(name)
    claim = {"fingerprint": keyed_digest(content), "answer_until": now + life, "remembered_until": now + memory}
    FirstAnswer.objects.filter(pk=pk, remembered_until__lt=now).delete()
    for _ in range(WAIT_SECONDS * 10):
        first, is_new = FirstAnswer.objects.get_or_create(pk=pk, defaults=claim)
        if is_new:
            return _act_and_remember(first, act)
        if first.fingerprint != claim["fingerprint"]:
            raise Conflict("This idempotency key was already used for another request.", "idempotency_conflict")
        if first.answer_until < now:
            break
        if first.answer:
            return _given_again(**first.answer)
        time.sleep(0.1)
    raise Conflict("This was sent before, so nothing was done again.", _ALREADY_DONE)


def _act_and_remember(first: FirstAnswer, act: Callable[[], HttpResponse]) -> HttpResponse:
    try:
        response: Any = act()
        if getattr(response, "has_acted", response.status_code in REDIRECTS):
            response = response.render() if hasattr(response, "render") else response
            headers = {name: response[name] for name in ("Content-Type", "Location") if name in response}
            first.answer = {"status": response.status_code, "headers": headers, "content": response.text}
            first.save()
        return response  # type: ignore[no-any-return]
    finally:
        if not first.answer:
            with suppress(DatabaseError):
                first.delete()


def _given_again(status: int, headers: dict[str, str], content: str) -> HttpResponse:
    if status in REDIRECTS:
        return HttpResponseRedirect(headers["Location"], status=status)
    return HttpResponse(content, status=status, headers=headers)


def acts_once(view: View) -> View:
    """For a user's or a customer's forms. A form's CSRF token differs each time that it is shown, and so names it."""

    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not (
            request.POST.get("csrfmiddlewaretoken") and (request.user.is_authenticated or actor_of(request).customer)
        ):
            return view(request, *args, **kwargs)
        name = repr((request.user.pk, request.get_full_path(), sorted(request.POST.lists()), *_uploads(request)))
        try:
            session = timedelta(seconds=settings.SESSION_COOKIE_AGE)
            return once(name, "", lambda: view(request, *args, **kwargs), PAGE_LIFE, session)
        except Conflict as conflict:
            title = "Already done" if conflict.get_codes() == _ALREADY_DONE else "Nothing was done"
            # The portal reads the context, to say the same on a page of its own.
            return TemplateResponse(request, "400.html", {"title": title, "cause": conflict}, status=409).render()

    return guarded


def _uploads(request: HttpRequest) -> Iterator[tuple[str, str]]:
    """The field and the digest of each uploaded file."""
    for name, uploads in request.FILES.lists():
        for upload in uploads:
            yield name, hashlib.file_digest(upload, "sha256").hexdigest()
            upload.seek(0)


def forget_old_answers() -> int:
    """`capture prune` removes the rows later."""
    return FirstAnswer.objects.filter(answer_until__lt=timezone.now()).exclude(answer="").update(answer={})
