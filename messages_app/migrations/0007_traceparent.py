from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("messages_app", "0006_declared_keys"),
    ]

    operations = [
        migrations.AddField(
            model_name="message",
            name="traceparent",
            field=models.CharField(blank=True, max_length=55),
        ),
    ]
