import socket
from functools import partial
from itertools import permutations
from urllib.parse import urlencode, urlsplit

import pytest
from django.test import Client

from deliveries.models import EarlyReceipt
from deliveries.transports.kinds import sms
from deliveries.transports.outcomes import Blame, Cause, Verdict
from deliveries.worker.recording import record
from deliveries.worker.senders import attempt
from failures.alerts import publish_alerts
from failures.models import FailureEvent
from messages_app.models import Message
from tests.deliveries.conftest import NUMBER
from tests.support import sms_provider
from tests.support.receivers import Answer, free_port
from tests.support.working import claim, recover, work

SID = "SM" + "1" * 32


@pytest.fixture
def line(wire, receiver, settings):
    settings.CAPTURE_PUBLIC_URL = "https://capture.example.com"
    return wire("sms", receiver(partial(sms_provider.twilio, sid=SID, segments="2")))


def call_back(line, status, *, signed_as=str, token=sms_provider.AUTH_TOKEN, expect=204, **fields):
    """As Twilio would, for the first SMS that it was asked to send."""
    url = sms_provider.form_of(line.server.received[0])["StatusCallback"]
    form = {"MessageSid": SID, "MessageStatus": status, "To": NUMBER, **fields}
    headers = {"X-Twilio-Signature": sms_provider.twilio_signature(signed_as(url), form, token)}
    client = Client(enforce_csrf_checks=True)
    response = client.post(urlsplit(url).path, urlencode(form), "application/x-www-form-urlencoded", headers=headers)
    assert response.status_code == expect


def test_an_accepted_sms_shows_its_id_and_segments(line):
    delivery = line.send({"text": "Pump 2 stopped"})
    assert (delivery["provider_id"], delivery["segments"], delivery["confirmed_at"]) == (SID, 2, None)
    assert sms_provider.form_of(line.server.received[0]) == {
        "To": NUMBER,
        "From": "+12025550100",
        "Body": "Pump 2 stopped",
        "StatusCallback": f"https://capture.example.com/api/twilio/status/{delivery['id']}",
    }


def test_a_messaging_service_sends_and_its_segments_are_counted_here(wire, receiver):
    service = "MG" + "2" * 32
    line = wire("sms", receiver(partial(sms_provider.twilio, segments="0")), connection={"from_number": service})
    assert line.send("a" * 200)["segments"] == 2
    assert sms_provider.form_of(line.server.received[0]) == {
        "To": NUMBER,
        "MessagingServiceSid": service,
        "Body": "a" * 200,
    }


def outcome_of(api):
    api.publish()
    return attempt(*claim()[0]).outcome


@pytest.mark.parametrize(
    ("status", "code", "blame", "reason"),
    [
        (400, 21211, Blame.MESSAGE, "the number is not valid (error 21211)."),
        (400, 21610, Blame.MESSAGE, "the recipient has unsubscribed (error 21610)."),
        (400, 21408, Blame.MESSAGE, "may not send to that region (error 21408)."),
        (400, 21606, Blame.CHANNEL, "choose one of the account's SMS senders (error 21606)."),
        (400, 21704, Blame.CHANNEL, "has no numbers; add one to it (error 21704)."),
        (429, 63038, Blame.CHANNEL, "wait for it to renew, or have it raised (error 63038)."),
        (404, 20404, Blame.CHANNEL, "check the connection's account SID and base URL (error 20404)."),
        (401, 20003, Blame.CHANNEL, "check the connection's account SID and auth token."),
        (400, 21611, Blame.NOBODY, "the sender's queue is full (error 21611)."),
        (429, 20429, Blame.NOBODY, "HTTP 429 Too Many Requests (error 20429)."),
        (400, 21999, Blame.RECEIVER, "HTTP 400 Bad Request (error 21999)."),
        (400, None, Blame.RECEIVER, "HTTP 400 Bad Request."),
        (500, 21211, Blame.RECEIVER, "(error 21211)."),
    ],
)
def test_twilios_code_says_whose_fault_it_is(api, wire, receiver, status, code, blame, reason):
    wire("sms", receiver(sms_provider.twilio_error(status, code)))
    outcome = outcome_of(api)
    assert (outcome.blame, outcome.status_code) == (blame, status)
    assert outcome.verdict == (Verdict.PERMANENT if blame == Blame.MESSAGE else Verdict.TRY_AGAIN)
    assert (outcome.cause == Cause.RECIPIENT_REFUSED) == (blame == Blame.MESSAGE)
    assert outcome.reason.endswith(reason)


