"""What a person does to deliveries, from a page, the admin or the API: checked, done and audited."""

from collections.abc import Callable

from django.db import transaction
from django.utils import timezone

from capture.core import audit, customers
from capture.core.actors import Actor, Role
from capture.core.exceptions import LimitReached
from deliveries.models import Delivery, Endpoint
from deliveries.queue import transitions
from deliveries.queue.transitions import RefusedError

# Returns the id of the delivery to look at next, or raises `RefusedError`.
Action = Callable[[Actor, Delivery], str]


@transaction.atomic
def retry(actor: Actor, delivery: Delivery) -> str:
    _check_and_audit(actor, "retry", delivery)
    customers.count_retries(actor)
    if refusal := transitions.retry([delivery], by=actor.name).get(delivery.pk):
        raise RefusedError(refusal)
    return delivery.pk


@transaction.atomic
def skip(actor: Actor, delivery: Delivery) -> str:
    _check_and_audit(actor, "skip", delivery)
    if refusal := transitions.skip([delivery], by=actor.name).get(delivery.pk):
        raise RefusedError(refusal)
    return delivery.pk


@transaction.atomic
def replay(actor: Actor, delivery: Delivery) -> str:
    _check_and_audit(actor, "replay", delivery)
    customers.count_retries(actor)
    return transitions.replay(delivery).pk


def send_waiting(actor: Actor, endpoint: Endpoint) -> int:
    if actor.customer:
        return _send_own_waiting(actor, endpoint)
    _check_and_audit(actor, "send_waiting", endpoint)
    # A shared connection's back-off protects other people's endpoints too.
    return transitions.retry_now(endpoint.channels.all(), with_connections=actor.is_operator)


@transaction.atomic
def _send_own_waiting(actor: Actor, endpoint: Endpoint) -> int:
    """Only the customer's own retries, within their quota, and under every limit that holds."""
    _check_and_audit(actor, "send_waiting", endpoint)
    retries = Delivery.objects.visible_to(actor).awaiting_retry(endpoint.channels.all(), now := timezone.now())
    try:
        customers.count_retries(actor, retries.count())
    except LimitReached as refusal:  # Its advice is to choose fewer, which nobody can do here.
        cause = "You have too few retries left today. Each delivery goes at its next attempt."
        raise LimitReached(cause, "retry_quota") from refusal
    return transitions.end_delays(retries, now)


def _check_and_audit(actor: Actor, action: str, subject: Delivery | Endpoint) -> None:
    actor.require(Role.CONTRIBUTOR, subject, action)
    audit.record(actor, action, subject)
