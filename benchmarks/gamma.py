"""Fitting γ* to each of 1,000 simulated people, who have 20 sequences of 75 steps. SciPy finds γ* and nothing else."""

import json
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.harness import print_table, run_implementation
from tests.support.simulation import simulate_drift_estimates

PEOPLE = 1000


def time_command(path: str, family: str) -> tuple[float, list[float]]:
    """From the start of the process to its end."""
    arguments = ["gamma", path, "--family", family, "--by", "participant", "--json"]
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-m", "forgetlab", *arguments])
    return time.perf_counter() - start, [fit["gamma"] for fit in json.loads(output)]


def main() -> None:
    rows: list[dict[str, object]] = []
    for family in ("bernoulli", "gaussian"):
        table = simulate_drift_estimates(
            family, np.linspace(0.3, 1, PEOPLE), people=PEOPLE, sequences=20, steps=75, noise=0.03
        )
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            table.round(6).to_csv(file.name, index=False)
            job = {"path": file.name, "family": family, "repeats": 3}
            forgetlab_result, alone_result, peer_result = (
                run_implementation(name, job) for name in ("forgetlab_gamma", "forgetlab_gamma_alone", "scipy_gamma")
            )
            seconds, output = min(time_command(file.name, family) for _ in range(3))
        gammas = [forgetlab_result["values"], alone_result["values"], output]
        rows.append(
            {
                "Family": family,
                "Command, from CSV (s)": seconds,
                "fit_gamma (s)": forgetlab_result["seconds"],
                "Peak (MB)": forgetlab_result["peak_mb"],
                "γ* alone (s)": alone_result["seconds"],
                "SciPy (s)": peer_result["seconds"],
                "Largest difference": float(np.abs(np.subtract(gammas, peer_result["values"])).max()),
            }
        )
    print_table(rows)
