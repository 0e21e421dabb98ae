"""What needs no session: the link itself, and the look of the page that says to get a new one."""

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseGone
from django.shortcuts import redirect
from django.views.decorators.cache import cache_control
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from capture.core import customers
from capture.core.models import Portal
from capture.core.models.portals import image_type
from capture.core.origins import client_ip
from capture.portal.colours import palette
from capture.portal.visits import Visit


@csrf_exempt  # A refusal by the CSRF check would write the secret into the audit log.
@require_safe
def enter(request: HttpRequest, secret: str) -> HttpResponse:
    """A used link redirects too, but only the browser that first used it has the session's cookie."""
    if request.method == "HEAD":
        return HttpResponse()
    if not (visit := Visit.of(request)).name:
        return HttpResponseGone()
    response = redirect("portal:endpoints", visit.name)
    if session := customers.redeem(secret, client_ip(request)):
        visit.begin(request, response, session)
    return response


@require_safe
@cache_control(private=True, max_age=60)
def colours(request: HttpRequest, visit: str) -> HttpResponse:
    values = "".join(f"--{name}: #{bytes(rgb).hex()}; " for name, rgb in palette(_portal(request).colour).items())
    return HttpResponse(f":root {{ {values}}}\n", content_type="text/css")


@require_safe
@cache_control(private=True, max_age=60)
def logo(request: HttpRequest, visit: str) -> HttpResponse:
    if not (content := bytes(_portal(request).logo)):
        raise Http404
    return HttpResponse(content, content_type=image_type(content))


def _portal(request: HttpRequest) -> Portal:
    visit = Visit.of(request)
    if not visit.portal or (visit.is_by_staff and not request.user.is_authenticated):
        raise Http404
    return visit.portal
