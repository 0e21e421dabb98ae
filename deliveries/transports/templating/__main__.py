"""A rendering process. It answers the calls that come over its standard input, until that is closed."""

import os
import pickle
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from deliveries.transports.templating.engine import TemplateFaultError


def serve(caller: Connection) -> None:
    # When everything is told to stop, the sends in flight still need their text.
    for stop_signal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, signal.SIG_IGN)
    _limit(resource.RLIMIT_CORE, 0)
    while True:
        calls, slow_seconds = caller.recv()
        answers: list[Any] = []
        was_slow = False
        for call in calls:
            if answers:
                os.write(sys.stdout.fileno(), b".")  # Should the process end, these tell which call it was at.
            started = time.thread_time()
            answers.append(_answer(*call))
            if was_slow := time.thread_time() - started > slow_seconds:
                break
        caller.send_bytes(pickle.dumps((answers, was_slow)))


def _answer(function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float, memory_bytes: int) -> Any:
    _limit(resource.RLIMIT_AS, memory_bytes)
    # Nothing handles this timer's signal, so it ends the process even deep inside minijinja.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return function(*arguments)
    except TemplateFaultError as fault:
        return TemplateFaultError(*fault.args)  # Without the traceback, which holds all the call's values.
    except MemoryError:
        os.abort()  # As minijinja does.
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _limit(kind: int, value: int) -> None:
    with suppress(ValueError):  # The system's own limit is lower, or it has no such limit.
        resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))


with suppress(EOFError, ConnectionError):
    serve(Connection(sys.stdin.fileno()))
