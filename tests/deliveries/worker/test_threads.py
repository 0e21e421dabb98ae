import threading

from deliveries.worker import threads
from deliveries.worker.threads import Threads
from tests.support.receivers import wait_until


def pool(work):
    return Threads(work, refuse=None, on_empty=lambda: None)


def test_calls_that_hang_each_get_a_thread_and_idle_threads_end(monkeypatch):
    monkeypatch.setattr(threads, "IDLE_SECONDS", 0.05)
    together, used = threading.Barrier(201), []

    def hang(_):
        used.append(threading.current_thread())
        together.wait(30)

    hanging = pool(hang)
    for _ in range(2):
        hanging.add(range(200))
        together.wait(30)
        wait_until(lambda: not any(thread.is_alive() for thread in used))
    assert len(set(used)) == 400


def test_each_item_is_worked_on_once_while_threads_come_and_go(monkeypatch):
    monkeypatch.setattr(threads, "IDLE_SECONDS", 0.0001)
    done, each_done = [], threading.Semaphore(0)
    quick = pool(lambda item: (done.append(item), each_done.release()))
    for start in range(0, 3000, 3):
        quick.add(range(start, start + 3))
        assert all(each_done.acquire(timeout=30) for _ in range(3))
    assert sorted(done) == list(range(3000))
