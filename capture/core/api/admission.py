"""Who besides a full key may call a route. Roles are checked afterwards, so being admitted grants nothing.

A view names, for each scope and for `CUSTOMER`, the actions (for a plain view, the methods) that are open to it:

    admits = {Scope.READ: {"list", "retrieve"}, Scope.PUBLISH: {"create"}}

Everything else is refused. A subclass declares its own, since it may do more than its parent.
"""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from capture.core.actors import actor_of
from capture.core.exceptions import Denied
from capture.core.models import Scope

if TYPE_CHECKING:  # That module imports this one.
    from rest_framework.views import APIView

# The open actions, by `Actor.caller`.
Admits = Mapping[str, Collection[str]]


def admitted(view: "type[APIView]", handler: str) -> list[str]:
    admits: Admits = vars(view).get("admits", {})
    return [*(caller for caller, handlers in admits.items() if handler in handlers), Scope.FULL]


def handler_of(view: "APIView") -> str:
    method = str(view.request.method).lower()
    return getattr(view, "action", None) or ("get" if method == "head" else method)


class IsAdmitted(BasePermission):
    def has_permission(self, request: Request, view: "APIView") -> bool:
        if not request.successful_authenticator:
            return False
        caller, callers = actor_of(request).caller, admitted(type(view), handler_of(view))
        # A method that the route does not have gets its 405.
        if caller in callers or request.method not in view.allowed_methods:
            return True
        if actor_of(request).customer:
            raise Denied("Customers cannot do this.", [])
        needed = " or ".join(f"`{each}`" for each in callers if each in Scope.values)
        held = f" This key's scope is `{caller}`." if caller in Scope.values else ""
        raise Denied(f"This needs a key with the scope {needed}.{held}", [])
