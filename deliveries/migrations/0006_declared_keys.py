from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0004_customers"),
        ("deliveries", "0005_customers"),
    ]

    operations = [
        migrations.AddField(
            model_name="connection",
            name="key",
            field=models.CharField(
                blank=True, help_text="A script declares this, and its next run undoes changes made here.", null=True
            ),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="key",
            field=models.CharField(
                blank=True, help_text="A script declares this, and its next run undoes changes made here.", null=True
            ),
        ),
        migrations.AddConstraint(
            model_name="connection",
            constraint=models.UniqueConstraint(
                condition=models.Q(("deleted_at__isnull", True), ("key__isnull", False)),
                fields=("key", "environment"),
                name="connection_once_per_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="endpoint",
            constraint=models.UniqueConstraint(
                condition=models.Q(("deleted_at__isnull", True), ("key__isnull", False)),
                fields=("key", "environment"),
                name="endpoint_once_per_key",
            ),
        ),
    ]
