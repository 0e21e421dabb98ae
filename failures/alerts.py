"""Capture's own events, each published once per episode to the endpoints that subscribe to it."""

import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone
from django_q.tasks import async_task

from capture.core.db.connecting import yield_to_writers
from capture.core.db.locks import LockSpace, lock_names
from capture.core.models import ApiKey, Environment, Project, User
from capture.core.models.keys import EXPIRY_NOTICE
from capture.core.origins import public_link
from capture.core.tasks import TASK_SECONDS
from deliveries.models import Channel, Delivery, Inbox, Lane, Member, SourceKind, Status, Suppression, with_status
from deliveries.models.event_types import RESERVED_PREFIX
from failures.models import FailingEpisode, MailboxEpisode, QuotaEpisode
from messages_app import publishing, quotas
from messages_app.models import Message

FAILING_AFTER = timedelta(minutes=5)
# A failed attempt is written to its delivery a moment before its lane.
RECORDING_TIME = timedelta(seconds=10)
# Longer, since bounces wait in the mailbox and nothing is lost.
MAILBOX_FAILING_AFTER = timedelta(minutes=15)
NEAR_PERCENT = 80


def publish_alerts() -> None:
    """The scheduled task. With more to do than its time allows, it queues itself again."""
    stop_at = time.monotonic() + TASK_SECONDS
    for announce in _due():
        started = time.monotonic()
        with transaction.atomic():
            announce()
        yield_to_writers(time.monotonic() - started)
        if time.monotonic() >= stop_at:
            async_task(publish_alerts)
            return


def _due() -> Iterator[Callable[[], None]]:
    FailingEpisode.objects.filter(channel__endpoint__deleted_at__isnull=False).delete()
    is_over = Q(channel__lane__last_success_at__gte=F("announced_at")) | Q(channel__deleted_at__isnull=False)
    for episode in FailingEpisode.objects.filter(is_over):
        yield partial(_announce_recovery, episode)
    for lane in _newly_failing():
        yield partial(_announce_failing, lane.pk)
    for mailbox in MailboxEpisode.objects.select_related("connection__inbox"):
        if not _is_still_unread(mailbox):
            yield partial(_announce_mailbox_recovery, mailbox)
    for inbox in _newly_unreadable().select_related("connection"):
        yield partial(_announce_mailbox_failing, inbox)
    for channel_id in _newly_suppressed().values_list("channel", flat=True).order_by().distinct():
        yield partial(_announce_suppressed, channel_id)
    announced = set(QuotaEpisode.objects.filter(month=quotas.this_month()).values_list("project", "limit"))
    for project in quotas.with_usage(Project.objects.select_related("plan")):
        limit = project.plan.monthly_limit
        if limit and 100 * project.used >= NEAR_PERCENT * limit and (project.pk, limit) not in announced:
            yield partial(_announce_quota, project, project.used, limit)
    for key in _expiring_keys().select_related("user", "environment__project"):
        yield partial(_announce_expiry, key)


def _newly_failing() -> QuerySet[Lane]:
    # A failed alert raises no new alert. Otherwise a receiver that refuses only alerts would get them for ever.
    tried_in_vain = Delivery.objects.filter(
        with_status(*(status for status in Status if status != Status.SUCCEEDED)),
        ~Q(message__event_type__startswith=RESERVED_PREFIX),
        endpoint=OuterRef("channel__endpoint"),
        channel=OuterRef("pk"),
        attempt_count__gt=0,
        updated_at__gt=OuterRef("failing_since") - RECORDING_TIME,
    )
    return Lane.objects.filter(
        Exists(tried_in_vain),
        last_failure_at__gte=F("failing_since") + FAILING_AFTER,
        channel__deleted_at=None,
        channel__failing_episode=None,
        # Customers repair their own endpoints. The team is told only when one is disabled.
        channel__endpoint__made_by_customer=False,
    )


