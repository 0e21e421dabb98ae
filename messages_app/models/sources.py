from django.db import models
from django.urls import reverse
from django.utils import timezone

from capture.core.actors import Actor, Role
from capture.core.db.fields import NameField
from capture.core.db.ids import IdField
from capture.core.models import Declarable, Environment, HasSecret
from deliveries.models import SourceKind
from deliveries.models.event_types import validate_publishable


class Provider(models.TextChoices):
    ALERTMANAGER = "alertmanager"
    GRAFANA = "grafana"
    GITHUB = "github", "GitHub"
    STRIPE = "stripe"
    STANDARD_WEBHOOKS = "standard_webhooks"
    GENERIC = "generic"


class SourceQuerySet(models.QuerySet["Source"]):
    def active(self) -> "SourceQuerySet":
        return self.filter(deleted_at=None)

    def visible_to(self, actor: Actor) -> "SourceQuerySet":
        return self.active().filter(actor.condition(Role.OPERATOR, endpoint=None))


class Source(Declarable, HasSecret):
    id = IdField("src")
    environment = models.ForeignKey(Environment, models.PROTECT, related_name="sources")
    name = NameField(help_text="Shown as the publisher of its messages.")
    provider = models.CharField(max_length=20, choices=Provider)
    kind = models.CharField(
        max_length=20,
        choices=SourceKind,
        blank=True,
        help_text="Its messages' source kind. When left empty: alerting for Alertmanager and Grafana, or else api.",
    )
    default_event_type = NameField(
        blank=True,
        validators=[validate_publishable],
        help_text="For a generic or Standard Webhooks request that names no event type.",
    )
    created_at = models.DateTimeField("created", default=timezone.now, editable=False)
    deleted_at = models.DateTimeField("deleted", null=True, editable=False)

    objects = SourceQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.name} (deleted)" if self.deleted_at else self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:messages_app_source_change", args=[self.pk])

    @property
    def receiving_path(self) -> str:
        return reverse("receive", args=[self.pk])
