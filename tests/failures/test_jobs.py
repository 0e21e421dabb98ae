"""Bulk resubmits and skips. The test plays the worker, and the clock moves only when told to."""

from datetime import timedelta

import pytest
from django_q.models import OrmQ

from deliveries.models import Endpoint, Pace
from deliveries.queue import transitions
from failures import jobs
from failures.models import FailureEvent, Job
from tests.support.access import set_role
from tests.support.api import error_of
from tests.support.follow_ups import run_queued_tasks
from tests.support.outages import found, search
from tests.support.screens import see
from tests.support.working import at_once, claim, send, work

EVERYTHING = {"range": "all"}


def start(api, action="resubmit", **fields):
    return api.post(f"/api/failed/{action}", EVERYTHING | fields)["id"]


def progress(api, job):
    answer = api.get(f"/api/jobs/{job}")
    return answer["status"], answer["total"], answer["done"], answer["refused"]


def sends_each_second(clock, outage, seconds):
    """The drain looks five times a second."""
    counts = []
    for _ in range(seconds):
        before = len(outage.arrived)
        for _ in range(5):
            work()
            clock.shift(0.2)
        counts.append(len(outage.arrived) - before)
    return counts


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("failures.repairing.BATCH", 2)


def test_resubmitting_sends_every_match_again_under_its_id(api, outage, billing, small_batches):
    ids, other = outage.fail(5, publisher="shop"), outage.fail()
    outage.end()
    job = start(api, publisher="shop")
    assert progress(api, job) == ("running", 5, 0, {})
    run_queued_tasks()
    work()
    assert progress(api, job) == ("done", 5, 5, {})
    assert (sorted(outage.arrived), found(api)) == (sorted(ids), other)


@pytest.mark.parametrize("action", ["resubmit", "skip"])
def test_what_failed_after_the_search_is_left_alone(clock, api, outage, billing, action):
    outage.fail(2)
    seen = search(api)["as_of"]
    clock.shift(timedelta.resolution)
    unseen = outage.fail()
    job = start(api, action, as_of=seen)
    outage.end()
    work()
    assert (progress(api, job), found(api)) == (("done", 2, 2, {}), unseen)


def test_a_range_does_not_slide_while_the_job_waits(clock, api, outage, billing, small_batches):
    outage.fail(4)
    start(api, "skip", range="1h")
    clock.shift(timedelta(hours=2))
    later = outage.fail()
    run_queued_tasks()
    assert found(api, **EVERYTHING) == later


def test_a_job_does_not_chase_what_fails_again(api, outage, billing, small_batches):
    outage.fail(5)
    job = start(api)
    work()
    run_queued_tasks()
    work()
    assert (progress(api, job), len(outage.arrived), len(found(api))) == (("done", 5, 5, {}), 10, 5)


def test_a_selection_ignores_the_range(clock, api, outage, billing):
    first, second = outage.fail(2)
    clock.shift(timedelta(days=3))
    start(api, "skip", range="1h", event_ids=[first, first])
    run_queued_tasks()
    assert found(api, **EVERYTHING) == [second]


@pytest.mark.parametrize("action", ["resubmit", "skip"])
@pytest.mark.parametrize(
    "body", [{}, {"event_ids": [], "range": "all"}, {"error": " ", "endpoints": []}, {"as_of": "2026-01-01T00:00Z"}]
)
def test_a_job_needs_a_selection_or_a_filter(api, action, body):
    api.post(f"/api/failed/{action}", body | {"note": "All of it"}, expect=400)
    assert not Job.objects.exists()


def test_the_oldest_go_first_at_the_chosen_pace(clock, api, outage, billing):
    ids = []
    for _ in range(8):
        ids += outage.fail()
        clock.shift(1)
    outage.end()
    job = start(api, rate_per_second=2)
    assert (sends_each_second(clock, outage, 2), outage.arrived) == ([3, 2], ids[:5])
    assert progress(api, job) == ("running", 8, 5, {})

    clock.shift(timedelta(hours=1))  # Time without a worker is not made up for in a burst.
    work()
    assert outage.arrived == ids[:6]


def test_a_pace_holds_when_a_paused_endpoint_is_resumed(clock, api, outage, billing, browser):
    outage.endpoint("Crm")
    outage.fail(30)
    outage.fail(20, "crm.lead")
    outage.end()
    api.patch(f"/api/endpoints/{billing['id']}", {"paused": True})
    job = start(api, rate_per_second=10)
    assert sends_each_second(clock, outage, 4) == [11, 9, 0, 0]
    assert progress(api, job) == ("running", 50, 20, {})
    assert "is paused" in browser.get(f"/jobs/{job}").text

    api.patch(f"/api/endpoints/{billing['id']}", {"paused": False})
    assert sends_each_second(clock, outage, 3) == [11, 10, 9]
    assert progress(api, job) == ("done", 50, 50, {})


