import re
from operator import itemgetter

import pytest

from capture.core.models import AuditEntry, AuditSubject, Environment
from deliveries.models import Channel, Connection, Delivery, Endpoint, Member
from failures.models import FailureEvent
from tests.deliveries.admin.test_endpoints import ENDPOINTS, endpoint_form
from tests.deliveries.conftest import ADDRESS
from tests.support import sms_provider
from tests.support.admin import Page, act, save, url
from tests.support.api import Api
from tests.support.junk import junk_that_breaks
from tests.support.receivers import free_port
from tests.support.working import work

CONNECTIONS, CHANNELS = "/admin/deliveries/connection/", "/admin/deliveries/channel/"


@pytest.fixture
def admin(logged_in, operator):
    return logged_in(operator)


@pytest.fixture
def developer(logged_in, user_with):
    return logged_in(user_with("developer", is_staff=True))


def logs():
    return str([list(AuditEntry.objects.values()), list(AuditSubject.objects.values())])


def mail_form(live, connection_id, **fields):
    channel = {"kind": "mail", "connection": connection_id, "members": "Ada <ada@example.com>\r\nbo@example.com"}
    return endpoint_form(live, "", **{f"channels-0-{name}": value for name, value in channel.items()}) | fields


def test_a_connection_and_one_form_make_an_endpoint_that_mails(admin, developer, api, live, mailbox):
    server = mailbox()
    assert admin.post(f"{CONNECTIONS}add/", server.settings | {"environment": live.pk}).status_code == 302
    form = mail_form(live, Connection.objects.get().pk, **{"channels-0-template": "One\r\n{{ payload }}"})
    assert developer.post(f"{ENDPOINTS}add/", form).status_code == 302
    api.publish("two")
    work()
    assert [mail.body() for mail in server.mails] == ["One\ntwo"] * 2
    assert "ada@" not in logs()


def test_the_form_refuses_what_the_api_refuses(admin, api, live, operator, mailbox):
    settings = mailbox().settings
    own = api.post("/api/connections", settings, expect=201)["id"]
    other = Api(operator, Environment.objects.get(name="test")).post("/api/connections", settings, expect=201)["id"]
    for form, complaint in (
        (mail_form(live, other), "own environment"),
        (mail_form(live, ""), "needs a connection"),
        (mail_form(live, own, environment=""), "is required"),
        (mail_form(live, own, **{"channels-0-members": "ada@example.com, oops"}), "oops"),
        (mail_form(live, own, **{"channels-0-kind": "sms"}), "of the kind Twilio"),
        (mail_form(live, own, **{"channels-0-filter": "1 +"}), "Line 1"),
    ):
        assert complaint in str(admin.post(f"{ENDPOINTS}add/", form).context["errors"])
    assert not Endpoint.objects.exists()


def test_a_channel_of_any_kind_can_be_added_later(developer, wire):
    line = wire("sms")
    form = {"endpoint": line.endpoint["id"], "kind": "sms", "connection": line.channel["connection"]}
    assert re.search(r'<select name="connection"[^>]* data-kinds="mail sms"', developer.get(f"{CHANNELS}add/").text)
    assert developer.post(f"{CHANNELS}add/", form | {"members": "+44 20 7946 0958"}).status_code == 302
    assert [member.masked for member in Member.objects.all()] == ["+1*******143", "+44*******958"]


def test_members_are_shown_masked_and_changed_one_by_one(developer, api, wire):
    line = wire("mail", members=[ADDRESS, "alan@example.com"], endpoint={"paused": True})
    message, page = api.publish(), f"{CHANNELS}{line.channel['id']}/change/"
    html, masked = developer.get(page).text, {"remove_members": "a***@example.com"}
    assert (html.count("a***@example.com"), ADDRESS in html) == (2, False)
    assert "fits several members" in developer.post(page, Page(developer.get(page)).values | masked).text
    save(developer, page, {"remove_members": ADDRESS, "add_members": "bo@b.org"})
    assert [member.address for member in Member.objects.all()] == ["alan@example.com", "bo@b.org"]
    assert api.status(message) == "cancelled"
    assert "bo@b.org" not in logs()


def test_a_connections_secrets_are_write_only_and_do_not_follow_it(admin, developer, live):
    form = {"name": "Mail", "host": "127.0.0.1", "port": 587, "security": "starttls", "from_address": "a@example.com"}
    login = {"username": "the-user", "password": "the-password"}
    admin.post(f"{CONNECTIONS}add/", form | login | {"environment": live.pk, "kind": "smtp"})
    page = f"{CONNECTIONS}{Connection.objects.get().pk}/change/"
    assert admin.post(page, form | {"name": "Renamed"}).status_code == 302
    assert AuditEntry.objects.latest("pk").changes == {"name": {"old": "Mail", "new": "Renamed"}}
    assert "enter it again" in admin.post(page, form | {"host": "other.example.com"}).text
    assert itemgetter("host", "password")(Connection.objects.get().values) == ("127.0.0.1", "the-password")
    assert not [secret for secret in login.values() if secret in admin.get(page).text + logs()]
    admin.post(page, form | {"host": "other.example.com", "clear_secrets": "on"})
    assert itemgetter("host", "password")(Connection.objects.get().values) == ("other.example.com", "")
    assert developer.get(page).status_code == 403


