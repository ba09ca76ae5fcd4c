from contextlib import closing
from unittest.mock import Mock

from forgetlab.models.spec import PERFECT_READER
from forgetlab.services import worker
from forgetlab.services.run_status import list_runs
from tests.support.factories import create_test_study, simulate_participant


def test_idle_worker_resumes_after_a_commit(both_stores):
    create_test_study(model=[{"name": PERFECT_READER, "memory": "full"}])
    with closing(worker.Worker()) as app_worker:
        assert [app_worker.execute_time_slice() for _ in range(2)] == [worker.IDLE_INTERVAL_S] * 2
        simulate_participant()
        assert app_worker.execute_time_slice() == worker.BUSY_INTERVAL_S
    assert list_runs()[0].done == {1}


def test_idle_worker_lists_runs_once(monkeypatch):
    create_test_study()
    monkeypatch.setattr(worker, "list_runs", Mock(wraps=list_runs))
    with closing(worker.Worker()) as app_worker:
        for _ in range(3):
            app_worker.execute_time_slice()
    assert worker.list_runs.call_count == 1
