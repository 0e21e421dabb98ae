"""Who is acting, and what they may read or do. Every `visible_to` and every write starts here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, cached_property
from typing import Any, ClassVar

from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest

from capture.core import sealing
from capture.core.db.prepared import Given, Prepared
from capture.core.exceptions import Denied
from capture.core.models import ApiKey, Environment, Project, ProjectGroupRole, ProjectUserRole, Scope, User
from capture.core.origins import client_ip


class Role(IntEnum):
    NONE = 0
    READER = 1
    CONTRIBUTOR = 2
    DEVELOPER = 3
    OPERATOR = 4


# The django-guardian permissions, by codename. A Viewer is a Reader of the whole project.
ENDPOINT_ROLES = {"reader": Role.READER, "contributor": Role.CONTRIBUTOR}
PROJECT_ROLES = {"viewer": Role.READER, "developer": Role.DEVELOPER}


# The key for customers in a view's `admits`, and the prefix of their names in the audit log.
CUSTOMER = "customer"


@dataclass(frozen=True)
class Customer:
    """One of a project's own customers, known by the id that its messages and endpoints carry."""

    environment_id: int
    id: str
    read_only: bool = False

    @property
    def role(self) -> Role:
        """Their role on each of their own endpoints. They have no role on anything else."""
        return Role.READER if self.read_only else Role.DEVELOPER

    @property
    def shown_id(self) -> str:
        """For records that never hold a whole address, which a customer id may be."""
        return sealing.without_addresses(self.id)


@dataclass(frozen=True)
class Grants:
    """One user's roles, with those of their groups. Permissions that are not on an object count for nothing."""

    environments: dict[int, Role] = field(default_factory=dict)
    endpoints: dict[str, Role] = field(default_factory=dict)


def highest_granted(user: User, path: str, roles: dict[str, Role], to_users: Any, to_groups: Any) -> dict[Any, Role]:
    """The user's highest role for each value of `path`, from the tables of users' grants and groups' grants."""
    highest: dict[Any, Role] = {}
    for key, name in _grants(path, to_users, to_groups).rows(user=user.pk):
        highest[key] = max(highest.get(key, Role.NONE), roles.get(name, Role.NONE))
    return highest


@cache
def _grants(path: str, to_users: Any, to_groups: Any) -> Prepared[Any]:
    direct, by_group = to_users.objects.filter(user=Given("user")), to_groups.objects.filter(group__user=Given("user"))
    columns = path, "permission__codename"
    return Prepared(direct.values_list(*columns).union(by_group.values_list(*columns)))


