import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0003_customers_and_production"),
        ("deliveries", "0005_customers_and_production"),
        ("failures", "0005_alerts_and_recipients"),
    ]

    operations = [
        migrations.AlterField(
            model_name="tally",
            name="grain",
            field=models.CharField(
                choices=[
                    ("hour", "Hour"),
                    ("day", "Day"),
                    ("24h", "Last Day"),
                    ("7d", "Last Week"),
                    ("30d", "Last Month"),
                ],
                max_length=4,
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="customer_environment",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="capture.environment"
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="customer_id",
            field=models.TextField(blank=True),
        ),
        migrations.AlterField(
            model_name="failureevent",
            name="category",
            field=models.CharField(
                choices=[
                    ("timeout", "Timeout"),
                    ("dns", "Host not found"),
                    ("connection", "Connection"),
                    ("tls", "TLS"),
                    ("address_refused", "Address not allowed"),
                    ("bad_reply", "Unreadable reply"),
                    ("http_3xx", "HTTP redirect (3xx)"),
                    ("http_4xx", "HTTP client error (4xx)"),
                    ("http_5xx", "HTTP server error (5xx)"),
                    ("login_refused", "Login refused"),
                    ("recipient_refused", "Recipient refused"),
                    ("mail_refused", "Mail refused"),
                    ("no_connection", "Connection deleted"),
                    ("disabled", "Endpoint disabled"),
                    ("too_large", "Too large for the channel"),
                    ("transformation", "Transformation"),
                    ("internal", "Fault in Capture"),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="action",
            field=models.CharField(
                choices=[("resubmit", "Resubmit"), ("skip", "Skip"), ("backfill", "Backfill"), ("erase", "Erase")],
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="Backfill",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="backfill",
                        serialize=False,
                        to="failures.job",
                    ),
                ),
                ("since", models.DateTimeField()),
                ("until", models.DateTimeField()),
                ("position", models.TextField(blank=True)),
                (
                    "endpoint",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="deliveries.endpoint"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="DurationTotal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("made_by_customer", models.BooleanField(default=False)),
                ("kind", models.CharField(max_length=40)),
                ("series", models.CharField(max_length=1)),
                ("counts", models.JSONField(default=dict)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="capture.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("project", "made_by_customer", "kind", "series"), name="one_duration_total_each"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="MailboxEpisode",
            fields=[
                (
                    "connection",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="mailbox_episode",
                        serialize=False,
                        to="deliveries.connection",
                    ),
                ),
                ("since", models.DateTimeField()),
            ],
        ),
    ]
