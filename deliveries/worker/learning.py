"""What outcomes teach about their channels and connections: concurrency, waits and health."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from http import HTTPStatus

from django.conf import settings
from django.utils import timezone

from deliveries.models import Allowance, Hopeless, Lane
from deliveries.queue.schedule import JITTER, LONGEST_RETRY_AFTER, wait_as_told
from deliveries.queue.transitions import Report
from deliveries.transports.outcomes import Blame, Cause, Outcome, Verdict
from deliveries.worker.lanes import lock_allowances, lock_lanes, saving_changes

# A refused message or recipient does not make a channel failing if another delivery arrived within this time.
ONE_ROUND_OF_MEMBERS = timedelta(minutes=1)
# For this long after a slow-down, concurrency grows only once in so many answers.
CAUTION, CAUTIOUS_ANSWERS = timedelta(minutes=1), 16
SHORTEST_LOGIN_GAP, LONGEST_LOGIN_GAP = timedelta(seconds=2), timedelta(minutes=5)
# How long a provider has to report that an accepted message did not arrive. Some never report those that do.
TIME_TO_REPORT = timedelta(minutes=10)
# A lane is seldom written while all is well. During a backup, each read of it steps over all its old versions.
SUCCESS_NOTED_EVERY = timedelta(seconds=1)
_SECONDS_PER_DAY = 86_400
_OVERLOADED = (HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)


def learn_from(attempts: Sequence[Report]) -> None:
    channels = {report.delivery.channel for report in attempts}
    lanes = lock_lanes(channel.pk for channel in channels)
    shared = lock_allowances({each.connection_id for each in channels if each.transport.connection.is_shared})
    now = timezone.now()
    with saving_changes(lanes.values()), saving_changes(shared.values()):
        for report in attempts:
            _learn(report, lanes[report.delivery.channel_id], shared.get(report.delivery.channel.connection_id), now)


def _learn(report: Report, lane: Lane, allowance: Allowance | None, now: datetime) -> None:
    delivery, outcome = report.delivery, report.outcome
    if lane.reset_at and report.started_at < lane.reset_at:
        return
    if outcome.verdict == Verdict.DELIVERED and not _trusts_acceptance(lane, now):
        return
    if delivery.endpoint.made_by_customer:
        _note_prospects(lane, report, now)
    _note_health(lane, outcome, delivery.standing_refusal or outcome.reason, now)
    if delivery.standing_refusal:
        return
    _adjust_window(lane, allowance, report, now)
    if allowance:
        _note_refusal(allowance, outcome, now)
    if outcome.asks_to_wait:
        slowed, until = allowance or lane, now + wait_as_told(outcome.retry_after)
        slowed.slowed_until = max(slowed.slowed_until or until, until)


def _trusts_acceptance(lane: Lane, now: datetime) -> bool:
    """After a provider accepted messages and did not deliver them, it gets time to report the same of the next."""
    if lane.doubted_until and lane.last_failure_at and lane.doubted_until <= lane.last_failure_at:
        lane.doubted_until = now + TIME_TO_REPORT  # This is the first acceptance since the last failure.
    elif lane.doubted_until and lane.doubted_until <= now:
        lane.doubted_until = None
    return lane.doubted_until is None


def _adjust_window(lane: Lane, allowance: Allowance | None, report: Report, now: datetime) -> None:
    outcome, window = report.outcome, lane.window
    if outcome.blame == Blame.CHANNEL:
        lane.window = window if allowance else 1  # A shared connection is probed as a whole.
    elif outcome.asks_to_wait or outcome.status_code in _OVERLOADED:
        lane.window = max(window // 2, 1)
    elif outcome.cause == Cause.TIMEOUT:
        lane.window = min(window, max(window // 2, Lane.FIRST_WINDOW))
    elif outcome.cause != Cause.TRANSFORMATION:
        if (slowed_until := (allowance or lane).slowed_until) and now - slowed_until < CAUTION:
            lane.cautious_answers = (lane.cautious_answers + 1) % CAUTIOUS_ANSWERS
            if lane.cautious_answers:
                return
        lane.window = min(window + 1, report.delivery.endpoint.max_in_flight)


def _note_prospects(lane: Lane, report: Report, now: datetime) -> None:
    """Whether a customer's channel is worth trying any longer. `failures.disabling` acts on it."""
    delivery, outcome = report.delivery, report.outcome
    if outcome.verdict == Verdict.DELIVERED:
        lane.seconds_in_vain, lane.hopeless = 0, ""
        return
    # A failed test means that someone is working on the receiver. The other causes are not the receiver's fault.
    if delivery.is_test or outcome.cause in (Cause.INTERNAL, Cause.TRANSFORMATION):
        return
    if lane.failing_since and lane.last_failure_at:
        # Any longer gap than the wait for this attempt was a pause, a lull or an outage of Capture's own.
        waited = max([LONGEST_RETRY_AFTER, *delivery.delays[: delivery.delays_used][-1:]]) * (1 + JITTER)
        lane.seconds_in_vain += min((now - lane.last_failure_at).total_seconds(), waited)
    if outcome.status_code == HTTPStatus.GONE and outcome.verdict == Verdict.PERMANENT:
        lane.hopeless = Hopeless.GONE
    elif lane.seconds_in_vain >= settings.CAPTURE_DISABLE_AFTER_DAYS * _SECONDS_PER_DAY:
        lane.hopeless = Hopeless.FAILING


def _note_health(lane: Lane, outcome: Outcome, cause: str, now: datetime) -> None:
    if outcome.verdict == Verdict.DELIVERED:
        is_fresh = lane.last_success_at and now - lane.last_success_at < SUCCESS_NOTED_EVERY
        if lane.failing_since or not (is_fresh and lane.has_succeeded):
            lane.last_success_at, lane.failing_since, lane.cause = now, None, ""
        return
    lane.last_failure_at = now
    others_arrived = lane.last_success_at is not None and now - lane.last_success_at < ONE_ROUND_OF_MEMBERS
    if not (others_arrived and outcome.blame in (Blame.MESSAGE, Blame.NOBODY)):
        lane.failing_since, lane.cause = lane.failing_since or now, cause


def _note_refusal(allowance: Allowance, outcome: Outcome, now: datetime) -> None:
    """Keeps a shared connection's health, and spaces out logins that it refuses."""
    if outcome.verdict == Verdict.DELIVERED:
        allowance.refused_since, allowance.refusal, allowance.next_login_at = None, "", None
        allowance.advice = outcome.advice
    elif outcome.blame == Blame.CHANNEL:
        allowance.refused_since, allowance.refusal = allowance.refused_since or now, outcome.reason
        gap = min(max(2 * (now - allowance.refused_since), SHORTEST_LOGIN_GAP), LONGEST_LOGIN_GAP)
        allowance.next_login_at = now + gap if outcome.cause == Cause.LOGIN_REFUSED else None
