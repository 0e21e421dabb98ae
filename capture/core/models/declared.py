from django.db import models


class Declarable(models.Model):
    """What a script can declare, under a key of its own choosing. A subclass has `environment` and `deleted_at`."""

    key = models.CharField(  # noqa: DJ001  With null for none, both databases see that a look-up can use the index.
        null=True, blank=True, help_text="A script declares this, and its next run undoes changes made here."
    )

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(
                fields=["key", "environment"],
                condition=models.Q(key__isnull=False, deleted_at__isnull=True),
                name="%(class)s_once_per_key",
            )
        ]
