from deliveries.models.deliveries import Attempt, Delivery, Turn, to_recipients
from deliveries.models.destinations import TEMPLATES, Audience, Channel, Connection, Member
from deliveries.models.enclosures import Addressee, Attachment
from deliveries.models.endpoints import Endpoint, EndpointGroupRole, EndpointUserRole, Health
from deliveries.models.lanes import Allowance, Hopeless, Lane, Pace
from deliveries.models.receipts import EarlyReceipt, Inbox, LateArrival, TakenReport
from deliveries.models.states import (
    REPLAYABLE,
    SUPERSEDABLE,
    UNFINISHED,
    WAITING,
    CalledOff,
    FailureKind,
    Priority,
    Screening,
    Status,
    with_status,
)
from deliveries.models.suppressions import Suppression
from deliveries.models.throttles import Mention, OpenSummary, Period, Ruling
from deliveries.models.tokens import KeptToken
from deliveries.models.workers import AttemptCount, Heartbeat
from deliveries.transports.source_kinds import SourceKind

__all__ = [
    "REPLAYABLE",
    "SUPERSEDABLE",
    "TEMPLATES",
    "UNFINISHED",
    "WAITING",
    "Addressee",
    "Allowance",
    "Attachment",
    "Attempt",
    "AttemptCount",
    "Audience",
    "CalledOff",
    "Channel",
    "Connection",
    "Delivery",
    "EarlyReceipt",
    "Endpoint",
    "EndpointGroupRole",
    "EndpointUserRole",
    "FailureKind",
    "Health",
    "Heartbeat",
    "Hopeless",
    "Inbox",
    "KeptToken",
    "Lane",
    "LateArrival",
    "Member",
    "Mention",
    "OpenSummary",
    "Pace",
    "Period",
    "Priority",
    "Ruling",
    "Screening",
    "SourceKind",
    "Status",
    "Suppression",
    "TakenReport",
    "Turn",
    "to_recipients",
    "with_status",
]
