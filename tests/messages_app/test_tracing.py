"""`traceparent`, from a publish to its webhooks."""

import re

import pytest

from deliveries.transports.tracing import read_traceparent
from tests.support.receivers import in_turn
from tests.support.working import work

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
VALID = f"00-{TRACE}-{PARENT}-01"
MESSAGE = {"event_type": "invoice.paid", "payload": 1}


def publish(api, traceparent, **fields):
    return api.post("/api/messages", MESSAGE | fields, headers={"traceparent": traceparent})


def stored(api, message):
    return api.get(f"/api/messages/{message['id']}")["traceparent"]


@pytest.mark.parametrize(
    ("header", "wanted"),
    [
        (f" {VALID}\t", VALID),
        (f"00-{TRACE}-{PARENT}-00", f"00-{TRACE}-{PARENT}-00"),
        (f"00-{TRACE}-{PARENT}-ff", f"00-{TRACE}-{PARENT}-03"),
        (f"cc-{TRACE}-{PARENT}-01-of-a-later-version", VALID),
        (f"cc-{TRACE}-{PARENT}-01.more", ""),
        (f"ff-{TRACE}-{PARENT}-01", ""),
        (f"00-{'0' * 32}-{PARENT}-01", ""),
        (f"00-{TRACE}-{'0' * 16}-01", ""),
        (f"{VALID}-more", ""),
        (f"{VALID},{VALID}", ""),
        (f"{VALID}\n", ""),
        (VALID.upper(), ""),
        (VALID[:-1], ""),
    ],
)
def test_a_header_is_read_by_the_standards_rules(header, wanted):
    assert read_traceparent(header) == wanted


def test_each_attempt_has_the_trace_and_a_parent_of_its_own(api, receiver, later, operator, logged_in):
    hook = receiver(in_turn(503, 204))
    api.endpoint(hook.url, retry_delays=[1])
    message = publish(api, VALID)
    work()
    later(seconds=5)
    work()
    parents = [
        re.fullmatch(f"00-{TRACE}-([0-9a-f]{{16}})-01", each.headers["traceparent"])[1] for each in hook.received
    ]
    assert len({PARENT, *parents}) == 3
    assert stored(api, message) == VALID
    assert VALID in logged_in(operator).get(f"/messages/{message['id']}").text


def test_an_invalid_one_is_ignored(api, receiver):
    hook = receiver()
    api.endpoint(hook.url)
    assert stored(api, publish(api, "né\0" * 100)) is None
    work()
    assert "traceparent" not in hook.received[0].headers


def test_a_batch_shares_it_and_a_repeat_keeps_the_first(api):
    messages = [MESSAGE, MESSAGE | {"idempotency_key": "once"}]
    results = api.post("/api/messages/batch", {"messages": messages}, headers={"traceparent": VALID})["results"]
    assert publish(api, f"00-{'a' * 32}-{PARENT}-01", idempotency_key="once")["id"] == results[1]["id"]
    assert [stored(api, each) for each in results] == [VALID, VALID]


def test_a_channels_own_header_is_sent_instead_and_other_kinds_get_none(api, receiver):
    hook, chat = receiver(), receiver()
    own = {"kind": "webhook", "url": hook.url, "headers": {"TraceParent": "mine"}}
    api.endpoint(own, {"kind": "discord", "url": chat.url})
    publish(api, VALID)
    work()
    assert hook.received[0].headers["traceparent"] == "mine"
    assert "traceparent" not in chat.received[0].headers


def test_a_source_takes_it_too(api, client):
    source = api.post("/api/sources", {"name": "Shop", "provider": "generic", "secret": "s" * 32}, expect=201)
    headers = {"Authorization": f"Bearer {'s' * 32}", "traceparent": VALID}
    answer = client.post(f"/in/{source['id']}", {"type": "order.paid"}, "application/json", headers=headers)
    assert stored(api, answer.json()) == VALID
