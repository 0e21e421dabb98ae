"""Taking one person's address out of channels, deliveries and what else remembers it."""

from collections.abc import Collection

from django.db.models import QuerySet, TextField, Value
from django.db.models.functions import Cast, Replace
from django.utils import timezone

from capture.core.db.deletion import delete_unloaded
from capture.core.models import AuditEntry, AuditSubject
from capture.core.writing import lock_environment
from deliveries.models import Channel, Delivery, Endpoint, Member, Mention, Period, Ruling, Suppression

# In place of a masked address.
ERASED = "(erased)"


def remove_members(members: QuerySet[Member]) -> list[Channel]:
    """Returns the channels that they were in."""
    channels = list(Channel.objects.filter(pk__in=members.values("channel")).select_related("endpoint"))
    for environment_id in sorted({channel.environment_id for channel in channels}):
        lock_environment(environment_id)
    Endpoint.objects.filter(pk__in=[channel.endpoint_id for channel in channels]).mark_changed()
    for member in members:
        if declared := Endpoint.objects.filter(channels=member.channel_id).exclude(key=None).first():
            declared.erased_members = sorted({*declared.erased_members, member.digest})
            declared.save(update_fields=["erased_members"])
        member.delete()
        if not Member.objects.filter(channel=member.channel_id, masked=member.masked).exists():
            _unname_in_audit_log(member.channel_id, member.masked)
    return channels


def remove_recipients(deliveries: QuerySet[Delivery]) -> None:
    """For those that have been called off and have finished. A provider's id would lead back to the address."""
    delete_unloaded(Mention.objects.filter(delivery__in=deliveries))
    deliveries.update(recipient=ERASED, recipient_digest="", provider_id="")


def end_periods_of_others(message_ids: Collection[str], digest: str) -> bool:
    """Those that hold these messages back from the others whom they name. Returns whether a summary is still to come.

    It has to be written before the quotes are removed, or those people would never learn what was held back.
    """
    named = Delivery.objects.filter(message__in=message_ids, is_addressed=True).exclude(recipient_digest=digest)
    periods = Period.objects.filter(pk__in=Ruling.objects.filter(delivery__in=named, is_held=True).values("period"))
    now = timezone.now()
    # A drain locks periods in an order of its own. The caller comes back for those.
    unlocked = periods.filter(ends_at__gt=now).select_for_update(skip_locked=True)
    Period.objects.filter(pk__in=unlocked.values("pk")).update(ends_at=now)
    return periods.exists()


def remove_quotes(deliveries: QuerySet[Delivery]) -> None:
    """What throttles have copied from their payloads."""
    rulings = Ruling.objects.filter(delivery__in=deliveries)
    Period.objects.filter(pk__in=rulings.values("period")).exclude(key="").update(key="")
    rulings.exclude(subject="").update(subject=ERASED)


def remove_periods(digest: str, environments: Collection[int]) -> None:
    """So their summaries are never sent."""
    Period.objects.filter(recipient_digest=digest, channel__endpoint__environment__in=environments).delete()


def reduce_to_digests(suppressions: QuerySet[Suppression]) -> None:
    """They go on stopping mail to the address."""
    for entry in suppressions.exclude(recipient=""):
        _unname_in_audit_log(entry.pk, entry.recipient)
    suppressions.update(recipient="")


def _unname_in_audit_log(object_id: str, masked: str) -> None:
    """In the rows about one object. Elsewhere the same mask could stand for someone else."""

    def without_mask(column: str) -> Replace:
        return Replace(Cast(column, TextField()), Value(masked), Value(ERASED))

    about = AuditSubject.objects.filter(object_id=object_id)
    changes = Cast(without_mask("changes"), AuditEntry._meta.get_field("changes"))
    AuditEntry.objects.filter(pk__in=about.values("entry")).update(detail=without_mask("detail"), changes=changes)
    about.update(name=without_mask("name"))
