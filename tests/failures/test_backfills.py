from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capture.core import customers
from capture.core.actors import CAPTURE, Actor, Customer
from capture.core.db import portions
from capture.core.models import Plan
from deliveries.models import Delivery, Endpoint
from failures import backfills, jobs
from failures.models import Job
from messages_app import missed, publishing, quotas, retention
from messages_app.models import EventType, Message
from tests.support.api import Api, refusal_of
from tests.support.follow_ups import run_queued_tasks
from tests.support.receivers import free_port
from tests.support.screens import see
from tests.support.working import at_once, claim, send, work

EVER = {"since": "2020-01-01T00:00:00Z"}


@pytest.fixture
def hook(receiver):
    return receiver()


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(missed, "MESSAGES", 2)
    monkeypatch.setattr(missed, "LOOKED_AT", 3)


def start(api, endpoint, expect=202, **fields):
    return api.post(f"/api/endpoints/{endpoint['id']}/backfill", EVER | fields, expect=expect)


def count(api, endpoint, **fields):
    return api.post(f"/api/endpoints/{endpoint['id']}/backfill/count", EVER | fields, expect=200)["count"]


def finished(api, job):
    run_queued_tasks()
    work()
    return api.get(f"/api/jobs/{job['id']}")


def arrived(hook):
    return [request.json for request in hook.received]


def test_it_sends_what_was_missed_once_and_in_order(api, hook, small_steps):
    for number in range(5):
        api.publish(number, session_id="one")
        api.publish_many(range(4), "other.thing")
    endpoint = api.endpoint(hook.url, event_types=["invoice.*"])
    api.publish("live")
    work()
    assert count(api, endpoint) == 5
    job = finished(api, start(api, endpoint))
    assert (job["status"], job["total"], job["done"], job["refused"]) == ("done", 5, 5, {})
    assert finished(api, start(api, endpoint))["total"] == 0
    assert arrived(hook) == ["live", 0, 1, 2, 3, 4]


def test_it_leaves_out_what_should_not_go_any_more(api, hook, receiver, later):
    other = api.endpoint(receiver().url, paused=True)
    api.post(f"/api/messages/{api.publish('cancelled')['id']}/cancel", expect=200)
    api.publish("expired", expires_in=60)
    api.publish("sensitive", sensitive=True)
    api.post("/api/messages/test", {"endpoint": other["id"], "event_type": "invoice.paid"})
    api.publish_many(["old", "new"], supersedes_key="state")
    api.publish("scheduled", send_at=(timezone.now() + timedelta(hours=1)).isoformat())
    later(minutes=2)
    job = finished(api, start(api, api.endpoint(hook.url)))
    assert (job["status"], job["total"], job["done"], arrived(hook)) == ("done", 2, 2, ["new"])
    later(hours=1)
    work()
    assert arrived(hook) == ["new", "scheduled"]


def test_it_keeps_to_its_times_and_its_pace(api, hook, later):
    api.publish("before")
    since = timezone.now().isoformat()
    api.publish_many(range(3))
    until = timezone.now() + timedelta(seconds=1)
    later(seconds=2)
    api.publish("after")
    job = start(api, api.endpoint(hook.url), since=since, until=until.isoformat(), rate_per_second=0.1)
    assert finished(api, job)["status"] == "running"
    assert arrived(hook) == [0]
    for _ in range(3):
        later(seconds=10)
        work()
    assert (finished(api, job)["status"], arrived(hook)) == ("done", [0, 1, 2])


def test_filters_apply_and_the_job_says_so(api, hook):
    api.publish_many(range(4))
    job = finished(api, start(api, api.endpoint({"kind": "webhook", "url": hook.url, "filter": "payload > 2"})))
    assert (job["done"], job["refused"], arrived(hook)) == (1, {"dropped": 3}, [3])


def test_a_filtered_step_takes_only_the_payloads_that_fit_in_memory(api, hook, monkeypatch):
    monkeypatch.setattr(portions, "MOST_BYTES", 2)
    api.publish_many(range(5))
    job = start(api, api.endpoint({"kind": "webhook", "url": hook.url, "filter": "payload < 9"}))
    assert Delivery.objects.count() == 2
    assert (finished(api, job)["done"], sorted(arrived(hook))) == (5, [0, 1, 2, 3, 4])


