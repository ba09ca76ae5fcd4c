"""Loading the demo's data set beside the running app. Its status lives in the web process, for the pages to read."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto

from forgetlab.core.errors import StoreUnavailableError
from forgetlab.services.demo import (
    DEMO_DATASET,
    DEMO_STUDY,
    clear_model_errors,
    create_demo_study,
    find_model_load_error,
    list_demo_model_runs,
    load_demo_dataset,
)
from forgetlab.web.background_job import BackgroundJob

MODEL_POLL_INTERVAL_S = 2
MODEL_FAILURE_ADVICE = (
    "The demo runs without its language model. Once you are online, start the demo again, "
    "or press Try again on the Models page."
)


class DatasetState(Enum):
    LOADING = auto()
    READY = auto()
    FAILED = auto()


@dataclass
class DemoStatus:
    has_demo_study: bool
    """False if a study of the user's own has the name DEMO_STUDY."""
    dataset_job: BackgroundJob
    dataset_state: DatasetState = DatasetState.LOADING
    failure: str = ""
    """Why `dataset_state` is FAILED, and what to do."""

    def list_study_names(self) -> list[str]:
        """Return the existing studies that belong to the demo."""
        names = [DEMO_DATASET] if self.dataset_state is DatasetState.READY else []
        return [*names, DEMO_STUDY] if self.has_demo_study else names


_statuses: list[DemoStatus] = []
"""Empty unless the app was started by `forgetlab demo`."""


def get_demo_status() -> DemoStatus | None:
    return _statuses[0] if _statuses else None


def _monitor_loading(status: DemoStatus, shutdown: threading.Event) -> None:
    """Follow the data set's loading and then the model's, and print what fails."""
    status.dataset_job.wait_for_exit()
    error = status.dataset_job.error
    if shutdown.is_set():
        return
    if not error:
        clear_model_errors([DEMO_DATASET])
        status.dataset_state = DatasetState.READY
        print(f"The study {DEMO_DATASET} is loaded.", flush=True)
    else:
        status.failure = f"{error} The demo runs without these people, and tries again at its next start."
        status.dataset_state = DatasetState.FAILED
        print(status.failure, flush=True)
    while not shutdown.wait(MODEL_POLL_INTERVAL_S):
        with suppress(StoreUnavailableError):
            runs = list_demo_model_runs(status.list_study_names())
            if model_error := find_model_load_error(runs):
                print(model_error, MODEL_FAILURE_ADVICE, flush=True)
            if model_error or not runs:
                return


@contextmanager
def start_demo() -> Iterator[None]:
    """Create the demo study, and load the data set in a child process while the block runs."""
    status, shutdown = DemoStatus(create_demo_study(), BackgroundJob(load_demo_dataset)), threading.Event()
    clear_model_errors(status.list_study_names())
    threading.Thread(target=_monitor_loading, args=(status, shutdown), daemon=True).start()
    _statuses.append(status)
    try:
        yield
    finally:
        _statuses.clear()
        shutdown.set()
        status.dataset_job.cancel_process()
