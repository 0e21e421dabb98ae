import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import capture.core.db.fields
import capture.core.models.portals


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0002_audit_subjects_and_first_answers"),
    ]

    operations = [
        migrations.CreateModel(
            name="CustomerUsage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("customer_id", capture.core.db.fields.NameField()),
                ("day", models.DateField()),
                ("test_sends", models.IntegerField(default=0)),
                ("retries", models.IntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Identity",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("issuer", models.TextField()),
                ("subject", models.TextField()),
                ("claimed_groups", models.JSONField(default=list)),
            ],
            options={
                "verbose_name_plural": "identities",
            },
        ),
        migrations.CreateModel(
            name="Portal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    capture.core.db.fields.NameField(
                        blank=True, help_text="What customers know you as. Leave it empty for the project's name."
                    ),
                ),
                (
                    "colour",
                    models.CharField(
                        default="#2f5bd7",
                        help_text="For buttons and links. Text is adjusted so that any colour stays readable.",
                        max_length=7,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A#[0-9a-f]{6}\\Z", "Give a colour such as #2f5bd7."
                            )
                        ],
                    ),
                ),
                ("logo", models.BinaryField(default=b"")),
                (
                    "frame_origins",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="The only sites that may show it in a frame, such as https://app.example.com, https://*.example.org.",
                        validators=[capture.core.models.portals.validate_frame_origins],
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PortalLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("customer_id", capture.core.db.fields.NameField()),
                ("read_only", models.BooleanField(default=False)),
                ("url_digest", models.CharField(max_length=64, unique=True)),
                ("token_digest", models.CharField(max_length=64, unique=True)),
                ("session_digest", models.CharField(blank=True, max_length=64, null=True, unique=True)),
                ("expires_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.AddField(
            model_name="apikey",
            name="expires_at",
            field=models.DateTimeField(blank=True, null=True, verbose_name="expires"),
        ),
        migrations.AddField(
            model_name="apikey",
            name="expiry_alerted_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="apikey",
            name="scope",
            field=models.CharField(
                choices=[
                    ("publish", "Publish"),
                    ("read", "Read"),
                    ("metrics", "Metrics"),
                    ("audit", "Audit"),
                    ("full", "Full"),
                ],
                default="full",
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="customer_id",
            field=models.TextField(blank=True, verbose_name="customer"),
        ),
        migrations.AddField(
            model_name="user",
            name="is_service_account",
            field=models.BooleanField(default=False, verbose_name="service account"),
        ),
        migrations.AlterField(
            model_name="auditentry",
            name="user",
            field=models.TextField(blank=True),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(
                condition=models.Q(("customer_id", ""), _negated=True),
                fields=["customer_id", "id"],
                name="audit_by_customer",
            ),
        ),
        migrations.AddField(
            model_name="customerusage",
            name="environment",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="capture.environment"
            ),
        ),
        migrations.AddField(
            model_name="identity",
            name="user",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE, related_name="identity", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="portal",
            name="project",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE, related_name="portal", to="capture.project"
            ),
        ),
        migrations.AddField(
            model_name="portallink",
            name="environment",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="capture.environment"
            ),
        ),
        migrations.AddField(
            model_name="portallink",
            name="key",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="capture.apikey",
            ),
        ),
        migrations.AddConstraint(
            model_name="customerusage",
            constraint=models.UniqueConstraint(
                fields=("customer_id", "environment", "day"), name="one_usage_per_customer_day"
            ),
        ),
        migrations.AddConstraint(
            model_name="identity",
            constraint=models.UniqueConstraint(fields=("issuer", "subject"), name="one_user_for_each_identity"),
        ),
        migrations.AddIndex(
            model_name="portallink",
            index=models.Index(fields=["customer_id", "environment"], name="portal_link_by_customer"),
        ),
    ]
