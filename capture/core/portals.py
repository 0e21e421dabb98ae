"""A project's portal: saving its look, and finding it from a URL."""

from django.db import transaction
from django.utils.crypto import constant_time_compare, salted_hmac

from capture.core import audit
from capture.core.actors import Actor, Role
from capture.core.models import Portal, Project
from capture.core.models.portals import validate_logo
from capture.core.writing import Changes, Edit

KEY_PATTERN = "[0-9]{1,18}-[0-9a-f]{10}"


@transaction.atomic
def save_portal(actor: Actor, portal: Portal, changes: Changes) -> Portal:
    edit, values = Edit(actor, Role.OPERATOR, portal), dict(changes)
    if (logo := values.pop("logo", None)) not in (None, bytes(edit.obj.logo)):
        with edit.checking("logo"):
            validate_logo(logo)
        edit.set({"logo": logo}, audited=False)
        edit.changes["logo"] = audit.SECRET
    if origins := values.get("frame_origins"):
        values["frame_origins"] = list(dict.fromkeys(origin.lower().removesuffix("/") for origin in origins))
    edit.set(values, fixed=["project"])
    return edit.save()


def key_of(project_id: int) -> str:
    """Starts a link's secret, so that a link that has ended still has its look and may still be framed.

    It is signed, so that nobody can count through the projects.
    """
    return f"{project_id}-{salted_hmac('capture.portals', str(project_id), algorithm='sha256').hexdigest()[:10]}"


def portal_with(key: str) -> Portal | None:
    project_id = int(key.partition("-")[0])
    return portal_of(pk=project_id) if constant_time_compare(key, key_of(project_id)) else None


def portal_of(**project_lookup: object) -> Portal | None:
    project = Project.objects.select_related("portal").filter(**project_lookup).first()
    if project is None:
        return None
    return project.portal if hasattr(project, "portal") else Portal(project=project)
