from collections.abc import Iterable, Sequence
from datetime import datetime

from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.urls import reverse
from django.utils import timezone

from capture.core.actors import Actor, Role
from capture.core.db.encryption import EncryptedField
from capture.core.db.fields import NameField
from capture.core.db.ids import IdField, first_id
from capture.core.exceptions import Conflict, Gone
from capture.core.models import Environment, Project
from deliveries.models import Addressee, Attachment, Delivery, Screening, SourceKind, Status
from deliveries.models.event_types import validate_publishable
from deliveries.queue.searching import fold
from deliveries.transports.transformations import Event
from messages_app.models.sources import Source
from messages_app.payloads import validate_payload


class MessageStatus(models.TextChoices):
    NO_ENDPOINT = "no_endpoint", "No endpoint"
    FAILED = "failed"
    RETRYING = "retrying"
    PENDING = "pending"
    SKIPPED = "skipped"
    SUCCEEDED = "succeeded"
    CANCELLED = "cancelled"


class MessageQuerySet(models.QuerySet["Message"]):
    def visible_to(self, actor: Actor, since: datetime | None = None) -> "MessageQuerySet":
        """All in the user's projects, and elsewhere those that were sent to the user's endpoints."""
        messages, sent = self, Delivery.objects.filter(endpoint__in=actor.grants.endpoints, screening=Screening.PASSED)
        if actor.customer:
            # What a template leaves out of a payload was never sent to them, nor what was cancelled in time.
            sent = Delivery.objects.visible_to(actor).filter(channel__template="", message=models.OuterRef("pk"))
            sent = sent.exclude(status=Status.CANCELLED, attempt_count=0)
            return self.filter(models.Exists(sent), actor.reach(), customer_id=actor.customer.id)
        if since:
            # No delivery is older than its message, which the database could not work out by itself.
            messages, sent = self.filter(pk__gte=first_id("msg", since)), sent.filter(pk__gte=first_id("dlv", since))
        if actor.is_operator:
            return messages.filter(actor.reach())
        return messages.filter(actor.reach(), actor.condition(endpoint=None) | Q(pk__in=sent.values("message")))


class Message(models.Model):
    id = IdField("msg")
    environment = models.ForeignKey(Environment, models.PROTECT, related_name="messages", db_index=False)
    event_type = NameField()
    # The published text itself. A JSON column would reorder its keys and rewrite its numbers.
    payload = models.TextField()
    # With either of these, `payload` is empty, and a `SealedPayload` has the text until `erased_at`.
    sensitive = models.BooleanField(default=False)
    person_erased = models.BooleanField(default=False)
    erased_at = models.DateTimeField("payload erased", null=True, blank=True)
    # What a repeat of a sensitive message's idempotency key is compared with.
    payload_digest = models.CharField(max_length=32, blank=True)
    customer_id = NameField(blank=True)
    session_id = NameField(blank=True)
    # Of the messages that share one, each destination's last word is the newest.
    supersedes_key = NameField(blank=True)
    idempotency_key = NameField(blank=True)
    # Keyed digests of its `to` and its attachments, by which a repeat is compared. Empty if it came with none.
    to_digest = models.CharField(max_length=32, blank=True)
    attachments_digest = models.CharField(max_length=32, blank=True)
    # Of its `to` as it was spelled, since today's channels may read a national number in another way.
    typed_to_digest = models.CharField(max_length=32, blank=True)
    publisher = NameField()
    source_kind = models.CharField(max_length=20, choices=SourceKind, default=SourceKind.API)
    source_ip = models.GenericIPAddressField("source IP", null=True, blank=True)
    source = models.ForeignKey(Source, models.PROTECT, null=True, blank=True, related_name="messages", db_index=False)
    traceparent = models.CharField(max_length=55, blank=True)
    is_test = models.BooleanField("test", default=False)
    is_routed = models.BooleanField("matched an endpoint", default=False)
    send_at = models.DateTimeField("scheduled for", null=True, blank=True)
    cancelled_at = models.DateTimeField("cancelled", null=True, blank=True)
    expires_at = models.DateTimeField("expires", null=True, blank=True)
    created_at = models.DateTimeField("created", default=timezone.now)

    objects = MessageQuerySet.as_manager()

    # Depends on the viewer, so `statuses.attach_statuses` sets it.
    status: MessageStatus
    # What a new message is to be stored with.
    user_id: int | None = None
    new_tags: Sequence[str] = ()
    new_attachments: Sequence[Attachment] = ()
    # Set by the API, for one message's answer.
    shown_attachments: Sequence[Attachment] = ()
    # Set by `addressing`, for a message that is being routed or shown.
    to: Sequence[Addressee] = ()

    class Meta:
        indexes = [
            models.Index(fields=["environment", "id"], name="message_by_environment"),
            models.Index(fields=["event_type", "id"], name="message_by_event_type"),
            models.Index(fields=["customer_id", "id"], condition=~Q(customer_id=""), name="message_by_customer"),
            models.Index(Lower("customer_id"), "id", condition=~Q(customer_id=""), name="message_by_lower_customer"),
            models.Index(fields=["session_id"], condition=~Q(session_id=""), name="message_by_session"),
            models.Index(fields=["environment", "id"], condition=Q(is_routed=False), name="message_unrouted"),
            models.Index(fields=["environment", "id"], condition=Q(is_test=True), name="message_tests"),
            models.Index(
                fields=["supersedes_key", "id"], condition=~Q(supersedes_key=""), name="message_by_supersedes_key"
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["idempotency_key", "environment"], condition=~Q(idempotency_key=""), name="one_message_per_key"
            ),
            models.CheckConstraint(
                condition=Q(payload="") | Q(sensitive=False, person_erased=False), name="withheld_payload_is_empty"
            ),
        ]

    def __str__(self) -> str:
        return self.id

    def get_absolute_url(self) -> str:
        return reverse("message", args=[self.pk])

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    @property
    def was_scheduled(self) -> bool:
        """A time that had passed when the message was accepted is as good as none."""
        return self.send_at is not None and self.send_at > self.created_at

    @property
    def why_withheld(self) -> str:
        """Empty if its payload and attachments may be shown."""
        if self.person_erased:
            rest = "erased too" if self.erased_at else "not shown, and is erased once its other recipients have it"
            return f"A person whom this message was for has been erased, so its content is {rest}."
        if self.sensitive:
            rest = "has been erased" if self.erased_at else "is erased once no delivery can still need it"
            return f"This message is sensitive. Its content is never shown, and {rest}."
        return ""

    def require_content(self) -> None:
        """For whatever would hand out its payload or an attachment."""
        if self.erased_at:
            raise Gone(self.why_withheld, "payload_erased")
        if self.why_withheld:
            raise Conflict(self.why_withheld, "payload_withheld")

    @property
    def tag_texts(self) -> list[str]:
        return [tag.text for tag in self.tags.all()]

    @property
    def event(self) -> Event:
        return Event(self.pk, self.event_type, self.customer_id, self.payload)


