"""A form that is older than the last login does nothing, loses nothing, and ends in no error."""

import pytest
from django.test import Client

from failures.models import Job
from tests.support.outages import found
from tests.support.screens import see, submit

PASSWORD = "correct horse battery staple"


@pytest.fixture
def person(user_with):
    return user_with("developer", password=PASSWORD)


@pytest.fixture
def tab(person):
    client = Client(enforce_csrf_checks=True)
    client.force_login(person, "django.contrib.auth.backends.ModelBackend")
    return client


@pytest.fixture(params=["session ended", "logged in elsewhere"])
def press_late(request, tab, person):
    def log_in(page):
        return page.press("Log in", username=person.username, password=PASSWORD)

    def press(page, button, **typed):
        del tab.cookies["capture_session"]
        if request.param == "session ended":
            return log_in(page.press(button, **typed))
        log_in(see(tab, "/login"))
        return page.press(button, **typed)

    return press


def test_retry_leads_back_to_the_delivery(api, outage, billing, tab, press_late):
    [failed] = outage.fail()
    page = press_late(see(tab, f"/deliveries/{failed}"), "Retry")
    assert ("Nothing was done" in page.text, found(api)) == (True, [failed])
    assert "put back in the queue" in page.press("Retry").text


def test_the_question_keeps_its_note_and_pace(outage, billing, tab, press_late):
    outage.fail(2)
    page = press_late(see(tab, "/failed/resubmit", range="all"), "Resubmit 2", note="Mended", rate_per_second="3")
    assert ('value="Mended"' in page.html, 'value="3"' in page.html, Job.objects.exists()) == (True, True, False)
    assert "Nothing was done" in page.text


def test_a_backfill_keeps_its_times_and_rate(api, tab, press_late):
    api.publish()
    form = see(tab, f"/endpoints/{api.endpoint('https://example.com')['id']}/backfill")
    page = press_late(form, "Send 1", **{"typed-since": "2020-01-01T00:00", "rate_per_second": "3"})
    assert ('value="2020-01-01T00:00:00"' in page.html, 'value="3"' in page.html) == (True, True)
    assert not Job.objects.exists()


def test_send_test_keeps_its_endpoint_and_event_type(outage, billing, tab, press_late):
    crm = outage.endpoint("Crm")
    form = see(tab, f"/endpoints/{billing['id']}").follow("Send test")
    page = press_late(form, "Send", endpoint=crm["id"], event_type="my.own")
    assert (f'value="{crm["id"]}" selected' in page.html, 'value="my.own"' in page.html) == (True, True)


def test_a_post_without_a_token_or_from_another_site_is_still_refused(outage, billing, tab):
    path = f"/deliveries/{outage.fail()[0]}/retry"
    submit(tab, path, 403)
    assert tab.post(path, {"csrfmiddlewaretoken": "x" * 64}, HTTP_ORIGIN="https://example.org").status_code == 403


def test_the_ticks_of_a_long_list_are_kept(outage, billing, tab, press_late):
    ids = outage.fail(101)
    page = press_late(see(tab, "/failed", limit=500), "Resubmit ticked…", event_ids=ids[:3])
    assert "Resubmit 3" in page.buttons
