import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

import capture.core.db.fields
import capture.core.models.portals


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0004_customers"),
    ]

    operations = [
        migrations.CreateModel(
            name="Portal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    capture.core.db.fields.NameField(
                        blank=True, help_text="What customers know you as. Leave it empty for the project's name."
                    ),
                ),
                (
                    "colour",
                    models.CharField(
                        default="#2f5bd7",
                        help_text="For buttons and links. Text is adjusted so that any colour stays readable.",
                        max_length=7,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A#[0-9a-f]{6}\\Z", "Give a colour such as #2f5bd7."
                            )
                        ],
                    ),
                ),
                ("logo", models.BinaryField(default=b"")),
                (
                    "frame_origins",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="The only sites that may show it in a frame, such as https://app.example.com, https://*.example.org.",
                        validators=[capture.core.models.portals.validate_frame_origins],
                    ),
                ),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="portal", to="capture.project"
                    ),
                ),
            ],
        ),
    ]
