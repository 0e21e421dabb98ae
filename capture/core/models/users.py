from django.contrib.auth.models import AbstractUser
from django.db import models


class User(AbstractUser):
    """A superuser is an operator. Everyone else has only the roles granted to them or to their groups."""

    is_service_account = models.BooleanField("service account", default=False)
