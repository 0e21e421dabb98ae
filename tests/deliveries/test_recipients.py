"""Channels that deliver to those whom a message names."""

import re
from email.header import decode_header, make_header
from email.utils import parseaddr

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from deliveries.models import Addressee, Delivery
from messages_app import summaries
from messages_app.models import Message
from tests.deliveries.conftest import ADDRESS, NUMBER
from tests.support.api import error_of
from tests.support.sms_provider import form_of
from tests.support.working import work

OPEN = {"audience": "message", "members": None}
ADA, BO = "ada@example.com", "bo@example.org"


def reached(mail):
    return [address for each in mail.server.mails for address in each.recipients]


def texted(sms):
    return [form_of(request)["To"] for request in sms.server.received]


def refused(api, expect=400, **fields):
    return error_of(api.post("/api/messages", {"event_type": "invoice.paid", "payload": None, **fields}, expect))


def test_each_channel_takes_the_addresses_of_its_sort_once(api, wire):
    mail, sms, team, hook = wire("mail", **OPEN), wire("sms", **OPEN), wire("mail"), wire("webhook")
    to = ["ADA@example.com", "+1 (202) 555-0143", "Lovelace, Ada <ada@example.com>", f" {BO}, ", "tel:+12025550143"]
    message = api.publish({"text": "Shipped"}, to=to)
    work()
    assert (sorted(reached(mail)), texted(sms), reached(team)) == ([ADA, BO], [NUMBER], [ADDRESS])
    assert {each.parsed["To"] for each in mail.server.mails} == {f'"Lovelace, Ada" <{ADA}>', BO}
    assert hook.last_read() == '{"text": "Shipped"}'
    assert api.get(f"/api/messages/{message['id']}")["to"] == ["a***@example.com", "+1*******143", "b***@example.org"]


def test_a_backfill_goes_to_those_whom_each_message_named(api, wire):
    for to in ([ADA], [NUMBER], None, [BO]):
        api.publish(to=to)
    mail = wire("mail", **OPEN)
    path = f"/api/endpoints/{api.get(mail.path)['endpoint']}/backfill"
    for _ in range(2):
        api.post(path, {"since": "2020-01-01"})
        work()
    assert sorted(reached(mail)) == [ADA, BO]


def test_addresses_and_names_are_stored_encrypted_and_found_by_search(api, wire):
    unrouted = api.publish(to=[f"Lovelace <{ADA}>"])
    wire("mail", **OPEN)
    routed, _ = api.publish(to=[ADA]), api.publish(to=[BO])
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM deliveries_addressee")
        stored = str(cursor.fetchall())
    assert ADA not in stored
    assert "Lovelace" not in stored
    for text in ("Ada@Example.com", "a***@example.com"):
        assert api.ids("/api/messages", q=text) == [routed["id"], unrouted["id"]]
        assert api.ids("/api/deliveries", q=text) == routed["deliveries"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("ada at example", "is not one mail address or phone number"),
        (f"{ADA}, {BO}", "is not one mail address or phone number"),
        (f"{ADA}\r\nBcc: {BO}", "is not one mail address or phone number"),
        ("ada@example", "is not a mail address"),
        ("a***@example.com", "is masked"),
        ("202 555 0143", "needs a + and its country code"),
        (" ", "may not be blank"),
    ],
)
def test_what_is_no_address_is_refused_by_name(api, wire, entry, cause):
    wire("mail", **OPEN)
    error = refused(api, to=[BO, entry])
    assert error["attr"] == "to.1"
    assert cause in error["detail"]
    messages = [{"event_type": "a", "payload": 1, "to": to} for to in ([BO], [entry])]
    assert error_of(api.post("/api/messages/batch", {"messages": messages}, 400))["attr"] == "messages.1.to.0"
    assert not Message.objects.exists()


