"""Accuracy with the target kept under a memory that leaves gaps, against full context on the same probes.

Each case has a row for `plain`, and one for `standalone` where that differs. Replies are cached in
`benchmarks/.cache`, so an interrupted run resumes. `python -m benchmarks.gaps 135M [CASE…]` measures one size.
"""

import math
import shelve
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.harness import BENCHMARK_DIRECTORY, print_table
from forgetlab import load_model
from forgetlab.core.hashing import compute_digest
from forgetlab.core.rng import create_rng, shuffle_items
from forgetlab.evaluation.evaluate import KeptIndices, evaluate_script, select_kept_events
from forgetlab.evaluation.spec import RunSpec
from forgetlab.models.interface import Model, Query, Reply
from forgetlab.models.spec import ModelSource
from forgetlab.study.spec import Study
from forgetlab.tasks.base import Task
from forgetlab.tasks.word_pool import load_nouns
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.replies.sequences import read_digits
from forgetlab.trials.scoring import Scorer, Scoring
from forgetlab.trials.script import Event, Record, Script

MEMORY = "pmp:k=10,rate=0.15"
SEED = 2
"""The wording `standalone` was chosen on seed 1."""
SCRIPT_COUNTS = frozendict({"135M": 6, "360M": 4})
CACHE_DIRECTORY = BENCHMARK_DIRECTORY / ".cache"


def _build_pair_table(pair_count: int) -> str:
    """Return a trial table of two practice pairs, and then blocks of five pairs, each tested with feedback."""
    rows = ["show,target,feedback,item,practice,block"]
    nouns = shuffle_items(load_nouns(), create_rng("gaps"))
    pairs = list(zip(nouns[:pair_count], nouns[pair_count : 2 * pair_count], strict=True))
    for block, start in enumerate([0, *range(2, pair_count, 5)]):
        block_pairs, suffix = (pairs[start : start + 5], f",{block}") if block else (pairs[:2], "yes,")
        rows += [f"{cue}|{partner},,,{cue},{suffix}" for cue, partner in block_pairs]
        rows += [f"{cue},{partner},yes,{cue},{suffix}" for cue, partner in block_pairs]
    return "\n".join(rows)


@dataclass(frozen=True)
class Case:
    task: dict[str, Any]
    probe_count: int
    """The most probes that are scored in a script."""
    strata: tuple[str, ...] = ("",)
    """The targets that are sampled and reported apart. An empty one matches every probe."""


PAIRS = {"kind": "paired-associates", "lags": [0, 2, 4, 7, 12, 21], "probes_per_lag": 3}
CUSTOM_PAIRS = {"kind": "custom", "trials": _build_pair_table(22), "shuffle_blocks": True, "shuffle_rows": True}
CASES = frozendict(
    {
        "paired-associates": Case(PAIRS, 8),
        "pairs-no-feedback": Case(PAIRS | {"feedback": False}, 8),
        "updating": Case({"kind": "updating", "lags": [0, 2, 5], "updates": [0, 1], "probes_per_lag": 2}, 8),
        "delayed-pairs": Case({"kind": "delayed-pairs", "delays": ["0s"], "pairs_per_delay": 8, "rounds": 2}, 8),
        "custom": Case(CUSTOM_PAIRS, 8),
        "delayed-recall": Case({"kind": "delayed-recall", "lags": [0, 1, 2, 4], "probes_per_lag": 2}, 4),
        "free-recall": Case({"kind": "free-recall", "list_length": 8, "lists": 4}, 3),
        "recognition": Case({"kind": "recognition", "probes_per_lag": 3}, 7, ("old", "new")),
        "digit-span": Case({"kind": "digit-span", "max_length": 4, "sequences_per_length": 4}, 5),
        "n-back": Case({"kind": "n-back", "levels": [1, 2], "probes_per_level": 10, "matches_per_level": 5}, 5),
        "variable-mapping": Case({"kind": "variable-mapping", "attempts": 2, "turns": 12}, 5),
        "die": Case({"kind": "die", "steps": 30}, 6),
        "gaussian": Case({"kind": "gaussian", "steps": 30}, 2),
    }
)


class CachedModel(Model):
    """Stores each reply by its query, and loads the weights only for a query that has none."""

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def _model(self) -> Model:
        return load_model(self.name)

    def answer_queries(self, queries: Sequence[Query]) -> list[Reply]:
        CACHE_DIRECTORY.mkdir(exist_ok=True)
        keys = [compute_digest(self.name, repr(query)) for query in queries]
        with shelve.open(CACHE_DIRECTORY / "gaps") as replies:
            missing = {key: query for key, query in zip(keys, queries, strict=True) if key not in replies}
            if missing:
                replies.update(zip(missing, self._model.answer_queries(list(missing.values())), strict=True))
            return [replies[key] for key in keys]


def list_kept_targets(probe: Event, trial: int, kept: Sequence[int]) -> list[str]:
    """Return the targets that `kept` suffices for. A sequence needs all its digits; a new word or an estimate, none."""
    assert probe.ask
    kept_lags = {trial - index - 1 for index in kept}
    if probe.ask.kind == "sequence":
        return [probe.targets[0].text] if kept_lags.issuperset(range(probe.ask.length)) else []
    return [target.text for target in probe.targets if not target.lags or kept_lags.intersection(target.lags)]


