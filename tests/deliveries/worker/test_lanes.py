"""What a channel has to itself, and what it shares with its endpoint and its connection."""

import threading
from collections import Counter
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from deliveries.models import Channel, Delivery, Endpoint, Lane
from deliveries.queue import transitions
from deliveries.worker.claiming import Claimer
from deliveries.worker.recording import record
from deliveries.worker.recovery import Recovery
from deliveries.worker.senders import Senders, attempt
from failures.models import FailureEvent
from tests.deliveries.conftest import NUMBER
from tests.support import providers, sms_provider
from tests.support.api import refusal_of
from tests.support.receivers import Answer, free_port, wait_until
from tests.support.working import at_once, claim, send, work

FOR_AN_HOUR = Answer(429, headers={"Retry-After": "3600"})


@pytest.fixture
def account(api, receiver):
    """Makes a stand-in for Twilio, with the `path` of a connection to it and a `channel` that uses that."""

    def make(**limits):
        server = receiver(sms_provider.twilio)
        server.id = api.post("/api/connections", sms_provider.twilio_settings(server) | limits, expect=201)["id"]
        server.path = f"/api/connections/{server.id}"
        server.channel = {"kind": "sms", "connection": server.id, "members": [NUMBER]}
        return server

    return make


def slack_at(server):
    return {"kind": "slack", "url": server.url}


def path_of(endpoint, number=0):
    return f"/api/channels/{endpoint['channels'][number]['id']}"


def per_channel(claimed):
    return sorted(Counter(delivery.channel_id for delivery, _ in claimed).values())


def test_a_dead_webhook_beside_a_working_channel_makes_its_endpoint_failing(api, receiver, logged_in, operator):
    slack, cause = receiver(providers.slack), "The connection was refused."
    port = free_port()
    dead = {"kind": "webhook", "name": "Ledger", "url": f"http://127.0.0.1:{port}"}
    endpoint = api.endpoint(dead, slack_at(slack))
    api.publish_many([1, 2])
    work()
    shown = api.get(f"/api/endpoints/{endpoint['id']}")
    assert (Endpoint.objects.get().health, len(slack.received)) == ("failing", 2)
    assert [channel["failing_because"] for channel in shown["channels"]] == [cause, None]
    assert shown["failing_since"] == shown["channels"][0]["failing_since"] is not None

    page = logged_in(operator).get(f"/endpoints/{endpoint['id']}").text
    _, ledger, chat = page.partition('aria-label="Channels"')[2].partition("</table>")[0].split("<tr>")[1:]
    assert all(words in ledger for words in ("Ledger", "Failing since", cause))
    assert ("Slack" in chat, "Healthy" in chat, "Failing" in chat) == (True, True, False)

    api.delete(path_of(endpoint))
    assert Endpoint.objects.get().health == "healthy"


def test_a_channel_that_asks_for_an_hour_s_rest_waits_alone(api, receiver, account, wait):
    slack, twilio = receiver(FOR_AN_HOUR), account()
    api.endpoint(slack_at(slack), twilio.channel)
    for seconds in (0, 1, 3598):
        wait(seconds)
        api.publish()
        work()
    assert (len(slack.received), len(twilio.received)) == (1, 3)
    slack.answer = providers.slack
    wait(2)
    work()
    assert len(slack.received) == 4


def test_deleting_a_resting_channel_leaves_nothing_of_its_rest(api, receiver, logged_in, operator):
    slack = receiver(FOR_AN_HOUR)
    endpoint, browser = api.endpoint(slack_at(slack)), logged_in(operator)
    held = api.publish()
    work()
    assert "slow down" in browser.get(f"/endpoints/{endpoint['id']}").text
    api.delete(path_of(endpoint))
    assert "slow down" not in browser.get(f"/endpoints/{endpoint['id']}").text
    slack.answer = providers.slack
    api.post(f"/api/endpoints/{endpoint['id']}/channels", slack_at(slack), expect=201)
    following = api.publish()
    work()
    assert (api.status(held), api.status(following)) == ("cancelled", "succeeded")


def test_a_new_url_ends_a_channel_s_rest_and_a_new_name_does_not(api, receiver):
    old, new = receiver(FOR_AN_HOUR), receiver(providers.slack)
    path = path_of(api.endpoint(slack_at(old)))
    put_off = api.publish()
    work()
    message = api.publish()
    assert api.patch(path, {"name": "Chat"})["failing_since"]
    work()
    assert api.status(message) == "pending"
    assert api.patch(path, {"url": new.url})["failing_since"] is None
    work()
    assert (api.status(put_off), api.status(message), len(old.received)) == ("succeeded", "succeeded", 1)


