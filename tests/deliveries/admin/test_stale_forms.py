import pytest
from django.core import signing
from django.core.files.uploadedfile import SimpleUploadedFile

from deliveries.models import Channel, Delivery, Endpoint, Member
from failures.models import FailureEvent
from messages_app.models import Source
from tests.support.admin import Page, act, save, url
from tests.support.working import work


@pytest.fixture
def admin(logged_in, operator):
    return logged_in(operator)


def test_a_secret_that_someone_replaced_meanwhile_is_replaced_only_on_a_second_save(admin, api):
    channel = api.endpoint("https://example.com/first")["channels"][0]["id"]
    source = api.post("/api/sources", {"name": "CI", "provider": "github", "secret": "first"}, expect=201)["id"]
    for page, field, stored in (
        (url("channel", "change", channel), "url", lambda: Channel.objects.get().connection.values["url"]),
        (url("source", "change", source), "new_secret", lambda: Source.objects.get().secret),
    ):
        stale = Page(admin.get(page)).values
        save(admin, page, {field: "https://example.com/theirs"})
        warned = admin.post(page, stale | {field: "https://example.com/mine"})
        assert ("is now another one" in warned.text, "/theirs" in warned.text) == (True, False)
        assert stored() == "https://example.com/theirs"
        admin.post(page, Page(warned).values)
        assert stored() == "https://example.com/mine"


def test_a_form_holds_no_password_hash(admin, user_with):
    user = user_with(password="the first one")
    page = url("user", "change", user.pk)
    stale = Page(admin.get(page)).values
    assert user.password not in str(signing.loads(stale["_seen"], salt="_seen"))
    user.set_password("the second one")
    user.save()
    assert user.password not in admin.post(page, stale | {"first_name": "Ada"}, follow=True).text
    user.refresh_from_db()
    assert (user.first_name, user.check_password("the second one")) == ("Ada", True)


def test_a_member_can_be_removed_after_the_connection_was_deleted(admin, api, wire):
    channel = wire("mail", members=["ada@example.com", "bo@example.com"]).channel
    api.delete(f"/api/connections/{channel['connection']}")
    save(admin, url("channel", "change", channel["id"]), {"remove_members": "ada@example.com"})
    assert Member.objects.get().address == "bo@example.com"


def test_not_keeping_a_sources_old_secret_ends_it_without_a_new_one(admin, api):
    source = api.post("/api/sources", {"name": "CI", "provider": "github", "secret": "leaked"}, expect=201)["id"]
    save(admin, url("source", "change", source), {"new_secret": "second"})
    save(admin, url("source", "change", source), {"keep_previous": ""})
    assert Source.objects.get().working_secrets == ["second"]


def test_an_action_does_nothing_if_a_chosen_row_has_gone(admin, api):
    kept, gone = (api.endpoint("https://example.com/", name=name)["id"] for name in ("Kept", "Gone"))
    api.delete(f"/api/endpoints/{gone}")
    assert "no longer in this list" in admin.get(act(admin, "endpoint", "pause", kept, gone).url).text
    assert not Endpoint.objects.filter(paused=True).exists()


def test_resubmitting_a_resolved_failure_says_so(admin, api, receiver):
    api.endpoint(receiver(500).url, retry_delays=[])
    api.publish()
    work()
    act(admin, "failureevent", "skip", event := FailureEvent.objects.get().pk)
    assert "1 already resolved" in admin.get(act(admin, "failureevent", "retry", event).url).text


def test_sending_again_counts_only_what_would_go_out(admin, api, wire):
    wire("sms").send()
    api.publish()
    both = list(Delivery.objects.values_list("pk", flat=True))
    assert [count for _, count in act(admin, "delivery", "replay", *both).context["billed"]] == [1]
    assert "2 refused" in admin.get(act(admin, "delivery", "retry", *both).url).text


@pytest.mark.parametrize("mistake", [{"project": ""}, {"frame_origins": "*"}])
def test_a_form_that_comes_back_asks_for_its_file_again(admin, live, mistake):
    page, logo = url("portal", "add"), SimpleUploadedFile("logo", b"\x89PNG\r\n\x1a\n")
    typed = Page(admin.get(page)).values | {"project": live.project_id, "new_logo": logo}
    assert "Choose the file again" in admin.post(page, typed | mistake).text


def test_an_empty_list_says_that_roles_may_hide_rows(admin, user_with, logged_in):
    developer = logged_in(user_with("developer", is_staff=True))
    for page in (url("endpoint"), url("delivery")):
        assert ["your roles" in client.get(page).text for client in (developer, admin)] == [True, False]
