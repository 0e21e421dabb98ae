"""The supervisor's watches, and when it takes a cluster for stuck. The rest is tested in tests/system."""

from types import SimpleNamespace

from django_q.models import Schedule

from deliveries.worker import pulses, supervisor
from messages_app.models import SealedPayload
from tests.support.working import at_once, work


def test_a_successor_that_an_outage_holds_up_does_not_cost_the_drain_its_outcomes(db, settings, monkeypatch):
    settings.CAPTURE_DRAINS, clock = 1, SimpleNamespace(monotonic=lambda: now)
    [pulse] = pulses.shared(1)
    monkeypatch.setattr(pulses, "shared", lambda slots: [pulse])
    monkeypatch.setattr(supervisor, "ProcessGroup", lambda *args, **kwargs: SimpleNamespace(leader_is_alive=True))
    for module in (pulses, supervisor):
        monkeypatch.setattr(module, "time", clock)
    cluster, now = supervisor.Cluster(), 1
    pulse.take_over()
    now += supervisor.SHIFT.seconds
    cluster.request_drains()

    now = pulse.beat_at = pulse.outage_at = now + 600
    assert cluster.fault() is None
    now = pulse.beat_at = now + 600
    assert cluster.fault() == "it starts no tasks"


def test_workers_that_start_together_schedule_each_task_once(transactional_db, settings):
    at_once(*[supervisor.register_schedules] * 4)
    assert sorted(Schedule.objects.values_list("func", flat=True)) == sorted(settings.SCHEDULED_TASKS)


def broken_watch():
    raise KeyError


def test_a_watch_that_fails_stops_neither_the_supervisor_nor_the_other_watches(api, wire, settings, caplog):
    settings.WORKER_WATCHES = [f"{__name__}.broken_watch", *settings.WORKER_WATCHES]
    wire("webhook")
    api.publish(sensitive=True)
    work()
    assert SealedPayload.objects.exists()
    supervisor.run_watches()
    assert "broken_watch failed" in caplog.text
    assert not SealedPayload.objects.exists()
