from failures.models.alerts import FailingEpisode, QuotaEpisode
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
    "QuotaEpisode",
    "Tally",
    "TallyMark",
]