@pytest.mark.parametrize(("action", "sends"), [("resubmit", [6, 5, 5, 2]), ("skip", [6, 5, 4, 0])])
def test_a_pace_covers_what_the_failures_blocked(clock, api, outage, billing, action, sends):
    for session in "abc":
        outage.fail(6, session_id=session)
    outage.end()
    start(api, action, rate_per_second=5)
    assert sends_each_second(clock, outage, 4) == sends


def test_a_pace_covers_automatic_retries_and_tests(clock, api, outage, billing):
    outage.fail(6)
    outage.hook.answer = 500
    for _ in range(6):
        api.post("/api/messages/test", {"endpoint": billing["id"], "event_type": "a"})
    work()
    api.patch(f"/api/endpoints/{billing['id']}", {"retry_delays": [3600]})
    outage.end()
    job = start(api, rate_per_second=5)
    assert sends_each_second(clock, outage, 3) == [6, 5, 1]
    assert progress(api, job) == ("running", 12, 12, {})

    jobs.resume_all()
    clock.shift(timedelta(hours=2))
    assert sends_each_second(clock, outage, 3) == [6, 5, 1]
    assert progress(api, job) == ("done", 12, 12, {})
    assert sum(row["is_test"] for row in api.get("/api/deliveries")["results"]) == 6
    jobs.resume_all()
    assert not Pace.objects.exists()


def test_each_job_keeps_its_own_pace_and_none_waits_in_a_task(clock, api, outage, billing):
    ids = {publisher: outage.fail(20, publisher=publisher) for publisher in "abc"}
    outage.end()
    for publisher, rate in zip(ids, (1, 2, 5), strict=True):
        start(api, publisher=publisher, rate_per_second=rate)
    assert not OrmQ.objects.exists()
    sends_each_second(clock, outage, 3)
    assert [len(set(each) & set(outage.arrived)) for each in ids.values()] == [4, 7, 16]


def test_a_retry_by_hand_is_not_held_to_an_earlier_jobs_pace(clock, api, outage, billing):
    holder, *blocked = outage.fail(3, session_id="a")
    start(api, rate_per_second=0.001)
    work()
    outage.end()
    clock.shift(61)
    api.post(f"/api/deliveries/{holder}/retry")
    work()
    assert outage.arrived == [holder, *blocked]


def test_live_traffic_goes_ahead_of_a_job(api, outage):
    outage.endpoint(max_in_flight=1)
    outage.fail(3)
    outage.end()
    start(api)
    run_queued_tasks()
    [live] = outage.fail()
    assert (outage.arrived[0], len(outage.arrived)) == (live, 4)


def test_a_trial_takes_the_oldest_that_can_be_sent(clock, api, outage, billing):
    expired = outage.fail(2, expires_in=60)
    clock.shift(61)
    oldest = outage.fail(2)
    clock.shift(1)
    rest = outage.fail(2)
    job = start(api, limit=2)
    assert progress(api, job) == ("running", 2, 0, {})
    assert set(found(api)) == {*expired, *rest}
    assert set(api.ids("/api/deliveries", status="pending")) == set(oldest)


def test_cancelling_keeps_what_was_done_and_leaves_the_rest(api, outage, billing, small_batches):
    outage.fail(5)
    job = start(api, "skip")
    for _ in range(2):
        assert api.post(f"/api/jobs/{job}/cancel", expect=200)["status"] == "cancelled"
    jobs.resume_all()
    run_queued_tasks()
    assert (progress(api, job), len(found(api))) == (("cancelled", 5, 2, {}), 3)
    assert len(api.get("/api/audit", action="cancel_job")["results"]) == 1


@pytest.mark.parametrize("pace", [None, 0.001])
def test_cancelling_takes_back_what_was_not_sent(api, outage, small_batches, pace):
    outage.endpoint(max_in_flight=1)
    outage.fail(3)
    outage.fail(2, status=410)
    before = search(api)["results"]
    outage.end()
    job = start(api, rate_per_second=pace)
    run_queued_tasks()
    send(claim())

    answer = api.post(f"/api/jobs/{job}/cancel", expect=200)
    work()
    assert (answer["status"], answer["done"], len(outage.arrived)) == ("cancelled", 1, 1)
    assert search(api)["results"] == [row for row in before if row["event_id"] not in outage.arrived]
    rest = start(api)  # Not too soon, since they were never sent.
    run_queued_tasks()
    work()
    assert progress(api, rest) == ("done", 4, 4, {})


