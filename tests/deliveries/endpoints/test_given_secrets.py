"""Bringing a signing secret from another system."""

from base64 import b64encode

import pytest
from standardwebhooks import Webhook

from capture.core.models import AuditEntry
from deliveries.models import Endpoint
from tests.support.admin import save, url
from tests.support.api import error_of
from tests.support.working import work

WEBHOOK = {"kind": "webhook", "url": "https://example.com"}


def secret_of(size):
    return "whsec_" + b64encode(b"\xfb" * size).decode()


def test_receivers_verify_with_the_secrets_that_were_given(api, receiver):
    hook, first, second = receiver(), secret_of(24), secret_of(64)
    endpoint = api.endpoint(hook.url, secret=first)
    rotated = api.post(f"/api/endpoints/{endpoint['id']}/rotate-secret", {"secret": f" {second.rstrip('=')}\n"}, 200)
    assert (endpoint["secret"], rotated["secret"]) == (first, second)
    api.publish(1)
    work()
    [request] = hook.received
    assert [Webhook(secret).verify(request.body, request.headers) for secret in (first, second)] == [1, 1]
    assert "whsec_" not in str(list(AuditEntry.objects.values()))


@pytest.mark.parametrize("secret", ["", secret_of(23), secret_of(65), secret_of(32)[6:], "whsec_" + "é" * 40, None])
def test_any_other_is_refused(api, secret):
    made = api.post("/api/endpoints", {"name": "New", "channels": [WEBHOOK], "secret": secret}, 400)
    rotated = api.post(f"/api/endpoints/{api.endpoint(WEBHOOK)['id']}/rotate-secret", {"secret": secret}, 400)
    assert error_of(made)["attr"] == error_of(rotated)["attr"] == "secret"


def test_the_admin_takes_one_for_a_new_endpoint_and_in_place_of_the_present_one(logged_in, operator, live):
    admin = logged_in(operator)
    new = {"environment": live.pk, "name": "New", "channels-0-kind": "webhook", "channels-0-url": WEBHOOK["url"]}
    with pytest.raises(AssertionError, match="whsec_ followed by base64"):
        save(admin, url("endpoint", "add"), new | {"new_secret": "hunter2"})
    save(admin, url("endpoint", "add"), new | {"new_secret": secret_of(24)})
    save(admin, url("endpoint", "change", Endpoint.objects.get().pk), {"new_secret": secret_of(32)})
    assert Endpoint.objects.get().working_secrets == [secret_of(32), secret_of(24)]