def test_an_sms_from_a_wrong_sender_goes_once_that_is_mended(api, wire, later):
    line = wire("sms", connection={"from_number": "+12025550199"})
    delivery = line.send()
    assert "from number cannot send SMS" in api.get(line.path)["failing_because"]
    api.patch(f"/api/connections/{line.channel['connection']}", {"from_number": sms_provider.FROM_NUMBER})
    later(minutes=2)
    work()
    assert api.get(f"/api/deliveries/{delivery['id']}")["status"] == "succeeded"


@pytest.mark.parametrize(
    ("answer", "status", "reason"),
    [
        (Answer(201, b"\xff<html>"), "succeeded", "accepted it (HTTP 201)."),
        (lambda request: None, "pending", "may already have been sent and charged."),
    ],
)
def test_an_unreadable_answer_and_none(wire, receiver, answer, status, reason):
    delivery = wire("sms", receiver(answer)).send()
    assert delivery["status"] == status
    assert delivery["reason"].endswith(reason)


def test_a_refused_callback_url_is_offered_once_and_the_advice_lasts_until_it_is_mended(api, line, settings):
    settings.CAPTURE_PUBLIC_URL = "http://10.0.0.5:8000"
    for outcome in [outcome_of(api), outcome_of(api)]:
        assert outcome.verdict == Verdict.DELIVERED
        assert "Set CAPTURE_PUBLIC_URL" in outcome.advice
    line.server.answer = sms_provider.twilio_error(400, 21211)
    assert outcome_of(api).advice
    line.server.answer, settings.CAPTURE_PUBLIC_URL = sms_provider.twilio, "https://capture.example.com"
    assert outcome_of(api).advice == ""
    offered = ["StatusCallback" in sms_provider.form_of(request) for request in line.server.received]
    assert offered == [True, False, False, False, True]


@pytest.mark.parametrize(
    ("expires_in", "waited", "validity"), [(400, 100, "300"), (5, 4.5, "1"), (36_000, 1, "35999"), (86_400, 1, None)]
)
def test_twilio_is_told_how_long_the_message_has_left(api, wait, line, expires_in, waited, validity):
    message = api.publish(expires_in=expires_in)
    wait(waited)
    work()
    assert api.status(message) == "succeeded"
    assert sms_provider.form_of(line.server.received[0]).get("ValidityPeriod") == validity


def test_a_send_that_never_connected_is_not_said_to_be_charged(wire):
    line = wire("sms", connection={"base_url": f"http://127.0.0.1:{free_port()}"})
    assert line.send()["reason"] == "The connection was refused."


@pytest.mark.parametrize(
    ("scheme", "answer", "may_be_charged"),
    [
        ("https", 407, False),
        ("https", 502, False),
        ("https", None, False),
        ("http", 407, False),
        ("http", Answer(403, headers={"X-Squid-Error": "ERR_ACCESS_DENIED 0"}), False),
        ("http", Answer(504, headers={"X-Squid-Error": "ERR_READ_TIMEOUT 0"}), True),
        ("http", None, True),
    ],
)
def test_only_what_got_past_the_proxy_may_be_charged(wire, receiver, settings, scheme, answer, may_be_charged):
    settings.CAPTURE_OUTBOUND_PROXY = receiver(lambda request: answer).origin
    reason = wire("sms", connection={"base_url": receiver().origin.replace("http", scheme)}).send()["reason"]
    assert ("outbound proxy" in reason, "charged" in reason) == (True, may_be_charged)


def test_a_timeout_before_the_request_is_not_said_to_be_charged(wire):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        connection = {"base_url": f"https://127.0.0.1:{silent.getsockname()[1]}"}
        line = wire("sms", connection=connection, endpoint={"timeout_seconds": 1})
        assert line.send()["reason"] == "No answer within 1 s."


@pytest.mark.parametrize(
    ("code", "cause", "is_failing"),
    [
        ("30002", Cause.CONNECTION, True),
        ("30034", Cause.CONNECTION, True),
        ("30001", Cause.CONNECTION, False),
        ("30003", Cause.RECIPIENT_REFUSED, False),
    ],
)
def test_a_callback_says_whose_fault_it_is(api, line, code, cause, is_failing):
    line.send()
    call_back(line, "undelivered", ErrorCode=code)
    failure = FailureEvent.objects.get()
    assert failure.category == cause
    paths = [line.path, f"/api/connections/{line.channel['connection']}"]
    assert [api.get(path)["failing_because"] for path in paths] == [failure.error if is_failing else None] * 2


def send_and_report(line, status, **fields):
    line.server.received.clear()
    line.send()
    if status:
        call_back(line, status, **fields)


