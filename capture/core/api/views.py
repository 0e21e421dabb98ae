"""What the API's views share."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeVar

import msgspec
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from rest_framework import mixins, serializers, viewsets
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from capture.core import audit, repeats
from capture.core.actors import Actor, actor_of
from capture.core.api.admission import Admits, IsAdmitted, handler_of
from capture.core.api.serializers import NameField, refuse_unknown
from capture.core.models import Environment
from capture.core.writing import Changes

M = TypeVar("M", bound=Model)

_VERBS = {"list": "read", "retrieve": "read", "create": "create", "partial_update": "change", "destroy": "delete"}


class KeyedView(APIView):
    """A request acts as its key's user or as a customer, in one environment. Unknown parameters are refused."""

    admits: ClassVar[Admits]
    # Checked after `admits`.
    permission_classes: Any = ()
    # The actions, or for a plain view the methods, that read a body.
    with_body: ClassVar = {"create", "partial_update", "post", "put"}
    # The POST actions whose answer is not stored: they change nothing, or handle an Idempotency-Key themselves.
    not_remembered: ClassVar[set[str]] = set()
    # The audit log's names for a viewset's actions, where they are not the action's own.
    audited_as: ClassVar[dict[str, str]] = {}

    @classmethod
    def attempted(cls, request: HttpRequest) -> tuple[str, list[Model]]:
        """The audit log's name for a request that was denied, and its objects."""
        match: Any = request.resolver_match
        queryset = getattr(cls, "queryset", None)
        if queryset is None or not hasattr(match.func, "actions"):
            return match.url_name, []
        name, model = match.func.actions.get(str(request.method).lower(), "list"), queryset.model
        action = f"{_VERBS[name]}_{audit.noun_of(model)}" if name in _VERBS else name
        return cls.audited_as.get(name, action), list(model.objects.filter(pk=match.kwargs.get("pk")))

    @property
    def actor(self) -> Actor:
        return actor_of(self.request)

    @property
    def environment(self) -> Environment:
        if self.actor.customer:
            return Environment.objects.get(pk=self.actor.customer.environment_id)
        assert self.actor.key
        return self.actor.key.environment

    @property
    def handler_name(self) -> str:
        return handler_of(self)

    def get_permissions(self) -> list[Any]:
        return [IsAdmitted(), *super().get_permissions()]

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if not hasattr(self, method := str(request.method).lower()):
            return
        if not (isinstance(self, mixins.ListModelMixin) and self.handler_name in ("list", "get")):
            refuse_unknown(request.query_params, [], "parameter")
        if self.handler_name not in self.with_body and int(request.META.get("CONTENT_LENGTH") or 0):
            refuse_unknown(dict(request.data), [])
        if method == "post" and self.handler_name not in self.not_remembered and (key := self.idempotency_key()):
            setattr(self, method, partial(self._once, key, getattr(self, method)))

    def idempotency_key(self) -> str:
        # WSGI reads a header's bytes as Latin-1.
        raw: bytes = self.request.META.get("HTTP_IDEMPOTENCY_KEY", "").encode("latin-1")
        try:
            return str(_KEY.run_validation(raw.decode())) if raw else ""
        except UnicodeDecodeError:
            raise serializers.ValidationError({"idempotency_key": "The header is not valid UTF-8."}) from None
        except serializers.ValidationError as error:
            raise serializers.ValidationError({"idempotency_key": error.detail}) from None

    @transaction.atomic
    def _once(self, key: str, handler: Callable[..., Response], request: Request, **kwargs: Any) -> HttpResponse:
        def act() -> HttpResponse:
            response: Any = self.finalize_response(request, handler(request, **kwargs))
            response.has_acted = True
            return response  # type: ignore[no-any-return]

        # Includes the role and the scope, so that a caller who has lost access cannot get the stored answer.
        asked = [request.path, dict(request.data), self.actor.role_on(self.environment), self.actor.caller]
        content = msgspec.json.encode(asked, order="sorted").decode()
        name = repr((self.environment.pk, self.actor.customer or request.user.pk, key))
        return repeats.once(name, content, act, repeats.KEY_LIFE, repeats.KEY_LIFE)


_KEY = NameField(allow_blank=True)


class IsOperator(BasePermission):
    message = "Only an operator may do this."

    def has_permission(self, request: Request, view: APIView) -> bool:
        return actor_of(request).is_operator if request.user.is_authenticated else False


class ConfigurationViewSet(
    KeyedView, mixins.RetrieveModelMixin, mixins.UpdateModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet[M]
):
    # There is no PUT, since secrets cannot be read back for one.
    http_method_names = ["get", "post", "patch", "delete", "head"]
    queryset: Any
    save: Callable[[Actor, M, Changes], M]
    remove: Callable[[Actor, M], None]

    def get_queryset(self) -> QuerySet[M]:
        return self.queryset.visible_to(self.actor)  # type: ignore[no-any-return]

    def perform_create(self, serializer: serializers.BaseSerializer[M]) -> None:
        serializer.instance = self.queryset.model(environment_id=self.environment.pk)
        self.perform_update(serializer)

    def perform_update(self, serializer: Any) -> None:
        saved = self.save(self.actor, serializer.instance, serializer.validated_data)
        serializer.instance = self.queryset.get(pk=saved.pk)

    def perform_destroy(self, instance: M) -> None:
        self.remove(self.actor, instance)
