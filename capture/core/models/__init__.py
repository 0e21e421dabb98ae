from capture.core.models.answers import FirstAnswer
from capture.core.models.audit import AuditEntry, AuditSubject
from capture.core.models.customers import CustomerUsage, PortalLink
from capture.core.models.declared import Declarable
from capture.core.models.identities import Identity
from capture.core.models.keyring import Keyring, keyed_digest
from capture.core.models.keys import ApiKey, Scope
from capture.core.models.portals import Portal
from capture.core.models.projects import (
    LONGEST_RETENTION_DAYS,
    Environment,
    Plan,
    Project,
    ProjectGroupRole,
    ProjectUserRole,
)
from capture.core.models.secrets import HasSecret
from capture.core.models.sweep import Sweep
from capture.core.models.users import User

__all__ = [
    "LONGEST_RETENTION_DAYS",
    "ApiKey",
    "AuditEntry",
    "AuditSubject",
    "CustomerUsage",
    "Declarable",
    "Environment",
    "FirstAnswer",
    "HasSecret",
    "Identity",
    "Keyring",
    "Plan",
    "Portal",
    "PortalLink",
    "Project",
    "ProjectGroupRole",
    "ProjectUserRole",
    "Scope",
    "Sweep",
    "User",
    "keyed_digest",
]
