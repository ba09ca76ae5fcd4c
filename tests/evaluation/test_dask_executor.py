"""Real Dask workers, as separate processes on loopback."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import distributed
import pandas as pd
import pytest

from forgetlab import UserError, load_model
from forgetlab.evaluation.dask_executor import DaskExecutor
from forgetlab.services.responses import load_responses
from forgetlab.services.run_evaluation import evaluate_missing_scripts
from forgetlab.services.run_status import list_runs
from tests.support.factories import create_test_study
from tests.support.fake_models import evaluate_missing
from tests.support.server import find_free_port, wait_until
from tests.support.tiny_models import save_tiny_model

DEPLOYMENT_DOC = (Path(__file__).parents[2] / "docs/deployment.md").read_text()


def read_documented_command(prefix, port=0):
    line = re.search(f"^{prefix}[^#\n]*", DEPLOYMENT_DOC, re.MULTILINE)[0]
    return line.replace("10.0.0.1", "127.0.0.1").replace("8786", str(port)).split()


def test_cluster_with_killed_worker_matches_local_run(tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl on the PATH")
    model = {
        "name": str(save_tiny_model(tmp_path / "model", "llama")),
        "memory": ["full", "pmp:k=3,rate=0.2"],
        "scripts": 8,
    }
    for name in ("local", "cluster"):
        create_test_study(name, model=[model])
    evaluate_missing("local", load=load_model)

    subprocess.run(read_documented_command("openssl"), cwd=tmp_path, check=True, capture_output=True)
    config = tmp_path / "dask.yaml"
    config.write_text(DEPLOYMENT_DOC.split("```yaml")[1].split("```")[0].replace("/path/to", str(tmp_path)))
    worker_environment = os.environ | {
        "DASK_CONFIG": str(config),
        "FORGETLAB_HOME": str(tmp_path / "worker-home"),
        "OMP_NUM_THREADS": "1",
    }
    port = find_free_port()
    commands = [
        [*read_documented_command("dask scheduler"), "--port", str(port)],
        *[read_documented_command("dask worker", port)] * 2,
    ]
    processes = [subprocess.Popen([sys.executable, "-m", *command], env=worker_environment) for command in commands]
    try:
        with dask.config.set(dask.config.merge(dask.config.config, dask.config.collect([str(config)], {}))):
            executor = DaskExecutor(f"tls://127.0.0.1:{port}")
        executor.client.wait_for_workers(2, timeout=120)
        for evaluated_count, _ in enumerate(evaluate_missing_scripts(executor, list_runs("cluster"))):
            if evaluated_count == 4:
                processes[1].kill()
        executor.close()
    finally:
        for process in processes:
            process.kill()
            process.wait()
    pd.testing.assert_frame_equal(
        *(load_responses(name).drop(columns="run") for name in ("local", "cluster")), rtol=1e-4
    )
    assert len(load_responses("cluster")) == 2 * 8 * 6 and not (tmp_path / "worker-home").exists()


def test_invalid_scheduler_address_raises_user_error():
    with pytest.raises(UserError, match="Cannot reach the Dask scheduler"):
        DaskExecutor(f"nonsense://127.0.0.1:{find_free_port()}")


def test_executor_waits_for_workers_and_reports_lost_scheduler():
    create_test_study(model=[{"name": "m", "scripts": 1}])
    scheduler = distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None)
    with ThreadPoolExecutor() as pool:
        with scheduler:
            future = pool.submit(list, evaluate_missing_scripts(DaskExecutor(scheduler.scheduler_address), list_runs()))
            wait_until(lambda: "Waiting for a Dask worker" in list_runs()[0].activity)
        with pytest.raises(UserError, match="was lost"):
            future.result(60)
    assert list_runs()[0].is_ready
