"""Single sign-on's two pages. They import `oidc` when they are used, so that no other process loads Authlib."""

import threading
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.decorators import method_decorator
from django.views import View
from django.views.decorators.cache import never_cache

from capture.core import audit, identities, logins
from capture.core.actors import Actor
from capture.core.exceptions import Denied
from capture.core.origins import client_ip
from capture.core.pages import trail
from capture.core.pages.accounts import LOGGED_OUT

# Anyone can open these pages, and they wait for the provider. If it hangs, the other threads go on publishing.
_THREAD_SLOTS = threading.BoundedSemaphore(max(settings.CAPTURE_WEB_THREADS // 2, 1))


@method_decorator(never_cache, "dispatch")
class SignOnView(View):
    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not settings.CAPTURE_OIDC_ISSUER:
            raise Http404
        if not _THREAD_SLOTS.acquire(blocking=False):
            waiting = render(request, "registration/waiting.html", status=HTTPStatus.TOO_MANY_REQUESTS)
            waiting["Refresh"] = waiting["Retry-After"] = "1"
            return waiting
        try:
            return super().dispatch(request, *args, **kwargs)
        finally:
            _THREAD_SLOTS.release()

    def refuse(self, cause: object, status: HTTPStatus, next_url: str = "/") -> HttpResponse:
        return render(self.request, "registration/refused.html", {"cause": cause, "next": next_url}, status=status)


class BeginView(SignOnView):
    """Reached by a link, since the content security policy lets no form lead to another site."""

    def get(self, request: HttpRequest) -> HttpResponse:
        from capture.console import oidc

        wanted = request.GET.get("next", "")
        next_url = wanted if trail.is_local(wanted) else "/"
        try:
            return redirect(oidc.begin(request, next_url, ask_again=LOGGED_OUT in request.session))
        except oidc.ProviderError as error:
            return self.refuse(error, HTTPStatus.BAD_GATEWAY, next_url)


class CallbackView(SignOnView):
    def get(self, request: HttpRequest) -> HttpResponse:
        from capture.console import oidc

        next_url = oidc.next_url_of(request)
        if next_url is None and request.user.is_authenticated:  # Back, or a reload.
            return redirect("home")
        if next_url is None:
            cause = "This login was already used, took too long, or began in another browser."
            return self.refuse(cause, HTTPStatus.BAD_REQUEST)
        try:
            person = identities.Person.from_claims(oidc.finish(request))
            user = identities.admit(Actor(ip=client_ip(request), is_capture=True), person)
        except oidc.ProviderError as error:
            return self.refuse(error, HTTPStatus.BAD_REQUEST, next_url)
        except Denied as denial:
            audit.note_denial(request, denial)
            return self.refuse(denial, HTTPStatus.FORBIDDEN, next_url)
        logins.log_in(request, user)
        request.session.pop(LOGGED_OUT, None)
        return redirect(next_url)
