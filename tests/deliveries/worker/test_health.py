"""What a worker's health check says. tests/system/test_worker.py asks a real one."""

import pytest
from django.core.exceptions import ImproperlyConfigured

from deliveries.worker import pulses
from deliveries.worker.health import Health, HealthServer


def test_it_fails_only_when_a_restart_could_help():
    first, second = both = pulses.shared(2)
    health = Health(both)
    first.take_over()
    assert health.verdict() == (503, "A drain is not running.")
    second.take_over()
    assert health.verdict() == (200, "ok")
    second.beat_at -= 20
    assert health.verdict() == (503, "A drain is stuck.")
    health.outage_at = health.round_at
    assert health.verdict() == (200, "Waiting for the database.")
    health.outage_at -= 20
    assert health.verdict() == (503, "A drain is stuck.")
    health.round_at -= 90
    assert health.verdict() == (503, "The supervisor is stuck.")


def test_two_workers_cannot_share_an_address():
    with HealthServer(Health(), "127.0.0.1", 0) as first, pytest.raises(ImproperlyConfigured, match="its own CAPTURE_"):
        HealthServer(Health(), *first.server_address)