def test_a_failure_that_is_taken_back_holds_its_session_only_if_it_did_before(api, outage, billing):
    outage.fail(status=415, session_id="free")
    outage.fail(session_id="held")
    job = start(api)
    behind = {name: api.publish(None, "billing.paid", session_id=name) for name in ("free", "held")}
    api.post(f"/api/jobs/{job}/cancel", expect=200)
    assert {name: api.status(message) for name, message in behind.items()} == {"free": "pending", "held": "deferred"}


def test_a_finished_job_stays_done(api, outage, billing):
    outage.fail()
    job = start(api)
    work()
    assert api.post(f"/api/jobs/{job}/cancel", expect=200)["status"] == "done"


def test_a_job_whose_task_was_lost_is_taken_up_where_it_stopped(api, outage, billing, small_batches):
    ids = outage.fail(5)
    outage.end()
    job = start(api)
    OrmQ.objects.all().delete()
    work()
    jobs.resume_all()
    jobs.work(job, 0)  # The old task, had it lived.
    assert len(found(api)) == 3
    run_queued_tasks()
    work()
    assert (progress(api, job), sorted(outage.arrived)) == (("done", 5, 5, {}), sorted(ids))


def test_a_job_that_stalls_is_resumed_unless_its_task_only_waits(clock, api, outage, billing, small_batches):
    outage.fail(5)
    job = start(api, "skip")
    clock.shift(6)
    jobs.resume_stalled()
    assert OrmQ.objects.all().delete()[0] == 1
    for _ in range(2):
        jobs.resume_stalled()
        assert OrmQ.objects.all().delete()[0] == 1
        jobs.resume_stalled()
        assert not OrmQ.objects.exists()
        clock.shift(6)
    jobs.resume_stalled()
    run_queued_tasks()
    assert progress(api, job) == ("done", 5, 5, {})


