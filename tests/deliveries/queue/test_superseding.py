import threading
from functools import partial

import pytest

from deliveries.endpoints.screening import Screener
from deliveries.models import CalledOff, Delivery, Heartbeat, Screening, Turn
from deliveries.queue import transitions, waits
from deliveries.queue.transitions import waiting
from tests.support.api import Api, refusal_of
from tests.support.receivers import in_turn
from tests.support.senders import Sender, alert
from tests.support.working import at_once, claim, recover, send, work

SUPERSEDED = ("cancelled", CalledOff.SUPERSEDED.label)


@pytest.fixture
def say(api):
    return partial(api.publish, supersedes_key="oven")


@pytest.fixture
def ending(api):
    return lambda message: tuple(api.delivery(message)[name] for name in ("status", "reason"))


def test_a_retry_that_waits_is_cancelled_and_other_keys_are_left_alone(api, receiver, say, ending, later):
    hook = receiver(in_turn(503, 503, 503, 204))
    api.endpoint(hook.url, retry_delays=[60])
    older, others = say("cold"), [say("other", supersedes_key="fridge"), api.publish("none")]
    work()
    say("warm")
    assert ending(older) == SUPERSEDED
    later(minutes=2)
    work()
    assert sorted(hook.payloads[3:]) == ["none", "other", "warm"]
    assert [api.status(message) for message in others] == ["succeeded"] * 2


@pytest.mark.parametrize("sessions", [(None, None), ("s", "s"), ("s", "t"), (None, "s"), ("s", None)])
@pytest.mark.parametrize("answer", [204, 503, 410, 415])
def test_one_in_flight_is_not_overtaken_and_not_retried(api, receiver, say, ending, later, answer, sessions):
    hook = receiver(in_turn(answer, 204))
    api.endpoint(hook.url, retry_delays=[60])
    older = say(1, session_id=sessions[0])
    claimed = claim()
    between, _ = (say(n, session_id=sessions[1]) for n in (2, 3))
    assert claim() == []
    send(claimed)
    later(minutes=2)
    work()
    assert hook.payloads == [1, 3]
    assert ending(between) == SUPERSEDED
    assert api.status(older) == "succeeded" if answer == 204 else ending(older) == SUPERSEDED
    assert not Turn.objects.exists()


def test_the_newer_one_says_what_it_waits_for(api, receiver, say, monkeypatch):
    monkeypatch.setattr(Heartbeat.objects, "alive", Delivery.objects.all)
    api.endpoint(receiver().url)
    older = say(1)
    claim()
    waits.attach_waits([newer := Delivery.objects.get(message=say(2)["id"])])
    assert ("supersedes" in newer.wait.cause, [newer.wait.holder_id]) == (True, older["deliveries"])


@pytest.mark.parametrize("how", ["abandoned", "put back"])
def test_one_that_its_worker_lost_is_not_sent_again(api, receiver, say, ending, how):
    hook = receiver()
    api.endpoint(hook.url)
    older = say(1, session_id="s")
    claim()
    say(2, session_id="s")
    holder = Delivery.objects.get(status="in_flight").leased_by
    if how == "abandoned":
        recover(holder)
    else:
        transitions.put_back(holder, sending=[])
    work()
    assert (hook.payloads, ending(older)) == ([2], SUPERSEDED)


def test_a_failure_holds_nothing_back_and_cannot_be_sent_after_the_newer(api, receiver, say):
    hook = receiver(in_turn(410, 204))
    api.endpoint(hook.url)
    older = say(1, session_id="s")
    api.publish("between", session_id="s")
    work()
    say(2, session_id="s")
    work()
    assert refusal_of(api.act("retry", older, 409)) == "superseded"
    assert api.act("skip", older)["status"] == "skipped"
    assert refusal_of(api.act("replay", older, 409)) == "superseded"
    assert hook.payloads == [1, "between", 2]


def test_only_the_newest_can_be_replayed_and_a_replay_is_superseded_too(api, receiver, say):
    hook = receiver()
    api.endpoint(hook.url)
    first = say(1)
    work()
    api.act("replay", first)
    second = say(2)
    work()
    assert refusal_of(api.act("replay", first, 409)) == "superseded"
    api.act("replay", second)
    work()
    assert hook.payloads == [1, 2, 2]


@pytest.mark.parametrize("session", [None, "s"])
def test_within_a_batch_the_last_one_goes(api, receiver, monkeypatch, session):
    monkeypatch.setattr(waiting, "BATCH", 2)
    hook = receiver()
    api.endpoint(hook.url)
    answers = api.publish_many(range(5), supersedes_key="oven", session_id=session)
    assert [answer["status"] for answer in answers] == ["cancelled"] * 4 + ["pending"]
    work()
    assert hook.payloads == [4]


