"""Whole runs of SmolLM2-135M-Instruct in float32, storage included, once the model is loaded."""

from typing import Any

from benchmarks.harness import MODEL_NAME, print_table, run_implementation
from forgetlab.study.spec import Study
from forgetlab.tasks.word_pool import load_nouns


def build_job(task: dict[str, Any], memory: str, scripts: int) -> dict[str, Any]:
    model = {"name": MODEL_NAME, "memory": memory, "wording": "plain"}
    return {"study": {"name": "b", "task": task, "model": model}, "scripts": scripts}


def main() -> None:
    rows: list[dict[str, object]] = []
    for memory in ("full", "pmp:k=10,rate=0.15"):
        job = build_job({"kind": "paired-associates", "probes_per_lag": 9}, memory, 3)
        run_s, scoring_s = (
            run_implementation("forgetlab_run", job | {"only_scoring": only})["seconds"] / 3 for only in (False, True)
        )
        rows.append(
            {"Memory": memory, "Run (s a script)": run_s, "Scoring alone (s)": scoring_s, "Ratio": run_s / scoring_s}
        )
    print_table(rows)
    rows = []
    for task in ({"kind": "gaussian", "steps": 100}, {"kind": "paired-associates", "probes_per_lag": 55}):
        job = build_job(task, "full", 1)
        events = sum(
            not event.practice
            for event in Study.model_validate(job["study"]).generate_scripts(1, load_nouns())[0].events
        )
        result = run_implementation("forgetlab_run", job)
        rows.append(
            {"Task": task["kind"], "Events": events, "Seconds": result["seconds"], "Peak (MB)": result["peak_mb"]}
        )
    print_table(rows)
