from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from capture.console import upkeep
from deliveries.models import CalledOff, Delivery, Mention, Period, Ruling, Screening
from deliveries.queue import transitions
from deliveries.queue.throttling import periods
from deliveries.queue.transitions.throttled import THROTTLED
from deliveries.transports import transformations
from deliveries.transports.kinds import KINDS
from deliveries.worker import gate
from deliveries.worker.claiming import Claimer
from deliveries.worker.senders import Senders
from messages_app import quotas, summaries
from messages_app.models import Message
from tests.deliveries.conftest import NUMBER
from tests.deliveries.transports.test_template_limits import ENDLESS_FILTER
from tests.support import providers, sms_provider
from tests.support.api import Api, error_of
from tests.support.follow_ups import run_queued_tasks
from tests.support.senders import Sender, alert
from tests.support.working import at_once, claim, recover, send, work

PERIOD = 600


def throttle(most, **more):
    return {"max": most, "per_seconds": PERIOD, **more}


def pumps(count, **more):
    return [{"title": f"Pump {number} stopped", **more} for number in range(count)]


def titles(hook):
    return [request.json["title"] for request in hook.server.received if "count" not in request.json]


def summaries_at(hook):
    return [request.json for request in hook.server.received if "count" in request.json]


def held_id(summary):
    return parse_qs(urlsplit(summary["link"]).query)["held"][0]


@pytest.fixture
def end_period(wait):
    def end(seconds=PERIOD):
        work()
        wait(seconds)
        summaries.sum_up_more()
        work()

    return end


def test_the_first_go_out_and_one_summary_stands_for_the_rest(api, wire, end_period, logged_in, live):
    hook, other = wire("webhook", throttle=throttle(3)), wire("webhook")
    storm = []
    for payload in [*pumps(3), *[{"title": "Oven cold"}] * 4, *pumps(6)]:
        storm.append(api.publish(payload))
        end_period(1)
    end_period(PERIOD - 14)
    assert (titles(hook), summaries_at(hook)) == (["Pump 0 stopped", "Pump 1 stopped", "Pump 2 stopped"], [])
    end_period(1)
    end_period()

    [summary] = summaries_at(hook)
    assert (summary["count"], summary["subjects"][0]) == (10, {"subject": "Oven cold", "count": 4, "resolved": 0})
    assert summary["text"].splitlines()[::5] == ["4 x Oven cold", "and 2 more"]
    assert hook.server.received[-1].headers["capture-event-type"] == "capture.throttle.summary"
    assert (len(other.server.received), Period.objects.count()) == (13, 0)
    assert quotas.with_usage(type(live.project).objects.all()).get().used == 13

    held = api.get("/api/deliveries", held=held_id(summary))["results"]
    assert {(each["status"], each["reason"], each["attempt_count"]) for each in held} == {("cancelled", THROTTLED, 0)}
    listed = logged_in(api.user).get(summary["link"]).context["page"].rows
    assert {(each.message_id, each.channel_id) for each in listed} == {(m["id"], hook.channel["id"]) for m in storm[3:]}
    assert hook.send({"title": "Later"})["status"] == "succeeded"


def test_the_link_opens_its_own_environment_and_only_for_its_readers(api, wire, live, end_period, logged_in, api_as):
    hook, elsewhere = wire("webhook"), Api(api.user, live.project.environments.get(name="test"))
    elsewhere.endpoint({"kind": "webhook", "url": hook.server.url, "throttle": throttle(0)})
    elsewhere.publish_many(pumps(2))
    end_period()
    [summary] = summaries_at(hook)
    assert len(logged_in(api.user).get(summary["link"]).context["page"].rows) == 2
    assert not logged_in(api_as("reader", hook.endpoint).user).get(summary["link"]).context["page"].rows


def test_a_quiet_period_has_no_summary(api, wire, end_period):
    hook = wire("webhook", throttle=throttle(3))
    api.publish_many(pumps(3))
    end_period()
    assert (len(hook.server.received), Period.objects.count()) == (3, 0)


def test_each_recipient_is_counted_apart(api, wire, end_period):
    sms, newcomer = wire("sms", throttle=throttle(2)), "+12025550177"
    api.publish_many(pumps(2))
    work()
    api.patch(sms.path, {"members": [NUMBER, newcomer]})
    api.publish_many(pumps(5))
    end_period()
    forms = [sms_provider.form_of(request) for request in sms.server.received]
    for number, count in ((NUMBER, "5"), (newcomer, "3")):
        assert [form["Body"].split()[0] for form in forms if form["To"] == number] == ["Pump", "Pump", count]


