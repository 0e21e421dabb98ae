"""What retention would take if a project's periods were shortened."""

from django.template.defaultfilters import pluralize
from django.utils import timezone

from capture.core.models import Project
from failures.ageing import failed_longer_than
from messages_app import retention

# Past this many, checking each message's deliveries would keep the operator waiting.
EXACT_UP_TO = 200_000


def losses(before: Project, after: Project) -> list[str]:
    """One sentence for each period that gets shorter."""
    found = []
    if after.retention < before.retention:
        found.append(
            f"{after} will keep messages for {_count(after.retention.days, 'day')} instead of {before.retention.days}, "
            f"so {_messages_past_retention(after)} will be removed now, with deliveries and attempts."
        )
    days, days_before = after.skip_failures_after_days, before.skip_failures_after_days
    if days and (days_before is None or days < days_before):
        failures = _count(failed_longer_than(after, days).count(), "unresolved failure")
        found.append(f"{after} will skip failures after {_count(days, 'day')}. {failures} will be skipped now.")
    return found


def _messages_past_retention(project: Project) -> str:
    cutoff = timezone.now() - project.retention
    environments = list(project.environments.values_list("pk", flat=True))
    aged = sum(retention.accepted_before(pk, cutoff).count() for pk in environments)
    if aged > EXACT_UP_TO:
        return f"up to {_count(aged, 'message')}"
    return _count(sum(retention.past_retention(pk, cutoff).count() for pk in environments), "message")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{pluralize(number)}"
