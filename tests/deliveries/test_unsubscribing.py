import re

import pytest
from django.test import Client

from capture.console import rotation
from capture.core.db import encryption
from capture.core.models import keyring
from deliveries.admin.previews import preview
from deliveries.models import Channel, Member
from deliveries.transports.transformations import Event
from messages_app.models import Message
from tests.deliveries.conftest import ADDRESS
from tests.support.api import error_of
from tests.support.working import work

ONE_CLICK = {"List-Unsubscribe": "One-Click"}
DECLARED = "/api/endpoints/by-key/news"
TEMPLATE = "Stop: {{ unsubscribe_url }}"


@pytest.fixture
def stranger():
    return Client(enforce_csrf_checks=True)


@pytest.fixture
def news(wire, settings):
    settings.CAPTURE_PUBLIC_URL = "https://notifications.a-company-with-a-long-name.example.com"
    return wire("mail", unsubscribe=True, template=TEMPLATE)


def link_in(mail):
    """As a client finds it that neither unfolds nor decodes the header."""
    return re.search(r"^List-Unsubscribe: <(https?://\S+)>\r$", mail.raw.decode(), re.MULTILINE)[1]


def test_one_click_ends_that_channel_s_mail_to_that_address_alone(api, news, wire, stranger):
    api.patch(news.path, {"members": [ADDRESS, "bo@example.com"]})
    resets = wire("mail", connection={"name": "Other"}, endpoint={"name": "Resets"})

    def reached():
        news.server.mails.clear()
        news.send()
        return {mail.recipients[0]: mail for mail in news.server.mails}

    mail = reached()[ADDRESS]
    link = link_in(mail)
    assert mail.body() == f"Stop: {link}"
    assert mail.parsed["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    assert "lovelace" not in link
    assert "<button" in stranger.get(link).text
    assert len(reached()) == 2

    assert [stranger.post(link, ONE_CLICK).status_code for _ in range(2)] == [200, 200]
    assert "You are unsubscribed" in stranger.get(link).text
    assert list(reached()) == ["bo@example.com"]
    [cancelled] = api.get("/api/deliveries", status="cancelled")["results"]
    assert cancelled["reason"] == "Its recipient has unsubscribed from this channel."
    assert len(resets.server.mails) == 3
    assert b"List-Unsubscribe" not in resets.server.mails[0].raw

    [entry] = api.get("/api/suppressions", channel=news.channel["id"])["results"]
    assert (entry["recipient"], entry["cause"]) == ("a***@example.com", "unsubscribed")
    api.delete(f"/api/suppressions/{entry['id']}")
    assert len(reached()) == 2


@pytest.mark.parametrize("html_template", ["", "<p>{{ payload.text }}</p>"])
def test_a_text_without_a_template_ends_with_the_link(api, news, html_template):
    api.patch(news.path, {"template": "", "html_template": html_template})
    news.send()
    [mail] = news.server.mails
    assert mail.body().splitlines()[-1] == f"Unsubscribe: {link_in(mail)}"


@pytest.fixture
def reached(api, news):
    def declare_and_publish(*names, **settings):
        """The mails, by channel and address. Only the channel named receipts has no link."""
        mail = {"kind": "mail", "connection": news.channel["connection"], "members": [ADDRESS, "bo@example.com"]}
        channels = [
            mail | {"name": name, "from_name": name, "unsubscribe": name != "receipts"} | settings.get(name, {})
            for name in names or settings
        ]
        status = 200 if api.ids("/api/endpoints") else 201
        api.request("PUT", DECLARED, {"name": "News", "event_types": ["*"], "channels": channels}, expect=status)
        news.server.mails.clear()
        api.publish()
        work()
        return {(each.parsed["From"].split()[0], each.recipients[0]): each for each in news.server.mails}

    api.patch(f"/api/endpoints/{news.endpoint['id']}", {"key": "news"})
    return declare_and_publish


def test_renaming_a_declared_channel_keeps_its_opt_outs_and_its_links(api, reached, stranger):
    links = {address: link_in(mail) for (_, address), mail in reached("list").items()}
    stranger.post(links[ADDRESS], ONE_CLICK)
    receipts = {("receipts", ADDRESS), ("receipts", "bo@example.com")}
    assert reached("weekly", "receipts").keys() == receipts | {("weekly", "bo@example.com")}

    assert "You are unsubscribed" in stranger.post(links["bo@example.com"], ONE_CLICK).text
    assert reached("weekly", "receipts").keys() == receipts

    api.delete(f"/api/suppressions/{api.get('/api/suppressions', q='bo@example.com')['results'][0]['id']}")
    assert reached("monthly").keys() == {("monthly", "bo@example.com")}


@pytest.mark.parametrize("deleted", ["channels", "endpoint"])
def test_a_channel_that_is_declared_again_keeps_its_opt_outs_and_its_links(api, reached, stranger, deleted):
    mails = reached("weekly", "offers")
    stranger.post(link_in(mails["weekly", ADDRESS]), ONE_CLICK)
    if deleted == "endpoint":
        api.delete(DECLARED)
    else:
        reached("receipts")
    offers = {("offers", ADDRESS), ("offers", "bo@example.com")}
    assert reached("weekly", "offers").keys() == offers | {("weekly", "bo@example.com")}

    stranger.post(link_in(mails["weekly", "bo@example.com"]), ONE_CLICK)
    assert reached("weekly", "offers").keys() == offers


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_channel_that_was_added_before_the_old_one_went_takes_over(api, reached, stranger, by_hand):
    mails = reached("list", "offers")
    stranger.post(link_in(mails["list", ADDRESS]), ONE_CLICK)
    assert ("weekly", ADDRESS) in reached("list", "offers", "weekly")
    if by_hand:
        api.delete(f"/api/channels/{Channel.objects.get(name='list').pk}")
    else:
        reached("offers", "weekly")
    [entry] = api.get("/api/suppressions")["results"]
    assert entry["channel"] == Channel.objects.get(name="weekly").pk

    stranger.post(link_in(mails["list", "bo@example.com"]), ONE_CLICK)
    assert reached("offers", "weekly").keys() == {("offers", ADDRESS), ("offers", "bo@example.com")}

    api.delete(f"/api/suppressions/{entry['id']}")
    assert "<button" in stranger.get(link_in(mails["list", ADDRESS])).text
    assert ("monthly", ADDRESS) in reached("offers", "monthly")


def test_opt_outs_wait_unlisted_for_a_channel_that_is_added_by_hand(api, news, stranger, logged_in, operator):
    news.send()
    stranger.post(link_in(news.server.mails[0]), ONE_CLICK)
    [original] = api.ids("/api/suppressions")
    api.delete(news.path)
    assert api.ids("/api/suppressions") == []
    assert "Nobody is suppressed" in logged_in(operator).get("/suppressions").text
    api.delete(f"/api/suppressions/{original}", 404)

    new = {"kind": "mail", "name": "Weekly", "connection": news.channel["connection"], "members": [ADDRESS]}
    added = api.post(f"/api/endpoints/{news.endpoint['id']}/channels", new, 201)
    assert api.ids("/api/suppressions") == []
    api.patch(f"/api/channels/{added['id']}", {"unsubscribe": True})
    assert [each["channel"] for each in api.get("/api/suppressions")["results"]] == [added["id"]]
    assert news.send()["status"] == "cancelled"


ON, OFF = {"from_name": "Shop"}, {"from_name": "Shop", "unsubscribe": False}
OWN = {"subject_template": "News"}


@pytest.mark.parametrize(
    ("runs", "mails"),
    [
        ([{"list": OFF}, {"weekly": OFF}, {"monthly": OFF}], 0),
        ([{"list": ON | OWN}, {"weekly": OFF | OWN}], 0),
        ([{"list": OFF}, {"receipts": {}}, {"list": OFF}], 0),
        ([{"list": OFF | OWN}, {"weekly": OFF | OWN, "receipts": OFF}], 1),
        ([{"list": OFF, "receipts": OFF}, {"weekly": OFF, "receipts": OFF}], 1),
        ([{"receipts": OFF}], 1),
        ([{"list": OFF | OWN}, {"receipts": OWN}], 1),
        ([{"list": OFF | OWN}, {"receipts": OFF | OWN | {"filter": "true"}}], 1),
        ([{"list": OFF}, {"weekly": ON, "receipts": OFF}], 1),
        ([{"list": OFF, "bills": OFF}, {"receipts": OFF}], 1),
        ([{"list": OFF}, {"weekly": ON | OWN}, {"weekly": ON | OWN, "receipts": OFF}], 1),
    ],
)
def test_without_unsubscribe_only_the_same_list_takes_over(news, reached, stranger, runs, mails):
    stranger.post(link_in(reached(list=ON)["Shop", ADDRESS]), ONE_CLICK)
    for channels in runs:
        reached(**channels)
    assert sum(ADDRESS in mail.recipients for mail in news.server.mails) == mails
    assert not Channel.objects.filter(name="receipts").exclude(opt_outs=None).exists()


@pytest.mark.parametrize("setting", ["filter", "subject_template"])
def test_lists_that_are_renamed_together_stay_apart(reached, stranger, setting):
    one, other = {setting: "1 == 1"}, {setting: "2 == 2"}
    mails = reached(weekly=one, offers=other)
    stranger.post(link_in(mails["weekly", ADDRESS]), ONE_CLICK)
    deals = {("deals", ADDRESS), ("deals", "bo@example.com")}
    assert reached(deals=other, news=one).keys() == deals | {("news", "bo@example.com")}

    reached("deals", "news")  # Later edits change nothing about which was which.
    stranger.post(link_in(mails["weekly", "bo@example.com"]), ONE_CLICK)
    assert reached("deals", "news").keys() == deals


@pytest.mark.parametrize("shared", [{}, {"template": TEMPLATE}])
def test_lists_that_cannot_be_told_apart_are_merged(api, reached, stranger, shared):
    stranger.post(link_in(reached(weekly=shared, offers=shared)["weekly", ADDRESS]), ONE_CLICK)
    assert {address for _, address in reached(news={"template": "New"}, deals=shared)} == {"bo@example.com"}
    assert len(api.ids("/api/suppressions")) == 2


def test_a_list_that_is_added_after_a_plain_rename_starts_with_no_opt_outs(reached, stranger):
    own = {"template": TEMPLATE}
    stranger.post(link_in(reached(list=own)["list", ADDRESS]), ONE_CLICK)
    reached(weekly=own)
    assert {name for name, address in reached(weekly=own, offers={}) if address == ADDRESS} == {"offers"}


def test_a_removed_opt_out_does_not_return_with_the_channel_s_old_name(api, reached, stranger):
    stranger.post(link_in(reached("list")["list", ADDRESS]), ONE_CLICK)
    reached("weekly")
    api.delete(f"/api/suppressions/{api.ids('/api/suppressions')[0]}")
    assert api.ids("/api/suppressions") == []
    assert ("list", ADDRESS) in reached("list")


def test_a_link_outlives_its_message_its_member_and_the_keys(api, news, stranger, settings):
    news.send()
    Message.objects.all().delete()
    Member.objects.all().delete()
    settings.SECRET_KEY, key = "another", encryption.new_key()
    settings.CAPTURE_ENCRYPTION_KEYS = [key, *encryption.read_keys()]
    rotation.encrypt_again()
    settings.CAPTURE_ENCRYPTION_KEYS = [key]
    keyring._digest_key.cache_clear()

    assert stranger.post(link_in(news.server.mails[0]), ONE_CLICK).status_code == 200
    api.patch(news.path, {"members": [ADDRESS]})
    assert news.send()["status"] == "cancelled"


def test_a_link_that_was_changed_or_cut_does_nothing(api, news, wire, stranger):
    other = wire("mail", connection={"name": "Other"}, endpoint={"name": "Resets"})
    news.send()
    link = link_in(news.server.mails[0])
    for wrong in (
        link[:-1],
        f"{link}é",
        f"{link}/",
        link.rpartition("-")[0],
        link.replace(news.channel["id"], other.channel["id"]),
    ):
        answer = stranger.post(wrong, ONE_CLICK)
        assert (answer.status_code, "This link does not work" in answer.text) == (404, True)
    assert api.ids("/api/suppressions") == []


def test_a_deleted_channel_s_link_still_answers(api, news, stranger):
    news.send()
    api.delete(f"/api/endpoints/{news.endpoint['id']}")
    assert stranger.post(link_in(news.server.mails[0]), ONE_CLICK).status_code == 200


def test_a_preview_s_link_unsubscribes_nobody(news, stranger):
    text = preview(Channel.objects.get(), Event("msg_1", "a.b", "", "1"))["parts"]["text"]
    assert text.startswith("Stop: https://")
    assert stranger.post(text.removeprefix("Stop: ")).status_code == 404


def test_without_a_public_url_the_endpoint_s_page_warns(api, news, settings, logged_in, operator):
    browser, path = logged_in(operator), f"/endpoints/{news.endpoint['id']}"
    assert "CAPTURE_PUBLIC_URL" not in browser.get(path).text
    settings.CAPTURE_PUBLIC_URL = ""
    assert "CAPTURE_PUBLIC_URL" in browser.get(path).text
    api.publish()
    work()
    assert link_in(news.server.mails[0]).startswith("http://")


def test_the_option_is_only_for_mail_and_templates_need_it(api, news, wire):
    assert api.get(news.path)["unsubscribe"] is True
    assert "must let its recipients" in error_of(api.patch(news.path, {"unsubscribe": False}, 400))["detail"]
    assert (
        api.patch(news.path, {"unsubscribe": False, "template": "{{ payload.unsubscribe_url }}"})["unsubscribe"]
        is False
    )
    assert api.get("/api/audit")["results"][0]["changes"]["unsubscribe"] == {"old": True, "new": False}

    hook = wire("webhook", endpoint={"name": "Hook"})
    assert "unsubscribe" not in api.get(hook.path)
    assert error_of(api.patch(hook.path, {"unsubscribe": True}, 400))["attr"] == "unsubscribe"
    assert "no variable" in error_of(api.patch(hook.path, {"template": TEMPLATE}, 400))["detail"]
