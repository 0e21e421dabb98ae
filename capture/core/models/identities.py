from django.db import models

from capture.core.models.users import User


class Identity(models.Model):
    """Who a user is to the single sign-on provider. Names and mail addresses change hands, so they identify nobody."""

    user = models.OneToOneField(User, models.CASCADE, related_name="identity")
    issuer = models.TextField()
    subject = models.TextField()
    # As of the last login, to show an operator what a group has to be called.
    claimed_groups = models.JSONField(default=list)

    class Meta:
        verbose_name_plural = "identities"
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_for_each_identity")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"
