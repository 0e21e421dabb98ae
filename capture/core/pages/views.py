"""What the support pages share."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.contrib.auth.mixins import LoginRequiredMixin
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect
from django.utils.cache import add_never_cache_headers
from django.views import csrf
from django.views.generic import TemplateView, View

from capture.core import sealing
from capture.core.actors import Actor, actor_of
from capture.core.pages import trail
from capture.core.repeats import acts_once

NOTHING_DONE = "Nothing was done. If you still want it, press the button again."
LONGEST_KEPT = 1000


class SupportView(LoginRequiredMixin, View):
    request: HttpRequest
    # The fields of its form that outlast a login.
    kept_fields: Sequence[str] = ()

    @classmethod
    def keep_typed(cls, request: HttpRequest) -> None:
        """In the session, which a login carries over, since a note or an address is too private for a URL."""
        posted = [name for name in cls.kept_fields if name in request.POST]
        if typed := {name: sealing.encrypt(request.POST[name][:LONGEST_KEPT]) for name in posted}:
            request.session["typed"] = {trail.url_of(request.path, request.GET): typed}

    def take_typed(self) -> dict[str, str]:
        url = trail.url_of(self.request.path, self.request.GET)
        if url not in self.request.session.get("typed", {}):
            return {}
        messages.info(self.request, NOTHING_DONE)
        return {name: sealing.unseal(text) for name, text in self.request.session.pop("typed")[url].items()}

    @property
    def actor(self) -> Actor:
        return actor_of(self.request)

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not request.user.is_authenticated:
            self.keep_typed(request)
        response = acts_once(super().dispatch)(request, *args, **kwargs)  # type: ignore[arg-type]
        add_never_cache_headers(response)
        return response

    @property
    def back(self) -> trail.Back | None:
        return trail.back_to(self.request.GET.get("back", ""))

    def onward(self, path: str) -> str:
        """Another page, with the way back that this one has."""
        return f"{path}?{urlencode({'back': self.back.url}, safe='/')}" if self.back else path


class Action(SupportView):
    """What a button posts to. It ends on `?next=`, or else on the page of its object."""

    def home(self) -> str:
        raise NotImplementedError

    def get(self, request: HttpRequest, **kwargs: Any) -> HttpResponse:
        """Where the login page leads someone whose session had ended, and where a reload of a refusal does."""
        messages.info(request, NOTHING_DONE)
        return self.finish()

    def finish(self, home: str = "") -> HttpResponse:
        wanted = self.request.GET.get("next", "")
        return redirect(wanted if trail.is_local(wanted) else self.onward(home or self.home()))


class SupportPage(SupportView, TemplateView):
    # What a link back to this page is called.
    label = ""
    # A list is what the pages that it links to lead back to. Other pages pass on their own way back.
    is_list = False
    # How often the page fetches itself again, to replace the parts that are marked `data-live`.
    refresh_seconds: int | None = 2

    @property
    def is_refresh(self) -> bool:
        return "Capture-Refresh" in self.request.headers

    def pinned_query(self) -> QueryDict:
        """The query that shows this same page later, whatever is chosen in another tab meanwhile."""
        return self.request.GET

    def usual_way_back(self) -> str:
        """For a page that was opened by a link from outside."""
        return ""

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        query = self.pinned_query()
        back_here = trail.leading_back(self.request.path, query)
        return super().get_context_data(
            here=trail.url_of(self.request.path, query),
            back=self.back or trail.back_to(self.usual_way_back()),
            back_here=back_here,
            via=f"?{back_here}" if self.is_list else self.onward(""),
            **kwargs,
        )


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """A support page's form that is older than the last login leads back to its object. Any other is refused."""
    view: type = getattr(request.resolver_match and request.resolver_match.func, "view_class", object)
    # Django's reasons for a foreign origin or referrer do not start with "CSRF ".
    is_stale = reason.startswith("CSRF ") and "csrfmiddlewaretoken" in request.POST
    if not (is_stale and issubclass(view, SupportView)):
        return csrf.csrf_failure(request, reason)
    view.keep_typed(request)
    return redirect(request.get_full_path())
