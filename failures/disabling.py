"""Disabling a customer's endpoint once the worker has found all its channels hopeless."""

import time

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.http import Http404
from django.utils import timezone

from capture.core.actors import CAPTURE, Role
from capture.core.origins import public_link
from capture.core.tasks import WATCH_SECONDS
from capture.core.writing import Edit
from deliveries.models import Channel, Endpoint, Lane
from failures.alerts import publish_own

AT_ONCE = 100


def watch() -> None:
    # Asked apart, since PostgreSQL takes every lane for hopeless until it has statistics on them.
    if not Lane.objects.exclude(hopeless="").exists():
        return
    stop_at = time.monotonic() + WATCH_SECONDS
    for endpoint in Endpoint.objects.filter(pk__in=list(_due().values_list("channel__endpoint", flat=True)[:AT_ONCE])):
        try:
            _disable(endpoint)
        except Http404:  # It was deleted meanwhile.
            continue
        if time.monotonic() >= stop_at:
            return


def _due() -> QuerySet[Lane]:
    """One dead channel does not cut off another that works."""
    working = Channel.objects.filter(endpoint=OuterRef("channel__endpoint"), deleted_at=None, lane__hopeless="")
    hopeless = Lane.objects.filter(pk__in=Lane.objects.exclude(hopeless="").values("pk"))
    return hopeless.filter(~Exists(working), channel__deleted_at=None)


@transaction.atomic
def _disable(endpoint: Endpoint) -> None:
    edit = Edit(CAPTURE, Role.OPERATOR, endpoint, "disable")
    # Again under the lock, since it may have a new URL by now, or another host may have been first.
    if not (why := _due().filter(channel__endpoint=endpoint).values_list("hopeless", flat=True).first()):
        return
    if not edit.obj.disabled_at:
        edit.set({"disabled_at": timezone.now(), "disabled_because": why})
        _announce(edit.save())
    Lane.objects.filter(channel__endpoint=endpoint).update(hopeless="")


def _announce(endpoint: Endpoint) -> None:
    payload = {
        "title": f"{endpoint.name}, of the customer {endpoint.customer_id}, was disabled",
        "text": f"{endpoint.why_disabled} It gets no messages until it is enabled again.",
        "link": public_link(endpoint.get_absolute_url()),
        "endpoint": endpoint.pk,
        "endpoint_name": endpoint.name,
        "customer_id": endpoint.customer_id,
        "disabled_at": endpoint.disabled_at,
        "reason": endpoint.disabled_because,
    }
    publish_own(endpoint.environment, "endpoint.disabled", payload, customer_id=endpoint.customer_id)
