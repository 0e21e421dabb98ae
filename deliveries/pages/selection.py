"""The project and environment that a page shows: `?scope=billing/live`, or `all` for every live environment."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.http import Http404, HttpRequest
from django.urls import reverse
from django.utils import timezone

from capture.core.actors import actor_of
from capture.core.models import Environment

ALL = "all"


def key_of(environment: Environment) -> str:
    return f"{environment.project.slug}/{environment.name}"


@dataclass(frozen=True)
class Selection:
    key: str
    environments: list[Environment]
    choices: dict[str, Environment]

    @classmethod
    def of(cls, request: HttpRequest) -> "Selection":
        """What the URL names, else what this person last switched to, else all that is live."""
        readable = actor_of(request).environments().select_related("project__plan")
        choices = {key_of(environment): environment for environment in readable}
        live = [environment for environment in choices.values() if environment.name == Environment.Name.LIVE]
        default = ALL if len(live) > 1 or not choices else key_of((live or [*choices.values()])[0])
        wanted = (request.GET.get("scope"), request.session.get("scope"), default)
        key = next(key for key in wanted if key == ALL or key in choices)
        return cls(key, live if key == ALL else [choices[key]], choices)

    @classmethod
    def required(cls, request: HttpRequest) -> "Selection":
        """A link to a project that this person cannot read must not quietly show another."""
        selection = cls.of(request)
        if request.GET.get("scope", "") not in ("", selection.key):
            raise Http404
        return selection

    def remember(self, request: HttpRequest) -> None:
        request.session["scope"] = self.key

    def holding(self, environment_id: int | None) -> "Selection":
        """This selection if it covers the environment, and otherwise that environment alone."""
        for key, environment in self.choices.items():
            if environment.pk == environment_id and environment not in self.environments:
                return replace(self, key=key, environments=[environment])
        return self

    def __str__(self) -> str:
        return "all projects" if self.is_all else str(self.environments[0])

    @property
    def is_all(self) -> bool:
        return self.key == ALL

    @property
    def ids(self) -> list[int]:
        return [environment.pk for environment in self.environments]

    @property
    def project_choices(self) -> list[tuple[str, str]]:
        return [(environment.project.slug, environment.project.name) for environment in self.environments]

    @property
    def retention(self) -> timedelta | None:
        return min((environment.project.retention for environment in self.environments), default=None)

    @property
    def history_starts(self) -> datetime | None:
        return timezone.now() - self.retention if self.retention else None


def list_holding(request: HttpRequest, name: str, environment_id: int) -> str:
    """The URL of a list page, in the person's usual selection if that covers the environment."""
    return reverse(name, query={"scope": Selection.of(request).holding(environment_id).key})
