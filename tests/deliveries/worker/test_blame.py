"""What the queue does about each party's fault."""

import pytest
from django.urls import reverse
from django.utils import timezone

from deliveries.models import Delivery, Lane
from deliveries.queue.transitions import Report
from deliveries.transports.outcomes import Blame, Cause, Outcome, Verdict, shortage
from deliveries.worker.recording import record
from tests.support import sms_provider
from tests.support.receivers import Answer, in_turn
from tests.support.working import claim, send, work

ARRIVED = Outcome(Verdict.DELIVERED, "Taken.")
NO_QUOTA = Outcome(Verdict.TRY_AGAIN, "The quota is used up.", Cause.MAIL_REFUSED, blame=Blame.CHANNEL)
NO_LOGIN = Outcome(Verdict.TRY_AGAIN, "The login was refused.", Cause.LOGIN_REFUSED, blame=Blame.CHANNEL)


def answer(claimed, outcome):
    record([Report(delivery, outcome, timezone.now(), 1) for delivery, _ in claimed])


def members(count, name="member"):
    return [f"{name}{number}@example.com" for number in range(count)]


def test_a_slow_down_uses_none_of_the_schedule(api, receiver, wait):
    busy = Answer(429, headers={"Retry-After": "1"})
    api.endpoint(receiver(in_turn(busy, busy, busy, 500, 204)).url, retry_delays=[600])
    message = api.publish()
    for seconds in (1, 1, 1, 660, 0):
        work()
        wait(seconds)
    assert [each["status_code"] for each in api.delivery(message)["attempts"]] == [429, 429, 429, 500, 204]


def test_without_retries_a_slow_down_is_a_failure(api, receiver):
    api.endpoint(receiver(429).url, retry_delays=[])
    message = api.publish()
    work()
    assert api.status(message) == "failed"


def test_a_day_of_slow_downs_takes_few_attempts_and_then_the_schedule_ends_it(api, receiver, wait):
    api.endpoint(receiver(429).url, retry_delays=[5])
    message, started = api.publish(), timezone.now()
    while due_at := Delivery.objects.get().next_attempt_at:
        wait((due_at - timezone.now()).total_seconds())
        work()
    assert (api.status(message), (timezone.now() - started).days) == ("failed", 1)
    assert api.delivery(message)["attempt_count"] < 100

    api.act("retry", message)
    for _ in range(3):
        wait(2)
        work()
    assert api.status(message) == "pending"


@pytest.mark.parametrize(("status", "window"), [(429, 8), (502, 8), (504, 8), (500, 17)])
def test_signs_of_overload_halve_the_concurrency(api, receiver, status, window):
    api.endpoint(receiver(status).url)
    Lane.objects.update(window=16)
    api.publish()
    work()
    assert Lane.objects.get().window == window


def test_concurrency_comes_back_slowly_after_a_slow_down(api, receiver, wait):
    api.endpoint(receiver(in_turn(429, 204)).url)
    api.publish()
    work()
    wait(1)
    api.publish_many(range(15))
    work()
    assert Lane.objects.get().window == 3
    wait(60)
    api.publish_many(range(15))
    work()
    assert Lane.objects.get().window == 18


def test_a_refused_channel_is_probed_by_one_send_at_a_time(api, receiver):
    api.endpoint(receiver().url)
    api.publish_many(range(20))
    answer(claim(), NO_QUOTA)
    probe = claim()
    assert (len(probe), claim()) == (1, [])
    answer(probe, NO_QUOTA)
    probe = claim()
    assert len(probe) == 1
    answer(probe, ARRIVED)
    assert len(claim()) == 2


def test_a_refused_connection_is_probed_as_a_whole_and_says_why(api, wire, admin_client):
    first = wire("mail", members=members(10))
    connection = first.channel["connection"]
    api.endpoint({"kind": "mail", "connection": connection, "members": members(10, "other")})
    api.publish()
    answer(claim(), NO_QUOTA)
    probe = claim()
    assert (len(probe), claim()) == (1, [])
    assert api.get(f"/api/connections/{connection}")["failing_because"] == NO_QUOTA.reason
    for page in ("changelist", "change"):
        url = reverse(f"admin:deliveries_connection_{page}", args=[connection] * (page == "change"))
        assert NO_QUOTA.reason in admin_client.get(url).text

    answer(probe, Outcome(Verdict.DELIVERED, "Taken.", advice="Reports cannot reach Capture."))
    health = api.get(f"/api/connections/{connection}")
    assert (health["failing_since"], health["advice"]) == (None, "Reports cannot reach Capture.")
    assert len(claim()) > 4


@pytest.fixture
def refused_login(api, wire, wait):
    """Ten members, on a server that refused four logins and would now take them."""
    mail = wire("mail", members=members(10), endpoint={"retry_delays": [1]})
    api.publish()
    answer(claim(), NO_LOGIN)
    return mail


