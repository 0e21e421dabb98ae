"""Erasing a person's messages. The rows stay, with their statuses, so no figure changes."""

from collections.abc import Collection, Sequence

from django.db.models import OuterRef, Subquery

from capture.core.db.portions import portions
from capture.core.sealing import without_addresses
from deliveries.endpoints import erasing
from deliveries.models import Addressee, Delivery, Ruling
from deliveries.models.event_types import SUMMARY
from deliveries.queue.transitions.refusing import may_yet_be_sent
from messages_app import retention, sensitive
from messages_app.models import Message, SealedPayload, Tag

# An application may have made any of these from an address.
_NAMES = ("customer_id", "session_id", "supersedes_key", "idempotency_key")
_CONTENT = ("payload", "payload_digest", "to_digest", "typed_to_digest", "attachments_digest")
_MARKS = {"person_erased": True} | dict.fromkeys(_CONTENT, "")


def lock(ids: Collection[str]) -> list[str]:
    """Those that retention has left. None of them can be routed meanwhile."""
    messages = Message.objects.filter(pk__in=ids).select_for_update(no_key=True).order_by("pk")
    return list(messages.values_list("pk", flat=True))


def naming_others(ids: Collection[str], digest: str) -> set[str]:
    others = Addressee.objects.filter(message__in=ids).exclude(digest=digest)
    return set(others.order_by().values_list("message", flat=True).distinct())


def summaries_quoting(ids: Collection[str]) -> dict[str, bool]:
    """The throttles' summaries that stand for these messages, each with whether it is to someone whom they named."""
    # As a join, PostgreSQL may read every ruling for each batch.
    held_in = Subquery(Ruling.objects.filter(delivery=OuterRef("pk"), is_held=True).values("period"))
    periods = set(Delivery.objects.filter(message__in=ids).values_list(held_in, flat=True).distinct()) - {None}
    # As in `held_in`, a list lets SQLite use the index.
    let_through = Ruling.objects.filter(period__in=periods, is_held__in=[False])
    summaries = let_through.filter(delivery__message__event_type=SUMMARY)
    return dict(summaries.values_list("delivery__message", "delivery__is_addressed"))


def erase_whole(ids: Collection[str]) -> None:
    """For locked messages whose deliveries have all been called off, and have finished."""
    messages, deliveries = Message.objects.filter(pk__in=ids), Delivery.objects.filter(message__in=ids)
    messages.update(**_MARKS)
    sensitive.erase(ids)
    Addressee.objects.filter(message__in=ids).only("pk").delete()
    erasing.remove_quotes(deliveries)
    erasing.remove_recipients(deliveries.filter(is_addressed=True))

    stored = list(messages.values("pk", *_NAMES))
    for name in _NAMES:
        telling = [message["pk"] for message in stored if _holds_address(message[name])]
        Message.objects.filter(pk__in=telling).update(**{name: ""})
        if name == "session_id":
            Delivery.objects.filter(message__in=telling).update(session_id="")
    tags = Tag.objects.filter(message__in=ids)
    tags.filter(pk__in=[tag.pk for tag in tags if _holds_address(tag.text)]).delete()


def erase_shared(ids: Sequence[str], digest: str) -> None:
    """For locked messages that name other people too. Their content is withheld until those have had it."""
    Addressee.objects.filter(message__in=ids, digest=digest).delete()
    erasing.remove_quotes(Delivery.objects.filter(message__in=ids))
    sensitive.erase(retention.lock_those_without(may_yet_be_sent(), ids))
    for some in portions(Message, ids, "payload"):
        payloads = Message.objects.filter(pk__in=some).exclude(payload="").values_list("pk", "payload")
        SealedPayload.objects.bulk_create(SealedPayload(message_id=pk, text=text) for pk, text in payloads)
    Message.objects.filter(pk__in=ids).update(**_MARKS)


def _holds_address(text: str) -> bool:
    return without_addresses(text) != text
