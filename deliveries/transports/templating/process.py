"""One rendering process, which is ended when a call takes too much.

minijinja's fuel counts steps, but one step can print, compare or free a value of any size and depth.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from multiprocessing import Pipe
from typing import Any

from capture.core.cpu import let_use_any_core

_EXCESSES = {
    -signal.SIGPROF: "takes more time than is allowed",
    -signal.SIGABRT: "takes more memory than is allowed",
    -signal.SIGSEGV: "nests a value too deep",
    -signal.SIGBUS: "nests a value too deep",
}

# A function, its arguments, and its limits in seconds and in bytes.
Call = tuple[Callable[..., Any], tuple[Any, ...], float, int]


class OverLimitError(Exception):
    """Its text says what the template does too much of."""


class BusyError(Exception):
    """The turn did not come in time."""


class ProcessLostError(Exception):
    """The process could not start or was ended, through no fault of the template.

    Its cause is the OSError that kept it from starting, if any.
    """


class Process:
    # Once it has ended: the place, among the last calls, of the one that it was at.
    ended_at = 0

    def __init__(self) -> None:
        try:
            self._pipe, far_end = Pipe()
            with far_end:
                # Not multiprocessing's, which django-q2's workers may not start. A crash's output can quote a payload.
                self._process = subprocess.Popen(  # noqa: S603
                    [sys.executable, "-P", "-m", __package__],
                    stdin=far_end.fileno(),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                    start_new_session=True,
                )
        except OSError as error:
            raise ProcessLostError(error.strerror) from error
        let_use_any_core(self._process.pid)
        assert self._process.stdout
        # A byte for each step from one call to the next.
        self._steps = self._process.stdout

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, calls: Sequence[Call], slow_seconds: float = 0) -> tuple[list[Any], bool]:
        """The answers up to that of the first slow call, and whether there was such a call."""
        try:
            self._pipe.send_bytes(pickle.dumps((calls, slow_seconds)))
            answers, was_slow = self._pipe.recv()
        except (EOFError, OSError):
            if (status := self.close()) in _EXCESSES:
                raise OverLimitError(_EXCESSES[status]) from None
            raise ProcessLostError(f"it ended with status {status}") from None
        self._steps.read(len(answers) - 1)
        return answers, was_slow

    def close(self) -> int:
        self._pipe.close()
        with self._steps:
            self.ended_at = len(self._steps.read())
        return self._process.wait()
