import uuid

from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="OutboxMessage",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("idempotency_key", models.UUIDField(default=uuid.uuid4, editable=False)),
                ("body", models.TextField()),
                (
                    "refusal",
                    models.TextField(blank=True, help_text="Why Capture will never take it. Clear this to try again."),
                ),
            ],
        ),
    ]