@pytest.mark.parametrize("kind", KINDS)
def test_a_summary_is_readable_past_the_filter_and_the_templates(api, wire, end_period, kind):
    own = {"template": "{{ payload.pump.name }}", "subject_template": "{{ payload.pump.name }} {{ payload.title }}"}
    channel = wire(kind, throttle=throttle(0), filter="payload.pump", **own)
    api.publish_many([{"title": f"{n} 泵停止了 " * 30, "pump": {"name": "P"}} for n in range(12)])
    work()
    period = Period.objects.get()
    end_period()
    text = channel.last_read()
    assert "12 messages since" in text
    assert f"/deliveries?held={period.pk}" in text
    assert ("12 x invoice.paid" if kind == "webhook" else "泵停止了") in text


@pytest.mark.parametrize("kind", ["webhook", "sms", "mail", "pagerduty"])
def test_a_summary_shows_nothing_that_the_template_hides(api, wire, end_period, kind):
    channel = wire(kind, throttle=throttle(0), template='"Visit to ward {{ payload.ward.name }}"')
    ward = {"ward": {"name": "B"}}
    api.publish_many([{"title": "Biopsy", **ward}, {"text": "Biopsy", **ward}, {"title": "Biopsy"}])
    end_period()
    assert "Biopsy" not in channel.last_read()
    assert ("3 x invoice.paid" if kind == "webhook" else '2 x "Visit to ward B"') in channel.last_read()


@pytest.mark.parametrize(
    ("subject", "template", "line"),
    [
        ("", "Hi {{ recipient.name }},\n{{ payload.title }}\n\nTo stop: {{ unsubscribe_url }}", "Pump 0 stopped"),
        ("", "News:\n{{ payload.title }}\nTo stop:\n\n{{ unsubscribe_url | urlencode }}", "News: Pump 0 stopped"),
        ("For {{ recipient.address }}", "{{ payload.title }}", "Pump 0 stopped"),
        ("", "{{ payload.title }} To stop: {{ unsubscribe_url }}", "invoice.paid"),
    ],
)
def test_a_summary_quotes_no_line_that_is_written_for_one_recipient(api, wire, end_period, subject, template, line):
    mail = wire("mail", throttle=throttle(0), unsubscribe=True, subject_template=subject, template=template)
    api.publish_many(pumps(1))
    end_period()
    assert mail.server.mails[-1].body().splitlines()[0] == f"1 x {line}"


def test_a_message_that_is_cancelled_while_held_back_is_left_out(api, wire, end_period):
    hook = wire("webhook", throttle=throttle(0))
    mistake, other = api.publish_many(pumps(2))
    work()
    api.post(f"/api/messages/{mistake['id']}/cancel", expect=200)
    end_period()
    api.post(f"/api/messages/{other['id']}/cancel", expect=200)
    assert [summary["text"] for summary in summaries_at(hook)] == ["1 x Pump 1 stopped"]
    assert [api.delivery(each)["reason"] for each in (mistake, other)] == [CalledOff.CANCELLED.label, THROTTLED]


def test_a_summary_is_json_whatever_the_template_gives(api, wire, end_period):
    headers = {"content-type": "text/plain", "X-Token": "t"}
    hook = wire("webhook", throttle=throttle(0), template="{{ payload.title }}", headers=headers)
    api.publish_many(pumps(1))
    end_period()
    [request] = hook.server.received
    assert (request.headers["content-type"], request.headers["x-token"]) == ("application/json", "t")


def test_what_is_held_back_spends_none_of_a_rate(api, wire, wait):
    wire("webhook", throttle=throttle(1), endpoint={"rate_per_second": 1})
    api.publish_many(pumps(50))
    work()
    assert Delivery.objects.filter(status="cancelled").count() == 49


def test_a_summary_goes_ahead_of_a_storm_that_is_still_waiting(api, wire, wait):
    hook = wire("webhook", throttle=throttle(0))
    hook.send()
    api.publish_many(pumps(50))
    wait(PERIOD)
    summaries.watch()
    run_queued_tasks()  # What the watch had no time for.
    send(claim())
    assert [summary["count"] for summary in summaries_at(hook)] == [1]


