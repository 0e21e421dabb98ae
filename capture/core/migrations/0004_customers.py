import django.db.models.deletion
from django.db import migrations, models

import capture.core.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0003_key_scopes_and_service_accounts"),
    ]

    operations = [
        migrations.CreateModel(
            name="CustomerUsage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("customer_id", capture.core.db.fields.NameField()),
                ("day", models.DateField()),
                ("test_sends", models.IntegerField(default=0)),
                ("retries", models.IntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="PortalLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("customer_id", capture.core.db.fields.NameField()),
                ("read_only", models.BooleanField(default=False)),
                ("url_digest", models.CharField(max_length=64, unique=True)),
                ("token_digest", models.CharField(max_length=64, unique=True)),
                ("session_digest", models.CharField(blank=True, max_length=64, null=True, unique=True)),
                ("expires_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.AddField(
            model_name="auditentry",
            name="customer_id",
            field=models.TextField(blank=True, verbose_name="customer"),
        ),
        migrations.AlterField(
            model_name="auditentry",
            name="user",
            field=models.TextField(blank=True),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(
                condition=models.Q(("customer_id", ""), _negated=True),
                fields=["customer_id", "id"],
                name="audit_by_customer",
            ),
        ),
        migrations.AddField(
            model_name="customerusage",
            name="environment",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="capture.environment"
            ),
        ),
        migrations.AddField(
            model_name="portallink",
            name="environment",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="capture.environment"
            ),
        ),
        migrations.AddConstraint(
            model_name="customerusage",
            constraint=models.UniqueConstraint(
                fields=("customer_id", "environment", "day"), name="one_usage_per_customer_day"
            ),
        ),
        migrations.AddIndex(
            model_name="portallink",
            index=models.Index(fields=["customer_id", "environment"], name="portal_link_by_customer"),
        ),
    ]
