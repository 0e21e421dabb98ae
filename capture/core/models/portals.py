import re

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models

from capture.core.db.fields import NameField
from capture.core.models.projects import Project

MAX_FRAME_ORIGINS = 20
MAX_LOGO_BYTES = 256 * 1024

# Strict, because it is written into a header as it is.
_ORIGIN = re.compile(r"https?://((\*\.(?=[^.]+\.))?[a-z0-9-]+(\.[a-z0-9-]+)*)(:[0-9]{1,5})?")
# No SVG, which can hold scripts.
_LOGO_STARTS = {"image/png": rb"\x89PNG\r\n\x1a\n", "image/jpeg": rb"\xff\xd8\xff", "image/webp": rb"RIFF....WEBP"}


def validate_frame_origins(origins: list[str]) -> None:
    if len(origins) > MAX_FRAME_ORIGINS:
        raise ValidationError(f"List at most {MAX_FRAME_ORIGINS} origins.", "max_length")
    for origin in origins:
        if len(origin) > 150 or not _ORIGIN.fullmatch(origin):
            cause = "%(origin).100r is not an origin. Give a scheme and a host, such as https://app.example.com."
            # With the code "invalid", the JSON field would put its own message in place of this one.
            raise ValidationError(cause, "bad_origin", {"origin": origin})


def image_type(content: bytes) -> str | None:
    return next((name for name, start in _LOGO_STARTS.items() if re.match(start, content, re.DOTALL)), None)


def validate_logo(content: bytes) -> None:
    if len(content) > MAX_LOGO_BYTES:
        raise ValidationError(f"Use an image of at most {MAX_LOGO_BYTES // 1024} KiB.", "too_large")
    if content and not image_type(content):
        raise ValidationError("Use a PNG, JPEG or WebP image. An SVG could hold a script.", "invalid")


class Portal(models.Model):
    """How a project's portal looks, and where it may be embedded. A project needs none to have a portal."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="portal")
    name = NameField(blank=True, help_text="What customers know you as. Leave it empty for the project's name.")
    colour = models.CharField(
        max_length=7,
        default="#2f5bd7",
        validators=[RegexValidator(r"\A#[0-9a-f]{6}\Z", "Give a colour such as #2f5bd7.")],
        help_text="For buttons and links. Text is adjusted so that any colour stays readable.",
    )
    logo = models.BinaryField(default=b"")
    frame_origins = models.JSONField(
        default=list,
        blank=True,
        validators=[validate_frame_origins],
        help_text="The only sites that may show it in a frame, such as https://app.example.com, https://*.example.org.",
    )

    def __str__(self) -> str:
        return self.name or self.project.name
