"""The whole benchmark in a new store. The workload returns its CPU seconds, and the model's seconds by data set."""

import os
import tempfile
import time
from collections.abc import Callable

import forgetlab
from forgetlab.datasets.catalog import DATASETS
from forgetlab.datasets.files import fetch_dataset_files


def prepare_workload(model: str) -> Callable[[], tuple[float, dict[str, float]]]:
    home = tempfile.TemporaryDirectory()
    os.environ |= {"FORGETLAB_HOME": home.name, "FORGETLAB_DATABASE_URL": ""}
    for dataset in DATASETS.values():
        fetch_dataset_files(dataset, lambda _: None)

    def run_benchmark() -> tuple[float, dict[str, float]]:
        with home:
            started_at = time.process_time()
            table = forgetlab.run_benchmark(model, progress=False)
            rows = table[(table["model"] == model) & table["complete"]]
            assert len(rows) == len(DATASETS), rows["dataset"]
            return time.process_time() - started_at, dict(zip(rows["dataset"], rows["seconds"], strict=True))

    return run_benchmark
