"""A job that is submitted once, however often a double click reruns its page."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from forgetlab.web.process_pool import submit_long_job


class SingleJob[T]:
    """Holds the latest job and the key of its input. Keep it in the session state.

    A second click interrupts the page's script at its next Streamlit call, and reruns it in another thread. These
    methods make no such call, so a job is never submitted without being recorded.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._futures: dict[str, Future[T]] = {}

    def start_once(self, key: str, function: Callable[..., T], *args: object, **kwargs: object) -> None:
        """Submit `function`, unless the job with `key` is pending or has succeeded."""
        with self._lock:
            future = self._futures.get(key)
            if future is None or (future.done() and future.exception()):
                self._futures = {key: submit_long_job(function, *args, **kwargs)}

    def get_result(self, key: str) -> T | None:
        """Wait for the job with `key`, and return its result or raise its error. Return None if there is none."""
        with self._lock:
            future = self._futures.get(key)
        return future.result() if future else None

    def discard_if(self, is_outdated: Callable[[], bool]) -> None:
        """Discard a job that has succeeded, if `is_outdated()` holds after it."""
        with self._lock:
            has_succeeded = any(future.done() and not future.exception() for future in self._futures.values())
            if has_succeeded and is_outdated():
                self._futures = {}
