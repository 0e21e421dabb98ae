"""`/api/…/by-key/{key}`, for configuration from a script."""

from collections.abc import Callable
from typing import Any, ClassVar

from django.db import transaction
from django.db.models import Model
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from capture.core import audit
from capture.core.actors import Actor, Role
from capture.core.api.views import ConfigurationViewSet, KeyedView
from capture.core.declaring import clean_key, declare
from capture.core.writing import Changes

_VERBS = {"PUT": "declare", "DELETE": "delete"}


class ByKeyView(KeyedView):
    role: ClassVar[Role]
    # The routes by id, whose rows and whose `remove` these share.
    by_id: ClassVar[type[ConfigurationViewSet[Any]]]
    # For a declaration, and the answer to the first one.
    declaration_class: ClassVar[type[BaseSerializer[Any]]]
    serializer_class: ClassVar[type[BaseSerializer[Any]]]
    write: Callable[[Actor, Any, Changes], Any]

    def __init_subclass__(cls) -> None:
        """Gives the schema each subclass's own serializers."""
        answers = {200: cls.serializer_class, 201: cls.declaration_class}
        extend_schema_view(put=extend_schema(request=cls.declaration_class, responses=answers))(cls)

    @classmethod
    def attempted(cls, request: HttpRequest) -> tuple[str, list[Model]]:
        return f"{_VERBS.get(str(request.method), 'read')}_{audit.noun_of(cls.by_id.queryset.model)}", []

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        self.actor.require(self.role, self.environment, self.attempted(request)[0])

    def get(self, request: Request, key: str) -> Response:
        """Read what was declared with this key."""
        return Response(self.serializer_class(self._find(key), context={"request": request}).data)

    def put(self, request: Request, key: str) -> Response:
        """Create or update what has this key. A field that is left out gets its default. A repeat changes nothing."""
        key, rows, context = clean_key(key), self.by_id.queryset, {"request": request}
        body = self.declaration_class(data=request.data, context=context)
        body.is_valid(raise_exception=True)
        with transaction.atomic():  # The answer is read under the write's lock, so it shows this declaration.
            saved, is_new = declare(self.actor, rows.model, self.environment, key, self.write, body.validated_data)
            answer_class = self.declaration_class if is_new else self.serializer_class
            answer = answer_class(rows.get(pk=saved.pk), context=context).data
        return Response(answer, status.HTTP_201_CREATED if is_new else status.HTTP_200_OK)

    def delete(self, request: Request, key: str) -> Response:
        """Delete what has this key. The key can then be used again."""
        self.by_id().remove(self.actor, self._find(key))
        return Response(status=status.HTTP_204_NO_CONTENT)

    def _find(self, key: str) -> Any:
        return get_object_or_404(self.by_id.queryset.visible_to(self.actor), key=clean_key(key))
