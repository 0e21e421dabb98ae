"""When a failed attempt is tried again."""

import random
from collections.abc import Sequence
from datetime import timedelta

JITTER = 0.1
LONGEST_RETRY_AFTER = 3600
# For a slow-down that does not say how long.
BREATHER_SECONDS = 1
# After this long, a delivery's slow-downs use its schedule, so that it ends some time.
FREE_SLOW_DOWNS = timedelta(days=1)
# A daily quota outlasts a kind's default schedule, so these are added to them.
QUOTA_DELAYS = (3600,) * 22


def next_wait(delays: Sequence[float], used: int, retry_after: float | None = None) -> timedelta | None:
    """None when the schedule is used up."""
    if used >= len(delays):
        return None
    jittered = delays[used] * random.uniform(1, 1 + JITTER)  # noqa: S311
    return timedelta(seconds=max(jittered, min(retry_after or 0, LONGEST_RETRY_AFTER)))


def wait_as_told(retry_after: float | None) -> timedelta:
    return timedelta(seconds=min(retry_after or BREATHER_SECONDS, LONGEST_RETRY_AFTER))


def slow_down_wait(slowed_for: timedelta, retry_after: float | None) -> timedelta:
    """It grows once the asking has gone on for a while, or a day of one-second waits would be 86,400 attempts."""
    return max(wait_as_told(retry_after), min(slowed_for / 4, timedelta(seconds=LONGEST_RETRY_AFTER)))