def _announce_failing(channel_id: str) -> None:
    lane = _newly_failing().filter(pk=channel_id).first()
    if not (lane and lane.failing_since):
        return
    since = _episodes_beside(lane.channel).values_list("since", flat=True).first() or lane.failing_since
    times = {"since": since, "announced_at": lane.last_failure_at}
    episode, is_new = FailingEpisode.objects.get_or_create(pk=channel_id, defaults=times)
    if is_new:
        began = f"{lane.failing_since:%Y-%m-%d %H:%M} UTC"
        # The cause comes first, since a short text may be cut.
        text = f"{lane.cause} Every attempt on its channel {lane.channel} has failed since {began}.".lstrip()
        path = lane.channel.endpoint.get_absolute_url()
        _publish_about(episode, "failing", f"is failing on its channel {lane.channel}", text, path, cause=lane.cause)


def _announce_recovery(episode: FailingEpisode) -> None:
    """Once none of the endpoint's channels is failing any more."""
    episodes, endpoint = _episodes_beside(episode.channel), episode.channel.endpoint
    if episodes.filter(pk=episode.pk, announced_at=episode.announced_at).delete()[0] and not episodes.exists():
        name, is_deleted = episode.channel.name, bool(episode.channel.deleted_at)
        if is_deleted:  # Still this event, since it is what closes the incident.
            verb = f"no longer has its failing channel {name}"
            text = "The channel was deleted, not repaired. The deliveries that were waiting for it were cancelled."
        else:
            verb = "has recovered"
            text = f"Its channel {name} works again. Deliveries that ran out of attempts are on the Failed page."
        path = f"/failed?endpoints={endpoint.pk}&range=all"
        _publish_about(episode, "recovered", verb, text, path, channel_deleted=is_deleted)


def _episodes_beside(channel: Channel) -> QuerySet[FailingEpisode]:
    """The episodes of the channel's endpoint. The lock makes other hosts wait until the transaction ends."""
    lock_names(LockSpace.ALERTS, [channel.endpoint_id])
    return FailingEpisode.objects.filter(channel__endpoint=channel.endpoint_id)


def _publish_about(episode: FailingEpisode, event: str, verb: str, text: str, path: str, **more: Any) -> None:
    endpoint = episode.channel.endpoint
    payload = {
        "title": f"{endpoint.name} {verb}",
        "text": text,
        "link": public_link(path),
        "endpoint": endpoint.pk,
        "channel": episode.pk,
        "failing_since": episode.since,
        **more,
    }
    # As a session, so that the recovery cannot overtake an alert that is being retried.
    publish_own(endpoint.environment, f"endpoint.{event}", payload, session_id=str(episode))


def _newly_unreadable() -> QuerySet[Inbox]:
    since = timezone.now() - MAILBOX_FAILING_AFTER
    return Inbox.objects.filter(failing_since__lte=since, connection__deleted_at=None, connection__mailbox_episode=None)


def _is_still_unread(episode: MailboxEpisode) -> bool:
    connection = episode.connection
    read_at = connection.inbox.read_at
    return connection.has_inbox and not connection.deleted_at and not (read_at and read_at > episode.since)


def _announce_mailbox_failing(inbox: Inbox) -> None:
    assert inbox.failing_since
    episode, is_new = MailboxEpisode.objects.get_or_create(pk=inbox.pk, defaults={"since": inbox.failing_since})
    if is_new:
        text = f"{inbox.fault} Mail is still sent, but a mail that bounces is shown as succeeded until this is fixed."
        _publish_about_mailbox(episode, "failing", "cannot read its bounces", text, cause=inbox.fault)


def _announce_mailbox_recovery(episode: MailboxEpisode) -> None:
    if not MailboxEpisode.objects.filter(pk=episode.pk, since=episode.since).delete()[0]:
        return
    if episode.connection.has_inbox and not episode.connection.deleted_at:
        verb, text = "reads its bounces again", "Bounces that arrived in the meantime are read too."
    else:
        verb, text = "no longer has a mailbox for bounces", "The mailbox or the connection was removed."
    _publish_about_mailbox(episode, "recovered", verb, text)


