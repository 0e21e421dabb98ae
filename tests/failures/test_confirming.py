"""The question before a bulk action, and the job's page after it."""

from contextlib import closing
from html import escape

import pytest

from failures import orders
from failures.models import Job
from tests.support import sms_provider
from tests.support.follow_ups import run_queued_tasks
from tests.support.mailbox import Mailbox
from tests.support.outages import found
from tests.support.screens import see, submit
from tests.support.working import work


def ask(browser, action="resubmit"):
    return see(browser, f"/failed/{action}", range="all")


def test_the_question_foretells_each_refusal(clock, api, outage, billing, browser, settings):
    settings.CAPTURE_MAX_MANUAL_RETRIES = 2
    crm = outage.endpoint("Crm")
    outage.fail(1, "crm.lead")
    api.delete(f"/api/endpoints/{crm['id']}")
    outage.fail(1, expires_in=30)
    worn, recent, _ = outage.fail(3)
    for retried in ([worn], [worn, recent]):
        clock.shift(61)
        for pk in retried:
            api.post(f"/api/deliveries/{pk}/retry")
        work()
    question = ask(browser)
    page = question.press("Resubmit 1")
    for why in ("Its endpoint was deleted", "Its message is past", "It has been sent again", "It was sent again"):
        assert f"1 will be refused. {why}" in question.text
        assert f"1 refused. {why}" in page.text
    assert "Resubmit of 1 (4 refused)" in page.text
    assert '0 of 1 sent again <progress value="0" max="1">' in page.html
    work()
    assert '1 of 1 sent again <progress value="1" max="1">' in see(browser, page.url).html
    job = api.get(f"/api{page.url}")
    foretold = {"destination_deleted": 1, "expired": 1, "retry_limit": 1, "too_soon": 1}
    assert (job["total"], job["done"], job["refused"]) == (5, 1, foretold)


def test_the_question_s_words_agree_with_its_counts(clock, api, outage, billing, browser):
    outage.fail(1, expires_in=30)
    assert "Skip 1 failure? It leaves the Failed page" in ask(browser, "skip").text
    assert "Resubmit 1 failure? It is sent again with the same id." in ask(browser).text
    outage.fail(1, expires_in=30)
    clock.shift(31)
    assert "Skip 2 failures? They leave the Failed page" in ask(browser, "skip").text
    assert "2 will be refused. In each case, its message is past its expiry." in ask(browser).text


def test_what_was_said_to_be_refused_stays_so_when_the_refusal_lapses(
    clock, api, outage, billing, browser, monkeypatch
):
    monkeypatch.setattr("failures.repairing.BATCH", 1)
    ids = outage.fail(4)
    clock.shift(1)
    api.post(f"/api/deliveries/{ids[0]}/retry")
    work()
    outage.end()
    question = ask(browser)
    clock.shift(61)
    question.press("Resubmit 3")
    clock.shift(61)
    run_queued_tasks()
    work()
    assert (sorted(outage.arrived), found(api)) == (sorted(ids[1:]), ids[:1])


def test_it_asks_again_when_more_would_go_than_it_said(api, browser):
    with closing(Mailbox()) as mailbox:
        mailbox.replies["RCPT"] = "552 Mailbox full"
        smtp, members = api.post("/api/connections", mailbox.settings, expect=201), ["a@example.com", "b@example.com"]
        [channel] = api.endpoint({"kind": "mail", "connection": smtp["id"], "members": members})["channels"]
        api.publish()
        work()
    api.patch(f"/api/channels/{channel['id']}", {"members": members[:1]})
    question = ask(browser)
    api.patch(f"/api/channels/{channel['id']}", {"members": members})
    again = question.press("Resubmit 1", note="Mended")
    assert not Job.objects.exists()
    assert ("More can be sent now" in again.text, 'value="Mended"' in again.html) == (True, True)
    assert "Resubmit of 2" in again.press("Resubmit 2").text


@pytest.mark.parametrize("action", ["resubmit", "skip"])
def test_the_question_counts_what_the_failures_block(outage, billing, browser, action):
    outage.fail(4, session_id="a")
    outage.fail(3, session_id="b")
    assert "5 blocked deliveries will go out" in ask(browser, action).text


