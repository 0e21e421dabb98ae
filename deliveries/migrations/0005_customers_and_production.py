import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0003_customers_and_production"),
        ("deliveries", "0004_alerts_and_recipients"),
        ("messages_app", "0005_customers_and_production"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="delivery",
            name="delivery_leased",
        ),
        migrations.AddField(
            model_name="channel",
            name="successors",
            field=models.JSONField(default=dict, editable=False),
        ),
        migrations.AddField(
            model_name="connection",
            name="key",
            field=models.CharField(
                blank=True, help_text="A script declares this, and its next run undoes changes made here.", null=True
            ),
        ),
        migrations.AddField(
            model_name="connection",
            name="set_by_customer",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="erased_members",
            field=models.JSONField(default=list, editable=False),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="added_by_customer",
            field=models.JSONField(default=list, editable=False),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="disabled_at",
            field=models.DateTimeField(editable=False, null=True, verbose_name="disabled"),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="disabled_because",
            field=models.CharField(
                blank=True, choices=[("gone", "Gone"), ("failing", "Failing")], editable=False, max_length=10
            ),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="key",
            field=models.CharField(
                blank=True, help_text="A script declares this, and its next run undoes changes made here.", null=True
            ),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="made_by_customer",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="paused_by_customer",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="revision",
            field=models.UUIDField(default=uuid.uuid4, editable=False),
        ),
        migrations.AddField(
            model_name="lane",
            name="hopeless",
            field=models.CharField(
                blank=True, choices=[("gone", "Gone"), ("failing", "Failing")], db_default="", default="", max_length=10
            ),
        ),
        migrations.AddField(
            model_name="lane",
            name="seconds_in_vain",
            field=models.FloatField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="delivery",
            name="was_outlived",
            field=models.BooleanField(editable=False, null=True),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(
                    ("status", "cancelled"),
                    models.Q(("was_outlived", None), ("was_outlived", False), _connector="OR"),
                ),
                fields=["message"],
                name="delivery_maybe_unsent",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("status", "cancelled"), ("was_outlived", None)),
                fields=["id"],
                name="delivery_unsorted",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("leased_until__isnull", False)),
                fields=["channel", "leased_until"],
                name="delivery_leased",
            ),
        ),
        migrations.AddIndex(
            model_name="endpoint",
            index=models.Index(fields=["customer_id", "environment", "id"], name="endpoint_by_customer"),
        ),
        migrations.AddIndex(
            model_name="endpoint",
            index=models.Index(fields=["environment", "id"], name="endpoint_by_environment"),
        ),
        migrations.AddIndex(
            model_name="endpoint",
            index=models.Index(fields=["environment", "made_by_customer", "name", "id"], name="endpoint_choices"),
        ),
        migrations.AddField(
            model_name="mention",
            name="is_held",
            field=models.BooleanField(default=False),
        ),
        migrations.AddIndex(
            model_name="mention",
            index=models.Index(
                condition=models.Q(("is_held", False)), fields=["incident", "id"], name="mention_let_through"
            ),
        ),
        migrations.AddIndex(
            model_name="endpoint",
            index=models.Index(fields=["made_by_customer", "name"], name="endpoint_by_maker"),
        ),
        migrations.AddIndex(
            model_name="endpoint",
            index=models.Index(fields=["name", "-id"], name="endpoint_by_name"),
        ),
        migrations.AddIndex(
            model_name="lane",
            index=models.Index(
                condition=models.Q(("hopeless", ""), _negated=True), fields=["channel"], name="lane_hopeless"
            ),
        ),
        migrations.AddConstraint(
            model_name="connection",
            constraint=models.UniqueConstraint(
                condition=models.Q(("deleted_at__isnull", True), ("key__isnull", False)),
                fields=("key", "environment"),
                name="connection_once_per_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="endpoint",
            constraint=models.UniqueConstraint(
                condition=models.Q(("deleted_at__isnull", True), ("key__isnull", False)),
                fields=("key", "environment"),
                name="endpoint_once_per_key",
            ),
        ),
        migrations.CreateModel(
            name="OpenSummary",
            fields=[
                (
                    "delivery",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="deliveries.delivery",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="lane",
            name="doubted_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="source_kind",
            field=models.CharField(
                choices=[
                    ("alerting", "Alerting"),
                    ("flow_builder", "FlowBuilder"),
                    ("reporter", "Reporter"),
                    ("platform_app", "PlatformApp"),
                    ("api", "API"),
                ],
                default="api",
                max_length=20,
            ),
        ),
    ]
