from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("deliveries", "0006_declared_keys"),
    ]

    operations = [
        migrations.AddField(
            model_name="endpoint",
            name="added_by_customer",
            field=models.JSONField(default=list, editable=False),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="disabled_because",
            field=models.CharField(
                blank=True,
                choices=[("gone", "Gone"), ("failing", "Failing")],
                editable=False,
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="lane",
            name="hopeless",
            field=models.CharField(
                blank=True,
                choices=[("gone", "Gone"), ("failing", "Failing")],
                db_default="",
                default="",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="lane",
            name="seconds_in_vain",
            field=models.FloatField(db_default=0, default=0),
        ),
        migrations.AddIndex(
            model_name="lane",
            index=models.Index(
                condition=models.Q(("hopeless", ""), _negated=True), fields=["channel"], name="lane_hopeless"
            ),
        ),
        migrations.RemoveIndex(
            model_name="endpoint",
            name="endpoint_by_customer",
        ),
        migrations.AddIndex(
            model_name="endpoint",
            index=models.Index(fields=["customer_id", "environment", "id"], name="endpoint_by_customer"),
        ),
        migrations.AddIndex(
            model_name="endpoint",
            index=models.Index(fields=["environment", "id"], name="endpoint_by_environment"),
        ),
        migrations.AddIndex(
            model_name="endpoint",
            index=models.Index(fields=["environment", "made_by_customer", "name", "id"], name="endpoint_choices"),
        ),
    ]