def test_the_question_and_the_job_name_their_filter_and_lead_back_to_the_view(outage, billing, browser):
    outage.fail(2, publisher="shop")
    view = see(browser, "/failed", publisher="shop", endpoints=billing["id"], view="error", range="3d")
    question = view.follow("Resubmit category…")
    job = question.press("Resubmit 2")
    for page in (question, job, see(browser, question.url)):
        named = {"From: shop", "Endpoints: Billing", "Range: last 3d", "Category: HTTP server error (5xx)"}
        assert named < set(page.chips)
        assert f'<a class="back" href="{escape(view.url)}">Failed</a>' in page.html


def test_colleagues_see_a_running_job_and_are_warned_of_it(api, outage, billing, browser, logged_in, user_with):
    outage.fail(2, publisher="shop")
    outage.fail(7)
    ask_shop = {"range": "all", "publisher": "shop"}
    api.post("/api/failed/resubmit", ask_shop | {"rate_per_second": 0.5})
    for _ in range(6):
        api.post("/api/failed/skip", {"range": "all", "limit": 1})

    colleague, line = logged_in(user_with("contributor", billing)), "Resubmit of 2 by admin is under way at 0.5 a"
    for page in (see(colleague, "/failed"), ask(colleague), see(colleague, "/failed/resubmit", **ask_shop)):
        assert line in page.text
    assert (
        "Cancel the rest" not in see(logged_in(user_with("reader", billing)), "/failed").follow("Resubmit of 2").buttons
    )
    assert "Cancelled" in see(colleague, "/failed").follow("Resubmit of 2").press("Cancel the rest").text
    assert (len(found(api)), "under way" in ask(colleague).text) == (3, False)


def test_a_cancelled_job_does_not_claim_that_repaired_failures_are_on_failed(api, outage, billing, browser):
    outage.fail(3)
    job = ask(browser).press("Resubmit 3").press("Cancel the rest")
    work()
    api.post("/api/failed/skip", {"range": "all"})
    work()
    assert found(api) == []
    assert "The others were left on Failed" in see(browser, job.url).text


def test_a_long_selection_survives_a_reload(outage, billing, browser):
    ids = outage.fail(120)
    question = see(browser, "/failed", limit=500).press("Resubmit ticked…", event_ids=ids[:110])
    assert len(question.url) < 200
    assert "Resubmit of 110" in see(browser, question.url).press("Resubmit 110").text


def test_the_question_counts_the_mails_and_sms_that_go_out_again(api, outage, receiver, browser):
    with closing(Mailbox()) as mailbox:
        mailbox.replies["RCPT"] = "552 Mailbox full"
        smtp = api.post("/api/connections", mailbox.settings, expect=201)
        twilio = api.post("/api/connections", sms_provider.twilio_settings(receiver(503)), expect=201)
        addresses = ["ada@example.com", "bo@example.com", "cy@example.com"]
        endpoint = api.endpoint(
            {"kind": "mail", "connection": smtp["id"], "members": addresses},
            {"kind": "sms", "connection": twilio["id"], "members": ["+12025550143"]},
            outage.hook.url,
            retry_delays=[],
        )
        outage.fail()
    [mail] = [channel for channel in endpoint["channels"] if channel["kind"] == "mail"]
    api.patch(f"/api/channels/{mail['id']}", {"members": addresses[:2]})
    question = browser.get("/failed/resubmit?range=all")
    assert question.context["preview"].refused == {"not_a_member": 1}
    assert "<strong>2 mails</strong>" in question.text
    assert "<strong>1 SMS</strong>" in question.text
    assert "will go out again" not in browser.get("/failed/skip?range=all").text
    assert "ada@example.com" not in browser.get("/failed").text


def test_the_failures_of_a_deleted_endpoint_can_be_skipped_instead(api, outage, billing, browser):
    outage.fail(2)
    api.delete(f"/api/endpoints/{billing['id']}")
    see(browser, "/failed/resubmit", endpoints=billing["id"]).follow("Skip instead…").press("Skip 2")
    assert found(api) == []


def test_confirming_acts_on_what_was_counted_and_only_once(api, outage, billing, browser):
    outage.fail(3)
    question = see(browser, "/failed/skip", range="1h")
    unseen = outage.fail()
    assert not Job.objects.exists()
    first, second = (question.press("Skip 3", limit=2) for _ in range(2))
    assert (first.url, len(found(api))) == (second.url, 2)

    first.follow("Skip the rest…").press("Skip 1")
    assert found(api) == unseen


