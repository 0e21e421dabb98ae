import uuid

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0002_audit_subjects_and_first_answers"),
        ("deliveries", "0004_alerts_and_recipients"),
    ]

    operations = [
        migrations.AddField(
            model_name="connection",
            name="set_by_customer",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="disabled_at",
            field=models.DateTimeField(editable=False, null=True, verbose_name="disabled"),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="made_by_customer",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="revision",
            field=models.UUIDField(default=uuid.uuid4, editable=False),
        ),
        migrations.AddIndex(
            model_name="endpoint",
            index=models.Index(fields=["customer_id", "environment"], name="endpoint_by_customer"),
        ),
    ]
