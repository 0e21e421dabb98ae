import django_filters
from django.db.models import QuerySet
from rest_framework import generics, serializers

from capture.core import audit_search
from capture.core.api.serializers import OptionalNameField
from capture.core.api.views import IsOperator, KeyedView
from capture.core.filters import TextFilter
from capture.core.models import AuditEntry, AuditSubject, Scope


class AuditSubjectSerializer(serializers.ModelSerializer[AuditSubject]):
    id = serializers.CharField(source="object_id")

    class Meta:
        model = AuditSubject
        fields = ["kind", "id", "name"]


class AuditEntrySerializer(serializers.ModelSerializer[AuditEntry]):
    key = OptionalNameField(read_only=True, help_text="The name and the end of the API key that was used.")
    customer_id = OptionalNameField(read_only=True, help_text="Who acted, or as whom or for whom the user did.")
    subjects = AuditSubjectSerializer(many=True, read_only=True, help_text="The object, and its endpoint.")

    class Meta:
        model = AuditEntry
        fields = ["id", "at", "user", "customer_id", "key", "ip", "action", "denied", "subjects", "changes", "detail"]
        read_only_fields = fields


class AuditFilter(django_filters.FilterSet):
    q = TextFilter(method="search", help_text=audit_search.SEARCH_HELP)
    subject = django_filters.CharFilter(
        "subjects__object_id", help_text="The id of an endpoint, a channel or the like."
    )

    class Meta:
        model = AuditEntry
        fields = ["action", "user", "customer_id", "denied"]

    def search(self, entries: QuerySet[AuditEntry], _: str, text: str) -> QuerySet[AuditEntry]:
        return audit_search.search(entries, text)


class AuditView(KeyedView, generics.ListAPIView[AuditEntry]):
    """The audit log of the whole site, for operators."""

    admits = {Scope.AUDIT: {"get"}}
    audit_action = "read_audit"
    permission_classes = [IsOperator]
    queryset = AuditEntry.objects.prefetch_related("subjects")
    serializer_class = AuditEntrySerializer
    filterset_class = AuditFilter
