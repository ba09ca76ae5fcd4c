"""A long job in a process of its own, so that it delays neither participants nor the pages' analyses."""

import multiprocessing
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

from forgetlab.core.errors import UserError
from forgetlab.services.progress import Progress, ProgressCallback
from forgetlab.web.process_pool import initialize_child_process

JOB_NICENESS = 5
CRASH_MESSAGE = "The process exited unexpectedly; see the terminal in which the app runs."

type JobFunction = Callable[[ProgressCallback], object]
"""It and its result must be picklable."""


@dataclass(frozen=True)
class _Outcome:
    result: object = None
    error: str = ""


def _run_in_child_process(function: JobFunction, connection: Connection) -> None:
    """Send each Progress, and finally an _Outcome."""
    initialize_child_process(JOB_NICENESS)
    try:
        result = function(connection.send)
    except UserError as error:
        connection.send(_Outcome(error=str(error)))
    else:
        connection.send(_Outcome(result))


class BackgroundJob:
    """Starts `function` on construction. `error` is empty if the job is running, has succeeded or was cancelled."""

    def __init__(self, function: JobFunction) -> None:
        self.progress = Progress(0, 0, "Starting")
        self.error = ""
        self.result: object = None
        """What `function` returned, once it has succeeded."""
        self._is_cancelled = False
        context = multiprocessing.get_context("spawn")
        receiver, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_run_in_child_process, args=(function, sender), daemon=True)
        with sender:  # Once only the child has it open, its exit raises EOFError in `receiver`.
            self._process.start()
        self._monitor = threading.Thread(target=self._receive_messages, args=(receiver,), daemon=True)
        self._monitor.start()

    def _receive_messages(self, receiver: Connection) -> None:
        outcome = None
        with receiver, suppress(EOFError, OSError):
            while outcome is None:
                message: Progress | _Outcome = receiver.recv()
                if isinstance(message, Progress):
                    self.progress = message
                else:
                    outcome = message
        if not self._is_cancelled:
            outcome = outcome or _Outcome(error=CRASH_MESSAGE)
            self.result, self.error = outcome.result, outcome.error
        self._process.join()

    @property
    def is_running(self) -> bool:
        return self._monitor.is_alive()

    def wait_for_exit(self) -> None:
        self._monitor.join()

    def cancel_process(self) -> None:
        """Kill the process, and wait for it."""
        self._is_cancelled = True
        self._process.kill()
        self.wait_for_exit()