def test_a_throttle_applies_and_the_job_says_so(api, hook):
    api.publish_many(range(4))
    endpoint = api.endpoint({"kind": "webhook", "url": hook.url, "throttle": {"max": 1, "per_seconds": 60}})
    job = finished(api, start(api, endpoint))
    assert (job["status"], job["done"], job["refused"], arrived(hook)) == ("done", 1, {"throttled": 3}, [0])
    assert count(api, endpoint) == 0


def test_what_a_cancelled_one_did_not_send_is_left_for_the_next(api, hook):
    api.publish_many(range(3), session_id="one")
    endpoint = api.endpoint(hook.url)
    job = start(api, endpoint)
    send(claim())
    cancelled = api.post(f"/api/jobs/{job['id']}/cancel", expect=200)
    assert (cancelled["status"], cancelled["done"], cancelled["refused"]) == ("cancelled", 1, {})
    assert finished(api, start(api, endpoint))["done"] == 2
    assert arrived(hook) == [0, 1, 2]


def test_unrouted_messages_count_towards_the_monthly_limit(api, hook, live):
    api.publish_many(range(3))
    Plan.objects.update(monthly_limit=2)
    job = finished(api, start(api, api.endpoint(hook.url)))
    assert (job["done"], job["refused"], sorted(arrived(hook))) == (2, {"monthly_limit": 1}, [0, 1])
    assert quotas.used_this_month(live.project_id) == Message.objects.filter(is_routed=True).count() == 2


@pytest.mark.parametrize(
    ("change", "done", "refused"),
    [
        ({"paused": True}, 0, {}),
        ({"event_types": ["*"]}, 4, {}),
        ({"event_types": ["none"]}, 2, {"not_missed": 2}),
        ({"disabled_at": timezone.now()}, 2, {"endpoint_disabled": 2}),
        ({"deleted_at": timezone.now()}, 0, {"destination_deleted": 4}),
    ],
)
def test_a_change_in_mid_job_and_a_lost_task(api, hook, small_steps, change, done, refused):
    api.publish_many(range(4))
    api.publish_many(range(4), "other.thing")
    endpoint = api.endpoint(hook.url, event_types=["invoice.paid"])
    job = start(api, endpoint)
    stored = Endpoint.objects.get()
    vars(stored).update(change)
    stored.save()
    jobs.resume_all()
    job = finished(api, job)
    assert (job["done"], job["refused"]) == (done, refused)
    assert job["status"] == ("running" if "paused" in change else "done")


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time")
@pytest.mark.django_db(transaction=True)
def test_two_at_once_beside_route_send_nothing_twice(api, live):
    messages = api.publish_many(range(30))
    endpoint = Endpoint.objects.get(pk=api.endpoint("https://example.com")["id"])
    since = timezone.now() - timedelta(hours=1)

    def route():
        for message in reversed(messages):
            with transaction.atomic():
                if not Message.objects.select_for_update().get(pk=message["id"]).is_routed:
                    publishing.route(message["id"])

    at_once(route, *(lambda rate=rate: backfills.start(CAPTURE, endpoint, since, None, rate) for rate in (1, 2)))
    assert Delivery.objects.count() == quotas.used_this_month(live.project_id) == 30


def test_a_step_ends_with_the_message_whose_recipients_fill_it(api, monkeypatch):
    monkeypatch.setattr(missed, "DELIVERIES", 6)
    sizes = [1, 2, 8, 1, 1]
    messages = [api.publish(to=[f"p{n}@example.com" for n in range(size)]) for size in sizes]
    server = {"name": "Mail", "kind": "smtp", "host": "127.0.0.1", "from_address": "capture@example.com"}
    via = api.post("/api/connections", server | {"port": free_port()}, expect=201)
    endpoint = api.endpoint({"kind": "mail", "connection": via["id"], "audience": "message"})

    def queued():
        return [Delivery.objects.filter(message=message["id"]).count() for message in messages]

    api.post(f"/api/endpoints/{endpoint['id']}/backfill", EVER)
    assert queued() == [1, 2, 8, 0, 0]
    run_queued_tasks()
    assert queued() == sizes


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time")
@pytest.mark.django_db(transaction=True)
def test_retention_removes_a_message_or_leaves_it_to_be_sent(api, live, hook, small_steps, monkeypatch):
    monkeypatch.setattr(retention, "MESSAGES_PER_LOOK", 3)
    api.publish_many(range(60))
    job, cutoff = start(api, api.endpoint(hook.url)), timezone.now()
    at_once(lambda: jobs.work(job["id"], Job.objects.get().run), lambda: list(retention.prune(live.pk, cutoff)))
    job, kept = finished(api, job), Message.objects.count()
    assert (job["status"], job["done"], len(set(arrived(hook)))) == ("done", kept, kept)
    assert job["refused"].get("not_missed", 0) == 60 - kept


