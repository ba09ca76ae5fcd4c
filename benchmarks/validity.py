"""The probability that SmolLM2-Instruct puts outside the valid answers, for every task in plain and chat form.

One short script of each task, with full memory and the wording that has the form's name.
`python -m benchmarks.validity 135M` measures one size.
"""

import sys
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from forgetlab import load_model
from forgetlab.evaluation.evaluate import evaluate_script
from forgetlab.models.interface import Model
from forgetlab.study.spec import Study
from forgetlab.tasks.word_pool import load_nouns

SIZES = ("135M", "360M", "1.7B")
TASKS: dict[str, dict[str, Any]] = {
    "paired-associates": {"lags": [0, 2], "probes_per_lag": 3},
    "updating": {"lags": [0, 2], "updates": [1], "gap": 1, "probes_per_lag": 2},
    "delayed-pairs": {"delays": ["0s"], "pairs_per_delay": 5, "rounds": 1},
    "delayed-recall": {"lags": [1, 2], "probes_per_lag": 2},
    "free-recall": {"list_length": 5, "lists": 2},
    "recognition": {"lags": [0, 2, 4], "probes_per_lag": 4},
    "digit-span": {"max_length": 4, "sequences_per_length": 1},
    "custom": {"trials": "show,target,item\ncat|lamp,,a\nfig|rope,,b\ncat,lamp,a\nfig,rope,b"},
    "n-back": {"levels": [2], "probes_per_level": 10, "matches_per_level": 4},
    "variable-mapping": {"attempts": 1, "turns": 12},
    "die": {"steps": 30},
    "gaussian": {"steps": 10},
}
COLUMNS = ("Size", "Task", "Form", "Probes", "Answered", "Outside (%)", "Outside, second half (%)", "Tokens read")


def measure_task(model: Model, name: str, kind: str, *, chat: bool) -> list[object]:
    """Return a row's cells from "Probes" on. A task with typed answers has no outside probability."""
    task = {"kind": kind} | TASKS[kind]
    model_table = {"name": name, "memory": "full", "chat": chat, "wording": "chat" if chat else "plain"}
    study = Study.model_validate({"name": "validity", "task": task, "model": model_table})
    (run_spec, _), *_ = study.list_run_specs()
    initial_token_count = model.tokens_read
    records = evaluate_script(model, run_spec, study.generate_scripts(1, load_nouns())[0])
    answered_count = sum(record.reply_status == "answered" for record in records)
    outside = [record.outside for record in records if record.outside is not None]
    means = [f"{100 * fmean(values):.1f}" if values else "" for values in (outside, outside[len(outside) // 2 :])]
    return [len(records), answered_count, *means, model.tokens_read - initial_token_count]


def print_row(cells: Sequence[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(sizes: Sequence[str] = SIZES) -> None:
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for size in sizes:
        name = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
        model = load_model(name)
        for kind in TASKS:
            for form in ("plain", "chat"):
                print_row([size, kind, form, *measure_task(model, name, kind, chat=form == "chat")])


if __name__ == "__main__":
    main(sys.argv[1:] or SIZES)
