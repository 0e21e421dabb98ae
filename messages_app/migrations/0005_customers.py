from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("messages_app", "0004_alerts_and_recipients"),
    ]

    operations = [
        migrations.AddField(
            model_name="eventtype",
            name="description",
            field=models.TextField(blank=True, help_text="What it means, for customers to read.", max_length=2000),
        ),
        migrations.AddField(
            model_name="eventtype",
            name="offered",
            field=models.BooleanField(
                default=False, help_text="Customers see it, and their own endpoints can receive it."
            ),
        ),
    ]
