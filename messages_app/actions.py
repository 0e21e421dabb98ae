"""What a person does with messages, from a page, the admin or the API: checked, done and audited."""

from collections.abc import Sequence

from django.core.exceptions import ValidationError
from django.db import transaction

from capture.core import audit, customers
from capture.core.actors import Actor, Role
from deliveries.models import Allowance, Endpoint
from messages_app import publishing, quotas
from messages_app.models import EventType, Message, MessageStatus


@transaction.atomic
def send_test(actor: Actor, endpoint: Endpoint, event_type: str, to: Sequence[str] = ()) -> publishing.Accepted:
    actor.require(Role.CONTRIBUTOR, endpoint, "send_test")
    if actor.customer:
        _check_customers_test(actor, event_type, to)
    else:
        quotas.check_test_send(endpoint.environment_id)
    publisher = quotas.BY_CUSTOMER if actor.customer else actor.name
    message = Message(event_type=event_type, publisher=publisher, source_ip=actor.ip)
    audit.record(actor, "send_test", message, endpoint)
    accepted = publishing.send_test(endpoint, message, to)
    Allowance.allow_login(endpoint.channels.values("connection"))
    return accepted


def _check_customers_test(actor: Actor, event_type: str, to: Sequence[str]) -> None:
    if to:
        raise ValidationError({"to": ValidationError("Customers cannot set this.", "staff_only")})
    if not EventType.objects.visible_to(actor).filter(name=event_type).exists():
        raise ValidationError({"event_type": ValidationError("Choose one from the catalogue.", "not_offered")})
    customers.count_test_send(actor)


@transaction.atomic
def route(actor: Actor, message: Message) -> publishing.Accepted:
    actor.require(Role.DEVELOPER, message, "route")
    accepted = publishing.route(message.pk)
    audit.record(actor, "route", message, *Endpoint.objects.filter(deliveries__message=message).distinct())
    return accepted


@transaction.atomic
def cancel(actor: Actor, message: Message) -> bool:
    """Returns whether anything was left to cancel."""
    actor.require(Role.DEVELOPER, message, "cancel")
    had_effect = publishing.cancel(message.pk, by=actor.name)
    audit.record(actor, "cancel", message, *Endpoint.objects.filter(deliveries__message=message).distinct())
    return had_effect


def may_cancel(actor: Actor, message: Message) -> bool:
    """Whether to show the Cancel button. The message's `status` must have been attached."""
    is_unsent = message.status in (MessageStatus.PENDING, MessageStatus.RETRYING, MessageStatus.FAILED)
    return is_unsent and actor.role_on(message) >= Role.DEVELOPER


def may_route(actor: Actor, message: Message) -> bool:
    """Whether to show the Route button."""
    return actor.role_on(message) >= Role.DEVELOPER and not publishing.why_not_routable(message)
