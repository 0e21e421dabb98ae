"""Each link has its own path, `/portal/<visit>/`, and its own cookie there, so two tabs never mix their customers.

Staff who view the portal as a customer have the id of one of that customer's endpoints in the visit's place.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django.utils.crypto import salted_hmac

from capture.core import audit, customers, portals
from capture.core.actors import Actor, actor_of
from capture.core.models import Portal
from capture.core.origins import client_ip
from deliveries.models import Endpoint

COOKIE = "capture_portal"
ZONE_COOKIE = "capture_portal_zone"
PATTERN = f"(?:{portals.KEY_PATTERN}-[0-9a-f]+|ep_[0-9a-z]+)"
_FOREIGN_FRAME = ("cross-site", "iframe")
_IN_PATH = re.compile(f"/portal/(?:enter/)?({PATTERN})(?:/|\\Z)")


def _digest(purpose: str, text: str) -> str:
    return salted_hmac(f"capture.portal.{purpose}", text, algorithm="sha256").hexdigest()[:32]


@dataclass
class Visit:
    # Empty if the URL names none.
    name: str = ""

    @classmethod
    def of(cls, request: HttpRequest) -> "Visit":
        if "capture.visit" not in request.META:
            found = _IN_PATH.match(request.path)
            visit = cls(found[1] if found else "")
            if found and request.path.startswith("/portal/enter/"):
                visit = cls(f"{visit.project_key}-{_digest('visit', visit.name)[:16]}" if visit.project_key else "")
            request.META["capture.visit"] = visit
        known: Visit = request.META["capture.visit"]
        return known

    @property
    def project_key(self) -> str:
        return self.name.rpartition("-")[0]

    @property
    def is_by_staff(self) -> bool:
        return self.name.startswith("ep_")

    @cached_property
    def portal(self) -> Portal | None:
        if self.is_by_staff:
            return portals.portal_of(environments__endpoints=self.name)
        return portals.portal_with(self.project_key) if self.name else None

    def begin(self, request: HttpRequest, response: HttpResponseBase, session: customers.NewSession) -> None:
        # Django's session holds only the notices between two pages.
        notices = SessionStore(_digest("notices", session.secret))
        notices.save(must_create=True)
        notices.set_expiry(session.expires_at)
        notices.save()

        # Browsers name the destination only to https and to loopback, which is also where they take a secure cookie.
        is_framed = (request.headers.get("Sec-Fetch-Site"), request.headers.get("Sec-Fetch-Dest")) == _FOREIGN_FRAME
        is_secure = request.is_secure() or is_framed
        response.set_signed_cookie(
            COOKIE,
            session.secret,
            salt=self.name,
            max_age=session.expires_at - timezone.now(),
            path=f"/portal/{self.name}/",
            secure=is_secure,
            httponly=True,
        )
        # Python's cookies learn of Partitioned only in 3.14.
        response.cookies[COOKIE]["samesite"] = "None; Partitioned" if is_secure else "Lax"

    def own_cookies(self, request: HttpRequest) -> dict[str, str]:
        """The cookies that Django's middleware gets in place of the staff's, which a frame would not get anyway."""
        cookies = {"capture_zone": request.COOKIES.get(ZONE_COOKIE, "")}
        if secret := self._secret(request):
            cookies[COOKIE] = request.COOKIES[COOKIE]
            cookies[settings.SESSION_COOKIE_NAME] = _digest("notices", secret)
            cookies[settings.CSRF_COOKIE_NAME] = _digest("csrf", secret)
        return cookies

    def actor(self, request: HttpRequest) -> Actor | None:
        """None once the session has ended, or if it never began in this browser."""
        if not self.is_by_staff:
            return customers.actor_for_session(self._secret(request), client_ip(request))
        staff = actor_of(request)
        endpoint = get_object_or_404(Endpoint.objects.visible_to(staff).exclude(customer_id=""), pk=self.name)
        viewer = customers.viewing_as(staff, endpoint.environment, endpoint.customer_id)
        audit.record_unless_recent(viewer, "view_as_customer", note=str(endpoint.environment))
        return viewer

    def _secret(self, request: HttpRequest) -> str:
        return request.get_signed_cookie(COOKIE, "", salt=self.name) or ""
