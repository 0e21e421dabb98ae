import django.db.models.deletion
from django.db import migrations, models

import capture.core.db.encryption
import capture.core.db.fields
from capture.core.db.migrating import AddColumn


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0002_audit_subjects_and_first_answers"),
        ("messages_app", "0003_replaced_secrets"),
    ]

    operations = [
        migrations.CreateModel(
            name="SealedPayload",
            fields=[
                (
                    "message",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="sealed",
                        serialize=False,
                        to="messages_app.message",
                    ),
                ),
                ("text", capture.core.db.encryption.EncryptedField()),
            ],
        ),
        AddColumn(
            model_name="message",
            name="attachments_digest",
            field=models.CharField(blank=True, max_length=32),
        ),
        migrations.AddField(
            model_name="message",
            name="cancelled_at",
            field=models.DateTimeField(blank=True, null=True, verbose_name="cancelled"),
        ),
        migrations.AddField(
            model_name="message",
            name="erased_at",
            field=models.DateTimeField(blank=True, null=True, verbose_name="payload erased"),
        ),
        AddColumn(
            model_name="message",
            name="payload_digest",
            field=models.CharField(blank=True, max_length=32),
        ),
        AddColumn(
            model_name="message",
            name="person_erased",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="message",
            name="send_at",
            field=models.DateTimeField(blank=True, null=True, verbose_name="scheduled for"),
        ),
        AddColumn(
            model_name="message",
            name="sensitive",
            field=models.BooleanField(default=False),
            check=models.CheckConstraint(
                condition=models.Q(
                    ("payload", ""), models.Q(("person_erased", False), ("sensitive", False)), _connector="OR"
                ),
                name="withheld_payload_is_empty",
            ),
        ),
        AddColumn(
            model_name="message",
            name="supersedes_key",
            field=capture.core.db.fields.NameField(blank=True),
        ),
        AddColumn(
            model_name="message",
            name="to_digest",
            field=models.CharField(blank=True, max_length=32),
        ),
        AddColumn(
            model_name="message",
            name="typed_to_digest",
            field=models.CharField(blank=True, max_length=32),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("supersedes_key", ""), _negated=True),
                fields=["supersedes_key"],
                name="message_by_supersedes_key",
            ),
        ),
    ]
