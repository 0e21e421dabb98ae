from typing import Any, NoReturn

from django.db import models
from django.db.models.functions import Upper
from django.utils import timezone

from capture.core.db.ids import IdField


class AuditEntry(models.Model):
    id = IdField("aud")
    at = models.DateTimeField(default=timezone.now)
    # A name rather than a reference, so that the entry outlives the user.
    user = models.TextField(blank=True)
    # The customer who acted, or as whom or for whom the user did.
    customer_id = models.TextField("customer", blank=True)
    key = models.TextField(blank=True)
    ip = models.GenericIPAddressField("IP address", null=True, blank=True)
    action = models.CharField(max_length=100)
    denied = models.BooleanField(default=False)
    detail = models.TextField(blank=True)
    # By field, `{"old": …, "new": …}`, or for a secret "changed".
    changes = models.JSONField(default=dict)

    class Meta:
        verbose_name_plural = "audit log"
        indexes = [
            models.Index(fields=["user", "id"], name="audit_by_user"),
            models.Index(fields=["action", "id"], name="audit_by_action"),
            models.Index(fields=["customer_id", "id"], condition=~models.Q(customer_id=""), name="audit_by_customer"),
            models.Index(Upper("user"), name="audit_by_upper_user"),
            models.Index(fields=["ip"], name="audit_by_ip"),
            models.Index(fields=["id"], condition=models.Q(denied=True), name="audit_denied"),
        ]

    def __str__(self) -> str:
        return f"{self.action} by {self.user or 'nobody logged in'}"

    def save(self, *args: Any, **kwargs: Any) -> None:
        kwargs["force_insert"] = True
        super().save(*args, **kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("Audit entries are removed only by retention.")


class AuditSubject(models.Model):
    """An object that an entry is about, under the name that it had then."""

    entry = models.ForeignKey(AuditEntry, models.CASCADE, related_name="subjects")
    kind = models.TextField()
    object_id = models.TextField()
    name = models.TextField()

    class Meta:
        ordering = ["pk"]
        indexes = [models.Index(fields=["object_id", "entry"], name="audit_by_subject")]

    def __str__(self) -> str:
        return f"{self.kind} {self.object_id}" + (f" ({self.name})" if self.name != self.object_id else "")
