"""Any sequence of transitions keeps the invariants, and agrees with a plain model of sessions."""

from collections import defaultdict
from datetime import timedelta

import time_machine
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run

from capture.core.actors import CAPTURE
from deliveries.endpoints import channels, configuration, connections
from deliveries.models import Attempt, Channel, Connection, Delivery, EarlyReceipt, Endpoint, Member, Turn
from deliveries.queue import transitions
from deliveries.queue.transitions import Report
from deliveries.queue.transitions.removal import CHANNEL_DELETED, MEMBER_LEFT, NO_CONNECTION
from deliveries.transports.kind import ProviderReport
from deliveries.transports.outcomes import Cause, Outcome, Verdict
from deliveries.worker.recording import record
from deliveries.worker.senders import attempt
from failures.models import FailureEvent
from messages_app.models import Message
from messages_app.publishing import publish
from tests.support import sms_provider
from tests.support.working import claim, recover

NEXT = {
    None: {"pending", "deferred"},
    "pending": {"in_flight", "cancelled"},
    "deferred": {"pending", "cancelled"},
    "in_flight": {"pending", "succeeded", "failed", "cancelled"},
    "failed": {"pending", "deferred", "skipped"},
}
# Only a provider's report makes these moves.
REPORTED = {("succeeded", "failed"), ("failed", "succeeded"), ("pending", "succeeded"), ("deferred", "succeeded")}
NUMBERS = ["+12025550143", "+12025550144"]
PICKS = st.integers(0, 20)
ENDINGS = [Verdict.TRY_AGAIN, Verdict.DELIVERED, Verdict.PERMANENT, Verdict.UNSUPPORTED]
MESSAGES = st.lists(st.tuples(st.sampled_from(["a", "a", "b", ""]), st.booleans()), min_size=1, max_size=3)


