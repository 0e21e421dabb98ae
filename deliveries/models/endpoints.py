import base64
import secrets
import uuid
from contextlib import suppress
from datetime import datetime
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from capture.core.actors import Actor, Customer, Role
from capture.core.db.fields import NameField
from capture.core.db.ids import IdField
from capture.core.models import Declarable, Environment, HasSecret
from capture.core.validators import validate_delay
from deliveries.models import event_types
from deliveries.models.lanes import Hopeless
from deliveries.transports.kinds import FOR_CUSTOMERS

MAX_RETRY_DELAYS = 100
# In bytes, as Standard Webhooks prescribes.
SHORTEST_SECRET, LONGEST_SECRET = 24, 64
IN_FLIGHT_RANGE = [MinValueValidator(1), MaxValueValidator(1000)]
RATE_RANGE = [MinValueValidator(0.001), MaxValueValidator(100_000)]


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def read_secret(text: str) -> str:
    """One that was brought from another system, which may have left out the padding."""
    key, digits = b"", text.strip().removeprefix("whsec_").rstrip("=")
    with suppress(ValueError):
        key = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    if not (key and text.strip().startswith("whsec_")):
        raise ValidationError("A signing secret is whsec_ followed by base64.", "invalid")
    if not SHORTEST_SECRET <= len(key) <= LONGEST_SECRET:
        cause = f"A signing secret has {SHORTEST_SECRET} to {LONGEST_SECRET} bytes, and this one has {len(key)}."
        raise ValidationError(cause, "out_of_range")
    return f"whsec_{base64.b64encode(key).decode()}"


def secrets_at(path: str) -> list[str]:
    """The columns to defer where an endpoint whose secret cannot be decrypted must not stop the work."""
    return [f"{path}__secret", f"{path}__replaced_secrets"]


def every_event() -> list[str]:
    return [event_types.ANY]


def validate_retry_delays(delays: list[float]) -> None:
    if len(delays) > MAX_RETRY_DELAYS:
        raise ValidationError(f"Use at most {MAX_RETRY_DELAYS} delays.", code="max_length")
    for delay in delays:
        validate_delay(delay)


def validate_timeout(seconds: int) -> None:
    if not 1 <= seconds <= settings.CAPTURE_MAX_TIMEOUT_SECONDS:
        raise ValidationError(f"Use 1 to {settings.CAPTURE_MAX_TIMEOUT_SECONDS} seconds.", code="out_of_range")


class Health(models.TextChoices):
    DELETED = "deleted"
    DISABLED = "disabled"
    PAUSED = "paused"
    FAILING = "failing"
    HEALTHY = "healthy"
    UNUSED = "unused", "Not tried yet"


class EndpointQuerySet(models.QuerySet["Endpoint"]):
    def active(self) -> "EndpointQuerySet":
        return self.filter(deleted_at=None)

    def visible_to(self, actor: Actor, role: Role = Role.READER) -> "EndpointQuerySet":
        """Includes deleted endpoints, whose history stays readable."""
        return self.filter(actor.condition(role, endpoint="pk"))

    def open_to(self, customer: Customer) -> "EndpointQuerySet":
        """Theirs, without those that have another kind of channel, or had one and are deleted."""
        channels = apps.get_model("deliveries", "Channel").objects.filter(endpoint=models.OuterRef("pk"))
        hiding = channels.exclude(kind=FOR_CUSTOMERS.name).exclude(deleted_at__isnull=False, endpoint__deleted_at=None)
        return self.filter(~models.Exists(hiding), environment=customer.environment_id, customer_id=customer.id)

    def beyond(self, actor: Actor, role: Role = Role.CONTRIBUTOR) -> "EndpointQuerySet":
        """Those on which the actor lacks the role."""
        return self.exclude(held) if (held := actor.condition(role, endpoint="pk")) else self.none()

    def mark_changed(self) -> None:
        """Every process then reads them again, with their channels, connections and members."""
        for_everyone = self.filter(customer_id="")
        Environment.objects.filter(pk__in=for_everyone.values("environment")).update(revision=uuid.uuid4())
        self.update(revision=uuid.uuid4())

    def named(self) -> "EndpointQuerySet":
        """With no more than it takes to show each, which saves decrypting their secrets."""
        return self.only("name", "deleted_at", "environment")

    def with_channels(self) -> "EndpointQuerySet":
        # Joined, since SQLite refuses the query that prefetches more than a thousand lanes.
        channels = apps.get_model("deliveries", "Channel").objects.select_related("lane")
        return self.prefetch_related(models.Prefetch("channels", channels))


