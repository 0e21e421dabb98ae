from typing import Any

from django.conf import settings
from rest_framework import status
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from capture.core.exceptions import TooLarge
from capture.core.origins import client_ip
from messages_app.models import Provider, Source, SourceRequest
from messages_app.payloads import describe_size_limit
from messages_app.sources.inbound import Inbound
from messages_app.sources.receiving import receive

REASON_LENGTH = 300


class ReceiveView(APIView):
    """Where senders post. The source's provider proves who they are, so there is no user and no key."""

    authentication_classes = permission_classes = ()
    http_method_names = ["post"]
    schema = None
    source: Source | None = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        # Ahead of the check of the method, so that a sender that uses the wrong one shows in the log.
        self.source = Source.objects.active().filter(pk=kwargs["pk"]).first()
        if self.source is None:
            raise NotFound("There is no such source.")
        super().initial(request, *args, **kwargs)

    def post(self, request: Request, pk: str) -> Response:
        assert self.source
        inbound = _read(request, self.source.provider)
        return Response({"id": receive(self.source, inbound, client_ip(request))}, status.HTTP_202_ACCEPTED)

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """An event is not refused over an Accept header, which its sender may have no way to change."""
        return super().perform_content_negotiation(request, force=True)

    def get_authenticate_header(self, request: Request) -> str:
        """Without one, a 401 is turned into a 403."""
        return "Bearer"

    def handle_exception(self, exc: Exception) -> Response:
        response = super().handle_exception(exc)
        if self.source and status.is_client_error(response.status_code):
            error = response.data["errors"][0]
            SourceRequest(
                source=self.source,
                ip=client_ip(self.request),
                status_code=response.status_code,
                refused=True,
                reason=": ".join(filter(None, [error["attr"], error["detail"]]))[:REASON_LENGTH],
            ).append()
        return response


def _read(request: Request, provider: str) -> Inbound:
    is_form = request.content_type.lower().startswith("application/x-www-form-urlencoded")
    max_payload = settings.CAPTURE_MAX_PAYLOAD_BYTES
    max_body = len("payload=") + len("%00") * max_payload if is_form else max_payload
    if provider == Provider.GITHUB:  # It cannot be told to send less, and never sends a refused event again.
        max_payload, max_body = (max(each, settings.CAPTURE_MAX_GITHUB_BYTES) for each in (max_payload, max_body))
    if int(request.META.get("CONTENT_LENGTH") or 0) > max_body:
        raise TooLarge(describe_size_limit(max_payload))
    return Inbound(request.headers, request.query_params.dict(), request.read(), is_form, max_payload)