def test_a_crash_within_a_batch_loses_neither_failures_nor_counts(api, outage, billing, monkeypatch, small_batches):
    outage.fail(5)
    job = start(api, "skip")
    with monkeypatch.context() as patch:
        patch.setattr(Job, "save", lambda job: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run_queued_tasks()
    assert (progress(api, job), len(found(api))) == (("running", 5, 2, {}), 3)
    jobs.resume_all()
    run_queued_tasks()
    assert progress(api, job) == ("done", 5, 5, {})


@pytest.mark.django_db(transaction=True)
def test_a_double_click_starts_one_job_and_two_workers_act_once(api, outage, billing, small_batches):
    ids = outage.fail(6)
    outage.end()
    first, second = at_once(lambda: start(api), lambda: start(api))
    assert first == second
    at_once(lambda: jobs.work(first, 0), lambda: jobs.work(first, 0))
    work()
    assert (progress(api, first), sorted(outage.arrived)) == (("done", 6, 6, {}), sorted(ids))


def test_what_someone_else_resolved_meanwhile_is_counted_as_refused(api, outage, billing, small_batches):
    outage.fail(3)
    job = start(api, "skip")
    api.post(f"/api/deliveries/{found(api)[0]}/skip")
    run_queued_tasks()
    assert progress(api, job) == ("done", 3, 2, {"not_failed": 1})


@pytest.mark.parametrize("loss", ["demoted", "deactivated", "deleted"])
@pytest.mark.parametrize("action", ["resubmit", "skip"])
def test_a_job_stops_acting_when_its_creator_loses_the_role(api, api_as, outage, billing, small_batches, loss, action):
    outage.fail(5)
    theirs = api_as("contributor", billing)
    outage.end()
    job = start(theirs, action)
    work()
    if action == "resubmit":
        run_queued_tasks()
    if loss == "demoted":
        set_role(theirs.user, Endpoint.objects.get(), "reader")
    elif loss == "deactivated":
        theirs.user.is_active = False
        theirs.user.save()
    else:
        theirs.user.delete()
    jobs.resume_all()
    run_queued_tasks()
    assert (progress(api, job), len(found(api))) == (("done", 5, 2, {"forbidden": 3}), 3)


def test_a_skip_keeps_its_note_frees_the_session_and_can_be_replayed(api, outage, billing):
    holder, waiting = outage.fail(2, session_id="order-7")
    outage.end()
    start(api, "skip", note="Refunded by hand")
    run_queued_tasks()
    work()
    assert outage.arrived == [waiting]
    history = FailureEvent.objects.values_list("resolution", "resolved_by", "note").get()
    assert history == ("skipped", "admin", "Refunded by hand")
    api.post(f"/api/deliveries/{holder}/replay")
    work()
    assert len(set(outage.arrived) - {holder, waiting}) == 1


def test_a_job_is_seen_by_readers_and_cancelled_by_contributors_of_all_its_endpoints(api, api_as, outage, billing):
    crm = outage.endpoint("Crm")
    outage.fail(1)
    outage.fail(1, "crm.lead")
    path = f"/api/jobs/{start(api)}"
    colleague = api_as("contributor", billing)
    for role, read, cancel in ((None, 404, 404), ("reader", 200, 403), ("contributor", 200, 200)):
        set_role(colleague.user, Endpoint.objects.get(pk=crm["id"]), role)
        colleague.get(path, expect=read)
        colleague.post(f"{path}/cancel", expect=cancel)
    [denial] = api.get("/api/audit", denied=True)["results"]
    assert (denial["action"], crm["id"] in denial["detail"]) == ("cancel_job", True)


def test_what_was_cancelled_before_its_turn_is_not_counted_as_sent(clock, api, outage, billing, browser):
    crm = outage.endpoint("Crm")
    outage.fail(1)
    clock.shift(1)
    outage.fail(2, expires_in=30)
    outage.fail(3, "crm.lead")
    outage.end()
    api.patch(f"/api/endpoints/{crm['id']}", {"paused": True})
    job = start(api, rate_per_second=0.001)
    work()
    clock.shift(31)
    transitions.cancel_expired()
    for _ in range(2):
        assert progress(api, job) == ("running", 6, 1, {"expired": 2})
    api.delete(f"/api/endpoints/{crm['id']}")
    run_queued_tasks()
    assert progress(api, job) == ("done", 6, 1, {"expired": 2, "destination_deleted": 3})
    text = see(browser, f"/jobs/{job}").text
    assert "1 of 6 sent again" in text
    assert "2 cancelled before they were sent. In each case, the message expired" in text
    assert "3 cancelled before they were sent. In each case, its endpoint was deleted" in text


def test_a_resubmit_that_waits_in_its_session_is_counted_once_it_is_sent(api, outage, billing):
    [free] = outage.fail(status=415, session_id="a")
    [holder] = outage.fail(session_id="a")
    outage.end()
    job = start(api, event_ids=[free])
    assert progress(api, job) == ("done", 1, 0, {})
    api.post(f"/api/deliveries/{holder}/skip")
    work()
    assert progress(api, job) == ("done", 1, 1, {})


def test_a_paced_skip_is_under_way_until_cancelling_ends_its_pace(clock, api, outage, billing, browser):
    outage.fail(5, session_id="a")
    outage.fail()
    outage.end()
    job = start(api, "skip", session_id="a", rate_per_second=0.001)
    work()
    assert (progress(api, job), len(outage.arrived)) == (("running", 1, 1, {}), 1)
    for path in ("/failed", "/failed/resubmit?range=all"):
        assert "Skip of 1 by admin is under way" in see(browser, path).text

    page = see(browser, f"/jobs/{job}").press("End the rate limit")
    work()
    assert (len(outage.arrived), "Skip the rest…" in page.links) == (4, False)


def test_sending_waiting_deliveries_now_lifts_a_pace_from_that_endpoint_alone(clock, api, outage, billing):
    outage.endpoint("Crm")
    ours, _ = outage.fail(3, session_id="a") + outage.fail(2), outage.fail(4, "crm.lead")
    outage.end()
    job = start(api, rate_per_second=0.001)
    assert api.post(f"/api/endpoints/{billing['id']}/send-waiting")["count"] == 3
    assert progress(api, job) == ("running", 7, 0, {})
    work()
    assert (set(ours) < set(outage.arrived), len(outage.arrived)) == (True, 6)
    assert progress(api, job) == ("running", 7, 4, {})


def test_retrying_a_replay_shares_its_wait_and_its_limit(clock, api, outage, billing, settings):
    settings.CAPTURE_MAX_MANUAL_RETRIES = 2
    [original] = outage.fail()
    api.post(f"/api/deliveries/{original}/skip")
    api.post(f"/api/deliveries/{original}/replay")
    work()
    [copy] = found(api)
    retry = f"/api/deliveries/{copy}/retry"
    assert error_of(api.post(retry, expect=409))["code"] == "too_soon"
    clock.shift(61)
    api.post(retry)
    work()
    clock.shift(61)
    assert error_of(api.post(retry, expect=409))["code"] == "retry_limit"
