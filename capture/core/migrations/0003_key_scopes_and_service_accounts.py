from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0002_audit_subjects_and_first_answers"),
    ]

    operations = [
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
                choices=[("publish", "Publish"), ("read", "Read"), ("metrics", "Metrics"), ("full", "Full")],
                default="full",
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="user",
            name="is_service_account",
            field=models.BooleanField(default=False, verbose_name="service account"),
        ),
    ]
