"""Writes to sources."""

from django.db import transaction
from django.utils import timezone

from capture.core import audit, writing
from capture.core.actors import Actor, Role
from capture.core.declaring import defaults_of
from capture.core.validators import validate_name
from capture.core.writing import Changes, Edit, lock
from deliveries.models import SourceKind
from messages_app.models import Provider, Source
from messages_app.sources.providers import standard_webhooks

GENERIC_EVENT_TYPE = "generic.event"


@transaction.atomic
def save_source(actor: Actor, source: Source, changes: Changes) -> Source:
    """A new `secret` ends the earlier ones at once."""
    edit, values = Edit(actor, Role.OPERATOR, source), dict(changes)
    source, provider = edit.obj, values.get("provider", edit.obj.provider) if edit.is_new else edit.obj.provider
    is_alerting = provider in (Provider.ALERTMANAGER, Provider.GRAFANA)
    values["kind"] = values.get("kind", source.kind) or (SourceKind.ALERTING if is_alerting else SourceKind.API).value
    event_type = values.get("default_event_type", source.default_event_type)
    if event_type and provider not in (Provider.GENERIC, Provider.STANDARD_WEBHOOKS):
        cause = f"{Provider(provider).label} always names the event type itself, so leave this empty."
        edit.refuse("default_event_type", cause)
    values["default_event_type"] = event_type or (GENERIC_EVENT_TYPE if provider == Provider.GENERIC else "")
    if "secret" in values:
        _check_secret(edit, provider, values["secret"])
        values |= source.without_old_secrets(values["secret"])
    edit.set(values, fixed=["provider"])
    return edit.save()


@transaction.atomic
def declare_source(actor: Actor, source: Source, declared: Changes) -> Source:
    """Another secret is a rotation, since the sender cannot change over at the same moment."""
    values = {**defaults_of(Source), **declared}
    if source._state.adding:
        return save_source(actor, source, values)
    secret = values.pop("secret")
    source.refuse_replaced(secret)
    return rotate_secret(actor, save_source(actor, source, values), secret)


@transaction.atomic
def rotate_secret(actor: Actor, source: Source, secret: str) -> Source:
    edit = Edit(actor, Role.OPERATOR, source, "rotate_secret")
    _check_secret(edit, source.provider, secret)
    edit.set(edit.obj.rotated_to(secret))
    return edit.save()


def end_old_secrets(actor: Actor, source: Source) -> Source:
    return writing.end_old_secrets(actor, Role.OPERATOR, source)


def _check_secret(edit: Edit[Source], provider: str, secret: str) -> None:
    with edit.checking("secret"):
        validate_name(secret)
    if provider == Provider.STANDARD_WEBHOOKS and not standard_webhooks.can_sign_with(secret):
        edit.refuse("secret", "A Standard Webhooks secret is whsec_ followed by base64.")


@transaction.atomic
def delete_source(actor: Actor, source: Source) -> None:
    """The row stays for its messages to link to."""
    source = lock(actor, Role.OPERATOR, source, "delete_source")
    audit.record(actor, "delete_source", source)
    source.secret, source.replaced_secrets, source.deleted_at = "", [], timezone.now()
    source.save()