def test_a_national_number_is_read_by_the_matching_channels_and_never_guessed(api, wire):
    def in_region(region):
        return wire("sms", connection={"default_region": region}, endpoint={"event_types": [region, "both"]}, **OPEN)

    british, german = in_region("GB"), in_region("DE")
    api.publish({"text": "1"}, "GB", to=["07400 123456"])
    api.publish({"text": "2"}, "DE", to=["07400 123456"])
    assert "a different number in each" in refused(api, event_type="both", to=["07400 123456"])["detail"]
    work()
    assert (texted(british), texted(german)) == (["+447400123456"], ["+497400123456"])


@pytest.mark.parametrize("region", ["DE", "US"])
def test_a_repeat_of_a_national_number_outlasts_a_change_of_region(api, wire, region):
    line = wire("sms", connection={"default_region": "GB"}, **OPEN)
    first = api.publish(to=["07400 123456"], idempotency_key="k")
    api.patch(f"/api/connections/{line.channel['connection']}", {"default_region": region})
    for spelling in ("07400 123456", "+44 7400 123456"):
        assert api.publish(to=[spelling], idempotency_key="k") == first
    assert refused(api, 409, to=["+497400123456"], idempotency_key="k")["code"] == "idempotency_conflict"
    assert Addressee.objects.get().address == "+447400123456"


def test_the_limits_count_addresses(api, wire, settings):
    assert refused(api, to=[ADA] * 1001)["code"] == "max_length"
    settings.CAPTURE_MAX_REQUEST_DELIVERIES = 3
    assert refused(api, to=[ADA, BO] * 2)["code"] == "too_many_deliveries"
    wire("mail", **OPEN), wire("mail", **OPEN)
    assert refused(api, to=[ADA, BO])["code"] == "too_many_deliveries"
    assert not Addressee.objects.exists()


def test_a_repeat_must_name_the_same_people(api, wire):
    wire("mail", **OPEN)
    first = api.publish(to=[ADA, BO], idempotency_key="k")
    assert api.publish(to=[BO.upper(), f"Ada <{ADA}>"], idempotency_key="k") == first
    for to in ([ADA], None):
        assert refused(api, 409, to=to, idempotency_key="k")["code"] == "idempotency_conflict"
    assert Addressee.objects.count() == 2


@pytest.mark.parametrize(
    ("entry", "name"),
    [
        (f"Zoë Ünal <{ADA}>", "Zoë Ünal"),
        (f'"O\'Neil, <b>&" <{ADA}>', "O'Neil, <b>&"),
        (f"=?utf-8?q?a=0D=0ABcc?= <{ADA}>", "=?utf-8?q?a=0D=0ABcc?="),
        (f"{{{{ 6 * 7 }}}} <{ADA}>", "{{ 6 * 7 }}"),
        (f'"Ada\r\nBcc: x" <{ADA}>', "Ada Bcc: x"),
        (f"{'名' * 400} <{ADA}>", "名" * 400),
        (f"{ADA} (Ada)", "Ada"),
        (f"mailto:{ADA}", ""),
    ],
    ids=range(8),
)
def test_a_name_stays_text(wire, entry, name):
    mail = wire(
        "mail", template="{{ recipient.name }}|{{ recipient.address }}", html_template="{{ recipient.name }}", **OPEN
    )
    assert mail.send(to=[entry])["status"] == "succeeded"
    [sent] = mail.server.mails
    shown, address = parseaddr(dict(sent.parsed.raw_items())["To"].replace("\r\n", ""))
    assert (str(make_header(decode_header(shown))), address, sent.recipients) == (name, ADA, [ADA])
    assert sent.body() == f"{name}|{ADA}"
    assert "<b>" not in sent.body("html")
    assert "Bcc" not in sent.parsed


def test_a_template_sees_only_its_own_recipient(api, wire):
    template = "to {{ recipient.address }}."
    mail, team, chat = (
        wire("mail", template=template, **OPEN),
        wire("mail", template=template),
        wire("slack", template=template),
    )
    api.publish({"padding": "x" * 40_000}, to=[ADA, BO])
    work()
    assert all(each.body() == f"to {each.recipients[0]}." for each in mail.server.mails + team.server.mails)
    assert (len(mail.server.mails), len(team.server.mails), chat.last_read()) == (2, 1, "to .")
    assert "no variable 'recipient'" in error_of(api.patch(mail.path, {"filter": "recipient.name"}, 400))["detail"]


