"""The free-text search of the audit log, for the admin and the API."""

from contextlib import suppress
from ipaddress import ip_address

from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet

from capture.core.filters import FEW
from capture.core.models import AuditEntry, AuditSubject

SEARCH_HELP = "A user, a customer, a key, an action, an IP address, or an object's name or id."

# Steps through the index from one action to the next. DISTINCT would read the whole log.
_ACTIONS = """
    WITH RECURSIVE actions (name) AS (
        SELECT MIN(action) FROM capture_auditentry
        UNION ALL
        SELECT (SELECT MIN(action) FROM capture_auditentry WHERE action > name) FROM actions WHERE name IS NOT NULL
    )
    SELECT name FROM actions WHERE name IS NOT NULL
"""


def recorded_actions() -> list[str]:
    with connection.cursor() as cursor:
        cursor.execute(_ACTIONS)
        return [name for (name,) in cursor.fetchall()]


def search(entries: QuerySet[AuditEntry], text: str) -> QuerySet[AuditEntry]:
    """An endpoint is found under any name that it has had."""
    actions = [name for name in recorded_actions() if text.lower().replace(" ", "_") in name]
    # The index on customers leaves out the blank, which SQLite has to be told.
    own = [Q(user__iexact=text), Q(customer_id=text) & ~Q(customer_id=""), Q(action__in=actions)]
    own += [Q(key__icontains=text), Q(detail__icontains=text)]
    with suppress(ValueError):
        own.append(Q(ip=str(ip_address(text)).partition("%")[0]))
    named = AuditSubject.objects.filter(name__icontains=text).order_by()
    endpoint_ids = list(named.filter(kind="endpoint").values_list("object_id", flat=True).distinct()[: FEW + 1])
    renamed = endpoint_ids if len(endpoint_ids) <= FEW else named.filter(kind="endpoint").values("object_id")
    subjects = AuditSubject.objects.filter(Q(name__icontains=text) | Q(object_id=text) | Q(object_id__in=renamed))

    # Few matches are fetched through the indexes. Many are met soon enough by reading from the newest entry.
    by_itself = Q(*own, _connector=Q.OR)
    matches = Q()
    for ids, condition in (
        (AuditEntry.objects.filter(by_itself).values_list("pk", flat=True), by_itself),
        (subjects.order_by().values_list("entry", flat=True), Exists(subjects.filter(entry=OuterRef("pk")))),
    ):
        found = list(ids[: FEW + 1])
        matches |= Q(condition) if len(found) > FEW else Q(pk__in=found)
    return entries.filter(matches)