def test_a_trial_shows_at_once_that_the_receiver_still_fails(api, outage, billing, browser):
    outage.fail(3)
    api.patch(f"/api/endpoints/{billing['id']}", {"retry_delays": [3600]})
    page = ask(browser).press("Resubmit 3", limit=2, rate_per_second=500, note="Mended")
    assert page.tiles == {"Pending": "2"}
    work()
    assert see(browser, page.url).tiles == {"Retrying": "2"}
    assert "Resubmit the rest…" in see(browser, page.url).links

    outage.end()
    api.post(f"/api/endpoints/{billing['id']}/send-waiting")
    work()
    page = see(browser, page.url)
    assert page.tiles == {"Succeeded": "2"}
    rest = page.follow("Resubmit the rest…")
    assert ('value="500.0"' in rest.html, 'value="Mended"' in rest.html) == (True, True)


def test_a_job_leads_to_the_errors_of_what_failed_again(outage, billing, browser):
    outage.fail(3)
    page = ask(browser).press("Resubmit 3", limit=2)
    outage.fail(5)
    assert "2 failures" in see(browser, page.url).follow("See the errors of those that failed again").text


def test_an_empty_selection_never_becomes_every_failure(outage, billing, browser):
    outage.fail()
    for page in (
        submit(browser, "/failed/skip?as_of=2999-01-01T00:00Z", token="t", seen_at="2999-01-01", confirmed=1),
        submit(browser, "/failed/skip"),
        see(browser, "/failed/skip", selection="forgotten"),
    ):
        assert "Tick at least one failure first" in page.text
    assert not Job.objects.exists()


def test_a_mistake_is_named_and_the_note_is_kept(outage, billing, browser):
    outage.fail(2)
    page = ask(browser).press("Resubmit 2", rate_per_second="0", note="Back up")
    assert "Rate limit: Ensure this value is greater than or equal to 0.001" in page.text
    assert 'value="Back up"' in page.html
    assert "Range: Select a valid choice" in see(browser, "/failed/resubmit", 400, range="2d").text
    assert not Job.objects.exists()


def test_it_asks_again_when_a_colleague_started_a_job_meanwhile(api, outage, billing, browser):
    outage.fail(2, publisher="shop")
    outage.fail(3)
    question = ask(browser)
    api.post("/api/failed/resubmit", {"range": "all", "publisher": "shop", "rate_per_second": 0.5})
    again = question.press("Resubmit 5", note="Mended")
    assert (Job.objects.count(), 'value="Mended"' in again.html) == (1, True)
    assert "Resubmit of 2 by admin is under way" in again.text
    assert "Resubmit of 3" in again.press("Resubmit 3").text


def test_the_question_says_until_when_it_is_too_soon(clock, api, outage, billing, browser):
    [failed] = outage.fail()
    api.post(f"/api/deliveries/{failed}/retry")
    work()
    clock.shift(20)
    question = ask(browser)
    assert "The wait is over at 10 Jun, 12:21:00" in question.text
    clock.shift(41)
    assert "Resubmit 1" in question.follow("Count again").buttons


def test_counting_again_keeps_the_rate_limit_and_the_note(clock, api, outage, billing, browser):
    recent, _ = outage.fail(2)
    api.post(f"/api/deliveries/{recent}/retry")
    work()
    question = ask(browser)
    assert "Resubmit 1" in question.buttons
    clock.shift(61)
    again = question.press("Count again", count="1", rate_per_second="5", note="After the outage")
    assert "Resubmit 2" in again.buttons
    assert 'value="5"' in again.html
    assert 'value="After the outage"' in again.html
    assert not Job.objects.exists()


def test_a_job_that_starts_at_the_same_instant_is_noticed(outage, billing, browser, logged_in, user_with, monkeypatch):
    outage.fail(3)
    mine, theirs = ask(browser), ask(logged_in(user_with("developer")))
    look = orders.rivals

    def look_and_be_overtaken(*args):
        monkeypatch.setattr(orders, "rivals", look)
        found = look(*args)
        theirs.press("Resubmit 3", rate_per_second="1")
        return found

    monkeypatch.setattr(orders, "rivals", look_and_be_overtaken)
    assert "Another job has started" in mine.press("Resubmit 3", rate_per_second="1").text
    assert Job.objects.count() == 1


def test_a_job_that_is_smaller_than_its_button_says_why(api, outage, billing, browser):
    skipped, *_ = outage.fail(3)
    question = ask(browser)
    api.post(f"/api/deliveries/{skipped}/skip")
    text = question.press("Resubmit 3").text
    assert "Resubmit of 2" in text
    assert "Of the 3 that you confirmed, 1 had been dealt with" in text