def test_a_late_answer_from_the_old_url_does_not_hold_the_new_one(api, receiver):
    path = path_of(api.endpoint(slack_at(receiver(FOR_AN_HOUR))))
    new = receiver(providers.slack)
    api.publish()
    late = [attempt(*pair) for pair in claim()]
    api.patch(path, {"url": new.url})
    record(late)
    assert api.get(path)["failing_since"] is None
    message = api.publish()
    work()
    assert api.status(message) == "succeeded"


def test_a_hanging_channel_leaves_its_sibling_all_of_its_own_places(api, receiver):
    release = threading.Event()
    hanging, healthy = receiver(lambda request: release.wait(60) and 204), receiver()
    api.endpoint(hanging.url, healthy.url, timeout_seconds=60)
    Lane.objects.update(window=32)
    api.publish_many(range(80))
    claimer, senders = Claimer(), Senders(128, lambda: None)

    def drain_once():
        record(reports := senders.finished())
        senders.release(reports)
        claimer.expect_new_work()
        senders.submit(claimer.claim(senders))
        return len(healthy.received) == 80 and len(hanging.received) >= 32

    try:
        drain_once()
        assert list(senders.by_channel().values()) == [32, 32]
        wait_until(drain_once)
        assert len(hanging.received) == 32
    finally:
        release.set()


def test_a_provider_s_429_holds_every_channel_of_that_account_and_no_other(api, account, wait):
    busy, other = account(), account()
    api.endpoint(busy.channel, event_types=["first"], retry_delays=[3600])
    api.endpoint(busy.channel, other.channel, event_types=["second"])
    busy.answer = Answer(429, headers={"Retry-After": "30"})
    api.publish(event_type="first")
    work()
    busy.answer = sms_provider.twilio
    api.publish(event_type="second")
    wait(29)
    work()
    assert (len(busy.received), len(other.received)) == (1, 1)
    wait(2)
    work()
    assert len(busy.received) == 3


def test_moving_a_connection_ends_its_rest(api, account, receiver):
    twilio, elsewhere = account(), receiver(sms_provider.twilio)
    api.endpoint(twilio.channel)
    twilio.answer = FOR_AN_HOUR
    api.publish()
    work()
    message = api.publish()
    api.patch(twilio.path, {"base_url": elsewhere.origin, "auth_token": sms_provider.AUTH_TOKEN})
    work()
    assert (api.status(message), len(elsewhere.received)) == ("succeeded", 2)


def test_a_connection_s_places_are_shared_by_its_channels(api, account):
    twilio = account(max_in_flight=4)
    for _ in range(2):
        api.endpoint(twilio.channel)
    api.publish_many(range(10))
    claimed = claim()
    assert (per_channel(claimed), claim()) == ([2, 2], [])
    send(claimed[:1])
    [(following, _)] = claim()
    assert following.channel_id == claimed[0][0].channel_id


def test_a_connection_s_rate_bounds_the_sum_of_its_channels(api, account, wait):
    limited, free = account(rate_per_second=6), account()
    for _ in range(3):
        api.endpoint(limited.channel)
    api.endpoint(free.channel)
    api.publish_many(range(10))
    work()
    assert (len(limited.received), len(free.received)) == (6, 10)
    wait(0.5)
    assert per_channel(claim()) == [1, 1, 1]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("limit", [{"max_in_flight": 3}, {"rate_per_second": 3}])
def test_a_connection_s_limits_hold_across_workers_that_claim_at_once(api, account, wait, limit):
    twilio = account(**limit)
    for _ in range(6):
        api.endpoint(twilio.channel)
    api.publish_many(range(5))
    # With one thread a worker visits two channels, so the lanes alone would not make them take turns.
    claimed = at_once(*[lambda: claim(threads=1)] * 4, claim, claim)
    assert sum(map(len, claimed)) == 3


def test_an_endpoint_s_rate_bounds_the_sum_of_its_channels_and_is_shared_evenly(api, receiver, wait):
    hooks = [receiver(), receiver()]
    api.endpoint(*(hook.url for hook in hooks), rate_per_second=6)
    api.publish_many(range(20))
    for sent in (3, 6, 9):
        work()
        assert [len(hook.received) for hook in hooks] == [sent, sent]
        wait(1)


