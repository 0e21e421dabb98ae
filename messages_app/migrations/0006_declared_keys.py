from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0004_customers"),
        ("messages_app", "0005_customers"),
    ]

    operations = [
        migrations.AddField(
            model_name="source",
            name="key",
            field=models.CharField(
                blank=True, help_text="A script declares this, and its next run undoes changes made here.", null=True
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
    ]
