"""Requests in the log. One is named by its id and its route's pattern, since a path or a query may hold a secret."""

import logging
import re
import secrets
import time
from collections.abc import Callable
from contextvars import ContextVar

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

logger = logging.getLogger("capture.requests")

_ID = "HTTP_X_REQUEST_ID"
_USABLE_ID = re.compile(r"[A-Za-z0-9_.:=-]{1,128}")
_PAST_THE_HOST = re.compile(r"(://[^/?#\s]*)\S*")
_current = ContextVar[HttpRequest | None]("request", default=None)


def log_requests(get_response: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not _USABLE_ID.fullmatch(request.META.get(_ID, "")):
            request.META[_ID] = secrets.token_hex(16)
        started, token = time.monotonic(), _current.set(request)
        try:
            response = get_response(request)
            response["X-Request-Id"] = request.META[_ID]
            if logger.isEnabledFor(logging.INFO):
                duration_ms = round((time.monotonic() - started) * 1000, 1)
                fields = {"status_code": response.status_code, "duration_ms": duration_ms}
                logger.info("A request was answered.", extra={"fields": fields})
            return response
        finally:
            _current.reset(token)

    return middleware


class NameTheRequest(logging.Filter):
    """Adds the request to all that is logged during it, and takes its path out of Django's own entries."""

    def filter(self, record: logging.LogRecord) -> bool:
        own = getattr(record, "request", None)
        if request := own or _current.get():
            route = _route_of(request)
            named = {"request_id": request.META.get(_ID), "method": request.method, "route": route}
            record.fields = named | getattr(record, "fields", {})
            if own and isinstance(record.args, tuple) and record.args:
                # The path comes last. A failed CSRF check puts the referrer before it.
                record.args = (
                    *(_PAST_THE_HOST.sub(r"\1", str(each)) for each in record.args[:-1]),
                    route or "no route",
                )
        return True


def _route_of(request: HttpRequest) -> str | None:
    if request.resolver_match:
        return f"/{request.resolver_match.route}"
    # Middleware answers these.
    return next((path for path in ("/healthz", settings.STATIC_URL) if path and request.path.startswith(path)), None)
