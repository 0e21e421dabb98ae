"""A short seeded run of schemathesis. SCHEMA_EXAMPLES=200 makes it a long one."""

import os
import re

import pytest
import schemathesis
from django.contrib.auth.models import Group
from django.core import signals
from django.db import close_old_connections, transaction
from drf_spectacular.generators import SchemaGenerator
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks

from capture.wsgi import application
from deliveries.models import Connection, Endpoint
from messages_app.models import Source
from tests.access.conftest import populate

CHECKS = [
    checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def targets(api, receiver):
    """Real values for the parameters of a path, since invented ones would only ever find the 404."""
    ours = populate(api, "ours", receiver(500).url)  # The last send: URLs that the run invents are never called.
    nouns = ("endpoint", "channel", "connection", "message", "source", "job", "suppression")
    ids = {f"{noun}s": getattr(ours, noun) for noun in nouns} | {"deliveries": ours.delivery}
    for model in (Endpoint, Connection, Source):
        model.objects.filter(pk__in=ids.values()).update(key="ours")
    names = {"slug": "default", "username": api.user.username, "group": Group.objects.get().name, "number": 1}
    names |= {"customer_id": "acme", "name": "ours.example"}

    def of(path):
        real = names | {"key": "ours", "id": ids.get(path.split("/")[2])}
        return {name: real.get(name) for name in re.findall(r"{(\w+)}", path)}

    return of


@pytest.fixture
def operations(targets):
    schema = schemathesis.openapi.from_dict(SchemaGenerator().get_schema(public=True))
    signals.request_started.disconnect(close_old_connections)
    signals.request_finished.disconnect(close_old_connections)
    yield [result.ok() for result in schema.get_all_operations()]
    signals.request_started.connect(close_old_connections)
    signals.request_finished.connect(close_old_connections)


def test_every_operation_has_a_real_target(api, operations, targets):
    lacking = []
    for operation in operations:
        target = targets(operation.path)
        with transaction.atomic():
            body = {"role": "viewer" if "slug" in target else "reader"} if operation.method == "put" else None
            answer = api.request(operation.method.upper(), operation.path.format_map(target), body)
            transaction.set_rollback(True)
        if None in target.values() or answer.status_code in (403, 404):
            lacking.append(operation.label)
    assert lacking == []


def test_every_example_on_the_docs_page_is_accepted(api, operations, targets):
    statuses = {}
    for operation in operations:
        content = operation.definition.raw.get("requestBody", {}).get("content", {})
        for example in content.get("application/json", {}).get("examples", {}).values():
            path = operation.path.format_map(targets(operation.path) | {"key": "new"})
            with transaction.atomic():
                statuses[operation.label] = api.request(operation.method.upper(), path, example["value"]).status_code
                transaction.set_rollback(True)
    assert {"POST /api/messages", "POST /api/endpoints", "POST /api/failed/search"} <= statuses.keys()
    assert {label: status for label, status in statuses.items() if status >= 300} == {}


def test_no_request_gets_a_500_or_an_answer_outside_the_schema(api, operations, targets):
    for operation in operations:
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @settings(
            max_examples=int(os.environ.get("SCHEMA_EXAMPLES", 5)),
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate],
        )
        @given(cases)
        def try_one(case):
            case.path_parameters = targets(case.path)
            with transaction.atomic():
                headers = {"Authorization": f"Bearer {api.token}", "Host": "localhost"}
                case.call_and_validate(app=application, headers=headers, checks=CHECKS)
                transaction.set_rollback(True)

        try_one()
    assert len(operations) > 40


def test_each_route_of_a_resource_says_what_it_does():
    paths = SchemaGenerator().get_schema(public=True)["paths"]
    assert all(operation["summary"] for path in paths.values() for operation in path.values())
    summaries = [paths["/api/messages"][method]["summary"] for method in ("get", "post")]
    assert summaries == ["List messages, newest first", "Publish a message"]
