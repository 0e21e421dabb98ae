import pytest

from tests.support.api import CustomerApi


@pytest.fixture
def acme(api):
    """A customer, to whom invoice.paid is offered."""
    api.request("PUT", "/api/event-types/invoice.paid", {"example_payload": {"id": 1}, "offered": True}, expect=201)
    return CustomerApi(api, "acme")
