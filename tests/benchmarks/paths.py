"""The pages and lists that the part `history` times. `seeding.audience` supplies what is in braces."""

MESSAGE_STATUSES = ("succeeded", "retrying", "pending", "failed", "skipped", "no_endpoint", "cancelled")
_LISTS = [
    "messages",
    "messages?cursor={message}",
    *(f"messages?status={status}" for status in MESSAGE_STATUSES),
    *(f"messages?q={text}" for text in ("rare-customer", "rare.event", "event-0-1000", "event.3", "{message}", "none")),
    "messages?event_type=rare.event&range=30d",
    "messages?customer_id=rare-customer",
    "messages/{message}",
    "deliveries",
    "deliveries?cursor={delivery}",
    *(f"deliveries?status={status}" for status in ("succeeded", "failed", "skipped")),
    *(f"deliveries?q={text}" for text in ("r***@example.org", "a***@example.com", "event+9", "event", "none")),
    "deliveries?recipient={address}",
    *(
        f"{name}?q={text}"
        for name in ("messages", "deliveries")
        for text in ("INV-1000", "eu", "{delivery}", "{address}")
    ),
    "deliveries?source_kind=reporter",
    "deliveries?endpoint={endpoint}",
    "deliveries?channel={channel}&range=7d",
    "deliveries/{delivery}",
    "endpoints",
    "endpoints/{endpoint}",
    *(f"endpoints?{query}" for query in ("customer_id=customer-7", "health=failing")),
]
_FAILED = ["", "?range=all&view=endpoint&split=endpoint", "?view=error", "?error=store+7", "?cursor={failure}"]
_FAILED += ["?range=all&q={delivery}", "?range=all&q=none", "/resubmit?range=all", "/skip?range=all"]
_ADMIN = [
    "",
    *(f"deliveries/delivery/{query}" for query in ("", "?cursor={delivery}", "?status=failed", "?q={message}")),
    *(f"messages_app/message/{query}" for query in ("", "?status=failed", "?q=rare-customer", "{message}/change/")),
    *(f"failures/failureevent/{query}" for query in ("", "?state=skipped", "?q={delivery}")),
    *(f"deliveries/endpoint/{query}" for query in ("", "?q=none", "?q=customer-7")),
    "messages_app/message/?status=cancelled",
    "deliveries/endpoint/{endpoint}/change/",
    "deliveries/delivery/{delivery}/change/",
]
_OPERATORS_ONLY = ["/api/audit", "/admin/capture/auditentry/", "/api/metrics"]
_OPERATORS_ONLY += ["/api/sources", "/api/connections", "/admin/failures/job/", "/admin/messages_app/source/"]
_OPERATORS_ONLY += [f"/admin/deliveries/{name}/" for name in ("channel", "connection")]
_OPERATORS_ONLY += [f"/admin/capture/{name}/" for name in ("apikey", "user", "project", "plan")]
_OPERATORS_ONLY += ["/admin/auth/group/", "/admin/messages_app/eventtype/", "/admin/capture/auditentry/?cursor={audit}"]
_OPERATORS_ONLY += ["/admin/deliveries/channel/{channel}/change/", "/admin/failures/failureevent/{failure}/change/"]
_OPERATORS_ONLY += [f"/admin/{name}/" for name in ("capture/portal", "failures/erasure")]
_OPERATORS_ONLY += ["/admin/deliveries/endpoint/{endpoint}/history/", "/admin/deliveries/endpoint/add/"]
_OPERATORS_ONLY += ["/admin/capture/auditentry/?result=denied", "/api/audit?subject={endpoint}"]
_OPERATORS_ONLY += ["/endpoints/{endpoint}/backfill", "/messages/test", "/api/event-types"]
_OPERATORS_ONLY += ["/suppressions", "/api/suppressions"]
AUDIT_SEARCHES = [
    f"{root}?q={text}"
    for root in ("/admin/capture/auditentry/", "/api/audit")
    for text in ("none", "rare.user", "order+1001", "old+warehouse", "{endpoint}", "user3", "deploy")
]
AUDIT_SEARCHES += ["/api/audit?q=192.0.2.250"]
CANCELLED = [f"/{root}?status=cancelled" for root in ("messages", "api/messages", "admin/messages_app/message/")]
EXPORTS = ["/deliveries.csv?range=24h", "/messages.csv?range=24h", "/failed.csv?range=all", "/endpoints.csv"]
MONTH_OF_METRICS = "/metrics?range=30d"

_OF_STAFF = [
    *(f"{root}{path}" for path in _LISTS for root in ("/", "/api/")),
    *(f"/endpoints?q={text}" for text in ("none", "event")),
    *(f"/failed{query}" for query in _FAILED),
    *(f"/api/failed/{view}" for view in ("search", "histogram", "error-groups")),
    *(f"/metrics?range={name}" for name in ("24h", "7d", "30d")),
    *(f"/admin/{path}" for path in _ADMIN),
]
_DELIVERY_FILTERS = ("", "?status=failed", "?status=skipped", "?event_type=event.3", "?event_type=none")
_OF_ANY_CUSTOMER = [
    *(f"{{portal}}/{page}" for page in ("endpoints", "endpoints/new", "event-types", "signatures")),
    *(f"{root}/deliveries{query}" for root in ("{portal}", "/api") for query in _DELIVERY_FILTERS),
    "/api/endpoints",
]
_OF_THE_BUSY_CUSTOMER = [
    *(f"{{portal}}/endpoints/{{their_endpoint}}{page}" for page in ("", "/edit", "/backfill", "/resubmit")),
    *(f"{{portal}}/deliveries{query}" for query in ("/{their_delivery}", "?cursor={their_delivery}")),
    "{portal}/resubmit",
    "/api/deliveries/{their_delivery}",
]
# By the name under which `seeding.audience` gives their credentials.
VISITORS = {
    "admin": ("an operator", [*_OF_STAFF, *_OPERATORS_ONLY, *AUDIT_SEARCHES]),
    "reader": ("a Reader of 3 endpoints", _OF_STAFF),
    "busy": ("a customer with 5% of the history", [*_OF_ANY_CUSTOMER, *_OF_THE_BUSY_CUSTOMER]),
    "quiet": ("a customer with no history", _OF_ANY_CUSTOMER),
}