def test_deleting_a_connection_names_the_channels_whose_deliveries_fail(admin, api, wire):
    line = wire("sms")
    message, page = api.publish(), f"{CONNECTIONS}{line.channel['connection']}/delete/"
    question = admin.get(page).text
    assert f"<li>SMS of {line.endpoint['name']}</li>" in question
    assert "includes 1 waiting" in question
    admin.post(page, {"post": "yes"})
    work()
    assert api.status(message) == "failed"


def test_test_connection_says_what_is_wrong(admin, live, mailbox, receiver, certificate):
    smtp, twilio = mailbox("starttls", certificate(), ("user", "password")), receiver(sms_provider.twilio)
    for settings, said in (
        (smtp.settings, "settings below work."),
        (smtp.settings | {"password": "wrong"}, "refused the login"),
        (smtp.settings | {"security": "tls"}, "may not speak TLS"),
        (smtp.settings | {"security": "none"}, "offers no password login"),
        (smtp.settings | {"port": free_port()}, "The connection was refused."),
        (sms_provider.twilio_settings(twilio), "settings below work."),
        (sms_provider.twilio_settings(twilio) | {"auth_token": "wrong"}, "refused the login"),
        (sms_provider.twilio_settings(receiver(sms_provider.twilio_error(401, 20005))), "the account is not active"),
        (sms_provider.twilio_settings(receiver(sms_provider.twilio_error(400, 10001))), "do not work"),
        (sms_provider.twilio_settings(receiver(404)), "do not work. The SMS provider answered HTTP 404"),
    ):
        assert said in admin.post(f"{CONNECTIONS}add/", settings | {"environment": live.pk, "_try": ""}).text
    assert not Connection.objects.exists()
    assert smtp.mails == []
    assert [request.body for request in twilio.received] == [b"", b""]


def test_templates_are_previewed_on_a_real_message_before_they_are_saved(developer, api, wire):
    line = wire("sms")
    first, _ = api.publish_many([{"text": "<first>"}, {"text": "latest"}])
    page = url("channel", "change", line.channel["id"])
    form = Page(developer.get(page)).values
    assert developer.post(page, form | {"_try": ""}).context["parts"] == {"text": "latest", "segments": "1"}
    draft = form | {"message": first["id"], "template": "Now: {{ payload.text }}"}
    assert "Now: &lt;first&gt;" in developer.post(page, draft | {"_try": ""}).text
    assert "drops this message" in developer.post(page, draft | {"filter": "false", "_try": ""}).text
    for button in ("_try", "_save"):
        assert "failed on line 1" in developer.post(page, draft | {"template": "{{ payload.a.b }}", button: ""}).text
        assert "Line 1" in developer.post(page, draft | {"template": "{% if %}", button: ""}).text
    assert (Channel.objects.get().template, line.server.received) == ("", [])
    developer.post(page, draft)
    assert Channel.objects.get().template == draft["template"]
    assert AuditEntry.objects.get(action="change_channel").changes.keys() == {"template"}


def test_a_preview_shows_no_message_and_no_channel_from_elsewhere(developer, logged_in, user_with, operator, wire):
    line = wire("webhook")
    page = url("channel", "change", line.channel["id"])
    foreign = Api(operator, Environment.objects.get(name="test")).publish("private")
    assert "no message yet" in developer.post(page, {"_try": ""}).text
    refused = developer.post(page, {"message": foreign["id"], "_try": ""}).text
    assert ("no such message" in refused, "private" in refused) == (True, False)
    contributor = logged_in(user_with("contributor", line.endpoint, is_staff=True))
    assert contributor.post(page, {"_try": ""}).status_code == 403


@pytest.mark.parametrize(("name", "action"), [("delivery", "retry"), ("failureevent", "retry"), ("delivery", "replay")])
def test_an_sms_is_sent_again_only_after_a_warning(admin, wire, receiver, name, action):
    line = wire("sms", receiver(sms_provider.twilio if action == "replay" else sms_provider.twilio_error(400, 21408)))
    line.send()
    chosen = (Delivery if name == "delivery" else FailureEvent).objects.get().pk
    question = act(admin, name, action, chosen)
    work()
    assert ("Twilio bills" in question.text, len(line.server.received)) == (True, 1)
    admin.post(url(name), dict(question.context["entered"]) | {"_confirmed": ""})
    work()
    assert len(line.server.received) == 2


@pytest.mark.parametrize("kind", ["mail", "sms"])
def test_junk_in_a_channel_with_members_or_its_connection_is_never_a_server_error(admin, wire, kind):
    channel = wire(kind).channel
    for path in (url("channel", "change", channel["id"]), url("connection", "change", channel["connection"])):
        assert junk_that_breaks(admin, path) == [], path


def test_a_number_that_gets_its_country_code_is_shown_first(developer, wire):
    line = wire("sms", connection={"default_region": "DE"})
    path = url("channel", "change", line.channel["id"])
    shown = developer.post(path, Page(developer.get(path)).values | {"add_members": "\t0171 3920042\nBo\t"})
    assert ("+491713920042" in shown.text, Member.objects.count()) == (True, 1)
    mistaken = developer.post(path, Page(shown).values | {"filter": "1 +"})
    assert developer.post(path, Page(mistaken).values | {"filter": ""}).status_code == 302
    assert Member.objects.count() == 2
