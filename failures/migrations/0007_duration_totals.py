import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0004_customers"),
        ("failures", "0006_customers"),
    ]

    operations = [
        migrations.CreateModel(
            name="DurationTotal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("made_by_customer", models.BooleanField(default=False)),
                ("kind", models.CharField(max_length=40)),
                ("series", models.CharField(max_length=1)),
                ("counts", models.JSONField(default=dict)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="capture.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("project", "made_by_customer", "kind", "series"), name="one_duration_total_each"
                    )
                ],
            },
        ),
    ]
