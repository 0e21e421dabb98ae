"""Errors in the API's one shape: `{"type", "errors": [{"code", "detail", "attr"}]}`."""

import logging
import sys
from typing import Any

from django.conf import settings
from django.contrib.sessions.exceptions import SessionInterrupted
from django.core.exceptions import TooManyFieldsSent
from django.core.exceptions import ValidationError as DjangoValidationError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults
from django.views.decorators.csrf import csrf_exempt
from drf_standardized_errors import handler
from drf_standardized_errors.formatter import ExceptionFormatter
from rest_framework import exceptions
from rest_framework.serializers import as_serializer_error

from capture.core import audit
from capture.core.db.connecting import OUTAGES, describe_outage
from capture.core.exceptions import DatabaseUnavailable, Denied

logger = logging.getLogger(__name__)


class ExceptionHandler(handler.ExceptionHandler):
    def convert_known_exceptions(self, exc: Exception) -> Exception:
        if request := self.context["request"]:
            audit.note_denial(request, exc)
        if isinstance(exc, OUTAGES):
            logger.error(describe_outage(exc))
            return DatabaseUnavailable()
        if isinstance(exc, DjangoValidationError):
            return exceptions.ValidationError(as_serializer_error(exc))
        if isinstance(exc, TooManyFieldsSent):
            return exceptions.ParseError(f"A URL holds at most {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS} parameters.")
        if isinstance(exc, Denied):
            return exceptions.PermissionDenied(str(exc))
        if isinstance(exc, Http404):
            return exceptions.NotFound()
        if isinstance(exc, exceptions.NotAuthenticated) and exc.detail == exc.default_detail:
            exc.detail = exceptions.ErrorDetail("Send an API key as `Authorization: Bearer KEY`.", exc.default_code)
        if isinstance(exc, exceptions.UnsupportedMediaType):
            return exceptions.UnsupportedMediaType("", "Send JSON, with the header Content-Type: application/json.")
        return super().convert_known_exceptions(exc)

    def report_exception(self, exc: exceptions.APIException, response: Any) -> None:
        if not isinstance(exc, DatabaseUnavailable):
            super().report_exception(exc, response)


def error_response(request: HttpRequest, error: exceptions.APIException) -> HttpResponse:
    """For errors that arise outside the API's views. Pages get the same sentence."""
    if not request.path.startswith(("/api/", "/in/")):
        if error.status_code == 400:
            return HttpResponse(render_to_string("400.html", {"cause": error.detail}), status=400)
        return HttpResponse(f"{error.detail}\n", status=error.status_code, content_type="text/plain; charset=utf-8")
    context: Any = {}
    return JsonResponse(ExceptionFormatter(error, context, error).run(), status=error.status_code)


def server_error(request: HttpRequest) -> HttpResponse:
    """Django shows a middleware only the errors of views. An outage in another middleware ends up here."""
    if isinstance(sys.exception(), OUTAGES):
        return error_response(request, DatabaseUnavailable())
    return defaults.server_error(request)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Django takes any failure to save a session for a logout in another tab."""
    update_error = exception.__context__ if isinstance(exception, SessionInterrupted) else None
    if update_error and isinstance(update_error.__context__, OUTAGES):
        return error_response(request, DatabaseUnavailable())
    return defaults.bad_request(request, exception)


@csrf_exempt
def unknown_route(request: HttpRequest) -> HttpResponse:
    hint = " Routes have no trailing slash." if request.path.endswith("/") else ""
    return error_response(request, exceptions.NotFound(f"The API has no such route.{hint} /api/docs lists them all."))