class SealedPayload(models.Model):
    """A payload that only the worker reads. `messages_app.sensitive` deletes it as soon as it can."""

    message = models.OneToOneField(Message, models.CASCADE, primary_key=True, related_name="sealed")
    text = EncryptedField()

    def __str__(self) -> str:
        return f"payload of {self.message_id}"


class Tag(models.Model):
    """What people know a message by, such as an invoice's number."""

    MOST_PER_MESSAGE = 10

    message = models.ForeignKey(Message, models.CASCADE, related_name="tags")
    text = NameField()
    # What a search compares, in one letter case.
    folded = models.TextField()

    class Meta:
        ordering = ["pk"]
        indexes = [models.Index(fields=["folded", "message"], name="tag_by_text")]

    def __str__(self) -> str:
        return self.text

    @classmethod
    def of(cls, message: Message) -> Iterable["Tag"]:
        """A new message's, unsaved. Of those that differ only in letter case, the first."""
        tags: dict[str, Tag] = {}
        for text in message.new_tags:
            tags.setdefault(fold(text), cls(message_id=message.pk, text=text, folded=fold(text)))
        return tags.values()


class EventTypeQuerySet(models.QuerySet["EventType"]):
    def visible_to(self, actor: Actor) -> "EventTypeQuerySet":
        """For a customer those that are offered, and for staff all of a project that they read or can send tests in."""
        if actor.customer:
            return self.filter(project__environments=actor.customer.environment_id, offered=True)
        reads = actor.condition(environment="pk", endpoint=None)
        tests = actor.condition(Role.CONTRIBUTOR, environment="pk", endpoint="endpoints")
        return self.filter(project__in=Environment.objects.filter(reads | tests).values("project"))


class EventType(models.Model):
    """An event type needs no row to be published. A row gives test sends a payload, and can offer it to customers."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="event_types", db_index=False)
    name = NameField(validators=[validate_publishable])
    description = models.TextField(blank=True, max_length=2000, help_text="What it means, for customers to read.")
    example_payload = models.TextField(validators=[validate_payload], help_text="JSON, which test sends deliver.")
    offered = models.BooleanField(default=False, help_text="Customers see it, and their own endpoints can receive it.")

    objects = EventTypeQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="event_type_once_per_project")]

    def __str__(self) -> str:
        return self.name
