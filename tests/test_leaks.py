"""Markers go into every secret, address, URL and reply. Then everything that Capture shows or stores is searched."""

import base64
import json
import logging
import re
from contextlib import closing

import pytest
from django.apps import apps
from django.contrib import admin
from django.core.management import call_command
from django.db import connection
from django.utils import timezone

from deliveries.models import Channel, Connection, Delivery, Endpoint, Period
from messages_app import summaries
from messages_app.models import Message, SealedPayload
from tests.support.admin import Page
from tests.support.mailbox import Mailbox
from tests.support.providers import ROUTING_KEY
from tests.support.receivers import Answer
from tests.support.senders import Sender
from tests.support.sms_provider import ACCOUNT_SID, AUTH_TOKEN, twilio, twilio_error, twilio_settings
from tests.support.working import work

NUMBER = "+12025550143"
ADDRESS = "mark.address@example.com"
MARKERS = re.compile(f"mark[.-](?!svg)|{NUMBER[2:]}|{AUTH_TOKEN}|{ACCOUNT_SID}|{ROUTING_KEY}|whsec_", re.IGNORECASE)


@pytest.fixture
def history(api, receiver, caplog):
    """Every kind of channel has one success, then one failure whose reply quotes all that it was sent."""
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.CRITICAL, "mail.log")  # The test's own mail server.
    hook, provider = receiver(Answer(200, b"mark-reply")), receiver(twilio)
    url = hook.url.replace("//", "//mark-user:mark-password@") + "/mark-path?token=mark-query"
    channels = [
        {"kind": kind, "url": url, "headers": {"X-Key": "mark-header"}}
        for kind in ("webhook", "slack", "teams", "discord")
    ]
    channels += [
        {"kind": "pagerduty", "url": url, "routing_key": ROUTING_KEY},
        {"kind": "telegram", "url": url.partition("?")[0], "bot_token": "1:mark-bot", "chat_id": 1},
        {"kind": "ntfy", "url": url, "token": "mark-token"},
    ]
    with closing(Mailbox(login=("mark-login", "mark-smtp"), auth_require_tls=False)) as mailbox:
        for kind, settings, member in (("mail", mailbox.settings, ADDRESS), ("sms", twilio_settings(provider), NUMBER)):
            via = api.post("/api/connections", settings, expect=201)["id"]
            channels.append({"kind": kind, "connection": via, "members": [member]})
        api.endpoint(*channels, retry_delays=[])
        Sender(api, "generic", "mark-source-secret-0123456789").post(query="?event_type=order.paid")
        work()
        hook.answer = lambda request: Answer(500, f"mark-reply {request.path} {request.headers}".encode())
        provider.answer = twilio_error(400, 21211, f"mark-reply {NUMBER}")
        mailbox.replies["RCPT"] = f"550 5.1.1 mark-reply {ADDRESS}"
        api.publish({"text": "Hello"})
        work()
    assert sorted(Delivery.objects.values_list("status", flat=True)) == ["failed"] * 9 + ["succeeded"] * 9


def everything_shown(api, browser):
    details = [row.get_absolute_url() for model in (Message, Delivery, Endpoint) for row in model.objects.all()]
    lists = ["/messages", "/deliveries", "/endpoints"]
    for path in [*lists, *details, "/api/audit", "/api/metrics", "/api/connections", "/api/sources"]:
        yield path, api.request("GET", path if path.startswith("/api") else f"/api{path}", expect=200).text
    for view in ("search", "error-groups"):
        yield view, json.dumps(api.post(f"/api/failed/{view}", {}, expect=200))
    for member in (ADDRESS, NUMBER):
        yield member, api.request("GET", "/api/deliveries", query_params={"q": member, "limit": 1}).text
        yield member, browser.post("/deliveries", {"q": member}, follow=True).text
    exports = [f"{path}.csv" for path in [*lists, "/failed"]]
    for path in [*lists, *details, *exports, "/failed", "/failed?view=error", "/failed/resubmit?range=all", "/metrics"]:
        response = browser.get(path)
        assert response.status_code == 200, path
        yield path, response.getvalue().decode()
    for model in admin.site._registry:
        changelist = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        yield changelist, browser.get(changelist).text
        for pk in model.objects.values_list("pk", flat=True)[:12]:
            yield changelist, browser.get(f"{changelist}{pk}/change/", follow=True).text