def _publish_about_mailbox(episode: MailboxEpisode, event: str, verb: str, text: str, **more: str) -> None:
    connection = episode.connection
    payload = {
        "title": f"The connection {connection} {verb}",
        "text": text,
        "link": public_link(reverse("admin:deliveries_connection_changelist")),
        "connection": connection.pk,
        "failing_since": episode.since,
        **more,
    }
    publish_own(connection.environment, f"mailbox.{event}", payload, session_id=str(episode))


def _newly_suppressed() -> Any:
    """Suppressed members that no alert has told of. Removing a suppression also clears the member's mark."""
    unannounced = Member.objects.filter(announced_suppression=None)
    return unannounced.filter(digest__in=Suppression.objects.values("recipient_digest")).suppressed()


def _announce_suppressed(channel_id: str) -> None:
    """One alert for all of a channel's members that are new on the list. It names none, since it outlives erasure."""
    channel = Channel.objects.select_related("endpoint").get(pk=channel_id)
    endpoint = channel.endpoint
    lock_names(LockSpace.ALERTS, [endpoint.pk])
    members = _newly_suppressed().filter(channel=channel).values_list("pk", "suppression")
    count = sum(Member.objects.filter(pk=pk).update(announced_suppression=entry) for pk, entry in list(members))
    if not count:
        return
    payload = {
        "title": f"{endpoint.name} no longer reaches {count:,} member{pluralize(count)} of its channel {channel}",
        "text": "They are on the suppression list, so their deliveries are cancelled. The endpoint's page shows who.",
        "link": public_link(endpoint.get_absolute_url()),
        "endpoint": endpoint.pk,
        "channel": channel.pk,
        "count": count,
    }
    publish_own(endpoint.environment, "member.suppressed", payload)


def _announce_quota(project: Project, used: int, limit: int) -> None:
    if not QuotaEpisode.objects.get_or_create(project=project, month=quotas.this_month(), limit=limit)[1]:
        return
    payload = {
        "title": f"{project.name} is near its monthly limit",
        "text": f"It has used {used:,} of {limit:,} messages this month. At the limit, publishing is refused.",
        "link": public_link("/admin/"),
        "used": used,
        "limit": limit,
    }
    for environment in project.environments.all():
        publish_own(environment, "quota.near", payload)


def _expiring_keys() -> QuerySet[ApiKey]:
    """Without short-lived keys, which are meant to end, and whose alert would come as soon as they are made."""
    now = timezone.now()
    return ApiKey.objects.filter(
        expires_at__range=(now, now + EXPIRY_NOTICE),
        expires_at__gt=F("created_at") + EXPIRY_NOTICE,
        expiry_alerted_at=None,
        revoked_at=None,
        user__in=User.objects.filter(is_active=True),
    )


def _announce_expiry(key: ApiKey) -> None:
    if not _expiring_keys().filter(pk=key.pk).update(expiry_alerted_at=timezone.now()):
        return
    use = f"was last used on {key.last_used_at:%Y-%m-%d}" if key.last_used_at else "has never been used"
    payload = {
        "title": f"The API key {key} expires on {key.expires_at:%Y-%m-%d at %H:%M} UTC",
        "text": f"It belongs to {key.user}, and {use}. Replace it, or give it a new expiry in the admin.",
        "link": public_link(reverse("admin:capture_apikey_change", args=[key.pk])),
        "name": key.name,
        "user": key.user.username,
        "scope": key.scope,
        "expires_at": key.expires_at,
    }
    publish_own(key.environment, "key.expiring", payload)


def publish_own(
    environment: Environment, event: str, payload: dict[str, Any], *, session_id: str = "", customer_id: str = ""
) -> None:
    """Publish one of Capture's own events. Its payload also names the project and the environment."""
    place = {"project": environment.project.slug, "environment": environment.name}
    message = Message(
        event_type=RESERVED_PREFIX + event,
        payload=msgspec.json.encode(payload | place).decode(),
        session_id=session_id,
        customer_id=customer_id,
        publisher="Capture",
        source_kind=SourceKind.ALERTING,
    )
    publishing.publish(environment.pk, [message])
