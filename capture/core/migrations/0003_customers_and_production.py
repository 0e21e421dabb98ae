import logging
from typing import Any

import django.core.validators
import django.db.models.deletion
import django.db.models.functions.text
from django.conf import settings
from django.db import NotSupportedError, OperationalError, ProgrammingError, migrations, models, transaction

import capture.core.db.fields
import capture.core.models.portals

# For the search of the audit log, which matches parts of these columns in any case.
TRIGRAM_INDEXES = {
    "audit_key_trigrams": ("capture_auditentry", "key"),
    "audit_detail_trigrams": ("capture_auditentry", "detail"),
    "audit_name_trigrams": ("capture_auditsubject", "name"),
}


def add_trigram_indexes(apps: Any, schema_editor: Any) -> None:
    """A database's owner may install pg_trgm. Where it cannot be had, the search is slower and finds the same."""
    if schema_editor.connection.vendor != "postgresql":
        return
    try:
        with transaction.atomic():
            schema_editor.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
            for name, (table, column) in TRIGRAM_INDEXES.items():
                # Each search reads the whole list of pending entries, so that is kept short.
                schema_editor.execute(
                    f'CREATE INDEX {name} ON {table} USING gin (upper("{column}") gin_trgm_ops)'
                    " WITH (gin_pending_list_limit = 256)"
                )
    except (NotSupportedError, OperationalError, ProgrammingError) as error:
        cause = str(error).partition("\n")[0]
        logging.getLogger(__name__).warning("Searches of the audit log get no index, for lack of pg_trgm (%s).", cause)


def remove_trigram_indexes(apps: Any, schema_editor: Any) -> None:
    for name in TRIGRAM_INDEXES:
        schema_editor.execute(f"DROP INDEX IF EXISTS {name}")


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
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(django.db.models.functions.text.Upper("user"), name="audit_by_upper_user"),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(fields=["ip"], name="audit_by_ip"),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(condition=models.Q(("denied", True)), fields=["id"], name="audit_denied"),
        ),
        migrations.RunPython(add_trigram_indexes, remove_trigram_indexes),
    ]