class Endpoint(Declarable, HasSecret):
    id = IdField("ep")
    environment = models.ForeignKey(Environment, models.PROTECT, related_name="endpoints")
    name = NameField()
    event_types = models.JSONField(
        default=every_event,
        error_messages={"blank": "Give at least one event type. To stop sending, pause the endpoint."},
        validators=[event_types.validate_patterns],
        help_text="Such as invoice.paid, invoice.* for everything below it, or * for all.",
    )
    customer_id = NameField(blank=True, help_text="When set, only this customer's messages match.")
    retry_delays = models.JSONField(
        null=True,
        blank=True,
        validators=[validate_retry_delays],
        help_text="The seconds to wait before each retry. When unset, the channel's kind decides.",
    )
    timeout_seconds = models.IntegerField(
        default=15, validators=[validate_timeout], help_text="For one attempt, from DNS to the last byte."
    )
    max_in_flight = models.IntegerField(
        default=32,
        validators=IN_FLIGHT_RANGE,
        help_text="The most sends at once for each channel, across all workers.",
    )
    rate_per_second = models.FloatField(
        null=True,
        blank=True,
        validators=RATE_RANGE,
        help_text="The most sends per second for all its channels together. When unset, there is no limit.",
    )
    paused = models.BooleanField(default=False, help_text="Deliveries wait and use no attempts. Test sends still go.")
    # A customer may end only a pause of their own.
    paused_by_customer = models.BooleanField(default=False, editable=False)
    record_error_detail = models.BooleanField(
        default=False,
        help_text="Keep the start of an error reply for the Failed page. Only for receivers that you run yourself.",
    )
    # Such an endpoint gets only the event types that are offered, and may be disabled.
    made_by_customer = models.BooleanField(default=False, editable=False)
    # If staff made it: the event types that it gets only by its customer's choice, and so only while they are offered.
    added_by_customer = models.JSONField(default=list, editable=False)
    # If a script declares it: the digests of members who were erased, so that its next run does not bring them back.
    erased_members = models.JSONField(default=list, editable=False)
    # Changes with it, its channels and their members, so that workers can cache them.
    revision = models.UUIDField(default=uuid.uuid4, editable=False)
    created_at = models.DateTimeField("created", default=timezone.now, editable=False)
    disabled_at = models.DateTimeField("disabled", null=True, editable=False)
    disabled_because = models.CharField(max_length=10, choices=Hopeless, blank=True, editable=False)
    deleted_at = models.DateTimeField("deleted", null=True, editable=False)

    objects = EndpointQuerySet.as_manager()

    # Counts of its deliveries, which the Endpoints page sets.
    waiting: object
    failed: int

    class Meta(Declarable.Meta):
        indexes = [
            models.Index(fields=["customer_id", "environment", "id"], name="endpoint_by_customer"),
            models.Index(fields=["environment", "id"], name="endpoint_by_environment"),
            models.Index(fields=["environment", "made_by_customer", "name", "id"], name="endpoint_choices"),
            models.Index(fields=["made_by_customer", "name"], name="endpoint_by_maker"),
            models.Index(fields=["name", "-id"], name="endpoint_by_name"),
        ]
        permissions = [("reader", "Reader"), ("contributor", "Contributor")]

    def __str__(self) -> str:
        return f"{self.name} (deleted)" if self.deleted_at else self.name

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        # Before as well, since it may be about to get a customer id.
        Endpoint.objects.filter(pk=self.pk).mark_changed()
        super().save(*args, **kwargs)
        Endpoint.objects.filter(pk=self.pk).mark_changed()

    def get_absolute_url(self) -> str:
        return reverse("endpoint", args=[self.pk])

    @property
    def disabled(self) -> bool:
        return self.disabled_at is not None

    @property
    def paused_by_staff(self) -> bool:
        return self.paused and not self.paused_by_customer

    @property
    def why_disabled(self) -> str:
        if self.disabled_because == Hopeless.GONE:
            return "Its receiver answered HTTP 410 Gone."
        days = settings.CAPTURE_DISABLE_AFTER_DAYS
        return f"Nothing has arrived in {days} day{pluralize(days)} of trying."

    @property
    def active_channels(self) -> list[Any]:
        return sorted((each for each in self.channels.all() if not each.deleted_at), key=lambda each: each.pk)

    @property
    def failing_channels(self) -> list[Any]:
        return [channel for channel in self.active_channels if channel.lane.failing_since]

    @property
    def failing_since(self) -> datetime | None:
        return min((channel.lane.failing_since for channel in self.failing_channels), default=None)

    @property
    def last_success_at(self) -> datetime | None:
        return max(filter(None, (channel.lane.last_success_at for channel in self.channels.all())), default=None)

    @property
    def health(self) -> Health:
        if self.deleted_at:
            return Health.DELETED
        if self.disabled:
            return Health.DISABLED
        if self.paused:
            return Health.PAUSED
        if self.failing_since:
            return Health.FAILING
        return Health.HEALTHY if any(channel.lane.has_succeeded for channel in self.channels.all()) else Health.UNUSED


class EndpointUserRole(UserObjectPermissionBase):
    content_object = models.ForeignKey(Endpoint, models.CASCADE, related_name="user_roles")


class EndpointGroupRole(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Endpoint, models.CASCADE, related_name="group_roles")