def test_no_channel_is_starved_by_a_rate_of_one_send_at_a_time(api, receiver, wait):
    hooks = [receiver(), receiver()]
    api.endpoint(*(hook.url for hook in hooks), rate_per_second=1)
    api.publish_many(range(60))
    for _ in range(60):
        work()
        wait(1)
    counts = [len(hook.received) for hook in hooks]
    assert sum(counts) == 60
    assert min(counts) >= 10  # They draw lots, and fewer has a chance of one in thirty million.


def test_a_resting_channel_leaves_the_whole_rate_to_its_sibling(api, receiver, wait):
    resting, healthy = receiver(FOR_AN_HOUR), receiver()
    api.endpoint(resting.url, healthy.url, rate_per_second=6)
    api.publish_many(range(20))
    work()
    wait(1)
    work()
    assert (len(resting.received), len(healthy.received)) == (3, 9)


def test_deleting_a_connection_fails_its_deliveries_at_once_until_the_channel_has_another(api, account, wait):
    old, new = account(rate_per_second=1), account()
    endpoint = api.endpoint(old.channel, rate_per_second=2)
    old.answer = FOR_AN_HOUR
    messages = api.publish_many(range(5))
    work()
    api.delete(old.path)
    assert Endpoint.objects.get().health == "failing"
    messages.append(api.publish())
    work()
    assert [api.get(f"/api/messages/{message['id']}")["status"] for message in messages] == ["failed"] * 6
    assert all("connection was deleted" in api.delivery(message)["reason"] for message in messages)
    assert (FailureEvent.objects.unresolved().count(), len(old.received)) == (6, 1)
    assert refusal_of(api.act("retry", messages[0], expect=409)) == "destination_deleted"

    api.patch(path_of(endpoint), {"connection": new.id})
    for message in messages:
        api.act("retry", message)
        wait(1)
        work()
    assert [api.status(message) for message in messages] == ["succeeded"] * 6
    assert (Endpoint.objects.get().health, len(new.received)) == ("healthy", 6)


def test_a_send_that_fails_while_its_connection_is_deleted_does_not_wait_for_a_retry(api, account):
    twilio = account()
    api.endpoint(twilio.channel)
    twilio.answer, message = FOR_AN_HOUR, api.publish()
    claimed = claim()
    api.delete(twilio.path)
    send(claimed)
    delivery = api.delivery(message)
    assert (delivery["status"], delivery["attempts"][0]["status_code"]) == ("failed", 429)
    assert "connection was deleted" in delivery["reason"]


@pytest.mark.parametrize("seconds_left", [19, 10, -5])
def test_a_lease_counts_against_the_limit_however_soon_it_ends(api, receiver, seconds_left):
    api.endpoint(receiver().url, max_in_flight=1)
    api.publish(1)
    api.publish(2)
    [(sending, _)] = claim()
    Delivery.objects.filter(pk=sending.pk).update(leased_until=timezone.now() + timedelta(seconds=seconds_left))
    claimer = Claimer()
    (recovery := Recovery(claimer.number)).take_up_abandoned()
    claimer.leases_since = recovery.leases_since
    assert claimer.claim(Senders(4, lambda: None)) == []


def test_a_claim_that_commits_late_does_not_break_the_limit(api, receiver, wait, monkeypatch):
    api.endpoint(receiver().url, max_in_flight=1)
    api.publish(1)
    api.publish(2)
    slow, other, start = Claimer(), Claimer(), transitions.start

    def start_slowly(ids, holder):
        start(ids, holder)
        wait(6)
        with transaction.atomic():  # The other drain looks while it cannot yet see the lease.
            transitions.put_back(holder, sending=[])
            (recovery := Recovery(other.number)).take_up_abandoned()
            other.leases_since = recovery.leases_since
            transaction.set_rollback(True)

    with monkeypatch.context() as patch:
        patch.setattr(transitions, "start", start_slowly)
        sending = slow.claim(Senders(4, lambda: None))
    sending += other.claim(Senders(4, lambda: None))
    assert len(sending) == 1


def test_a_channel_that_leads_somewhere_new_is_not_healthy_until_it_succeeds_there(api, receiver):
    def health():
        [listed] = [name for name in ("healthy", "unused") if api.ids("/api/endpoints", health=name)]
        assert {Endpoint.objects.get().health, Channel.objects.get().health} == {listed}
        return listed

    endpoint = api.endpoint(receiver().url)
    api.publish()
    work()
    assert health() == "healthy"
    api.patch(path_of(endpoint), {"url": receiver().url})
    assert health() == "unused"
    api.publish()
    work()
    assert health() == "healthy"
