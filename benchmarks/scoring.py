"""Scoring every probe of one paired-associates script of 200 events, with SmolLM2-135M-Instruct in float32."""

import subprocess
import sys
from typing import Any

import numpy as np

from benchmarks.harness import (
    BENCHMARK_DIRECTORY,
    MODEL_NAME,
    THREADS,
    install_peer,
    install_program,
    print_table,
    run_implementation,
)
from forgetlab.evaluation.evaluate import build_queries
from forgetlab.study.spec import Study
from forgetlab.tasks.word_pool import load_nouns

EVENTS = 200
BATCH_SIZES = frozendict({"full": (1, 2), "pmp:k=10,rate=0.15": (1, 4, 16)})


def build_scoring_pairs(memory: str) -> list[tuple[str, ...]]:
    """The prompts of the first script of the default lags that has EVENTS events."""
    task = {"kind": "paired-associates", "probes_per_lag": 9}
    model = {"name": MODEL_NAME, "memory": memory, "wording": "plain"}
    study = Study.model_validate({"name": "b", "task": task, "model": model})
    scripts = (study.generate_scripts(number, load_nouns())[0] for number in range(1, 10_000))
    script = next(script for script in scripts if sum(not event.practice for event in script.events) == EVENTS)
    return [(query.context, *query.continuations) for query in build_queries(study.list_run_specs()[0][0], script)[1]]


def prepare_llama_server() -> list[str]:
    weights = BENCHMARK_DIRECTORY / ".peers/smol.gguf"
    if not weights.exists():
        subprocess.run(
            [sys.executable, BENCHMARK_DIRECTORY.parents[1] / "shared/tools/to_gguf.py", MODEL_NAME, weights],
            check=True,
        )
    server = install_program("llama.cpp=*=cpu*", "llama-server")
    return [str(server), "--model", str(weights), "--cache-type-k", "f32", "--cache-type-v", "f32"]


def main() -> None:
    python, command = install_peer("lm-eval[hf]"), prepare_llama_server()
    for memory, sizes in BATCH_SIZES.items():
        job = {"model": MODEL_NAME, "pairs": (pairs := build_scoring_pairs(memory)), "threads": THREADS}
        forgetlab_result = run_implementation("forgetlab_scores", job | {"repeats": 3})
        products = run_implementation("forgetlab_products", job)["values"]
        print(
            f"{memory}: {len(pairs)} probes; peak of {forgetlab_result['peak_mb']} MB, {products:.0%} in matrix "
            f"products\n"
        )
        results = {"forgetlab": forgetlab_result}
        for flash in ("on", "off"):
            settings = {"command": [*command, "--flash-attn", flash]}
            results[f"llama-server, flash attention {flash}"] = run_implementation(
                "llama_server_scores", job | settings
            )
        for size in sizes:
            results[f"lm-eval, batch {size}"] = run_implementation("lm_eval_scores", job | {"batch_size": size}, python)
        print_comparison(results)


def print_comparison(results: dict[str, dict[str, Any]]) -> None:
    forgetlab_result = results["forgetlab"]
    print_table(
        [
            {
                "Implementation": name,
                "Seconds": result["seconds"],
                "Times forgetlab's": result["seconds"] / forgetlab_result["seconds"],
                "Largest difference": float(np.abs(np.subtract(forgetlab_result["values"], result["values"])).max()),
            }
            for name, result in results.items()
        ]
    )