def test_retries_replays_and_tests_are_neither_counted_nor_held(api, wire, receiver, wait):
    answers = iter([500, 410])
    hook = wire("webhook", receiver(lambda request: next(answers, 204)), throttle=throttle(2))
    first = api.publish()
    work()
    wait(10)
    work()
    api.act("retry", first)
    work()
    wait(61)
    api.act("replay", first)
    api.post("/api/messages/test", {"endpoint": hook.endpoint["id"], "event_type": "invoice.paid"})
    work()
    assert [hook.send()["status"] for _ in range(2)] == ["succeeded", "cancelled"]
    wait(61)
    api.act("replay", first)
    api.post("/api/messages/test", {"endpoint": hook.endpoint["id"], "event_type": "invoice.paid"})
    work()
    assert len(hook.server.received) == 8


@pytest.mark.parametrize("is_left_to_the_worker", [False, True])
def test_what_a_filter_drops_or_fails_on_is_not_counted(api, wire, wait, end_period, is_left_to_the_worker):
    hook = wire("webhook", throttle=throttle(1), filter="payload.pump.level > 1")
    sent = []
    with pytest.MonkeyPatch.context() as patch:
        if is_left_to_the_worker:
            patch.setattr("messages_app.fanout.Screener.screen", lambda *_: Screening.UNDECIDED)
        for payload in [{}, *({"title": str(n), "pump": {"level": n}} for n in range(4))]:
            sent.append(api.publish(payload))
            wait(1)
    end_period()
    assert [api.status(each) for each in sent] == ["failed", "cancelled", "cancelled", "succeeded", "cancelled"]
    assert [summary["text"] for summary in summaries_at(hook)] == ["1 x 3"]


def test_a_session_moves_on(api, wire, end_period):
    hook = wire("webhook", throttle=throttle(1, key="payload.host"))
    api.publish_many([*pumps(3, host="a"), {"title": "Oven cold", "host": "b"}], session_id="s")
    end_period()
    assert titles(hook) == ["Pump 0 stopped", "Oven cold"]
    assert [(summary["key"], summary["count"]) for summary in summaries_at(hook)] == [("a", 2)]


def test_a_paused_endpoint_counts_from_when_it_is_resumed(api, wire, end_period):
    hook = wire("webhook", throttle=throttle(1), endpoint={"paused": True})
    for payload in pumps(3):
        api.publish(payload)
        end_period()
    api.patch(f"/api/endpoints/{hook.endpoint['id']}", {"paused": False})
    end_period()
    assert (len(titles(hook)), [summary["count"] for summary in summaries_at(hook)]) == (1, [2])


def test_one_that_is_cancelled_unsent_gives_its_place_back(api, wire, wait):
    hook = wire("webhook", throttle=throttle(1))
    api.publish(expires_in=5)
    gate.rule_on_next(hook.channel["id"])
    wait(6)
    transitions.cancel_expired()
    assert [hook.send()["status"] for _ in range(2)] == ["succeeded", "cancelled"]


def test_a_scheduled_message_counts_when_it_is_due(api, wire, end_period):
    hook = wire("webhook", throttle=throttle(1))
    send_at = (timezone.now() + timedelta(seconds=PERIOD + 10)).isoformat()
    called_off, *_ = api.publish_many(pumps(4), send_at=send_at)
    api.post(f"/api/messages/{called_off['id']}/cancel", expect=200)
    work()
    assert hook.send({"title": "Now"})["status"] == "succeeded"
    end_period(PERIOD + 10)
    end_period()
    assert (len(titles(hook)), [summary["count"] for summary in summaries_at(hook)]) == (2, [2])


@pytest.mark.parametrize("screening", [Screening.PASSED, Screening.UNDECIDED])
def test_a_newer_message_takes_the_place_of_one_that_never_arrived(api, wire, receiver, wait, monkeypatch, screening):
    monkeypatch.setattr("messages_app.fanout.Screener.screen", lambda *_: screening)
    answers = iter([500])
    hook = wire("webhook", receiver(lambda request: next(answers, 204)), throttle=throttle(1), filter="true")
    older = hook.send(supersedes_key="pump")
    wait(1)
    assert hook.send(supersedes_key="pump")["status"] == "succeeded"
    assert api.get(f"/api/deliveries/{older['id']}")["status"] == "cancelled"


