from django.db import migrations, models

from capture.core.db.migrating import AddColumn


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0003_customers_and_production"),
        ("messages_app", "0004_alerts_and_recipients"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="message",
            name="message_by_supersedes_key",
        ),
        migrations.AddField(
            model_name="eventtype",
            name="description",
            field=models.TextField(blank=True, help_text="What it means, for customers to read.", max_length=2000),
        ),
        migrations.AddField(
            model_name="eventtype",
            name="offered",
            field=models.BooleanField(
                default=False, help_text="Customers see it, and their own endpoints can receive it."
            ),
        ),
        AddColumn(
            model_name="message",
            name="traceparent",
            field=models.CharField(blank=True, max_length=55),
        ),
        migrations.AddField(
            model_name="source",
            name="key",
            field=models.CharField(
                blank=True, help_text="A script declares this, and its next run undoes changes made here.", null=True
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("session_id", ""), _negated=True), fields=["session_id"], name="message_by_session"
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("supersedes_key", ""), _negated=True),
                fields=["supersedes_key", "id"],
                name="message_by_supersedes_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=models.UniqueConstraint(
                condition=models.Q(("deleted_at__isnull", True), ("key__isnull", False)),
                fields=("key", "environment"),
                name="source_once_per_key",
            ),
        ),
        migrations.AlterField(
            model_name="message",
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
        migrations.AlterField(
            model_name="source",
            name="kind",
            field=models.CharField(
                blank=True,
                choices=[
                    ("alerting", "Alerting"),
                    ("flow_builder", "FlowBuilder"),
                    ("reporter", "Reporter"),
                    ("platform_app", "PlatformApp"),
                    ("api", "API"),
                ],
                help_text="Its messages' source kind. When left empty: alerting for Alertmanager and Grafana, or else api.",
                max_length=20,
            ),
        ),
    ]
