"""What a customer can see and do, and all that they cannot."""

import pytest
from django.db import transaction

from capture.core import audit, customers
from capture.core.actors import Actor
from capture.core.exceptions import Denied
from capture.core.models import AuditEntry, Project
from deliveries.endpoints import configuration
from deliveries.models import Delivery, Endpoint
from failures.models import Job
from messages_app.models import EventType, Message
from tests.access.conftest import populate
from tests.access.test_routes import ADMIN, ANYONE, API, PAGES, fill
from tests.support.api import Api, CustomerApi, error_of
from tests.support.receivers import Answer
from tests.support.working import fail_all_that_is_due, work

URL = "https://example.com/hook"
READS = {
    "GET /api/endpoints",
    "GET /api/endpoints/{endpoint}",
    "GET /api/channels/{channel}",
    "GET /api/deliveries",
    "GET /api/deliveries/{delivery}",
    "GET /api/messages/{message}/payload",
    "GET /api/event-types",
    "GET /api/event-types/ours.example",
    "GET /api/jobs/{job}",
}
WRITES = {
    "POST /api/endpoints",
    *(f"{method} /api/{n}s/{{{n}}}" for method in ("PATCH", "DELETE") for n in ("endpoint", "channel")),
    *(f"POST /api/endpoints/{{endpoint}}/{n}" for n in ("channels", "rotate-secret", "end-old-secrets")),
    *(f"POST /api/endpoints/{{endpoint}}/{n}" for n in ("backfill", "backfill/count", "send-waiting")),
    "GET /api/endpoints/{endpoint}/secret",
    *(f"POST /api/deliveries/{{delivery}}/{n}" for n in ("retry", "skip", "replay")),
    "POST /api/messages/test",
    "POST /api/failed/resubmit",
    "POST /api/jobs/{job}/cancel",
}


@pytest.fixture
def ids(api, live, receiver):
    """One of everything, as far as possible acme's."""
    ours = populate(api, "ours", receiver(500).url)
    Endpoint.objects.update(customer_id="acme", made_by_customer=True)
    Message.objects.update(customer_id="acme")
    Job.objects.filter(pk=ours.job).update(creator=None, customer_id="acme", customer_environment=live)
    EventType.objects.create(project=live.project, name="a.b", example_payload="{}")
    EventType.objects.update(offered=True)
    return vars(ours)


def walk(customer, rows, ids):
    """Another test makes sure that these tables have every route."""
    for request, who, granted, body in ((*row, None)[:4] for row in rows):
        method, path = fill(request, ids).split(" ", 1)
        with transaction.atomic():
            response = customer.request(method, path, fill(body, ids))
            transaction.set_rollback(True)
        if who != ANYONE and granted != 405:
            yield request, granted, response


@pytest.mark.parametrize("read_only", [False, True])
def test_a_token_opens_only_the_listed_routes(api, ids, read_only):
    customer, opened = CustomerApi(api, "acme", read_only=read_only), set()
    for request, granted, response in walk(customer, API, ids):
        if response.status_code != 403:
            assert response.status_code == granted, request
            opened.add(request.partition("?")[0])
    assert opened == (READS if read_only else READS | WRITES)
    customer.request("GET", "/api/schema", expect=403)


def test_a_token_opens_no_page(api, ids):
    staff_pages = [row for row in (*PAGES, *ADMIN) if " /portal" not in row[0]]
    for request, _, response in walk(CustomerApi(api, "acme"), staff_pages, ids):
        assert "login" in response.get("Location", ""), request


@pytest.mark.parametrize("stranger", ["another customer", "another environment", "another project"])
def test_what_is_not_theirs_is_answered_as_if_it_did_not_exist(api, live, ids, stranger):
    project = Project.objects.create(name="Other", slug="other") if stranger == "another project" else live.project
    environment = project.environments.get(name="test" if stranger == "another environment" else "live")
    customer = CustomerApi(Api(api.user, environment), "rival" if stranger == "another customer" else "acme")
    unknown = {name: f"{pk[:-4]}0000" if isinstance(pk, str) else pk for name, pk in ids.items()}
    naming = [row for row in API if any(f"{{{name}}}" in str(row) for name in ids)]
    for (request, _, real), (*_, made_up) in zip(
        walk(customer, naming, ids), walk(customer, naming, unknown), strict=True
    ):
        assert real.status_code >= 400, request
        assert real.text.replace(ids["endpoint"], unknown["endpoint"]) == made_up.text, request
    assert customer.ids("/api/endpoints") == customer.ids("/api/deliveries") == []


def test_an_endpoint_with_another_kind_of_channel_is_hidden_with_its_history(api, acme):
    endpoint = api.endpoint(URL, {"kind": "slack", "url": "https://hooks.slack.com/services/a/b/c"}, customer_id="acme")
    deleted = api.endpoint(URL, {"kind": "slack", "url": "https://hooks.slack.com/services/a/b/c"}, customer_id="acme")
    api.endpoint(URL)
    message = api.publish(customer_id="acme")
    api.delete(f"/api/endpoints/{deleted['id']}")
    assert acme.ids("/api/endpoints") == acme.ids("/api/deliveries") == []
    acme.get(f"/api/messages/{message['id']}/payload", expect=404)

    webhook, slack = (channel["id"] for channel in endpoint["channels"])
    api.delete(f"/api/channels/{slack}")
    assert [each["channel"] for each in acme.get("/api/deliveries")["results"]] == [webhook]


