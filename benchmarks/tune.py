"""`forgetlab tune` against its grid of real runs, on one study of simulated people and the same held-out scripts.

The people forget along a power law. Each contender has a store of its own in benchmarks/.cache/tune, so an
interrupted benchmark resumes; delete that directory to measure again. Times include loading the model.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from benchmarks.harness import BENCHMARK_DIRECTORY, MODEL_NAME, print_table
from forgetlab.core.atomic_write import write_atomically
from forgetlab.models.spec import PERFECT_READER
from tests.support.factories import answer_correctly, create_test_study, simulate_participant
from tests.support.store_access import reset_store_caches

PARTICIPANT_COUNT = 40
TASK = frozendict(lags=[0, 1, 2, 4, 8, 16], probes_per_lag=3)
INITIAL_ACCURACY, DECAY, ABILITY_SD = 0.9, 0.4, 0.4
"""Accuracy at the median ability is INITIAL_ACCURACY * (1 + lag)**-DECAY. Ability is in probits."""
CONTENDERS = frozendict(
    {
        "grid": ["--grid"],
        "search": [],
        "search-same-kinds": ["--memory", "window", "--memory", "uniform", "--memory", "pmp"],
    }
)
TARGET_SPEEDUP, TARGET_DISTANCE_GAP = 10, 0.01
CHECKPOINT_INTERVAL_S = 1


def create_simulated_study(home: Path, participant_count: int, model_name: str) -> None:
    os.environ |= {"FORGETLAB_HOME": str(home), "FORGETLAB_DATABASE_URL": ""}
    reset_store_caches()
    create_test_study(task=dict(TASK), model=[{"name": model_name, "memory": "window:k=10"}])
    rng = np.random.default_rng(0)
    for ability in rng.normal(0, ABILITY_SD, participant_count):

        def answer_step(step: Any, ability: float = ability) -> object:
            lag = step.event.targets[0].lags[0] if step.event.targets else 0
            accuracy = special.ndtr(special.ndtri(INITIAL_ACCURACY * (1 + lag) ** -DECAY) + ability)
            return answer_correctly(step) if not step.event.targets or rng.random() < accuracy else "?"

        simulate_participant(answer=answer_step)
    reset_store_caches()


def run_contender(directory: Path, name: str, arguments: list[str]) -> dict[str, Any]:
    """Return `seconds`, summed over all starts, `start_count` and the command's `rows`."""
    home, state_path, output_path = directory / name, directory / f"{name}.json", directory / f"{name}.out"
    if not state_path.exists():
        shutil.rmtree(home, ignore_errors=True)
        shutil.copytree(directory / "people", home)
    state = json.loads(state_path.read_text()) if state_path.exists() else {"seconds": 0.0, "start_count": 0}
    if "rows" in state:
        return state

    def save_state(**values: object) -> None:
        state.update(values)
        with write_atomically(state_path) as temporary_path:
            temporary_path.write_text(json.dumps(state))

    save_state(start_count=state["start_count"] + 1)
    command = [sys.executable, "-m", "forgetlab", "tune", "pilot", "--json", *arguments]
    environment = os.environ | {"FORGETLAB_HOME": str(home), "FORGETLAB_DATABASE_URL": "", "FORGETLAB_DEVICE": "cpu"}
    started_at = time.monotonic() - state["seconds"]
    with output_path.open("w") as output, subprocess.Popen(command, stdout=output, env=environment) as process:
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(CHECKPOINT_INTERVAL_S)
            save_state(seconds=time.monotonic() - started_at)
    if process.returncode:
        sys.exit(f"{name} failed; the same command resumes.")
    save_state(rows=json.loads(output_path.read_text()))
    return state


def select_winner(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """The grid has a row for each kind of memory, of which the tuning half chooses one."""
    return min((row for row in rows if row.get("is_winner", True)), key=lambda row: row["tuning_distance"])


def compare_contenders(
    participant_count: int, model_name: str, contenders: dict[str, list[str]], directory: Path
) -> None:
    if not (directory / "people/ready").exists():
        shutil.rmtree(directory, ignore_errors=True)
        create_simulated_study(directory / "people", participant_count, model_name)
        (directory / "people/ready").touch()
    report_options = ["--report-scripts", str(participant_count)]  # The grid takes the whole held-out half.
    states = {
        name: run_contender(directory, name, arguments if name == "grid" else [*arguments, *report_options])
        for name, arguments in reversed(contenders.items())
    }
    # Each contender takes a subset of the same half, so equal counts of that half's size mean the same scripts.
    script_counts = {name: select_winner(state["rows"])["held_out_scripts"] for name, state in states.items()}
    if set(script_counts.values()) != {participant_count // 2}:
        sys.exit(f"Each contender must report on all {participant_count // 2} held-out scripts; got {script_counts}.")
    grid_distance, rows = select_winner(states["grid"]["rows"])["distance"], []
    for name in contenders:
        winner, seconds = select_winner(states[name]["rows"]), states[name]["seconds"]
        speedup, gap = states["grid"]["seconds"] / seconds, winner["distance"] - grid_distance
        rows.append(
            {
                "Contender": name,
                "Seconds": round(seconds),
                "Starts": states[name]["start_count"],
                "Speedup": speedup,
                "Winner": winner["memory"],
                "Held-out scripts": winner["held_out_scripts"],
                "Held-out distance": "{distance:.3f} ({distance_low:.3f} to {distance_high:.3f})".format_map(winner),
                "Minus the grid's": f"{gap:+.3f}",
                "Meets the target": "" if name == "grid" else speedup >= TARGET_SPEEDUP and gap <= TARGET_DISTANCE_GAP,
            }
        )
    print_table(rows)


def main() -> None:
    compare_contenders(PARTICIPANT_COUNT, MODEL_NAME, dict(CONTENDERS), BENCHMARK_DIRECTORY / ".cache/tune/full")


if __name__ == "__main__":  # A check of the procedure, which loads no model and measures nothing.
    TINY_CONTENDERS = {"grid": ["--k", "4", "--rate", "0.3"], "search": ["--memory", "window:k=2..5"]}
    compare_contenders(4, PERFECT_READER, TINY_CONTENDERS, BENCHMARK_DIRECTORY / ".cache/tune/check")
