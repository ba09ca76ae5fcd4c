"""The paired contrasts of a fair test on its held-out scripts, with the tokens that each memory reached."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import StrEnum
from functools import cache
from statistics import fmean

import pandas as pd

from forgetlab.evaluation.evaluate import build_queries
from forgetlab.services.contrast_scores import get_measure
from forgetlab.services.fair_test.plan import FairTestPlan, TaskPlan
from forgetlab.services.results import StudyResults, load_study_results
from forgetlab.services.run_contrasts import LABEL_COLUMNS, RESULT_COLUMNS, SCORE_MEASURE, compare_runs
from forgetlab.services.run_groups import group_runs, pair_with_baseline
from forgetlab.services.run_status import Run
from forgetlab.services.scripts import load_numbered_scripts
from forgetlab.services.snapshots import pin_snapshot
from forgetlab.study.fair_test import FairTestDesign
from forgetlab.tasks.base import Task
lazy from forgetlab.models.local.token_counting import count_tokens

COLUMNS = (
    *("task", "study", "series", "model", "wording", "role", "family", "memory", "baseline", "measure"),
    *("value", "baseline_value", "difference", "low", "high", "outcome"),
    *("prompt_tokens", "baseline_prompt_tokens", "model_tokens", "baseline_model_tokens"),
    *("token_ratio", "tokens_match", "scripts", "seeds", "trials", "verdict_status", "outdated", "note"),
)
SAME_MEMORY_NOTE = "This memory is the baseline itself, so there is no contrast."


class Role(StrEnum):
    PRIMARY = "primary"
    EXPLORATORY = "exploratory"
    UNMATCHED = "unmatched"


class Outcome(StrEnum):
    """A memory's result against the baseline."""

    BETTER = "better"
    WORSE = "worse"
    UNDECIDED = "cannot tell"
    NOT_MATCHED = "not matched"
    """Its tokens miss the tolerance, so its difference is no evidence at an equal budget."""
    SAME_MEMORY = "same memory"
    """It is the baseline, so there is no contrast."""


def _select_results(task_plan: TaskPlan, script_count: int) -> StudyResults:
    """Keep only the requested runs and scripts, so that what else the study holds changes no figure."""
    results = load_study_results(task_plan.study.name)
    run_keys = {run_spec.compute_key() for run_spec, _ in task_plan.study.list_run_specs()}
    runs = [run for run in results.runs if run.listed and run.plan.compute_key() in run_keys]
    rows = results.responses
    rows = rows[rows["run"].isin([run.id for run in runs]) & (rows["script"] <= script_count)]
    return replace(results, runs=runs, responses=rows, data_version=None, superset=results)


def _count_model_tokens(runs: Iterable[Run], script_numbers: Iterable[int]) -> float:
    """Return the mean tokens of a prompt by the model's own tokenizer, or NaN if the model is not local."""
    token_counts = []
    for run in runs:
        source = run.plan.source
        if source.server or source.is_function or source.is_baseline:
            return math.nan
        for number in script_numbers:
            (script,) = load_numbered_scripts(run.study, number).values()
            _, queries = build_queries(run.plan, script)
            prompts = [source.system_prompt + query.message + query.context for query in queries]
            token_counts += count_tokens(source.name, run.revision or "", prompts)
    return fmean(token_counts) if token_counts else math.nan


def _list_model_tokens(results: StudyResults, task: str, baseline: str) -> Iterator[dict[str, object]]:
    """Yield the tokens of each series that has a baseline, on the scripts that both have evaluated."""
    runs_by_id = {run.id: run for run in results.runs}
    selected_numbers = frozenset(results.responses["script"].unique().tolist())

    @cache
    def count_group_tokens(run_ids: tuple[int, ...], numbers: frozenset[int]) -> float:
        return _count_model_tokens(map(runs_by_id.__getitem__, run_ids), numbers)

    for group, baseline_group in pair_with_baseline(results, task, baseline):
        if baseline_group:
            numbers = selected_numbers.intersection(*(run.done for run in (*group.runs, *baseline_group.runs)))
            yield {
                "series": group.name,
                "model_tokens": count_group_tokens(tuple(group.run_ids), numbers),
                "baseline_model_tokens": count_group_tokens(tuple(baseline_group.run_ids), numbers),
            }