NAMES = ["a", "A", "a.b", "A.b", "a.b.c", "a_b", "ab.c", "a.", "capture.x", "Capture.x"]
PATTERNS = ["*", "a.*", "A.*", "a.b.*", "a%.*", "capture.*", *NAMES]


@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(PATTERNS), min_size=1, max_size=3), st.sampled_from(["", "acme"]), st.booleans())
def test_the_count_agrees_with_routing(api, live, patterns, customer_id, is_own):
    if not (endpoint := Endpoint.objects.first()):
        EventType.objects.bulk_create(EventType(project=live.project, name=name, offered=True) for name in NAMES[:7:3])
        events = [Message(event_type=n, customer_id=c, payload="1") for n in NAMES for c in ("", "acme", "Acme")]
        publishing.publish(live.pk, events)
        endpoint = Endpoint.objects.get(pk=api.endpoint("https://example.com")["id"])
    endpoint.event_types, endpoint.customer_id = patterns, customer_id
    endpoint.made_by_customer = is_own and bool(customer_id)
    endpoint.save()
    routed = publishing.PublishContext.of(live.pk).routes_of(list(Message.objects.all()))
    assert backfills.find(CAPTURE, endpoint, backfills.EARLIEST).count() == sum(map(bool, routed))


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL plans by the tables' sizes")
@pytest.mark.parametrize(("customer_id", "index"), [(None, "message_by_environment"), ("acme", "message_by_customer")])
def test_counting_reads_one_stretch_of_one_index(api, customer_id, index):
    endpoint = api.endpoint("https://example.com", customer_id=customer_id, event_types=["invoice.paid"])
    found = backfills.find(CAPTURE, Endpoint.objects.get(pk=endpoint["id"]), backfills.EARLIEST)
    with CaptureQueriesContext(connection) as queries:
        found.count()
    with connection.cursor() as cursor:
        plan = str(cursor.execute(f"EXPLAIN QUERY PLAN {queries[-1]['sql']}").fetchall())
    assert all(name in plan for name in (index, "message_by_supersedes_key", "delivery_message_id")), plan
    assert "SCAN" not in plan


def test_a_customer_backfills_their_own_within_their_quota(api, live, operator, settings):
    EventType.objects.create(project=live.project, name="invoice.paid", offered=True)
    api.publish_many(range(3), customer_id="acme")
    api.publish(customer_id="rival")
    api.publish(event_type="fraud.flagged", customer_id="acme")
    acme, rival = Api(operator, live), Api(operator, live)
    for client, name in ((acme, "acme"), (rival, "rival")):
        client.client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {customers.make_link(CAPTURE, live, name).token}"
    endpoint = acme.endpoint("https://example.com")
    start(rival, endpoint, expect=404)
    settings.CAPTURE_CUSTOMER_RETRIES = 2
    assert refusal_of(start(acme, endpoint, expect=429)) == "retry_quota"
    settings.CAPTURE_CUSTOMER_RETRIES = 3
    assert start(acme, endpoint)["total"] == Delivery.objects.count() == 3
    assert [Job.objects.visible_to(Actor(customer=Customer(live.pk, n))).count() for n in ("acme", "rival")] == [1, 0]


@pytest.mark.parametrize(
    "fields",
    [
        {"since": None},
        {"since": "2999-01-01"},
        {"since": "0001-01-01"},
        {"until": "2019-01-01"},
        {"rate_per_second": 0},
    ],
)
def test_bad_input_names_its_field(api, fields):
    [error] = start(api, api.endpoint("https://example.com"), expect=400, **fields)["errors"]
    assert [error["attr"]] == list(fields)