class TestKeys:
    def counts(self, hook):
        return {summary["key"]: summary["count"] for summary in summaries_at(hook)}

    def test_messages_without_one_share_a_count(self, api, wire, end_period):
        hook = wire("webhook", throttle=throttle(0, key="payload.host.name"))
        api.publish_many([{}, "text", {"host": {}}, {"host": {"name": 7}}, {"host": {"name": "a\0"}}])
        api.request("POST", "/api/messages", b'{"event_type": "a", "payload": %b}' % (b"9" * 5000), expect=202)
        end_period()
        assert self.counts(hook) == {None: 4, "7": 1, "a ": 1}

    def test_long_values_stay_apart(self, api, wire, end_period):
        hook = wire("webhook", throttle=throttle(0, key="payload"))
        api.publish_many(["x" * 20_000 + ending for ending in "aab"])
        end_period()
        assert sorted(self.counts(hook).values()) == [1, 2]

    def test_too_many_values_share_a_count(self, api, wire, end_period, monkeypatch):
        monkeypatch.setattr(periods, "MAX_KEYS", 3)
        hook = wire("webhook", throttle=throttle(1, key="payload.title"))
        for _ in range(2):
            api.publish_many(pumps(10))
            work()
        end_period()
        assert (len(titles(hook)), sorted(self.counts(hook).values())) == (4, [1, 1, 1, 13])

    def test_a_slow_one_is_left_to_rest(self, api, wire, end_period, monkeypatch):
        hook = wire("webhook", throttle=throttle(1, key=ENDLESS_FILTER))
        api.publish_many(pumps(30))
        calls, call = [], transformations.pool.call
        monkeypatch.setattr(transformations.pool, "call", lambda *a, **k: calls.append(a) or call(*a, **k))
        end_period()
        assert (self.counts(hook), len(calls)) == ({None: 29}, 1)


class TestChanges:
    @pytest.mark.parametrize(("new", "then_sent"), [(throttle(2), 2), (None, 4)])
    def test_a_change_ends_the_period(self, api, wire, end_period, new, then_sent):
        hook = wire("webhook", throttle=throttle(1))
        api.publish_many(pumps(3))
        work()
        api.patch(hook.path, {"name": "Renamed", "throttle": throttle(1)})
        end_period(0)
        assert summaries_at(hook) == []
        assert api.patch(hook.path, {"throttle": new})["throttle"] == new
        api.publish_many(pumps(4))
        end_period(0)
        assert (len(titles(hook)), [summary["count"] for summary in summaries_at(hook)]) == (1 + then_sent, [2])

    def test_a_new_throttle_takes_in_what_already_waits(self, api, wire):
        hook = wire("webhook")
        api.publish_many(pumps(9))
        api.patch(hook.path, {"throttle": throttle(1)})
        work()
        assert len(titles(hook)) == 1

    @pytest.mark.parametrize("gone", ["member", "channel", "endpoint"])
    def test_nobody_who_is_gone_gets_a_summary(self, api, wire, end_period, gone):
        sms = wire("sms", throttle=throttle(0))
        sms.send()
        if gone == "member":
            api.patch(sms.path, {"members": ["+12025550177"]})
        else:
            api.delete(sms.path if gone == "channel" else f"/api/endpoints/{sms.endpoint['id']}")
        end_period()
        assert (sms.server.received, Message.objects.count(), Period.objects.count()) == ([], 1, 0)

    @pytest.mark.parametrize(
        ("given", "words"),
        [
            ({"max": 3}, "per_seconds"),
            ({}, "per_seconds"),
            (throttle(-1), "greater than or equal to 0"),
            (throttle(True), "valid integer"),
            ({"max": 1, "per_seconds": 0}, "greater than or equal to 1"),
            (throttle(1, kye="a"), "Did you mean 'key'"),
            (throttle(1, key="{{ payload.host }}"), "A key is a bare expression"),
            (throttle(1, key="host"), "no variable 'host'"),
            (3, "Expected a dictionary"),
        ],
    )
    def test_a_bad_one_is_refused(self, api, wire, given, words):
        assert words in error_of(api.patch(wire("webhook").path, {"throttle": given}, expect=400))["detail"]


def open_incidents(pager):
    last = {event["dedup_key"]: event["event_action"] for event in pager.server.payloads}
    return [key for key, action in last.items() if action == "trigger"]


