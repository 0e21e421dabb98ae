from typing import Any

from django.contrib.auth.models import Group
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from rest_framework import serializers, status
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from capture.core.actors import ENDPOINT_ROLES, PROJECT_ROLES
from capture.core.api.serializers import StrictSerializer
from capture.core.api.views import IsOperator, KeyedView
from capture.core.models import Project, User
from deliveries.endpoints.roles import set_role
from deliveries.models import Endpoint


class EndpointRoleSerializer(StrictSerializer):
    role = serializers.ChoiceField(list(ENDPOINT_ROLES))


class ProjectRoleSerializer(StrictSerializer):
    role = serializers.ChoiceField(list(PROJECT_ROLES))


class RoleView(KeyedView):
    permission_classes = [IsOperator]
    serializer_class: type[StrictSerializer]

    @classmethod
    def attempted(cls, request: HttpRequest) -> tuple[str, list[Any]]:
        assert request.resolver_match
        named = request.resolver_match.kwargs
        subjects = [*Endpoint.objects.filter(pk=named.get("id")), *Project.objects.filter(slug=named.get("slug"))]
        return "revoke_role" if request.method == "DELETE" else "grant_role", subjects

    def get_subject(self) -> Endpoint | Project:
        raise NotImplementedError

    def get_holder(self) -> User | Group:
        try:
            if "group" in self.kwargs:
                return Group.objects.get(name=self.kwargs["group"])
            return User.objects.get(username=self.kwargs["username"])
        except (Group.DoesNotExist, User.DoesNotExist):
            raise NotFound(f"There is no such {'group' if 'group' in self.kwargs else 'user'}.") from None

    def put(self, request: Request, **kwargs: Any) -> Response:
        """Grant a role. It replaces any role that the user or group has here."""
        serializer = self.serializer_class(data=request.data)
        serializer.is_valid(raise_exception=True)
        set_role(self.actor, self.get_holder(), self.get_subject(), serializer.validated_data["role"])
        return Response(serializer.data)

    def delete(self, request: Request, **kwargs: Any) -> Response:
        """Revoke the role that the user or group has here."""
        set_role(self.actor, self.get_holder(), self.get_subject(), None)
        return Response(status=status.HTTP_204_NO_CONTENT)


class EndpointRoleView(RoleView):
    serializer_class = EndpointRoleSerializer

    def get_subject(self) -> Endpoint:
        return get_object_or_404(Endpoint.objects.visible_to(self.actor), pk=self.kwargs["id"])


class ProjectRoleView(RoleView):
    serializer_class = ProjectRoleSerializer

    def get_subject(self) -> Project:
        return get_object_or_404(Project, slug=self.kwargs["slug"])
