import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("deliveries", "0007_backfill_and_disabling"),
        ("failures", "0007_duration_totals"),
    ]

    operations = [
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
    ]