class TestAlerts:
    @pytest.fixture
    def tell(self, api, wait):
        """Returns what became of the notification."""
        sender, count = Sender(api, "alertmanager"), iter(range(1000))

        def notify(status, group="DiskFull", then=work):
            payload = alert(status, group)
            payload["alerts"][0]["fingerprint"] = number = str(next(count))
            wait(0.1)
            message = sender.post(payload, event_id=number)
            then()
            return Delivery.objects.get(message=message["id"]).status

        return notify

    def test_a_resolve_follows_its_firing(self, wire, tell):
        wire("webhook", throttle=throttle(1))
        assert [tell("firing"), tell("firing"), tell("firing", "Other")] == ["succeeded", "cancelled", "cancelled"]
        assert [tell("resolved", "Other"), tell("resolved")] == ["cancelled", "succeeded"]
        assert tell("resolved") == "cancelled"

    def test_also_when_both_were_published_to_the_api_at_once(self, api, wire):
        hook = wire("webhook", throttle=throttle(1))
        both = [{"event_type": f"alert.{status}", "payload": alert(status)} for status in ("firing", "resolved")]
        api.post("/api/messages/batch", {"messages": both})
        work()
        assert len(hook.server.received) == 2

    def test_also_when_the_firing_is_older_than_the_throttle(self, api, wire, tell):
        hook = wire("webhook")
        tell("firing")
        api.patch(hook.path, {"throttle": throttle(0)})
        assert [tell("firing"), tell("resolved"), tell("resolved")] == ["cancelled", "succeeded", "cancelled"]

    def test_also_when_the_firing_is_past_retention(self, wire, tell, end_period, wait):
        wire("webhook", throttle=throttle(1))
        assert [tell("firing"), tell("firing")] == ["succeeded", "cancelled"]
        end_period()
        wait(399 * 86_400)
        list(upkeep.prune({}))
        assert (Message.objects.count(), Ruling.objects.count()) == (0, 0)
        assert [tell("firing", "Other"), tell("resolved")] == ["succeeded", "succeeded"]
        wait(401 * 86_400)
        list(upkeep.prune({}))
        assert not Mention.objects.exists()

    def test_a_firing_that_was_cancelled_unsent_has_not_gone_out(self, wire, tell):
        hook = wire("webhook", throttle=throttle(1))
        assert tell("firing", then=lambda: gate.rule_on_next(hook.channel["id"])) == "pending"
        transitions.cancel(Delivery.objects.all(), "Called off.")
        assert [tell("firing", "Other"), tell("resolved")] == ["succeeded", "cancelled"]

    def test_the_summary_says_that_what_was_resolved_is_firing_again(self, wire, tell, end_period):
        hook = wire("webhook", throttle=throttle(1))
        assert [tell("firing"), tell("resolved"), tell("firing")] == ["succeeded", "succeeded", "cancelled"]
        end_period()
        assert summaries_at(hook)[0]["text"].startswith("Firing again: [FIRING] DiskFull")
        assert [tell("firing", "Other"), tell("resolved")] == ["succeeded", "succeeded"]

    @pytest.mark.parametrize(("answers", "heard"), [([], 2), ([204, 500], 3)])
    def test_a_burst_of_flapping_ends_with_a_resolve_that_arrived(self, wire, receiver, tell, answers, heard):
        rest = iter(answers)
        hook = wire("webhook", receiver(lambda request: next(rest, 204)), throttle=throttle(1))
        for status in ["firing", "resolved"] * 4:
            tell(status, then=lambda: None)
        work()
        assert [request.json["status"] for request in hook.server.received] == ["firing", *["resolved"] * (heard - 1)]

    def test_a_summary_after_the_resolve_does_not_leave_firing_as_the_last_word(self, wire, tell, end_period):
        hook = wire("webhook", throttle=throttle(1))
        for status, group in [("firing", "A"), ("firing", "A"), ("resolved", "A"), ("firing", "B")]:
            tell(status, group)
        end_period()
        [summary] = summaries_at(hook)
        assert (summary["count"], summary["resolved"]) == (2, 1)
        assert "now resolved) [FIRING]" in summary["text"]
        assert not Mention.objects.filter(delivery__status="cancelled").exists()

    @pytest.mark.parametrize("most", [0, 1])
    @pytest.mark.parametrize("story", ["FFRs", "FFsR", "FRFsR", "FRFRs", "FsFsR", "FFsFRs", "FFxR"])
    def test_a_pager_has_one_incident_while_an_alert_fires(self, wire, tell, end_period, story, most):
        """Firings, resolves and summaries. An x is a summary that has to be retried."""
        pager, status = wire("pagerduty", throttle=throttle(most)), None
        for step in story:
            pager.server.answer = 503 if step == "x" else providers.pagerduty
            if step in "FR":
                tell(status := "firing" if step == "F" else "resolved")
            else:
                end_period()
                assert len(open_incidents(pager)) == (status == "firing")
        end_period()
        assert open_incidents(pager) == []

    @pytest.mark.parametrize("has_other_news", [False, True])
    def test_a_pagers_summary_of_several_alerts_is_one_incident_until_all_resolve(
        self, api, wire, tell, end_period, has_other_news
    ):
        pager = wire("pagerduty", throttle=throttle(0))
        tell("firing", "A")
        tell("firing", "B")
        if has_other_news:
            api.publish()
        end_period()
        own = [Message.objects.get(publisher="Capture").pk]
        for group in "AB":
            assert open_incidents(pager) == own
            tell("resolved", group)
            summaries.resolve_settled()
            end_period()
        assert open_incidents(pager) == (own if has_other_news else [])
        sent = len(pager.server.received)
        summaries.resolve_settled()
        work()
        assert len(pager.server.received) == sent

    def test_flapping_stays_throttled(self, wire, tell, end_period):
        hook = wire("webhook", throttle=throttle(1))
        assert [tell(status) for status in ["firing", "resolved"] * 4] == ["succeeded"] * 2 + ["cancelled"] * 6
        end_period()
        assert summaries_at(hook)[0]["firing_again"] == []


