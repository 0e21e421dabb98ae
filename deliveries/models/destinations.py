from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from django.db import models, transaction
from django.utils import timezone

from capture.core.actors import Actor, Role
from capture.core.db.encryption import EncryptedField
from capture.core.db.fields import NameField
from capture.core.db.ids import IdField
from capture.core.models import Declarable, Environment
from deliveries.models.endpoints import IN_FLIGHT_RANGE, RATE_RANGE, Endpoint, Health
from deliveries.models.event_types import SUMMARY
from deliveries.models.lanes import Allowance, Lane
from deliveries.models.suppressions import Suppression
from deliveries.transports.kind import ChannelConfig, ConnectionKind, Kind, Settings
from deliveries.transports.kinds import KINDS, connection_kinds, kind_choices, shared_connection_choices
from deliveries.transports.unsubscribing import UNSUBSCRIBE

TEMPLATES = ["subject_template", "template", "html_template"]


class ConnectionQuerySet(models.QuerySet["Connection"]):
    def shared(self) -> "ConnectionQuerySet":
        """Any other belongs to one channel, and is edited through it."""
        return self.filter(deleted_at=None, kind__in=dict(shared_connection_choices()))

    def with_health(self) -> Any:
        """Adds `failing_since`, `failing_because` and `advice`, None before the first send, and the same of reports."""
        state = Allowance.objects.filter(pk=models.OuterRef("pk"))
        refused = state.exclude(refusal="")
        return self.annotate(
            failing_since=models.Subquery(refused.values("refused_since")),
            failing_because=models.Subquery(refused.values("refusal")),
            advice=models.Subquery(state.values("advice")),
            reports_read_at=models.F("inbox__read_at"),
            reports_failing_because=models.F("inbox__fault"),
        )

    def visible_to(self, actor: Actor) -> "ConnectionQuerySet":
        return self.shared().filter(actor.condition(Role.DEVELOPER, endpoint=None))


class Connection(Declarable):
    id = IdField("con")
    environment = models.ForeignKey(Environment, models.PROTECT, related_name="connections")
    name = NameField()
    kind = models.CharField(max_length=40, choices=shared_connection_choices)
    # Its kind says which settings there are, and which of them are secret.
    settings = models.JSONField(default=dict, editable=False)
    secrets = EncryptedField(default=dict, editable=False)
    # A customer chose where it leads, so it may reach only the networks that are open to customers.
    set_by_customer = models.BooleanField(default=False, editable=False)
    max_in_flight = models.IntegerField(
        null=True, blank=True, validators=IN_FLIGHT_RANGE, help_text="The most sends at once, for all its channels."
    )
    rate_per_second = models.FloatField(
        null=True, blank=True, validators=RATE_RANGE, help_text="The most sends per second, for all its channels."
    )
    created_at = models.DateTimeField("created", default=timezone.now, editable=False)
    deleted_at = models.DateTimeField("deleted", null=True, editable=False)

    objects = ConnectionQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        Endpoint.objects.filter(channels__connection=self.pk).mark_changed()
        super().save(*args, **kwargs)

    @property
    def transport(self) -> ConnectionKind:
        return connection_kinds()[self.kind]

    @property
    def values(self) -> Settings:
        stored = self.settings | self.secrets
        return {setting.name: stored.get(setting.name, setting.when_unset) for setting in self.transport.settings}

    @property
    def secrets_set(self) -> list[str]:
        """Their names, as the API takes them."""
        names = [each.name for each in self.transport.settings if self.secrets.get(each.name)]
        return list(dict.fromkeys(name.partition(".")[0] for name in names))

    @property
    def has_inbox(self) -> bool:
        return bool(self.transport.inbox and self.settings.get(self.transport.inbox.setting))

    @property
    def plain_values(self) -> Settings:
        plain = [setting for setting in self.transport.settings if not setting.is_secret]
        return {setting.name: self.settings.get(setting.name, setting.when_unset) for setting in plain}


class Audience(models.TextChoices):
    MEMBERS = "members", "Its members"
    MESSAGE = "message", "Whoever each message names"


class ChannelQuerySet(models.QuerySet["Channel"]):
    def visible_to(self, actor: Actor, role: Role = Role.READER) -> "ChannelQuerySet":
        return self.filter(actor.condition(role, environment="endpoint__environment"), deleted_at=None)

    def to_repair(self) -> "ChannelQuerySet":
        """Those that are failing, except on paused endpoints and on customers' own, which are theirs to repair."""
        staff_made = self.filter(deleted_at=None, endpoint__paused=False, endpoint__made_by_customer=False)
        return staff_made.filter(lane__failing_since__isnull=False)