@pytest.mark.parametrize(("report", "failing"), [("delivered", [False] * 3), (None, [True, True, False])])
def test_an_account_that_delivers_nothing_stays_failing_although_it_accepts(api, line, later, report, failing):
    def failing_since():
        return [
            api.get(path)["failing_since"] for path in (line.path, f"/api/connections/{line.channel['connection']}")
        ]

    send_and_report(line, "undelivered", ErrorCode="30034")
    began = failing_since()
    for _ in range(3):
        later(minutes=20)
        send_and_report(line, None)
        assert failing_since() == began
        call_back(line, "undelivered", ErrorCode="30034")
    publish_alerts()
    assert Message.objects.get(publisher="Capture").event_type == "capture.endpoint.failing"

    for is_failing in failing:
        later(minutes=6)
        send_and_report(line, report)
        assert failing_since() == (began if is_failing else [None, None])


@pytest.mark.parametrize("last_word", ["delivered", "undelivered"])
def test_callbacks_in_any_order_even_before_the_sends_own_outcome(api, line, last_word):
    for steps in permutations(["outcome", "sent", last_word]):
        line.server.received.clear()
        message = api.publish()
        report = attempt(*claim()[0])
        for step in (*steps, last_word):
            record([report]) if step == "outcome" else call_back(line, step, ErrorCode="30003")
        delivery = api.delivery(message)
        failures = FailureEvent.objects.unresolved().filter(delivery=delivery["id"]).count()
        if last_word == "delivered":
            assert (delivery["status"], bool(delivery["confirmed_at"]), failures) == ("succeeded", True, 0)
            assert delivery["reason"] == "The SMS provider reported it delivered."
        else:
            assert (delivery["status"], delivery["confirmed_at"], failures) == ("failed", None, 1)
            assert delivery["reason"].endswith("the phone is unreachable (error 30003).")
    assert not EarlyReceipt.objects.exists()


def test_a_callback_that_overtakes_its_send_keeps_its_blame(api, line):
    api.publish()
    report = attempt(*claim()[0])
    call_back(line, "undelivered", ErrorCode="30034")
    record([report])
    assert FailureEvent.objects.get().category == Cause.CONNECTION


@pytest.mark.parametrize("retry_delays", [[60], []])
def test_an_unanswered_sms_that_arrived_is_not_sent_again(api, line, later, retry_delays):
    api.patch(f"/api/endpoints/{line.endpoint['id']}", {"retry_delays": retry_delays})
    line.server.answer = lambda request: None
    first, second = api.publish_many(["first", "second"], session_id="s")
    work()
    line.server.answer = sms_provider.twilio
    call_back(line, "delivered")
    later(minutes=5)
    work()
    assert (api.status(first), api.status(second)) == ("succeeded", "succeeded")
    assert [sms_provider.form_of(request)["Body"] for request in line.server.received] == ["first", "second"]
    assert not FailureEvent.objects.unresolved().exists()


def test_an_sms_that_arrived_while_its_worker_died_is_not_sent_again(api, line, later):
    message = api.publish()
    attempt(*claim()[0])
    call_back(line, "delivered")
    later(minutes=1)
    recover()
    assert api.status(message) == "succeeded"


def test_an_earlier_copys_failure_does_not_fail_the_retry(api, line):
    message = api.publish()
    work()
    call_back(line, "failed")
    line.server.answer = sms_provider.twilio
    api.act("retry", message)
    work()
    call_back(line, "failed")
    assert api.status(message) == "succeeded"


def test_only_twilio_can_call_back(api, line):
    message = api.publish()
    work()
    call_back(line, "failed", token="another", expect=401)
    call_back(line, "failed", signed_as=lambda url: url + "0", expect=401)
    call_back(line, "failed", MessageSid="\0", expect=400)
    call_back(line, "sent", signed_as=lambda url: url.replace(".com", ".com:443"))
    api.delete(f"/api/connections/{line.channel['connection']}")
    call_back(line, "failed", token="", expect=401)
    assert api.status(message) == "succeeded"


def test_the_signature_matches_twilios_published_example():
    form = {"CallSid": "CA1234567890ABCDE", "Digits": "1234", "To": "+18005551212"}
    form |= dict.fromkeys(["From", "Caller"], "+14158675309")
    url = "https://mycompany.com/myapp.php?foo=1&bar=2"
    assert sms.signature("12345", url, form.items()) == "RSOYDt4T1cUTdK1PDd93/VVr8B8="


def test_the_connection_says_that_its_callback_url_is_refused(api, line, settings):
    settings.CAPTURE_PUBLIC_URL = "http://localhost:8000"
    assert line.send()["status"] == "succeeded"
    connection = api.get(f"/api/connections/{line.channel['connection']}")
    assert ("error 21609" in connection["advice"], connection["failing_since"]) == (True, None)
