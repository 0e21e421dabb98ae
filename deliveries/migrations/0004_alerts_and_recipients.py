import datetime

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import capture.core.db.encryption
import capture.core.db.ids
from capture.core.db.migrating import AddColumn


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0002_audit_subjects_and_first_answers"),
        ("deliveries", "0003_channel_lanes_and_settings"),
        ("messages_app", "0003_replaced_secrets"),
    ]

    operations = [
        migrations.CreateModel(
            name="Addressee",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("address", capture.core.db.encryption.EncryptedField()),
                ("name", capture.core.db.encryption.EncryptedField()),
                ("masked", models.TextField()),
                ("digest", models.CharField(max_length=32)),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.SmallIntegerField()),
                ("filename", capture.core.db.encryption.EncryptedField()),
                ("content_type", models.TextField()),
                ("size", models.IntegerField()),
                ("key", capture.core.db.encryption.EncryptedField()),
                ("ciphertext", models.BinaryField()),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="Inbox",
            fields=[
                (
                    "connection",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="inbox",
                        serialize=False,
                        to="deliveries.connection",
                    ),
                ),
                ("position", models.TextField(blank=True)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("read_at", models.DateTimeField(null=True)),
                ("failing_since", models.DateTimeField(null=True)),
                ("fault", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="KeptToken",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("token", capture.core.db.encryption.EncryptedField(default=dict)),
                ("fetched_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("leased_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Mention",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("incident", models.CharField(max_length=32)),
                ("is_resolved", models.BooleanField()),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Period",
            fields=[
                ("id", capture.core.db.ids.IdField("per")),
                ("recipient_digest", models.CharField(blank=True, max_length=32)),
                ("key", models.TextField(blank=True)),
                ("started_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Ruling",
            fields=[
                (
                    "delivery",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="ruling",
                        serialize=False,
                        to="deliveries.delivery",
                    ),
                ),
                ("is_held", models.BooleanField(default=False)),
                ("subject", models.TextField(blank=True)),
                ("reopens", models.CharField(blank=True, max_length=32)),
            ],
        ),
        migrations.CreateModel(
            name="Suppression",
            fields=[
                ("id", capture.core.db.ids.IdField("sup")),
                ("recipient", models.TextField(blank=True)),
                ("recipient_digest", models.CharField(max_length=32)),
                (
                    "cause",
                    models.CharField(
                        choices=[
                            ("no_mailbox", "The mailbox does not exist"),
                            ("invalid_number", "The number is not valid"),
                            ("complaint", "The recipient reported a mail as spam"),
                            ("unsubscribed", "The recipient unsubscribed"),
                            ("manual", "It was added by hand"),
                        ],
                        max_length=20,
                    ),
                ),
                ("created_by", models.CharField(blank=True, max_length=150)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="created")),
            ],
        ),
        migrations.CreateModel(
            name="TakenReport",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("fingerprint", models.CharField(max_length=64)),
            ],
        ),
        migrations.RemoveIndex(
            model_name="turn",
            name="turn_order",
        ),
        migrations.AddField(
            model_name="allowance",
            name="advice",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="allowance",
            name="next_login_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="allowance",
            name="refusal",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="allowance",
            name="refused_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="channel",
            name="audience",
            field=models.CharField(
                choices=[("members", "Its members"), ("message", "Whoever each message names")],
                default="members",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="channel",
            name="options",
            field=models.JSONField(default=dict, editable=False),
        ),
        migrations.AddField(
            model_name="channel",
            name="throttle",
            field=models.JSONField(blank=True, null=True),
        ),
        AddColumn(
            model_name="delivery",
            name="attachment_bytes",
            field=models.IntegerField(default=0),
        ),
        AddColumn(
            model_name="delivery",
            name="called_off",
            field=models.CharField(
                blank=True,
                choices=[
                    ("superseded", "A newer message superseded it."),
                    ("cancelled", "Its message was cancelled."),
                    ("erased", "The person whom it was for has been erased."),
                ],
                max_length=10,
            ),
        ),
        AddColumn(
            model_name="delivery",
            name="is_addressed",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="delivery",
            name="leased_by",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="delivery",
            name="send_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="delivery",
            name="slowed_since",
            field=models.DateTimeField(null=True),
        ),
        AddColumn(
            model_name="delivery",
            name="supersedes_digest",
            field=models.CharField(blank=True, max_length=32),
        ),
        migrations.AddField(
            model_name="earlyreceipt",
            name="blame",
            field=models.CharField(default="MESSAGE", max_length=10),
        ),
        migrations.AddField(
            model_name="turn",
            name="due_at",
            field=models.DateTimeField(default=datetime.datetime(1970, 1, 1, 0, 0, tzinfo=datetime.UTC)),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(
                    models.Q(("supersedes_digest", ""), _negated=True),
                    models.Q(("called_off", ""), ("completed_at", None), _connector="OR"),
                ),
                fields=["supersedes_digest", "channel", "recipient_digest"],
                name="delivery_supersedable",
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(fields=["line", "due_at", "id"], name="turn_order"),
        ),
        migrations.AddField(
            model_name="addressee",
            name="message",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="addressees",
                to="messages_app.message",
            ),
        ),
        migrations.AddField(
            model_name="attachment",
            name="message",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="attachments",
                to="messages_app.message",
            ),
        ),
        migrations.AddField(
            model_name="mention",
            name="delivery",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="deliveries.delivery"
            ),
        ),
        migrations.AddField(
            model_name="period",
            name="channel",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="periods",
                to="deliveries.channel",
            ),
        ),
        migrations.AddField(
            model_name="ruling",
            name="period",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="rulings",
                to="deliveries.period",
            ),
        ),
        migrations.AddField(
            model_name="suppression",
            name="channel",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="opt_outs",
                to="deliveries.channel",
            ),
        ),
        migrations.AddField(
            model_name="suppression",
            name="environment",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="suppressions",
                to="capture.environment",
            ),
        ),
        migrations.AddField(
            model_name="member",
            name="announced_suppression",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="deliveries.suppression"
            ),
        ),
        migrations.AddIndex(
            model_name="member",
            index=models.Index(fields=["digest"], name="member_by_digest"),
        ),
        migrations.AddField(
            model_name="takenreport",
            name="delivery",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="taken_reports",
                to="deliveries.delivery",
            ),
        ),
        migrations.AddIndex(
            model_name="addressee",
            index=models.Index(fields=["digest", "message"], name="addressee_by_digest"),
        ),
        migrations.AddIndex(
            model_name="addressee",
            index=models.Index(fields=["masked"], name="addressee_by_mask"),
        ),
        migrations.AddConstraint(
            model_name="addressee",
            constraint=models.UniqueConstraint(fields=("message", "digest"), name="addressee_once_per_message"),
        ),
        migrations.AddConstraint(
            model_name="attachment",
            constraint=models.UniqueConstraint(fields=("message", "number"), name="attachment_once_per_number"),
        ),
        migrations.AddIndex(
            model_name="mention",
            index=models.Index(fields=["incident", "id"], name="mention_by_incident"),
        ),
        migrations.AddIndex(
            model_name="period",
            index=models.Index(fields=["channel", "recipient_digest", "key"], name="period_by_key"),
        ),
        migrations.AddIndex(
            model_name="ruling",
            index=models.Index(fields=["period", "is_held", "delivery"], name="ruling_by_period"),
        ),
        migrations.AddIndex(
            model_name="ruling",
            index=models.Index(
                condition=models.Q(("reopens", ""), _negated=True), fields=["reopens"], name="ruling_reopening"
            ),
        ),
        migrations.AddIndex(
            model_name="suppression",
            index=models.Index(fields=["recipient_digest", "environment"], name="suppression_by_digest"),
        ),
        migrations.AddIndex(
            model_name="suppression",
            index=models.Index(fields=["environment", "id"], name="suppression_by_environment"),
        ),
        migrations.AddConstraint(
            model_name="suppression",
            constraint=models.UniqueConstraint(
                condition=models.Q(("channel", None)),
                fields=("environment", "recipient_digest"),
                name="suppressed_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="suppression",
            constraint=models.UniqueConstraint(fields=("channel", "recipient_digest"), name="opted_out_once"),
        ),
        migrations.AddConstraint(
            model_name="takenreport",
            constraint=models.UniqueConstraint(fields=("delivery", "fingerprint"), name="report_taken_once"),
        ),
    ]