class Channel(models.Model):
    id = IdField("ch")
    endpoint = models.ForeignKey(Endpoint, models.CASCADE, related_name="channels")
    kind = models.CharField(max_length=40, choices=kind_choices)
    name = NameField(blank=True, help_text="The kind's name when left empty.")
    connection = models.ForeignKey(Connection, models.PROTECT, related_name="channels")
    audience = models.CharField(max_length=10, choices=Audience, default=Audience.MEMBERS)
    filter = models.TextField(blank=True, help_text="An expression. When it is false, the delivery is cancelled.")
    template = models.TextField(blank=True, help_text="The body or text.")
    subject_template = models.TextField(blank=True, help_text="The subject or title.")
    html_template = models.TextField("HTML template", blank=True, help_text="A mail's HTML part.")
    throttle = models.JSONField(null=True, blank=True)
    # Its kind says which there are.
    options = models.JSONField(default=dict, editable=False)
    # Once it is deleted: for each newer channel's id, whether that one took over its opt-outs and unsubscribe links.
    successors = models.JSONField(default=dict, editable=False)
    created_at = models.DateTimeField("created", default=timezone.now, editable=False)
    deleted_at = models.DateTimeField("deleted", null=True, editable=False)

    objects = ChannelQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.name} (deleted)" if self.deleted_at else self.name

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        adding = self._state.adding
        Endpoint.objects.filter(pk=self.endpoint_id).mark_changed()
        super().save(*args, **kwargs)
        if adding:
            Lane.objects.create(channel=self)

    @property
    def environment_id(self) -> int:
        return self.endpoint.environment_id

    @property
    def transport(self) -> Kind:
        return KINDS[self.kind]

    @property
    def delays(self) -> Sequence[float]:
        """The seconds to wait before each retry."""
        delays: Sequence[float] | None = self.endpoint.retry_delays
        return self.transport.delays if delays is None else delays

    @property
    def health(self) -> Health:
        if self.lane.failing_since:
            return Health.FAILING
        return Health.HEALTHY if self.lane.has_succeeded else Health.UNUSED

    @property
    def host(self) -> str | None:
        return urlsplit(str(self.connection.values.get("url", ""))).hostname

    @property
    def option_values(self) -> Settings:
        return {option.name: self.options.get(option.name, option.when_unset) for option in self.transport.options}

    @property
    def offers_unsubscribe(self) -> bool:
        return bool(self.options.get(UNSUBSCRIBE.name))

    @cached_property
    def config(self) -> ChannelConfig:
        return ChannelConfig(
            settings=self.connection.values,
            options=self.option_values,
            timeout_seconds=self.endpoint.timeout_seconds,
            record_error_detail=self.endpoint.record_error_detail,
            set_by_customer=self.connection.set_by_customer,
            dated_secrets=[(self.endpoint.secret, None), *self.endpoint.old_secrets],
            **{name: getattr(self, name) for name in TEMPLATES},
        )

    def config_for(self, event_type: str) -> ChannelConfig:
        """Templates are written for other payloads than a throttle's summary."""
        return self.config.without_templates() if event_type == SUMMARY else self.config


class MemberQuerySet(models.QuerySet["Member"]):
    def suppressed(self) -> Any:
        """Those that get nothing from their channel, each with the id of that entry as `suppression`."""
        entries = Suppression.objects.stopping(environment="channel__endpoint__environment", digest="digest")
        return self.annotate(suppression=models.Subquery(entries.values("pk")[:1])).filter(suppression__isnull=False)


class Member(models.Model):
    """Deliveries name a member by digest, so the row and its address can go while their history stays."""

    channel = models.ForeignKey(Channel, models.CASCADE, related_name="members", db_index=False)
    address = EncryptedField()
    masked = models.TextField()
    digest = models.CharField(max_length=32)
    # The entry that an alert has told of, so that each is told of once.
    announced_suppression = models.ForeignKey(Suppression, models.SET_NULL, null=True, related_name="+")

    objects = MemberQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        indexes = [models.Index(fields=["digest"], name="member_by_digest")]
        constraints = [models.UniqueConstraint(fields=["channel", "digest"], name="member_once_per_channel")]

    def __str__(self) -> str:
        return self.masked
