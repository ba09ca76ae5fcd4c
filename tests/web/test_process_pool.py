"""Public jobs have a process of their own, with a bounded queue."""

import os
import time

import psutil
import pytest

from forgetlab.core.errors import StoreUnavailableError
from forgetlab.web import process_pool
from forgetlab.web.process_pool import (
    MAX_PENDING_PUBLIC_JOBS,
    run_job,
    start_process_pool,
    submit_job,
    submit_public_job,
)
from forgetlab.web.single_job import SingleJob
from tests.support.server import wait_until

pytestmark = pytest.mark.usefixtures("reset_main_module")


def test_full_public_queue_rejects_jobs_and_neither_it_nor_an_import_blocks_pages():
    with start_process_pool():
        jobs = [submit_public_job(time.sleep, 600) for _ in range(MAX_PENDING_PUBLIC_JOBS)]
        with pytest.raises(StoreUnavailableError):
            submit_public_job(int)
        SingleJob().start_once("import", time.sleep, 600)
        assert submit_job(int, "7").result(timeout=120) == 7
        assert not any(job.done() for job in jobs)


def test_public_process_exits_when_idle_and_restarts(monkeypatch):
    monkeypatch.setattr(process_pool, "PUBLIC_IDLE_TIMEOUT_S", 0.2)
    with start_process_pool():
        first_pid = submit_public_job(os.getpid).result()
        wait_until(lambda: not psutil.pid_exists(first_pid))
        assert submit_public_job(os.getpid).result() not in (first_pid, os.getpid(), run_job(os.getpid))
