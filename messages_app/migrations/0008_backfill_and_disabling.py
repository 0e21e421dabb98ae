from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0006_identities"),
        ("messages_app", "0007_traceparent"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="message",
            name="message_by_supersedes_key",
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("supersedes_key", ""), _negated=True),
                fields=["supersedes_key", "id"],
                name="message_by_supersedes_key",
            ),
        ),
    ]