def everything_stored():
    with connection.cursor() as cursor:
        for model in apps.get_models():
            cursor.execute(f"SELECT * FROM {model._meta.db_table}")
            yield model._meta.db_table, repr(cursor.fetchall())


def test_no_marker_is_shown_logged_or_stored_in_the_clear(history, api, operator, logged_in, caplog):
    texts = [*everything_shown(api, logged_in(operator)), *everything_stored()]
    texts.append(("the log", "\n".join(r.getMessage() for r in caplog.records if not r.name.startswith("urllib3"))))
    assert {(where, found[0]) for where, text in texts if (found := MARKERS.search(text))} == set()


def test_a_sensitive_payload_is_not_shown_logged_or_stored_in_the_clear(api, receiver, operator, logged_in, caplog):
    caplog.set_level(logging.DEBUG)
    echo, calm = receiver(lambda request: Answer(500, request.body)), receiver()
    throttle = {"max": 0, "per_seconds": 600, "key": "payload.text"}
    api.endpoint(
        echo.url,
        {"kind": "slack", "url": echo.url, "template": "{{ payload.text|int }} {{ payload[payload.text].x.y }}"},
        {"kind": "webhook", "url": echo.url, "filter": "payload.text + 1 > 2"},
        {"kind": "webhook", "url": calm.url, "throttle": throttle},
        retry_delays=[],
        record_error_detail=True,
    )
    file = {"filename": "mark-name.txt", "content": base64.b64encode(b"mark-file").decode()}
    payload = {"title": "mark-title", "text": "mark-code"}
    message = api.publish(payload, sensitive=True, idempotency_key="once", attachments=[file], to=[ADDRESS])
    batch = {"messages": [{"event_type": "a.b", "payload": payload, "sensitive": True}]}
    api.post("/api/messages/batch", batch, headers={"Idempotency-Key": "batch"})
    work()
    texts = list(everything_stored())
    Period.objects.update(ends_at=timezone.now())
    summaries.sum_up_more()
    work()
    assert b"mark-code" in echo.received[0].body
    assert SealedPayload.objects.count() == len(calm.received) + 1 == 2

    browser = logged_in(operator)
    texts += [*everything_shown(api, browser), *everything_stored(), ("summary", calm.received[0].body.decode())]
    for path in (f"/messages/{message['id']}/{part}" for part in ("payload", "attachments/1")):
        assert [browser.get(path).status_code, api.request("GET", f"/api{path}").status_code] == [409, 409]
    form = f"/admin/deliveries/channel/{Channel.objects.earliest('pk').pk}/change/"
    for named in ("", message["id"]):
        preview = browser.post(form, Page(browser.get(form)).values | {"_try": "1", "message": named})
        assert ("sensitive or erased" if named else "Result for capture.") in preview.text
        texts.append(("preview", preview.text))
    texts.append(("the log", "\n".join(record.getMessage() for record in caplog.records)))
    assert {(where, found[0]) for where, text in texts if (found := MARKERS.search(text))} == set()
    assert api.ids("/api/messages", q="mark-code") == api.ids("/api/deliveries", q="mark-code") == []


def test_dumpdata_keeps_secrets_encrypted_and_loaddata_reads_them(history, tmp_path):
    def secrets():
        return list(Connection.objects.order_by("pk").values_list("secrets", flat=True))

    before, dump = secrets(), tmp_path / "dump.json"
    call_command("dumpdata", "capture", "deliveries", "messages_app", output=dump, verbosity=0)
    assert all(MARKERS.search(str(each)) for each in before)
    assert not MARKERS.search(dump.read_text())
    Connection.objects.update(secrets={})
    call_command("loaddata", dump, verbosity=0)
    assert secrets() == before