def test_a_session_waits_and_a_key_supersedes_for_each_recipient(api, wire):
    mail = wire("mail", endpoint={"retry_delays": []}, **OPEN)
    mail.server.replies["RCPT"] = "451 4.3.0 Later"
    first = api.publish({"text": "1"}, to=[ADA], session_id="s")
    work()
    mail.server.replies.clear()
    api.publish({"text": "2"}, to=[ADA, BO], session_id="s", supersedes_key="k")
    api.publish({"text": "3"}, to=[BO], session_id="s", supersedes_key="k")
    work()
    api.act("retry", first)
    work()
    assert [(*each.recipients, each.body()) for each in mail.server.mails] == [(BO, "3"), (ADA, "1"), (ADA, "2")]


def test_a_delivery_is_tried_again_and_replayed_to_its_recipient(api, wire, later):
    mail = wire("mail", **OPEN)
    mail.server.replies["RCPT"] = "451 4.3.0 Later"
    message = api.publish(to=[ADA])
    work()
    mail.server.replies.clear()
    later(minutes=2)
    work()
    api.act("replay", message)
    work()
    assert reached(mail) == [ADA, ADA]


def test_nothing_goes_to_an_address_that_is_no_longer_stored(api, wire):
    mail = wire("mail", **OPEN)
    message = api.publish(to=[ADA])
    Addressee.objects.all().delete()
    work()
    assert (api.status(message), reached(mail)) == ("cancelled", [])


def test_erasing_one_recipient_leaves_the_others_their_mail(api, wire):
    mail = wire("mail", **OPEN)
    message = api.publish({"text": "Hello"}, to=[ADA, BO], attachments=[{"filename": "a.txt", "content": "YQ=="}])
    api.post("/api/erasures", {"recipient": ADA})
    work()
    assert reached(mail) == [BO]
    assert [part.get_content() for part in mail.server.mails[0].parsed.iter_attachments()] == ["a"]
    assert api.get(f"/api/messages/{message['id']}")["to"] == ["b***@example.org"]
    assert api.ids("/api/messages", q=ADA) == []


def test_a_throttle_counts_and_sums_up_for_each_recipient(api, wire, later):
    mail = wire("mail", throttle={"max": 1, "per_seconds": 60}, **OPEN)
    for to in ([ADA], [ADA, BO], [ADA]):
        api.publish({"text": "Hello"}, to=to)
    work()
    assert sorted(reached(mail)) == [ADA, BO]
    later(minutes=2)
    summaries.sum_up_more()
    work()
    assert reached(mail)[2:] == [ADA]
    assert "2 messages" in mail.last_read()


def test_a_summary_to_someone_who_was_named_has_no_link_to_a_page(api, wire, later):
    line = wire("mail", throttle={"max": 0, "per_seconds": 60}, **OPEN)
    api.publish({"title": "Shipped"}, to=[ADA])
    work()
    later(minutes=2)
    summaries.sum_up_more()
    work()
    assert [mail.body().strip() for mail in line.server.mails] == ["1 x Shipped"]


def test_a_summary_to_a_mailing_list_has_no_link_to_a_page(api, wire, later, settings):
    settings.CAPTURE_PUBLIC_URL = "https://capture.example.com"
    news = wire("mail", throttle={"max": 0, "per_seconds": 60}, unsubscribe=True)
    news.send()
    later(minutes=2)
    summaries.sum_up_more()
    work()
    [mail] = news.server.mails
    assert ("1 x " in mail.body(), "/deliveries" in mail.body()) == (True, False)


def test_a_damaged_address_holds_up_no_other_summary(api, wire, later):
    line = wire("mail", throttle={"max": 0, "per_seconds": 60}, **OPEN)
    api.publish({"title": "Shipped"}, to=[ADA, BO])
    work()
    with connection.cursor() as cursor:
        cursor.execute("UPDATE deliveries_addressee SET address = 'damaged' WHERE masked = 'a***@example.com'")
    later(minutes=2)
    summaries.sum_up_more()
    work()
    assert reached(line) == [BO]
    assert "cannot open a secret" in Delivery.objects.get(status="pending").reason