@dataclass
class Actor:
    """A user, with the key that they used if any, or a customer. With both, only the customer's access counts.

    Their roles are read once, so make one for each request or step.
    """

    # Set by the app that has the endpoints.
    endpoint_grants: ClassVar[Callable[[User], dict[str, Role]]]
    customer_endpoints: ClassVar[Callable[[Customer], Iterable[str]]]

    user: User | None = None
    key: ApiKey | None = None
    ip: str | None = None
    is_capture: bool = False
    customer: Customer | None = None

    @property
    def name(self) -> str:
        if self.user:
            return self.user.username
        return f"{CUSTOMER}:{self.customer.shown_id}" if self.customer else ""

    @property
    def environment_id(self) -> int | None:
        """The environment to which a key or a customer is confined."""
        confined = self.customer or self.key
        return confined.environment_id if confined else None

    @property
    def caller(self) -> str:
        """Its key in a view's `admits`. A person who is logged in counts as a full key, so only roles limit them."""
        if self.customer:
            return CUSTOMER
        return self.key.scope if self.key else Scope.FULL

    @property
    def is_operator(self) -> bool:
        if self.customer:
            return False
        return self.is_capture or bool(self.user and self.user.is_active and self.user.is_superuser)

    @cached_property
    def grants(self) -> Grants:
        if self.customer:
            return Grants({}, dict.fromkeys(Actor.customer_endpoints(self.customer), self.customer.role))
        if self.is_operator or not (self.user and self.user.is_active):
            return Grants()
        return Grants(self._environment_grants, Actor.endpoint_grants(self.user))

    @cached_property
    def _environment_grants(self) -> dict[int, Role]:
        """Read separately from the roles on endpoints, since a publish needs only these."""
        if self.customer or not (self.user and self.user.is_active):
            return {}
        path = "content_object__environments"
        return highest_granted(self.user, path, PROJECT_ROLES, ProjectUserRole, ProjectGroupRole)

    @property
    def highest_role(self) -> Role:
        held = [*self.grants.environments.values(), *self.grants.endpoints.values()]
        return Role.OPERATOR if self.is_operator else max(held, default=Role.NONE)

    def role_on(self, subject: Model) -> Role:
        """On an environment, an endpoint or anything that belongs to one. The rest is for operators alone."""
        environment_id = subject.pk if isinstance(subject, Environment) else getattr(subject, "environment_id", None)
        if self.environment_id and environment_id not in (None, self.environment_id):
            return Role.NONE
        if self.key and isinstance(subject, Project) and subject.pk != self.key.environment.project_id:
            return Role.NONE
        if self.is_operator:
            return Role.OPERATOR
        on_environment = self._environment_grants.get(environment_id or 0, Role.NONE)
        if isinstance(subject, Environment):
            return on_environment
        return max(on_environment, self.grants.endpoints.get(getattr(subject, "endpoint_id", subject.pk), Role.NONE))

    def require(self, role: Role, subjects: Model | Iterable[Model], action: str) -> None:
        """`action` is the name that the audit log has for it, whether it is allowed or not."""
        subjects = [subjects] if isinstance(subjects, Model) else subjects
        if self.customer and self.customer.role < role <= Role.DEVELOPER:
            raise Denied("This access is read-only.", subjects, action)
        if beyond := [subject for subject in subjects if self.role_on(subject) < role]:
            cause = (
                "A key acts only in its own project."
                if self.is_operator
                else f"This needs the {role.name.title()} role."
            )
            raise Denied("Customers cannot do this." if self.customer else cause, beyond, action)

    def reach(self, environment: str = "environment") -> Q:
        """A key or a customer reaches only one environment."""
        return Q((environment, self.environment_id)) if self.environment_id else Q()

    def condition(
        self, role: Role = Role.READER, *, environment: str = "environment", endpoint: str | None = "endpoint"
    ) -> Q:
        """Selects the rows on which the actor has the role, given the paths to their environment and endpoint."""
        if self.is_operator:
            return self.reach(environment)
        held = Q((f"{environment}__in", [pk for pk, each in self.grants.environments.items() if each >= role]))
        if endpoint:
            held |= Q((f"{endpoint}__in", [pk for pk, each in self.grants.endpoints.items() if each >= role]))
        return self.reach(environment) & held

    def environments(self) -> QuerySet[Environment]:
        """The environments in which the actor may read anything."""
        readable = Environment.objects.filter(self.condition(environment="pk", endpoint="endpoints"))
        return Environment.objects.filter(pk__in=readable).select_related("project")


# For commands and schedules.
CAPTURE = Actor(is_capture=True)


def actor_of(request: HttpRequest) -> Actor:
    """API authentication has already stored the actor. For a browser session, the first call makes it."""
    if "capture.actor" not in request.META:
        user = getattr(request, "user", None)
        authenticate(request, user if isinstance(user, User) else None)
    actor: Actor = request.META["capture.actor"]
    return actor


def authenticate(request: HttpRequest, user: User | None, key: ApiKey | None = None) -> None:
    act_as(request, Actor(user, key, client_ip(request)))


def act_as(request: HttpRequest, actor: Actor) -> None:
    request.META["capture.actor"] = actor
