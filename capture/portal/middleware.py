"""Keeps all under /portal apart from the staff pages: its cookies, its error pages, and who may frame it."""

from contextlib import suppress

from csp.constants import HEADER, NONE
from csp.utils import build_policy
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers

from capture.core.db.connecting import OUTAGES
from capture.core.middleware import Handler
from capture.portal.visits import COOKIE, Visit
from deliveries.templatetags.reasons import for_customer

_ERRORS = {
    400: ("That did not work", "The request could not be read, so nothing was done."),
    403: ("Not allowed", "Nothing was done. Your access is read-only, or does not cover this."),
    404: ("Not found", "There is no such page. What it showed may have been deleted."),
    410: (
        "Get a new link",
        "This link has been used or has expired. Go back to where you found it, and open your webhooks again.",
    ),
    500: ("Something went wrong", "The fault is on our side. Try again shortly."),
}


def portal(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not f"{request.path}/".startswith("/portal/"):
            return get_response(request)
        visit, look = Visit.of(request), None
        with suppress(*OUTAGES):  # The page then fails too, and that is answered below.
            look = visit.portal
        if not visit.is_by_staff:
            request.COOKIES = visit.own_cookies(request)

        response = get_response(request)
        if (status := response.status_code) >= 400:
            if status == 403 and not (visit.is_by_staff or COOKIE in request.COOKIES):
                status = 410  # A form that outlived its cookie fails the CSRF check first.
            title, cause = _ERRORS.get(status) or _ERRORS[status // 100 * 100]
            if status == 409 and (told := getattr(response, "context_data", None)):
                title, cause = told["title"], for_customer(str(told["cause"]))
            if status == 410 and request.method == "POST":
                cause = f"Nothing was done. {cause}"
            # Anyone can guess at an endpoint's id, so its errors do not say whose it is.
            context = {"visit": visit.name, "portal": None if visit.is_by_staff else look, "status": status}
            page = render_to_string(
                "portal/error.html", context | {"title": title, "cause": cause, "is_by_staff": visit.is_by_staff}
            )
            response = HttpResponse(page, status=status)
            response._has_been_logged = True  # type: ignore[attr-defined]
        for name in () if visit.is_by_staff else response.cookies.keys() - {COOKIE}:
            del response.cookies[name]
        if "Cache-Control" not in response:
            add_never_cache_headers(response)
        origins = look.frame_origins if look and not visit.is_by_staff else []
        response[HEADER] = build_policy(replace={"frame-ancestors": origins or [NONE]})
        response["X-Robots-Tag"] = "noindex"
        response.headers.pop("X-Frame-Options")
        return response

    return middleware