def test_an_endpoint_that_changes_hands_does_not_bring_its_history(api, acme):
    endpoint = api.endpoint(URL)
    theirs, _, mine = (api.publish(customer_id=each) for each in ("rival", None, "acme"))
    fail_all_that_is_due()
    api.patch(f"/api/endpoints/{endpoint['id']}", {"customer_id": "acme"})
    assert acme.ids("/api/deliveries") == mine["deliveries"]
    acme.get(f"/api/messages/{theirs['id']}/payload", expect=404)
    acme.act("retry", theirs, expect=404)
    assert acme.post("/api/failed/resubmit", {"range": "all"})["total"] == 1
    assert [each.pk for each in Delivery.objects.filter(status="pending")] == mine["deliveries"]


def test_a_payload_is_shown_only_as_far_as_it_was_sent(api, acme):
    shaped = {"kind": "webhook", "url": URL, "filter": "payload.public", "template": '{"hush": 1}'}
    api.endpoint(shaped, customer_id="acme", event_types=["order.*"])
    sent, _ = (api.publish({"public": each}, "order.made", customer_id="acme") for each in (True, False))
    assert acme.ids("/api/deliveries") == sent["deliveries"]
    acme.get(f"/api/messages/{sent['id']}/payload", expect=404)
    assert not any(word in str(acme.get("/api/endpoints")) for word in ("hush", "public"))
    acme.endpoint(URL)
    acme.get(f"/api/messages/{api.publish(customer_id='acme', sensitive=True)['id']}/payload", expect=409)


def test_no_answer_or_filter_tells_what_only_staff_know(api, acme, receiver):
    hook = receiver(Answer(500, body=b"Inside story"))
    channel = {"kind": "webhook", "url": f"{hook.url}/hush", "headers": {"X-Key": "hush"}}
    api.endpoint(channel, customer_id="acme", retry_delays=[], record_error_detail=True)
    Endpoint.objects.update(key="hush")
    message = api.publish(customer_id="acme", tags=["hush"], publisher="hush", session_id="hush")
    work()
    assert "Inside story" in api.post("/api/failed/search", expect=200)["results"][0]["error"]
    answers = str([acme.get("/api/endpoints"), acme.get("/api/deliveries"), acme.act("retry", message)])
    assert not any(word in answers for word in ("hush", "Inside story", "admin"))
    for name in ("q", "recipient", "behind", "held"):
        assert error_of(acme.get("/api/deliveries", expect=400, **{name: "hush"}))["code"] == "staff_only"
    for name in ("error", "pattern", "publisher", "session_id"):
        assert error_of(acme.post("/api/failed/resubmit", {name: "hush"}, expect=400))["code"] == "staff_only"
    assert acme.ids("/api/deliveries", event_type="invoice.paid", status="pending") == message["deliveries"]


def test_a_job_is_seen_by_its_customer_and_staffs_job_is_not(api, acme, logged_in):
    acme.endpoint(URL)
    api.publish_many(range(2), customer_id="acme")
    fail_all_that_is_due()
    staffs = api.post("/api/failed/resubmit", {"range": "all", "limit": 1, "note": "They are rude"})
    own = acme.post("/api/failed/resubmit", {"range": "all"})
    acme.get(f"/api/jobs/{staffs['id']}", expect=404)
    assert "Started by customer:acme" in logged_in(api.user).get(f"/jobs/{own['id']}").text
    assert acme.post(f"/api/jobs/{own['id']}/cancel", expect=200)["status"] == "cancelled"
    CustomerApi(api, "acme", read_only=True).post("/api/failed/resubmit", {"event_type": "none"}, expect=403)


@pytest.mark.parametrize("who", [{"customer_id": "eve@example.com"}, {"recipient": "Eve@example.com"}])
def test_an_erased_customers_job_forgets_them_and_sends_no_more(api, acme, logged_in, who):
    eve = CustomerApi(api, "eve@example.com")
    endpoint = eve.endpoint(URL)
    acme.endpoint(URL)
    for customer_id in ("acme", "eve@example.com"):
        api.publish(customer_id=customer_id)
    fail_all_that_is_due()
    hers, theirs = (each.post("/api/failed/resubmit", {"range": "all"})["id"] for each in (eve, acme))
    assert api.post("/api/erasures", who)["status"] == "done"
    assert Job.objects.values_list("customer_id", "fingerprint").get(pk=hers) == ("", "")
    assert "Started by a deleted user" in logged_in(api.user).get(f"/jobs/{hers}").text
    assert api.get(f"/api/jobs/{hers}")["status"] == "done"
    assert api.ids("/api/deliveries", endpoint=endpoint["id"], status="pending") == []
    assert acme.get(f"/api/jobs/{theirs}")["status"] == "running"


def test_a_repeat_gets_only_the_same_customers_first_answer(api, acme):
    def create(customer, expect=201):
        body = {"name": "Ours", "channels": [{"kind": "webhook", "url": URL}]}
        return customer.post("/api/endpoints", body, expect, headers={"Idempotency-Key": "1"})

    first = create(acme)
    assert create(CustomerApi(api, "acme")) == first
    assert create(CustomerApi(api, "rival"))["customer_id"] == "rival"
    create(CustomerApi(api, "acme", read_only=True), expect=403)


def test_an_operator_viewing_as_a_customer_reads_no_more_than_they_do(api, acme, operator, live):
    own, _ = acme.endpoint(URL), api.endpoint(URL)
    viewer = customers.viewing_as(Actor(operator), live, "acme")
    assert [each.pk for each in Endpoint.objects.visible_to(viewer)] == [own["id"]]
    with pytest.raises(Denied):
        configuration.reveal_secret(viewer, Endpoint.objects.get(pk=own["id"]))
    audit.record(viewer, "look")
    assert AuditEntry.objects.values_list("user", "customer_id").get(action="look") == ("admin", "acme")