def test_after_a_refused_login_deliveries_follow_their_schedule_without_logging_in(api, refused_login, wait):
    work()
    wait(1.5)
    work()
    assert set(Delivery.objects.values_list("status", "attempt_count")) == {("failed", 2)}
    assert all(reason.startswith(NO_LOGIN.reason) for reason in Delivery.objects.values_list("reason", flat=True))
    assert (refused_login.server.mails, api.get(refused_login.path)["failing_because"]) == ([], NO_LOGIN.reason)


def test_the_gap_between_logins_grows(api, refused_login, wait):
    logins = []
    for second in range(2, 200, 2):
        wait(2)
        api.publish()
        claimed = claim()
        if claimed[0][0].standing_refusal:
            send(claimed)
        else:
            logins += [second] * len(claimed)
            answer(claimed, NO_LOGIN)
    assert logins == [2, 6, 18, 54, 162]


@pytest.mark.parametrize("action", ["send-waiting", "test", "edit", "retry"])
def test_a_person_s_try_logs_in_at_once(api, refused_login, wait, action, django_capture_on_commit_callbacks):
    work()
    wait(1.5)
    work()
    endpoint = refused_login.endpoint["id"]
    with django_capture_on_commit_callbacks(execute=True):
        if action == "retry":
            api.post(f"/api/deliveries/{Delivery.objects.first().pk}/retry")
        elif action == "test":
            api.post("/api/messages/test", {"endpoint": endpoint, "event_type": "a"})
        else:
            api.publish()
            if action == "edit":
                api.patch(f"/api/connections/{refused_login.channel['connection']}", {"from_address": "b@example.com"})
            else:
                api.post(f"/api/endpoints/{endpoint}/send-waiting")
    work()
    assert len(refused_login.server.mails) == (1 if action == "retry" else 10)


def test_new_settings_are_not_said_to_be_refused_before_they_are_tried(api, refused_login):
    path = f"/api/connections/{refused_login.channel['connection']}"
    assert api.patch(path, {"max_in_flight": 5})["failing_because"] == NO_LOGIN.reason
    for health in (api.patch(path, {"from_address": "b@example.com"}), api.get(path)):
        assert (health["failing_since"], health["failing_because"]) == (None, None)
    probe = claim()
    assert len(probe) == 1
    answer(probe, NO_LOGIN)
    assert api.get(path)["failing_because"] == NO_LOGIN.reason


def test_a_shortage_that_is_recorded_twice_leaves_another_drain_s_lease_alone(api, receiver, wait):
    api.endpoint(receiver().url)
    message, first = api.publish(), claim()
    answer(first, shortage("threads").outcome)
    wait(2)
    claim()
    answer(first, shortage("threads").outcome)
    assert api.delivery(message)["status"] == "in_flight"


def test_capture_s_own_shortage_uses_no_attempt_and_fails_no_channel(api, receiver, wait, caplog):
    endpoint = api.endpoint(receiver().url, retry_delays=[])
    message = api.publish()
    answer(claim(), shortage("file descriptors").outcome)
    assert (api.status(message), api.delivery(message)["attempts"]) == ("pending", [])
    assert api.get(f"/api/endpoints/{endpoint['id']}")["channels"][0]["failing_since"] is None
    assert "ran out of file descriptors" in caplog.text
    wait(2)
    work()
    assert (api.status(message), api.delivery(message)["attempt_count"]) == ("succeeded", 1)


@pytest.mark.parametrize(
    ("retry_delays", "hours", "status"), [(None, 24, "succeeded"), (None, 36, "failed"), ([60], 3, "failed")]
)
@pytest.mark.parametrize("kind", ["mail", "sms"])
def test_the_default_schedule_outlasts_a_daily_quota(api, wire, later, kind, retry_delays, hours, status):
    line = wire(kind, endpoint={"retry_delays": retry_delays})
    if kind == "mail":
        line.server.replies["DATA"] = "550 5.4.5 Daily user sending limit exceeded"
    else:
        line.server.answer = Answer(429, b'{"code": 63038}')
    message = api.publish()
    for _ in range(hours * 9 // 10):  # Each step is past an hour with its jitter.
        work()
        later(minutes=67)
    if kind == "mail":
        line.server.replies.clear()
    else:
        line.server.answer = sms_provider.twilio
    work()
    assert api.status(message) == status


def test_only_an_operator_ends_a_shared_connection_s_back_off(api, api_as, wire):
    line = wire("sms")
    line.server.answer = in_turn(Answer(429, headers={"Retry-After": "600"}), 201)
    line.send()
    path = f"/api/endpoints/{line.endpoint['id']}/send-waiting"
    for caller, requests in ((api_as("contributor", line.endpoint), 1), (api, 2)):
        caller.post(path)
        work()
        assert len(line.server.received) == requests
