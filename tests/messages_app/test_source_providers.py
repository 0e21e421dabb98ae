"""What is particular to each provider."""

import base64
from urllib.parse import urlencode

import pytest
import time_machine

from messages_app.models import Message
from tests.support import senders
from tests.support.api import error_of
from tests.support.senders import OTHER_SECRET, SECRET, Sender, alert

FORM = "application/x-www-form-urlencoded"


def stored(answer):
    return Message.objects.get(pk=answer["id"])


def basic(credentials):
    return {"Authorization": f"Basic {base64.b64encode(credentials.encode()).decode()}"}


@pytest.mark.parametrize("provider", ["alertmanager", "grafana"])
def test_an_alert_sender_may_use_a_basic_password(api, provider):
    sender = Sender(api, provider, secret="pass:wörd")
    sender.post(headers=basic("anyone:pass:wörd"))
    sender.post(headers=basic("pass:wörd"), expect=401)


def test_an_alert_that_fires_again_after_a_resolve_goes_out(api):
    sender = Sender(api, "alertmanager")
    for status in ("firing", "firing", "resolved", "resolved", "firing"):
        sender.post(alert(status))
    event_types = Message.objects.order_by("pk").values_list("event_type", flat=True)
    assert list(event_types) == ["alert.firing", "alert.resolved", "alert.firing"]


def test_a_reminder_goes_out_a_minute_after_the_last_message_however_often_it_is_retried(api, later):
    sender = Sender(api, "alertmanager")
    first = sender.post(alert())
    later(seconds=40)
    assert sender.post(alert()) == first
    later(seconds=21)
    reminder = sender.post(alert())
    assert reminder != first
    assert sender.post(alert()) == reminder


def firing(fingerprint, **fields):
    return {"status": "firing", "fingerprint": fingerprint, "startsAt": "2020-01-01T00:00:00Z"} | fields


@pytest.mark.parametrize(
    ("alerts", "is_repeat"),
    [
        ([firing("b", generatorURL="http://prometheus-2"), firing("a", annotations={"value": "91%"})], True),
        ([firing("a")], False),
        ([firing("a"), firing("c")], False),
        ([firing("a"), firing("b", status="resolved")], False),
        ([firing("a"), firing("b", startsAt="2020-01-01T00:00:30Z")], False),
        ([firing("a"), firing(None)], False),
    ],
)
def test_a_replica_is_recognised_by_its_alerts(api, alerts, is_repeat):
    sender = Sender(api, "alertmanager")
    first = sender.post(alert(alerts=[firing("a"), firing("b")], externalURL="http://replica-1"))
    assert (sender.post(alert(alerts=alerts, externalURL="http://replica-2")) == first) == is_repeat


def test_only_one_group_of_one_source_shares_a_supersedes_key(api):
    sender, other = Sender(api, "alertmanager"), Sender(api, "grafana", name="Other")
    bodies = [alert(), alert("resolved"), alert(group="HighLoad"), alert(receiver="other-team")]
    fired, resolved, *others = (stored(sender.post(body)).supersedes_key for body in bodies)
    assert fired == resolved
    assert len({"", fired, *others, stored(other.post(alert())).supersedes_key}) == 5
    assert stored(sender.post({"status": "firing"})).supersedes_key == ""


def test_other_groups_in_between_do_not_hide_a_repeated_alert(api):
    sender = Sender(api, "grafana")
    first = sender.post(alert())
    sender.post(alert(group="HighLoad"))
    sender.post(alert(receiver="other-team"))
    assert sender.post(alert()) == first
    assert Message.objects.count() == 3


@pytest.mark.parametrize(
    ("provider", "body", "complaint"),
    [
        ("grafana", {"state": "alerting"}, "no 'status'"),
        ("alertmanager", [], "no 'status'"),
        ("alertmanager", {"status": "pending"}, "neither 'firing' nor 'resolved'"),
        ("stripe", {"type": "invoice.paid"}, "no 'id'"),
        ("stripe", {"id": "evt_1", "type": 7}, "no 'type'"),
        ("standard_webhooks", {"data": {}}, "no default event type"),
        ("standard_webhooks", {"type": "capture.endpoint.failing"}, "Capture's own"),
        ("standard_webhooks", {"type": "a\0b"}, "Control characters"),
        ("github", {"action": "x" * 255}, "255 characters"),
    ],
)
def test_a_body_that_gives_no_usable_event_type_is_refused(api, provider, body, complaint):
    assert complaint in error_of(Sender(api, provider).post(body, expect=400))["detail"]
    assert not Message.objects.exists()


@pytest.mark.parametrize("provider", ["github", "stripe", "standard_webhooks"])
def test_a_signature_covers_the_body(api, provider):
    sender = Sender(api, provider)
    sender.post(sender.body() + b" ", headers=senders.HEADERS[provider](SECRET, sender.body(), "e-1"), expect=401)


@pytest.mark.parametrize("provider", ["stripe", "standard_webhooks"])
@pytest.mark.parametrize(("age", "status"), [(240, 202), (-240, 202), (360, 401), (-360, 401)])
def test_a_signature_is_good_for_five_minutes(api, provider, age, status):
    sender = Sender(api, provider)
    sender.post(headers=senders.HEADERS[provider](SECRET, sender.body(), "e-1", age), expect=status)