def select_probes(case: Case, script: Script, kept_by_trial: dict[int, KeptIndices]) -> dict[int, list[str]]:
    """Return the kept targets of a random sample of the probes at which the memory dropped other events, by trial."""
    targets_by_trial = {
        trial: list_kept_targets(script.events[trial], trial, kept)
        for trial, kept in kept_by_trial.items()
        if kept is not None
    }
    trials = shuffle_items(list(filter(targets_by_trial.get, targets_by_trial)), create_rng("gaps", script.number))
    samples = [[trial for trial in trials if stratum in ("", *targets_by_trial[trial])] for stratum in case.strata]
    return {trial: targets_by_trial[trial] for sample in samples for trial in sample[: case.probe_count]}


def score_record(task: Task, script: Script, record: Record, targets: Sequence[str]) -> dict[str, float | None]:
    """Return the measures of one answer. An excluded reply has none."""
    probe, kept = script.events[record.trial], (record.detail or {})["kept"]
    assert probe.ask
    if record.answer is None:
        return {}
    if not targets[0]:
        indices = kept or [index for index in range(record.trial) if not script.events[index].practice]
        kept_events = {record.trial - index - 1: script.events[index] for index in indices}
        differences = np.subtract(record.answer, task.read_answer(kept_events, probe, create_rng("gaps")))
        return {"distance": np.abs(differences).mean() / (probe.ask.top or 1), "outside": record.outside}
    scorer, answer = Scorer(Scoring(), load_nouns()), str(record.answer)
    if probe.ask.kind == "list":
        return {"accuracy": fmean(target in scorer.parse_recall(answer, targets) for target in targets)}
    if probe.ask.kind == "sequence":
        is_correct = read_digits(answer) == read_digits(targets[0])
    else:
        is_correct = scorer.is_correct(answer, targets[0])
    return {"accuracy": float(is_correct), "p_correct": record.p_correct, "outside": record.outside}


def build_study(case: Case, seed: int) -> Study:
    return Study.model_validate({"name": "gaps", "seed": seed, "task": case.task})


def measure_case(
    model: CachedModel, case: Case, template: PromptTemplate, *, script_count: int, seed: int, chat: bool = False
) -> pd.DataFrame:
    """Return the columns `full` and `gaps`, by measure, script and trial. The probes do not depend on `template`."""
    study, rows = build_study(case, seed), []
    (task,), source = study.task, ModelSource(name=model.name, chat=chat)
    run_spec = RunSpec(source=source, memory=MEMORY, seed=seed, wording="", templates={task.label: template})
    for number in range(1, script_count + 1):
        (script,) = study.generate_scripts(number, load_nouns())
        targets_by_trial = select_probes(case, script, select_kept_events(run_spec, script))
        events = [
            event if trial in targets_by_trial else replace(event, targets=())
            for trial, event in enumerate(script.events)
        ]
        for context, memory in (("full", "full"), ("gaps", MEMORY)):
            context_spec = run_spec.model_copy(update={"memory": memory})
            for record in evaluate_script(model, context_spec, replace(script, events=tuple(events))):
                targets = targets_by_trial[record.trial]
                suffix = f", {targets[0]}" if len(case.strata) > 1 else ""
                scores = score_record(task, script, record, targets)
                rows += [(name + suffix, number, record.trial, context, value) for name, value in scores.items()]
    index_columns = ["measure", "script", "trial", "context"]
    values = pd.DataFrame(rows, columns=[*index_columns, "value"]).set_index(index_columns)["value"]
    return values.astype(float).unstack().dropna()


def format_difference(differences: pd.Series) -> str:
    """Return the mean and its 95% t interval, with the larger of the standard errors over probes and over scripts."""
    mean = differences.mean()
    residual_sums = (differences - mean).groupby("script").sum()
    script_count = len(residual_sums)
    clustered_error = math.sqrt((residual_sums**2).sum() * script_count / (script_count - 1)) / len(differences)
    margin = stats.t.ppf(0.975, script_count - 1) * max(clustered_error, differences.sem())
    return f"{mean:+.2f} ± {margin:.2f}"


def summarize_scores(scores: pd.DataFrame, plain_scores: pd.DataFrame) -> Iterator[dict[str, object]]:
    for measure, rows in scores.groupby("measure"):
        changes = (rows - plain_scores).dropna()
        yield {
            "Measure": measure,
            "Probes": len(rows),
            "Full": f"{rows['full'].mean():.2f}",
            "Gaps": f"{rows['gaps'].mean():.2f}",
            "Gaps − full": format_difference(rows["gaps"] - rows["full"]),
            "Full, against plain": "" if scores is plain_scores else format_difference(changes["full"]),
            "Gaps, against plain": "" if scores is plain_scores else format_difference(changes["gaps"]),
        }


def main(sizes: Sequence[str] = tuple(SCRIPT_COUNTS), case_names: Sequence[str] = tuple(CASES)) -> None:
    for size in sizes:
        model, table = CachedModel(f"HuggingFaceTB/SmolLM2-{size}-Instruct"), []
        for name in case_names:
            templates = build_study(CASES[name], SEED).task[0].get_templates()
            wordings = ["plain"] if templates["standalone"] == templates["plain"] else ["plain", "standalone"]
            scores = {
                wording: measure_case(
                    model, CASES[name], templates[wording], script_count=SCRIPT_COUNTS[size], seed=SEED
                )
                for wording in wordings
            }
            for wording in wordings:
                labels = {"Size": size, "Case": name, "Wording": wording}
                table += [labels | row for row in summarize_scores(scores[wording], scores["plain"])]
        print_table(table)


if __name__ == "__main__":
    main(sys.argv[1:2] or tuple(SCRIPT_COUNTS), sys.argv[2:] or tuple(CASES))
