from failures.models.alerts import FailingEpisode, MailboxEpisode, QuotaEpisode
from failures.models.events import FailureEvent
from failures.models.jobs import Backfill, Erasure, Job
from failures.models.tallies import DurationTotal, Tally, TallyMark

__all__ = [
    "Backfill",
    "DurationTotal",
    "Erasure",
    "FailingEpisode",
    "FailureEvent",
    "Job",
    "MailboxEpisode",
    "QuotaEpisode",
    "Tally",
    "TallyMark",
]
