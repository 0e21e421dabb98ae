import uuid
from datetime import timedelta
from typing import Any, ClassVar

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from capture.core.db.fields import NameField

LONGEST_RETENTION_DAYS = 36_500
RETENTION_RANGE = [MinValueValidator(1), MaxValueValidator(LONGEST_RETENTION_DAYS)]


class Plan(models.Model):
    STANDARD: ClassVar = {"Free": 7, "Starter": 30, "Pro": 90, "Business": 90, "Enterprise": 365}
    DEFAULT = "Starter"

    name = NameField(unique=True)
    retention_days = models.PositiveIntegerField(
        validators=RETENTION_RANGE, help_text="How long a message stays after the last of its deliveries finished."
    )
    monthly_limit = models.PositiveBigIntegerField(
        null=True, blank=True, help_text="Messages per calendar month (UTC). Leave empty for no limit."
    )
    is_default = models.BooleanField("default", default=False, help_text="New projects start on this plan.")

    class Meta:
        ordering = ["retention_days", "name"]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        if self.is_default:
            Plan.objects.exclude(pk=self.pk).update(is_default=False)
        super().save(*args, **kwargs)


def default_plan() -> int | None:
    """When no plan is marked as the default, the one that keeps history longest."""
    return Plan.objects.order_by("-is_default", "-retention_days").values_list("pk", flat=True).first()


class Project(models.Model):
    name = NameField()
    slug = models.SlugField(unique=True)
    plan = models.ForeignKey(Plan, models.PROTECT, default=default_plan, related_name="projects")
    retention_days = models.PositiveIntegerField(
        null=True, blank=True, validators=RETENTION_RANGE, help_text="Leave empty to use the plan's days."
    )
    skip_failures_after_days = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=RETENTION_RANGE,
        help_text="Leave empty to keep unresolved failures until a person resolves them.",
    )

    class Meta:
        ordering = ["name"]
        permissions = [("viewer", "Viewer"), ("developer", "Developer")]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        for name in Environment.Name:
            self.environments.get_or_create(name=name)

    @property
    def retention(self) -> timedelta:
        return timedelta(days=self.retention_days or self.plan.retention_days)


class ProjectUserRole(UserObjectPermissionBase):
    content_object = models.ForeignKey(Project, models.CASCADE, related_name="user_roles")


class ProjectGroupRole(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Project, models.CASCADE, related_name="group_roles")


class Environment(models.Model):
    class Name(models.TextChoices):
        LIVE = "live"
        TEST = "test"

    project = models.ForeignKey(Project, models.CASCADE, related_name="environments")
    name = models.CharField(max_length=4, choices=Name)
    # Changes with those of its endpoints that have no customer id, so that every process can cache their routes.
    revision = models.UUIDField(default=uuid.uuid4, editable=False)

    class Meta:
        ordering = ["project__name", "name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_environment_of_each_name")]

    def __str__(self) -> str:
        return f"{self.project} · {self.name}"