def test_the_signature_in_githubs_documentation_is_accepted(api):
    sender = Sender(api, "github", secret="It's a Secret to Everybody")
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    answer = sender.post(b"Hello, World!", headers={"X-Hub-Signature-256": signature}, expect=400)
    assert "X-GitHub-Event" in error_of(answer)["detail"]


@pytest.mark.parametrize(("action", "event_type"), [("opened", "github.issues.opened"), (None, "github.issues")])
def test_a_github_action_is_part_of_the_event_type(api, action, event_type):
    assert stored(Sender(api, "github").post({"action": action})).event_type == event_type


def test_a_github_form_gives_its_payload_field(api):
    text = '{"action": "opened",\r\n "title": "a+b & 100% é"}'
    message = stored(Sender(api, "github").post(urlencode({"payload": text}).encode(), content_type=FORM))
    assert (message.payload, message.event_type) == (text, "github.issues.opened")


@pytest.mark.parametrize("as_form", [False, True])
def test_github_may_send_more_than_other_senders(api, as_form):
    text = f'{{"commits": "{"x" * 4 * 2**20}"}}'
    body, options = (urlencode({"payload": text}), {"content_type": FORM}) if as_form else (text, {})
    assert stored(Sender(api, "github").post(body.encode(), **options)).payload == text


@pytest.mark.parametrize(("extra", "status"), [("", 202), ("x", 413)])
def test_the_limit_is_on_a_forms_payload_and_not_on_its_encoding(api, settings, extra, status):
    settings.CAPTURE_MAX_GITHUB_BYTES = settings.CAPTURE_MAX_PAYLOAD_BYTES
    form = urlencode({"payload": f'"{"é" * (2**19 - 1)}{extra}"'})
    Sender(api, "github").post(form.encode(), content_type=FORM, expect=status)


@pytest.mark.parametrize(("form", "complaint"), [(b"other=1", "no 'payload'"), (b"payload=%22%E9%22", "UTF-8")])
def test_an_unusable_github_form_is_refused(api, form, complaint):
    assert complaint in error_of(Sender(api, "github").post(form, content_type=FORM, expect=400))["detail"]


def test_stripe_may_sign_with_several_secrets_but_only_v1_counts(api):
    sender = Sender(api, "stripe")
    time, signature = senders.stripe(SECRET, sender.body(), "")["Stripe-Signature"].split(",v1=")
    sender.post(headers={"Stripe-Signature": f"{time},v1={signature},v1={'0' * 64},v0={'0' * 64}"})
    sender.post(headers={"Stripe-Signature": f"{time},v0={signature}"}, expect=401)


def test_the_request_in_svixs_documentation_is_accepted(api):
    sender = Sender(api, "standard_webhooks", secret="whsec_plJ3nmyCDGBKInavdOK15jsl", default_event_type="svix.event")
    headers = {
        "svix-id": "msg_loFOjxBNrRLzqYUf",
        "svix-timestamp": "1731705121",
        "svix-signature": "v1,rAvfW3dJ/X/qxhsaXPOyyCGmRKsaKWcsNccKXlIktD0=",
    }
    with time_machine.travel(1731705121):
        answer = sender.post(b'{"event_type":"ping","data":{"success":true}}', headers=headers)
    assert stored(answer).event_type == "svix.event"


def test_standard_webhooks_may_sign_with_several_secrets_and_signs_its_id(api):
    sender = Sender(api, "standard_webhooks")
    headers = senders.standard_webhooks(SECRET, sender.body(), "e-1")
    other = senders.standard_webhooks(OTHER_SECRET, sender.body(), "e-1")["webhook-signature"]
    sender.post(headers=headers | {"webhook-signature": f"{other} {headers['webhook-signature']} v1a,AAAA"})
    sender.post(headers=headers | {"webhook-id": "e-2"}, expect=401)


@pytest.mark.parametrize(
    ("query", "event_type"), [("?event_type=backup.done", "backup.done"), ("?event_type=", "cron"), ("", "cron")]
)
def test_a_generic_sender_names_the_event_type_or_gets_the_default(api, query, event_type):
    assert stored(Sender(api, "generic", default_event_type="cron").post(query=query)).event_type == event_type


def test_a_generic_sender_cannot_publish_captures_own_events(api):
    error = error_of(Sender(api, "generic").post(query="?event_type=capture.x", expect=400))
    assert (error["attr"], error["code"]) == ("event_type", "reserved")


def test_generic_requests_without_a_key_are_all_stored_whatever_their_content_type(api):
    sender = Sender(api, "generic")
    for content_type in (FORM, "text/plain", "multipart/form-data"):
        assert stored(sender.post(b"\xef\xbb\xbf[1]", event_id="", content_type=content_type)).payload == "[1]"
    assert Message.objects.count() == 3


def test_a_generic_key_has_the_limit_of_any_idempotency_key(api):
    assert error_of(Sender(api, "generic").post(event_id="k" * 256, expect=400))["attr"] == "idempotency_key"