def test_a_to_that_no_channel_can_use_says_so_and_can_be_routed(api, wire, operator, logged_in):
    message = api.publish({"text": "Hello"}, to=[ADA, NUMBER])
    path, browser = f"/messages/{message['id']}", logged_in(operator)
    assert "No channel could use a***@example.com, +1*******143" in browser.get(path).text
    mail = wire("mail", **OPEN)
    assert api.publish()["status"] == "no_endpoint"
    api.post(f"/api{path}/route")
    work()
    assert reached(mail) == [ADA]
    assert "No channel could use +1*******143" in browser.get(path).text


def test_a_message_that_forgot_its_to_says_so(api, wire, operator, logged_in):
    path, browser = f"/messages/{api.publish()['id']}", logged_in(operator)
    assert "Subscribe an endpoint" in browser.get(path).text
    wire("mail", **OPEN)
    assert "because it names nobody" in browser.get(path).text
    assert "Route to" not in browser.get(path).text
    assert "names nobody" not in browser.get(f"/messages/{api.publish(to=[NUMBER])['id']}").text
    wire("mail")
    assert "can then route this message" in browser.get(path).text
    assert "Route to" in browser.get(path).text


def test_an_endpoints_reader_learns_only_of_its_own_recipients(api, api_as, wire, logged_in):
    reader = api_as("reader", wire("mail", **OPEN).endpoint)
    message = api.publish(to=[ADA, NUMBER])
    assert reader.get(f"/api/messages/{message['id']}")["to"] == ["a***@example.com"]
    assert reader.ids("/api/messages", q=NUMBER) == []
    assert "*143" not in logged_in(reader.user).get(f"/messages/{message['id']}").text


def test_a_channel_has_members_or_takes_them_from_messages(api, wire):
    mail, hook = wire("mail"), wire("webhook")
    assert (mail.channel["audience"], hook.channel["audience"]) == ("members", None)
    for each in (mail, hook):
        assert error_of(api.patch(each.path, {"audience": "message"}, 400))["attr"] == "audience"
    assert api.patch(mail.path, {"audience": "message", "members": []})["audience"] == "message"
    for changes in ({"members": [ADA]}, {"audience": "members"}):
        assert error_of(api.patch(mail.path, changes, 400))["attr"] == "audience"


def test_those_who_were_named_still_get_what_waits_when_the_audience_changes(api, wire):
    mail = wire("mail")
    for_member = api.publish(to=[ADDRESS])
    api.patch(mail.path, {"audience": "message", "members": []})
    named = api.publish(to=[ADA])
    api.patch(mail.path, {"audience": "members", "members": [ADA]})
    api.patch(mail.path, {"members": [BO]})
    work()
    assert (api.status(for_member), api.status(named), reached(mail)) == ("cancelled", "succeeded", [ADA])


def test_a_test_asks_for_an_address(api, wire):
    mail = wire("mail", **OPEN)
    test = {"endpoint": mail.endpoint["id"], "event_type": "a.b"}
    assert "give an address" in error_of(api.post("/api/messages/test", test, 409))["detail"]
    assert "+1*******143" in error_of(api.post("/api/messages/test", test | {"to": [NUMBER]}, 409))["detail"]
    assert error_of(api.post("/api/messages/test", test | {"to": ["ada"]}, 400))["attr"] == "to.0"
    api.post("/api/messages/test", test | {"to": [ADA]})
    work()
    assert (reached(mail), Message.objects.count()) == ([ADA], 1)


def test_other_messages_read_neither_addressees_nor_attachments(api, wire):
    wire("mail"), wire("webhook"), wire("mail", **OPEN)
    with CaptureQueriesContext(connection) as queries:
        api.publish(idempotency_key="k")
        work()
    assert Delivery.objects.filter(status="succeeded").count() == 2
    assert not re.search("deliveries_(addressee|attachment)", str(queries.captured_queries))
