from types import SimpleNamespace

import pytest
from django.contrib.auth.models import Group
from django.utils.timezone import now

from capture.core.models import ApiKey, AuditEntry, Portal, Project
from failures.models import Erasure, FailureEvent, Job
from messages_app.models import EventType
from tests.support.api import Api
from tests.support.working import work

SMTP = {"kind": "smtp", "host": "127.0.0.1", "port": 2525, "security": "none", "from_address": "capture@example.com"}


def populate(api, name, url):
    """One row of everything, named after `name`: an endpoint whose one delivery has failed, and all around it."""
    channel = {"kind": "webhook", "name": f"{name} channel", "url": url, "headers": {"X-Key": "header-s3cret"}}
    endpoint = api.endpoint(channel, name=f"{name} endpoint", event_types=[f"{name}.*"], retry_delays=[])
    file = {"filename": f"{name} file", "content": "YQ=="}
    message = api.publish({"text": f"{name} payload"}, f"{name}.happened", attachments=[file])
    work()
    login = {"username": "login-s3cret", "password": "password-s3cret"}
    source = {"name": f"{name} source", "provider": "generic", "secret": "source-s3cret-0123456789"}
    project = api.environment.project
    return SimpleNamespace(
        endpoint=endpoint["id"],
        channel=endpoint["channels"][0]["id"],
        message=message["id"],
        delivery=message["deliveries"][0],
        failureevent=FailureEvent.objects.get(endpoint=endpoint["id"]).pk,
        connection=api.post("/api/connections", {"name": f"{name} connection", **SMTP, **login}, expect=201)["id"],
        source=api.post("/api/sources", source, expect=201)["id"],
        suppression=api.post("/api/suppressions", {"recipient": f"someone@{name}.example"}, expect=201)["id"],
        eventtype=EventType.objects.create(project=project, name=f"{name}.example", example_payload="{}").pk,
        job=Job.objects.create(creator=api.user, action="skip", total=1, note=f"{name} job").pk,
        erasure=Erasure.objects.create(job=Job.objects.create(action="erase", total=0, finished_at=now())).pk,
        group=Group.objects.create(name=f"{name} group").pk,
        apikey=ApiKey.objects.latest("pk").pk,
        auditentry=AuditEntry.objects.latest("pk").pk,
        user=api.user.pk,
        project=project.pk,
        portal=Portal.objects.get_or_create(project=project)[0].pk,
        plan=project.plan_id,
    )


@pytest.fixture
def refusing_url(receiver):
    return f"{receiver(500).url}/url-s3cret"


@pytest.fixture
def ours(api, refusing_url):
    return populate(api, "ours", refusing_url)


@pytest.fixture
def neighbour(api, refusing_url):
    """In the same project."""
    return populate(api, "neighbour", refusing_url)


@pytest.fixture
def foreign(operator, refusing_url):
    """In another project."""
    project = Project.objects.create(name="foreign project", slug="foreign")
    return populate(Api(operator, project.environments.get(name="live")), "foreign", refusing_url)


@pytest.fixture
def staff(user_with, ours):
    """Makes a user with admin access, and a role on our endpoint or its project."""
    return lambda role=None: user_with(role, {"id": ours.endpoint}, is_staff=True)


@pytest.fixture
def admin(logged_in, operator):
    return logged_in(operator)
