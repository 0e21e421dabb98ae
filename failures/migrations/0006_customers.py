import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0004_customers"),
        ("failures", "0005_alerts_and_recipients"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="customer_environment",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="capture.environment"
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="customer_id",
            field=models.TextField(blank=True),
        ),
    ]
