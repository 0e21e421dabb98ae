"""The monthly limit on a project's messages, and the daily limit on an environment's test sends."""

import random
from datetime import date, timedelta
from typing import Any

from django.conf import settings
from django.db.models import OuterRef, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from capture.core.db.connecting import send_prepared
from capture.core.db.ids import first_id
from capture.core.db.locks import LockSpace, lock_names
from capture.core.exceptions import LimitReached
from capture.core.models import Project
from messages_app.models import Message, Usage

# The publisher of a customer's test send. No username has brackets.
BY_CUSTOMER = "(the customer)"
_PARTS = 16
# The ORM's upsert can replace a value, but not add to it.
_ADD = """
    INSERT INTO messages_app_usage AS usage (project_id, month, part, count) VALUES (%s, %s, %s, %s)
    ON CONFLICT (project_id, month, part) DO UPDATE SET count = usage.count + excluded.count
"""


def this_month() -> date:
    return timezone.now().date().replace(day=1)


def used_this_month(project_id: int) -> int:
    total: int = Usage.objects.filter(project=project_id, month=this_month()).aggregate(n=Sum("count", default=0))["n"]
    return total


def with_usage(projects: QuerySet[Project]) -> QuerySet[Any]:
    """Gives each project `used`, its count for this month."""
    parts = Usage.objects.filter(project=OuterRef("pk"), month=this_month()).values("project")
    return projects.annotate(used=Coalesce(Subquery(parts.annotate(total=Sum("count")).values("total")), 0))


def count_messages(project_id: int, limit: int | None, count: int) -> None:
    """Add to the month's count inside the publishing transaction, or refuse to go past the limit."""
    if limit is not None:
        lock_names(LockSpace.QUOTA, [project_id])
        if (used := used_this_month(project_id)) + count > limit:
            raise LimitReached(
                f"The project's plan allows {limit} messages a month and {used} are used, so nothing was stored. "
                "The count starts again on the first of the month (UTC), or an operator can raise the limit.",
                "monthly_limit",
            )
    send_prepared(_ADD, [project_id, this_month().isoformat(), random.randrange(_PARTS), count])  # noqa: S311


def room_left(project_id: int, limit: int | None) -> int | None:
    """It stays so until the transaction ends. None without a limit."""
    if limit is None:
        return None
    lock_names(LockSpace.QUOTA, [project_id])
    return max(limit - used_this_month(project_id), 0)


def check_test_send(environment_id: int) -> None:
    """For staff. Each customer has a count of their own."""
    lock_names(LockSpace.QUOTA, [f"tests in {environment_id}"])
    since = first_id("msg", timezone.now() - timedelta(days=1))
    limit = settings.CAPTURE_MAX_TEST_SENDS
    tests = Message.objects.filter(environment=environment_id, is_test=True, pk__gte=since)
    if tests.exclude(publisher=BY_CUSTOMER).count() >= limit:
        raise LimitReached(f"This environment has had its {limit} test sends for 24 hours.", "test_send_limit")