def test_a_crash_at_any_statement_changes_no_count(api, wire, wait):
    hook = wire("webhook", throttle=throttle(2))
    api.publish_many(pumps(7))

    def until_it_gets_through(step):
        for crash_at in range(200):
            statements = iter(range(10_000))

            def crash(execute, sql, *rest, statements=statements, crash_at=crash_at):
                if "SAVEPOINT" not in sql and next(statements) == crash_at:
                    raise OperationalError
                return execute(sql, *rest)

            try:
                with connection.execute_wrapper(crash):
                    step()
            except OperationalError:
                continue
            return crash_at
        return 0

    assert until_it_gets_through(lambda: gate.rule_on_next(hook.channel["id"])) > 10
    assert len(claim()) == 2
    wait(30)
    assert recover() == 2
    work()
    wait(PERIOD)
    assert until_it_gets_through(summaries.sum_up_more) > 10
    work()
    assert (len(titles(hook)), [summary["count"] for summary in summaries_at(hook)]) == (2, [5])


@pytest.mark.parametrize(("count", "following"), [(3, gate.Next.BATCH), (4, gate.Next.STAND_BACK)])
def test_a_gate_leaves_a_storm_to_one_that_is_ahead(api, wire, end_period, monkeypatch, count, following):
    hook, apply_throttle = wire("webhook", throttle=throttle(1)), transitions.apply_throttle
    api.publish_many(pumps(count))

    def after_another_gate(channel, deliveries, traits):
        assert apply_throttle(channel, deliveries[:2], traits)
        return apply_throttle(channel, deliveries, traits)

    with monkeypatch.context() as racing:
        racing.setattr(gate, "BATCH", 4)
        racing.setattr(transitions, "apply_throttle", after_another_gate)
        assert gate.rule_on_next(hook.channel["id"]) == following
    end_period()
    assert (len(titles(hook)), summaries_at(hook)[0]["count"]) == (1, count - 1)


@pytest.mark.django_db(transaction=True)
def test_publishers_and_workers_at_once(api, wire, monkeypatch):
    monkeypatch.setattr(gate, "BATCH", 7)
    hook = wire("webhook", throttle=throttle(3, key="payload.host"))

    def publish_and_work():
        own = Api(api.user, api.environment)
        for host in "abab":
            own.publish_many(pumps(10, host=host))
            work()

    at_once(*[publish_and_work] * 4)
    work()
    Period.objects.update(ends_at=timezone.now())
    at_once(*[summaries.sum_up_more] * 4)
    work()
    assert len(titles(hook)) == 6
    assert sorted((summary["key"], summary["count"]) for summary in summaries_at(hook)) == [("a", 77), ("b", 77)]


def test_a_channel_without_a_throttle_costs_no_query(api, wire):
    wire("webhook")
    with CaptureQueriesContext(connection) as queries:
        senders = Senders(4, lambda: None)
        api.publish()
        send((claimer := Claimer()).claim(senders))
    tables = [model._meta.db_table for model in (Period, Ruling, Mention)]
    assert (Delivery.objects.get().status, claimer.unruled) == ("succeeded", set())
    assert [query for query in queries if any(table in str(query["sql"]) for table in tables)] == []
