"""The values that a delivery's columns can take, and conditions on them."""

from django.db import models
from django.db.models import Q

from capture.core.db.indexes import one_of


class Status(models.TextChoices):
    PENDING = "pending"
    DEFERRED = "deferred"
    IN_FLIGHT = "in_flight", "In flight"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


WAITING = (Status.PENDING, Status.DEFERRED)
UNFINISHED = (*WAITING, Status.IN_FLIGHT)
REPLAYABLE = (Status.SUCCEEDED, Status.SKIPPED)
# The deliveries that a newer message could still supersede. Queries repeat it, since it is an index's condition.
SUPERSEDABLE = ~Q(supersedes_digest="") & (Q(called_off="") | Q(completed_at=None))

# The cancelled deliveries whose message may have been sent nowhere, and those whose `was_outlived` is not yet set.
MAYBE_UNSENT = Q(status="cancelled") & (Q(was_outlived=None) | Q(was_outlived=False))
UNSORTED = Q(status="cancelled", was_outlived=None)


def with_status(*statuses: str) -> Q:
    return one_of("status", statuses, unindexed=Status.SUCCEEDED)


class FailureKind(models.TextChoices):
    FAILED = "failed"
    DEAD_LETTERED = "dead_lettered", "Dead-lettered"
    UNSUPPORTED = "unsupported"


class Priority(models.IntegerChoices):
    """Within one channel, the lower number goes first."""

    TEST = 0
    LIVE = 1
    # These have a `Pace`, and are claimed through it.
    PACED = 2
    PACED_TEST = 3


class Screening(models.IntegerChoices):
    """What the channel's filter made of the message. Only a pass lets the endpoint's Readers see the message."""

    PASSED = 0
    DROPPED = 1
    # The filter raised an error or was slow, so it is applied again before each attempt.
    UNDECIDED = 2


class CalledOff(models.TextChoices):
    """Why a delivery is not to be tried again. The label is its reason, once it is cancelled."""

    SUPERSEDED = "superseded", "A newer message superseded it."
    CANCELLED = "cancelled", "Its message was cancelled."
    ERASED = "erased", "The person whom it was for has been erased."
