from failures.models.alerts import FailingEpisode, QuotaEpisode
from failures.models.events import FailureEvent
from failures.models.jobs import Erasure, Job
from failures.models.tallies import DurationTotal, Tally, TallyMark

__all__ = ["DurationTotal", "Erasure", "FailingEpisode", "FailureEvent", "Job", "QuotaEpisode", "Tally", "TallyMark"]
