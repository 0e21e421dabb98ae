from datetime import timedelta
from typing import Any

from django.http import HttpRequest
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from capture.core import customers
from capture.core.api.serializers import StrictSerializer
from capture.core.api.views import KeyedView


class NewPortalLinkSerializer(StrictSerializer):
    expires_in = serializers.IntegerField(
        min_value=1,
        max_value=int(customers.LONGEST_LIFE.total_seconds()),
        default=int(customers.USUAL_LIFE.total_seconds()),
        help_text="Seconds until the URL, its session and the token all end.",
    )
    read_only = serializers.BooleanField(default=False, help_text="Changes nothing and reveals no secret.")  # type: ignore[assignment]


class PortalLinkSerializer(serializers.Serializer[Any]):
    url = serializers.CharField(help_text="Works once, and starts a portal session.")
    token = serializers.CharField(help_text="The customer's bearer token for this API.")
    expires_at = serializers.DateTimeField()


class PortalLinkView(KeyedView):
    @classmethod
    def attempted(cls, request: HttpRequest) -> tuple[str, list[Any]]:
        return "end_portal_links" if request.method == "DELETE" else "create_portal_link", []

    @extend_schema(request=NewPortalLinkSerializer, responses={201: PortalLinkSerializer})
    def post(self, request: Request, customer_id: str) -> Response:
        """Let a customer look after their own endpoints in the key's environment."""
        serializer = NewPortalLinkSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        life, read_only = timedelta(seconds=serializer.data["expires_in"]), serializer.data["read_only"]
        link = customers.make_link(self.actor, self.environment, customer_id, life=life, read_only=read_only)
        answer = {"url": link.url(request), "token": link.token, "expires_at": link.expires_at}
        return Response(PortalLinkSerializer(answer).data, status.HTTP_201_CREATED)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, customer_id: str) -> Response:
        """End all of the customer's links, tokens and sessions."""
        customers.end_links(self.actor, self.environment, customer_id)
        return Response(status=status.HTTP_204_NO_CONTENT)