class Queue(RuleBasedStateMachine):
    def __init__(self, environment, clock, moves_seen, reasons_seen):
        super().__init__()
        self.environment, self.clock, self.moves_seen, self.reasons_seen = environment, clock, moves_seen, reasons_seen
        self.savepoint = transaction.savepoint()
        self.claimed, self.deliveries, self.lines = [], {}, defaultdict(list)
        self.reported, self.failed_after_acceptance = set(), set()

    def teardown(self):
        transaction.savepoint_rollback(self.savepoint)

    def having(self, *statuses):
        return [delivery for delivery in self.deliveries.values() if delivery.status in statuses]

    @property
    def sms(self):
        return Channel.objects.get(kind="sms")

    def holds_session(self, delivery):
        is_repairable = delivery.failure_kind in ("failed", "dead_lettered")
        return delivery.completed_at is None or (is_repairable and delivery.pk not in self.failed_after_acceptance)

    @initialize(messages=MESSAGES, verdicts=st.permutations(ENDINGS))
    def start(self, messages, verdicts):
        """With one of each outcome, so that even a short run has something for every rule."""
        self.publish([("a", False), ("b", False), *messages])
        self.check()
        self.claim()
        self.check()
        self.report(verdicts * 2)

    @rule(messages=MESSAGES)
    def publish(self, messages):
        for session, expires in messages:
            self.clock.shift(timedelta(milliseconds=1))
            expiry = timezone.now() + timedelta(seconds=100) if expires else None
            publish(self.environment.pk, [Message(event_type="a", payload="1", session_id=session, expires_at=expiry)])

    @precondition(lambda self: self.having("pending"))
    @rule()
    def claim(self):
        claimed = claim()
        assert not (claimed and Endpoint.objects.get().paused)
        self.claimed += claimed

    @precondition(lambda self: self.claimed)
    @rule(verdicts=st.lists(st.sampled_from(ENDINGS), min_size=1, max_size=6))
    def report(self, verdicts):
        record([self.answered(*self.claimed.pop(0), verdict) for verdict in verdicts[: len(self.claimed)]])

    def answered(self, delivery, request, verdict):
        if not delivery.channel.connection.deleted_at:
            outcome = Outcome(verdict, "Reason.", Cause.HTTP_5XX, provider_id=delivery.pk)
            return Report(delivery, outcome, timezone.now(), 1)
        report = attempt(delivery, request)
        assert report.outcome == NO_CONNECTION or report.outcome.verdict == Verdict.CANCELLED
        return report

    def tried_sms(self):
        return [each for each in self.deliveries.values() if each.recipient and (each.provider_id or each.leased_until)]

    @precondition(tried_sms)
    @rule(arrivals=st.lists(st.booleans(), min_size=4, max_size=8))
    def hear_from_the_provider(self, arrivals):
        for delivery, arrived in zip(reversed(self.tried_sms()), arrivals, strict=False):
            self.reported.add(delivery.pk)
            transitions.take_report(delivery, ProviderReport(delivery.pk, arrived, "Reported."))
            if arrived and delivery.status in ("pending", "deferred", "succeeded", "failed"):
                assert Delivery.objects.get(pk=delivery.pk).confirmed_at

    @precondition(lambda self: self.having("pending"))
    @rule(verdict=st.sampled_from(ENDINGS))
    def claim_and_report(self, verdict):
        self.claim()
        self.check()
        self.report([verdict] * len(self.claimed))

    @precondition(lambda self: self.having("failed"))
    @rule(repair=st.sampled_from([transitions.retry, transitions.skip]), first=PICKS)
    def repair(self, repair, first):
        failed = self.having("failed")
        chosen = failed[first % len(failed) :] + self.having("succeeded", "deferred")[:1]
        repair(sorted(chosen, key=lambda delivery: delivery.pk), by="admin")

    @precondition(lambda self: self.having("succeeded", "skipped"))
    @rule(pick=PICKS)
    def replay(self, pick):
        finished = self.having("succeeded", "skipped")
        original = finished[pick % len(finished)]
        if not transitions.refusals([original], replaying=True):
            transitions.replay(original)

    @rule(sweep=st.sampled_from([recover, transitions.cancel_expired]))
    def let_a_minute_pass(self, sweep):
        self.clock.shift(timedelta(seconds=61))
        sweep()

    @rule(paused=st.sampled_from([False, False, True]))
    def pause_or_resume(self, paused):
        configuration.set_paused(CAPTURE, Endpoint.objects.get(), paused=paused)

    @precondition(lambda self: len(self.deliveries) > 10)
    @rule()
    def delete_the_webhook(self):
        if channel := Channel.objects.filter(kind="webhook", deleted_at=None).first():
            channels.delete_channel(CAPTURE, channel)
            assert not channel.deliveries.filter(status__in=["pending", "deferred"])

    @rule(members=st.sampled_from([NUMBERS[:1], NUMBERS]))
    def remove_or_restore_a_member(self, members):
        channels.save_channel(CAPTURE, self.sms, {"members": members})
        waiting = self.sms.deliveries.filter(status__in=["pending", "deferred"], attempt_count=0)
        assert not waiting.exclude(recipient_digest__in=Member.objects.values("digest"))

    @rule()
    def delete_or_replace_the_connection(self):
        spare = Connection.objects.shared().exclude(channels=self.sms).first()
        if self.sms.connection.deleted_at:
            channels.save_channel(CAPTURE, self.sms, {"connection": spare.pk})
        elif spare:
            connections.delete_connection(CAPTURE, self.sms.connection)

    @invariant()
    def check(self):
        before, self.deliveries = self.deliveries, {each.pk: each for each in Delivery.objects.order_by("pk")}
        assert before.keys() <= self.deliveries.keys()
        for pk, delivery in self.deliveries.items():
            previous = before[pk].status if pk in before else None
            if previous != delivery.status:
                move = previous, delivery.status
                assert delivery.status in NEXT.get(previous, ()) or (move in REPORTED and pk in self.reported)
                self.moves_seen.add(move)
                is_undelivered = delivery.status == "failed" and delivery.reason == "Reported."
                (self.failed_after_acceptance.add if is_undelivered else self.failed_after_acceptance.discard)(pk)
            assert delivery.status == "succeeded" or not delivery.confirmed_at
            self.reasons_seen.add(delivery.reason)
        assert not EarlyReceipt.objects.exclude(delivery__status="in_flight")
        self.check_sessions()
        unresolved = FailureEvent.objects.unresolved().values_list("delivery", "status")
        assert sorted(unresolved) == [(delivery.pk, delivery.failure_kind) for delivery in self.having("failed")]
        attempts = list(Attempt.objects.values_list("delivery", flat=True))
        assert all(attempts.count(pk) == delivery.attempt_count for pk, delivery in self.deliveries.items())

    def check_sessions(self):
        for pk, delivery in self.deliveries.items():
            line = self.lines[delivery.channel_id, delivery.recipient_digest, delivery.session_id]
            if delivery.session_id and self.holds_session(delivery) != (pk in line):
                line.append(pk) if self.holds_session(delivery) else line.remove(pk)
        behind = {pk for line in self.lines.values() for pk in line[1:]}
        assert {delivery.pk for delivery in self.having("deferred")} == behind
        assert Turn.objects.count() == sum(map(len, self.lines.values()))


def test_the_transitions_keep_their_invariants(api, live, receiver):
    server = receiver()
    accounts = [api.post("/api/connections", sms_provider.twilio_settings(server), expect=201) for _ in range(3)]
    api.endpoint(server.url, {"kind": "sms", "connection": accounts[0]["id"], "members": NUMBERS}, retry_delays=[0])
    moves_seen, reasons_seen = set(), set()
    with time_machine.travel(timezone.now()) as clock:
        options = settings(max_examples=25, stateful_step_count=30, suppress_health_check=list(HealthCheck))
        run(lambda: Queue(live, clock, moves_seen, reasons_seen), settings=options)
    assert {status for _, status in moves_seen} == set.union(*NEXT.values())
    assert moves_seen >= {("succeeded", "failed"), ("failed", "succeeded")}
    assert reasons_seen >= {CHANNEL_DELETED, MEMBER_LEFT, NO_CONNECTION.reason}
