from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import django.db.models.deletion
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import migrations, models
from django.db.models import Max, Q, Sum
from django.utils import timezone

import deliveries.models.endpoints
import deliveries.models.event_types
import deliveries.transports.kinds
from capture.core.db.encryption import EncryptedField

OVERLAP = timedelta(hours=24)
NO_CONNECTION = "Its channel's connection was deleted. Give the channel another."
PLAIN = {
    "http": [],
    "smtp": ["host", "port", "security", "from_address"],
    "twilio": ["from_number", "base_url", "default_region"],
}
SECRET = {"http": ["url", "headers"], "smtp": ["username", "password"], "twilio": ["account_sid", "auth_token"]}
IN_FLIGHT_RANGE = [MinValueValidator(1), MaxValueValidator(1000)]
RATE_RANGE = [MinValueValidator(0.001), MaxValueValidator(100_000)]


def gather_settings(apps: Any, schema_editor: Any) -> None:
    for connection in apps.get_model("deliveries", "Connection").objects.iterator():
        connection.settings = {name: getattr(connection, name) for name in PLAIN[connection.kind]}
        if not connection.deleted_at:
            connection.secrets = {name: getattr(connection, name) for name in SECRET[connection.kind]}
        connection.save(update_fields=["settings", "secrets"])


def keep_previous_secrets(apps: Any, schema_editor: Any) -> None:
    endpoints = apps.get_model("deliveries", "Endpoint").objects
    for endpoint in endpoints.filter(secret_rotated_at__gt=timezone.now() - OVERLAP, deleted_at=None).iterator():
        if endpoint.previous_secret:
            endpoint.replaced_secrets = [[endpoint.previous_secret, (endpoint.secret_rotated_at + OVERLAP).isoformat()]]
            endpoint.save(update_fields=["replaced_secrets"])


def sum_attempts(apps: Any, schema_editor: Any) -> None:
    sums = {result: Sum(f"{result}_attempts", default=0) for result in ("succeeded", "failed")}
    if any((totals := apps.get_model("deliveries", "Lane").objects.aggregate(**sums)).values()):
        apps.get_model("deliveries", "AttemptCount").objects.create(made_by_customer=False, part=0, **totals)


def split_lanes(apps: Any, schema_editor: Any) -> None:
    lane = apps.get_model("deliveries", "ChannelLane")
    latest = _latest_attempts(apps)
    for old in apps.get_model("deliveries", "Lane").objects.iterator():
        lane.objects.bulk_create(lane(**fields) for fields in _lanes_for(apps, old, latest[old.pk]))
        if old.paced_until:
            apps.get_model("deliveries", "Allowance").objects.create(pk=old.pk, paced_until=old.paced_until)


def _latest_attempts(apps: Any) -> dict[str, list[Any]]:
    """By endpoint, each channel with its last success and failure. One pass reads the attempts of them all."""
    latest = defaultdict(list)
    for endpoint, *channel in (
        apps.get_model("deliveries", "Attempt")
        .objects.values_list("delivery__endpoint", "delivery__channel")
        .annotate(succeeded_at=Max("at", filter=Q(succeeded=True)), failed_at=Max("at", filter=Q(succeeded=False)))
    ):
        latest[endpoint].append(channel)
    return latest


def _lanes_for(apps: Any, old: Any, latest: list[Any]) -> Iterator[dict[str, Any]]:
    """Together they say of the endpoint what its own lane said. Its attempts tell which channel had which part."""
    own = apps.get_model("deliveries", "Channel").objects.filter(endpoint=old.pk)
    channels = own.order_by("pk").values_list("pk", "deleted_at", "connection__deleted_at", named=True)
    active = [each.pk for each in channels if not each.deleted_at]
    if not channels:
        return
    first = active[0] if active else channels[0].pk

    attempts = apps.get_model("deliveries", "Attempt").objects
    successes = {pk: min(at, old.last_success_at) for pk, at, _ in latest if at and old.last_success_at}
    successes[max(successes, key=successes.__getitem__, default=first)] = old.last_success_at
    failures = {pk: at for pk, _, at in latest if at}
    last_failed = [pk for pk, success, failure in latest if failure and not (success and success > failure)]
    failing = ([pk for pk in active if pk in last_failed] or active) if old.failing_since else []

    for pk, deleted_at, connection_deleted_at in channels:
        fields = {"channel_id": pk, "last_success_at": successes.get(pk), "last_failure_at": failures.get(pk)}
        fields |= {"window": old.window, "slowed_until": old.slowed_until}
        if connection_deleted_at and not deleted_at:
            fields |= {"failing_since": old.failing_since or connection_deleted_at, "cause": NO_CONNECTION}
        elif pk in failing:
            failed = attempts.filter(delivery__endpoint=old.pk, delivery__channel=pk, succeeded=False)
            cause = failed.order_by("at").values_list("reason", flat=True).last() or ""
            fields |= {"failing_since": old.failing_since, "last_failure_at": old.last_failure_at, "cause": cause}
        yield fields