def _get_role(design: FairTestDesign, task: str, family: str) -> Role:
    if (task, family) == (design.primary.task, design.primary.memory):
        return Role.PRIMARY
    return Role.EXPLORATORY if family in design.memories else Role.UNMATCHED


def _compute_outcomes(table: pd.DataFrame) -> pd.Series:
    """A lower KL is better. A contrast without a verdict has no outcome."""
    is_lower_better = table["measure"] == "kl"
    is_higher, is_lower = table["low"] > 0, table["high"] < 0
    outcomes = pd.Series(Outcome.UNDECIDED.value, table.index, "str")
    outcomes[is_lower.where(is_lower_better, is_higher)] = Outcome.BETTER.value
    outcomes[is_higher.where(is_lower_better, is_lower)] = Outcome.WORSE.value
    outcomes[(table["role"] != Role.UNMATCHED) & ~table["tokens_match"]] = Outcome.NOT_MATCHED.value
    return outcomes.where(table["verdict"].notna()).mask(
        table["memory"] == table["baseline"], Outcome.SAME_MEMORY.value
    )


def _tabulate_baseline_rows(results: StudyResults, task: Task, baseline: str) -> pd.DataFrame:
    """Return a row without figures for each model's baseline, for a family that tunes to it."""
    rows = [
        {"series": group.name, "model": group.runs[0].plan.source.name, "wording": group.runs[0].plan.wording}
        for group in group_runs(results, task.label)
        if group.memory == baseline
    ]
    labels = {"task": task.label, "memory": baseline, "baseline": baseline, "measure": get_measure(task)}
    dtypes = {**LABEL_COLUMNS, **RESULT_COLUMNS}
    return pd.DataFrame(rows).assign(**labels, note=SAME_MEMORY_NOTE).reindex(columns=list(dtypes)).astype(dtypes)


def _score_task(design: FairTestDesign, task_plan: TaskPlan) -> pd.DataFrame | None:
    """Return None if no memory has both responses and a baseline, as when the model failed to load."""
    results, task = _select_results(task_plan, design.scripts), task_plan.study.task[0]
    contrasts = _tabulate_baseline_rows(results, task, design.baseline)
    model_tokens = pd.DataFrame(_list_model_tokens(results, task.label, design.baseline))
    if not model_tokens.empty:
        other_contrasts = compare_runs(results, design.baseline).merge(model_tokens, how="left")
        contrasts = pd.concat([other_contrasts, contrasts])
    else:
        contrasts = contrasts.assign(model_tokens=math.nan, baseline_model_tokens=math.nan)
    families = pd.DataFrame(task_plan.memories_by_family.items(), columns=["family", "memory"])
    table = families.merge(contrasts[contrasts["measure"] != SCORE_MEASURE])
    if table.empty:
        return None
    estimated_ratios = table["prompt_tokens"] / table["baseline_prompt_tokens"]
    token_ratios = (table["model_tokens"] / table["baseline_model_tokens"]).fillna(estimated_ratios)
    token_ratios = token_ratios.mask(table["memory"] == design.baseline, 1)
    table = table.assign(
        study=results.name,
        role=[_get_role(design, task.label, family).value for family in table["family"]],
        token_ratio=token_ratios,
        tokens_match=(token_ratios - 1).abs() <= design.tolerance,
    )
    return table.assign(outcome=_compute_outcomes(table))[list(COLUMNS)]


@pin_snapshot()
def score_fair_test(plan: FairTestPlan) -> pd.DataFrame:
    """Return COLUMNS for each task, family and series. `token_ratio` uses the model's own tokens if they are known."""
    task_tables = (_score_task(plan.design, task_plan) for task_plan in plan.task_plans)
    tables = [table for table in task_tables if table is not None]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(COLUMNS))