def test_a_destination_that_the_newer_does_not_reach_keeps_the_older(api, receiver, say):
    everything, subscribed, filtered = receiver(), receiver(), receiver()
    api.endpoint(everything.url, {"kind": "webhook", "url": filtered.url, "filter": "payload == 'cold'"})
    api.endpoint(subscribed.url, name="Cold only", event_types=["oven.cold"])
    say("cold", "oven.cold")
    say("warm", "oven.warm")
    work()
    assert (everything.payloads, subscribed.payloads, filtered.payloads) == (["warm"], ["cold"], ["cold"])


@pytest.mark.parametrize(("newer", "arrivals"), [("kept", ["older", "kept"]), ("dropped", ["older", "older"])])
def test_a_filter_that_is_left_to_the_worker_supersedes_only_if_it_passes(
    api, receiver, say, monkeypatch, later, newer, arrivals
):
    monkeypatch.setattr(Screener, "screen", lambda *_: Screening.UNDECIDED)
    hook = receiver(in_turn(503, 204))
    api.endpoint({"kind": "webhook", "url": hook.url, "filter": "payload != 'dropped'"}, retry_delays=[60])
    say("older"), say(newer)
    [first] = claim()
    send([first])
    work()
    later(minutes=2)
    work()
    assert hook.payloads == arrivals


def test_each_recipient_goes_at_their_own_pace(api, wire, say):
    mail = wire("mail", members=["ada@example.com", "bob@example.com"])
    say({"title": "Cold"})
    done, slow = claim()
    send([done])
    say({"title": "Warm"})
    work()
    assert [each.recipients for each in mail.server.mails] == [[done[1].address]] * 2
    send([slow])
    work()
    assert [each.parsed["Subject"] for each in mail.server.mails] == ["Cold", "Warm"] * 2


def test_an_idempotent_repeat_supersedes_nothing(api, receiver, say):
    hook = receiver()
    api.endpoint(hook.url)
    say(1, idempotency_key="first"), say(2), say(1, idempotency_key="first")
    work()
    assert hook.payloads == [2]


@pytest.mark.parametrize(("order", "status"), [((0, 1), "pending"), ((1, 0), "cancelled")])
def test_routing_by_hand_does_not_make_an_old_message_the_newest(api, receiver, say, order, status):
    messages, hook = [say(1), say(2)], receiver()
    api.endpoint(hook.url)
    assert [api.post(f"/api/messages/{messages[n]['id']}/route")["status"] for n in order] == ["pending", status]
    work()
    assert hook.payloads == [2]


@pytest.mark.parametrize(
    ("paused", "seconds_between", "heard"),
    [(False, 0, ["firing", "resolved", "firing"]), (False, 10, ["firing"]), (True, 0, ["firing"])],
)
def test_a_flapping_alert_is_heard_in_order_unless_it_had_to_wait(api, receiver, later, paused, seconds_between, heard):
    hook, sender = receiver(), Sender(api, "alertmanager")
    endpoint = api.endpoint(hook.url, paused=paused)
    for number, status in enumerate(["firing", "resolved", "firing"]):
        sender.post(alert(status, number=number))
        later(seconds=seconds_between)
    api.patch(f"/api/endpoints/{endpoint['id']}", {"paused": False})
    while claimed := claim():
        assert len(claimed) == 1
        send(claimed)
    assert [payload["status"] for payload in hook.payloads] == heard
    assert hook.payloads[-1]["number"] == 2


def test_an_alert_that_was_on_its_way_gets_one_attempt(api, receiver, later):
    hook, sender = receiver(in_turn(503, 204)), Sender(api, "grafana")
    api.endpoint(hook.url, retry_delays=[60])
    sender.post(alert()), sender.post(alert("resolved"))
    work()
    later(minutes=2)
    work()
    assert [payload["status"] for payload in hook.payloads] == ["firing", "resolved"]


@pytest.mark.django_db(transaction=True)
def test_concurrent_publishes_leave_one_to_send(api, operator, live, receiver):
    api.endpoint(receiver().url)
    clients = [Api(operator, live) for _ in range(4)]
    for key in "abc":
        at_once(*(partial(each.publish, supersedes_key=key, session_id=f"{key}{n}") for n, each in enumerate(clients)))
    assert Delivery.objects.filter(completed_at=None).count() == Turn.objects.count() == 3


@pytest.mark.django_db(transaction=True)
def test_with_publishers_and_workers_at_once_no_word_follows_a_newer_one(api, operator, live, receiver):
    hook = receiver(lambda request: 503 if request.json[1] % 3 == 0 else 204)
    api.endpoint(hook.url, retry_delays=[60])
    finished = threading.Event()
    done = threading.Barrier(2, action=finished.set)

    def publisher(key, client):
        try:
            for n in range(15):
                client.publish([key, n], supersedes_key=key, session_id=f"s{n % 2}")
        finally:
            done.wait()

    def worker():
        while not finished.wait(0.005):
            work()

    at_once(*(partial(publisher, key, Api(operator, live)) for key in "ab"), worker, worker)
    work()
    for key in "ab":
        heard = [n for each, n in hook.payloads if each == key]
        assert (heard, heard[-1]) == (sorted(set(heard)), 14)
    assert not Turn.objects.exists()