def run_pending_checks(apps: Any, schema_editor: Any) -> None:
    """PostgreSQL alters no table that has checks pending."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [
        ("deliveries", "0002_paces"),
    ]

    operations = [
        migrations.CreateModel(
            name="Allowance",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("paced_until", models.DateTimeField(null=True)),
                ("slowed_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.AlterField(
            model_name="channel",
            name="kind",
            field=models.CharField(choices=deliveries.transports.kinds.kind_choices, max_length=40),
        ),
        migrations.AlterField(
            model_name="connection",
            name="kind",
            field=models.CharField(choices=deliveries.transports.kinds.shared_connection_choices, max_length=40),
        ),
        migrations.AddField(
            model_name="connection",
            name="max_in_flight",
            field=models.IntegerField(
                blank=True,
                help_text="The most sends at once, for all its channels.",
                null=True,
                validators=IN_FLIGHT_RANGE,
            ),
        ),
        migrations.AddField(
            model_name="connection",
            name="rate_per_second",
            field=models.FloatField(
                blank=True,
                help_text="The most sends per second, for all its channels.",
                null=True,
                validators=RATE_RANGE,
            ),
        ),
        migrations.AddField("connection", "secrets", EncryptedField(default=dict, editable=False)),
        migrations.AddField("connection", "settings", models.JSONField(default=dict, editable=False)),
        migrations.AddField("endpoint", "replaced_secrets", EncryptedField(default=list, editable=False)),
        migrations.AlterField(
            model_name="endpoint",
            name="event_types",
            field=models.JSONField(
                default=deliveries.models.endpoints.every_event,
                error_messages={"blank": "Give at least one event type. To stop sending, pause the endpoint."},
                help_text="Such as invoice.paid, invoice.* for everything below it, or * for all.",
                validators=[deliveries.models.event_types.validate_patterns],
            ),
        ),
        migrations.AlterField(
            model_name="endpoint",
            name="max_in_flight",
            field=models.IntegerField(
                default=32,
                help_text="The most sends at once for each channel, across all workers.",
                validators=IN_FLIGHT_RANGE,
            ),
        ),
        migrations.AlterField(
            model_name="endpoint",
            name="rate_per_second",
            field=models.FloatField(
                blank=True,
                help_text="The most sends per second for all its channels together. When unset, there is no limit.",
                null=True,
                validators=RATE_RANGE,
            ),
        ),
        # A table of its own until the old one is read, since the primary key changes.
        migrations.CreateModel(
            name="ChannelLane",
            fields=[
                (
                    "channel",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="lane",
                        serialize=False,
                        to="deliveries.channel",
                    ),
                ),
                ("window", models.IntegerField(default=4)),
                ("slowed_until", models.DateTimeField(null=True)),
                ("last_success_at", models.DateTimeField(null=True)),
                ("last_failure_at", models.DateTimeField(null=True)),
                ("failing_since", models.DateTimeField(null=True)),
                ("cause", models.TextField(blank=True)),
                ("reset_at", models.DateTimeField(null=True)),
                ("cautious_answers", models.IntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="AttemptCount",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("made_by_customer", models.BooleanField()),
                ("part", models.SmallIntegerField()),
                ("succeeded", models.BigIntegerField()),
                ("failed", models.BigIntegerField()),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("made_by_customer", "part"), name="one_count_per_part")]
            },
        ),
        migrations.RunPython(sum_attempts),
        migrations.RunPython(gather_settings),
        migrations.RunPython(keep_previous_secrets),
        migrations.RunPython(split_lanes),
        migrations.RunPython(run_pending_checks),
        migrations.DeleteModel(name="Lane"),
        migrations.RenameModel(old_name="ChannelLane", new_name="Lane"),
        *(
            migrations.RemoveField(model_name="connection", name=name)
            for names in (*PLAIN.values(), *SECRET.values())
            for name in names
        ),
        migrations.RemoveField(model_name="endpoint", name="previous_secret"),
        migrations.RemoveField(model_name="endpoint", name="secret_rotated_at"),
        migrations.RemoveConstraint(model_name="heartbeat", name="one_drain_per_place"),
        migrations.RenameField(model_name="heartbeat", old_name="place", new_name="slot"),
        migrations.AddConstraint(
            model_name="heartbeat",
            constraint=models.UniqueConstraint(fields=("cluster", "slot"), name="one_drain_per_place"),
        ),
        migrations.RemoveIndex(model_name="delivery", name="delivery_queue"),
        migrations.RemoveIndex(model_name="delivery", name="delivery_leased"),
        migrations.RemoveIndex(model_name="delivery", name="delivery_paced"),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=Q(next_attempt_at__isnull=False),
                fields=["channel", "priority", "next_attempt_at"],
                name="delivery_queue",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(condition=Q(leased_until__isnull=False), fields=["channel"], name="delivery_leased"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=Q(completed_at=None, pace__isnull=False),
                fields=["pace", "channel", "next_attempt_at", "id"],
                name="delivery_paced",
            ),
        ),
    ]