def test_the_page_never_sends_more_than_it_showed(api, browser):
    api.publish_many(range(2))
    url = f"/endpoints/{api.endpoint('https://example.com')['id']}/backfill"
    assert "2 messages to send" in browser.get(url).text
    assert "More can be sent now" in browser.post(url, EVER | {"confirmed": 1}).text
    assert "Enter a valid date" in browser.get(url, {"since": "soon"}).text
    assert "Give a time in the past" in browser.get(url, {"since": "2999-01-01"}).text
    assert "0 of 2 sent" in browser.post(url, EVER | {"confirmed": 2}, follow=True).text


def test_the_page_counts_again_if_the_times_were_changed_before_sending(api, browser):
    api.publish_many(range(2))
    page = see(browser, f"/endpoints/{api.endpoint('https://example.com')['id']}/backfill", since="2020-01-01T00:00")
    narrower = {"typed-since": "2020-01-01T00:00", "typed-until": "2021-01-01T00:00", "rate_per_second": "7"}
    page = page.press("Send 2", **narrower)
    assert ("Nothing to send" in page.text, "You changed the times" in page.text) == (True, True)
    assert not Job.objects.exists()

    wider = {"typed-since": "2020-01-01T00:00", "typed-until": ""}
    page = page.press("Count", count="1", **wider)
    assert ('value="7"' in page.html, "You changed the times" in page.text) == (True, False)
    assert "0 of 2 sent" in page.press("Send 2", **wider).text


def test_a_resubmit_is_not_told_that_a_running_backfill_has_taken_failures(api, outage, billing, browser):
    outage.fail(1)
    api.patch(f"/api/endpoints/{billing['id']}", {"event_types": ["nothing"]})
    api.publish()
    api.patch(f"/api/endpoints/{billing['id']}", {"event_types": ["*"]})
    start(api, billing)
    text = see(browser, "/failed/resubmit", range="all").text
    assert ("It sends to an endpoint listed here" in text, "not counted here" in text) == (True, False)


def test_its_results_keep_what_was_repaired_later(api, browser, hook):
    api.publish_many(range(3), session_id="one")
    api.publish()
    hook.answer = 410
    job = finished(api, start(api, api.endpoint(hook.url)))
    assert see(browser, f"/jobs/{job['id']}").tiles == {"Deferred": "2", "Failed": "2"}

    hook.answer = 204
    api.publish("live")
    api.post(f"/api/deliveries/{Delivery.objects.filter(session_id='one').earliest('pk').pk}/retry")
    assert "2 of 4 sent" in see(browser, f"/jobs/{job['id']}").text
    finished(api, api.post("/api/failed/resubmit", {"range": "all"}, expect=202))
    assert api.get(f"/api/jobs/{job['id']}")["done"] == 4
    assert see(browser, f"/jobs/{job['id']}").tiles == {"Succeeded": "4"}


def test_a_cancelled_one_leads_to_the_next_and_metrics_accounts_for_both(api, browser, hook, logged_in, user_with):
    api.publish_many(range(3))
    endpoint = api.endpoint(hook.url)
    job = start(api, endpoint, rate_per_second=500)
    api.publish()
    cancelled = see(browser, f"/jobs/{job['id']}").press("Cancel the rest")
    assert "Another backfill" not in see(logged_in(user_with("contributor", endpoint)), cancelled.url).links
    question, stale = (cancelled.follow("Another backfill") for _ in range(2))
    assert 'value="500.0"' in question.html
    question.press("Send 3", **question.times)
    work()
    assert "None of these is left to send" in stale.press("Send 3", **stale.times).text

    metrics = see(browser, "/metrics")
    assert (metrics.tiles["Accepted"], metrics.tiles["Delivered"]) == ("7", "4")
    assert "Accepted is 3 more than Delivered and Failed together" in metrics.text
    assert len(metrics.follow("those that were cancelled").rows) == 3


def test_the_page_says_when_there_is_no_channel_to_send_to(api, browser, hook):
    api.publish()
    endpoint = api.endpoint(hook.url)
    api.delete(f"/api/channels/{endpoint['channels'][0]['id']}")
    assert "has no channel to send to" in see(browser, f"/endpoints/{endpoint['id']}/backfill").text
