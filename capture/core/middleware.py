import logging
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.deprecation import MiddlewareMixin
from rest_framework.exceptions import ParseError

from capture.core import audit
from capture.core.api.errors import error_response
from capture.core.db.connecting import OUTAGES, describe_outage
from capture.core.exceptions import DatabaseUnavailable

logger = logging.getLogger(__name__)

Handler = Callable[[HttpRequest], HttpResponseBase]


def health_check(get_response: Handler) -> Handler:
    """Load balancers and Prometheus ask by IP address, so they are spared the host check and the redirect to https."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path == "/api/metrics":
            # This host is always allowed, so the request can pass through the usual key check and audit.
            request.META["HTTP_HOST"] = "localhost"
        if request.path != "/healthz":
            return get_response(request)
        with suppress(*OUTAGES), connection.cursor() as cursor:
            cursor.execute("SELECT 1")
            if connection.is_usable():
                return HttpResponse("ok\n", content_type="text/plain")
        return error_response(request, DatabaseUnavailable())

    return middleware


def refuse_unreadable_urls(get_response: Handler) -> Handler:
    """PostgreSQL cannot compare text that holds NUL, and Django would look up another text than bad UTF-8 meant."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            fields = [name for name, values in request.GET.lists() if "\0" in "".join(values)]
            where = f"The parameter {fields[0]!r}" if fields else "The URL"
            return error_response(request, ParseError(f"{where} holds a NUL character.", "null_characters_not_allowed"))
        try:
            unquote_to_bytes(request.META.get("QUERY_STRING", "").encode("latin-1")).decode()
        except UnicodeDecodeError:
            return error_response(request, ParseError("The URL's query is not valid UTF-8."))
        return get_response(request)

    return middleware


class AuditDenialsMiddleware(MiddlewareMixin):
    """Audits each 403 after the view has ended, because a row inside the view's transaction would roll back with it."""

    def process_exception(self, request: HttpRequest, exception: Exception) -> None:
        audit.note_denial(request, exception)

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if response.status_code == 403:
            audit.record_denial(request)
        return response


class DatabaseOutageMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if not isinstance(exception, OUTAGES):
            return None
        logger.error(describe_outage(exception))
        return error_response(request, DatabaseUnavailable())
