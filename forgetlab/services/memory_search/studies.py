"""Objectives on a stored study: its own people, or accuracy within a token budget."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import cast

import numpy as np
import pandas as pd

from forgetlab.analysis.benchmark.measures.drift import DriftMeasure
from forgetlab.analysis.benchmark.measures.registry import get_measure
from forgetlab.analysis.levels import Where
from forgetlab.analysis.selection import UNSELECTED_REASON
from forgetlab.core.errors import UserError, create_unknown_name_error
from forgetlab.services.factor_table import FactorTable
from forgetlab.services.memory_search.accuracy import AccuracyTerm, DriftLoss
from forgetlab.services.memory_search.distances import LagDistanceTerm, ProfileTerm
from forgetlab.services.memory_search.objectives import Objective, Term, TokenBudget
from forgetlab.services.memory_search.surrogate import TARGET_KEY, Surrogate
from forgetlab.services.memory_search.tokens import TokenCounter
from forgetlab.services.results import load_study_results
from forgetlab.services.scripts import GENERATED_CACHE_SIZE, load_script_batch
from forgetlab.services.studies import get_study
from forgetlab.tasks.drift_base import DriftTask
from forgetlab.trials.script import Script


@dataclass(frozen=True)
class SimulationSettings:
    seeds: Sequence[int] = (0,)
    """Each script is simulated once with each. A real run with one of these seeds keeps the same events."""
    filler_count: int = 0


def _load_scripts(study_name: str, script_numbers: Collection[int]) -> list[Script]:
    """A generated study's missing scripts are generated and stored."""
    batches = batched(sorted(script_numbers), GENERATED_CACHE_SIZE, strict=False)
    return [*scripts.values() for batch in batches for scripts in load_script_batch(study_name, batch).values()]


def iterate_surrogates(
    study_name: str,
    script_numbers: Collection[int],
    settings: SimulationSettings,
    *,
    task_labels: Collection[str] = (),
    apply_stops: bool = True,
) -> Iterator[tuple[str, Surrogate]]:
    """Yield a name and a surrogate for each task, or for each of `task_labels`. Conditions may have one each."""
    stored = get_study(study_name)
    study = stored.study
    study.require_task_plugins()
    for label in set(task_labels) - study.get_tasks_by_label().keys():
        raise create_unknown_name_error("task", label, study.get_tasks_by_label())
    tasks = [task for task in study.task if not task_labels or task.label in task_labels]
    for task in tasks:
        if not task.is_replayable:
            raise UserError(task.no_replay_reason)
    scripts = _load_scripts(study_name, script_numbers)
    for task in tasks:
        task_scripts = [
            script
            for script in scripts
            if script.task == task.label
            and task.condition in ("", study.get_condition(script.number))
            and any(event.targets for event in script.events)
        ]
        if task_scripts:
            surrogate = Surrogate(
                task,
                task_scripts,
                study.create_scorer(task.label, stored.words),
                seeds=settings.seeds,
                filler_count=settings.filler_count,
                apply_stops=apply_stops,
            )
            yield " · ".join(filter(None, [task.label, task.condition])), surrogate


def build_design(surrogate: Surrogate, human_rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Return `excluded` and `columns` for each row of `surrogate`, from the people who answered its probe.

    A probe is excluded unless it has an included row in `human_rows`.
    """
    included_rows = human_rows[human_rows["excluded"].isna()]
    positions = surrogate.match_responses(included_rows)
    design = included_rows[list(columns)].reset_index(drop=True).reindex(positions).set_axis(surrogate.rows.index)
    return design.assign(excluded=pd.Series(UNSELECTED_REASON, design.index, "category").where(positions < 0))


def _get_drift_measure(task: DriftTask) -> DriftMeasure:
    """A die's profile is that of face 2 against all others."""
    if task.face_count is None:
        return cast("DriftMeasure", get_measure("foucault-position"))
    return DriftMeasure("estimate_2", estimate_range=(0, 1), outcome_range=(0, 1))


def _build_people_term(study_name: str, surrogate: Surrogate, rows: pd.DataFrame) -> LagDistanceTerm | ProfileTerm:
    task = surrogate.task
    if not isinstance(task, DriftTask):
        return LagDistanceTerm(study_name, surrogate, rows)
    measure = _get_drift_measure(task)
    rows = rows.drop_duplicates(["participant", *TARGET_KEY])
    design = build_design(surrogate, rows, [])
    if task.face_count:
        rows = rows.assign(outcome=(rows["outcome"] == 2).astype(float))
        design["outcome"] = (surrogate.rows["outcome"] == 2).astype(float)
    return ProfileTerm(task.label, study_name, surrogate, measure, measure.summarize_responses(rows), design)


def build_people_objective(
    study_name: str,
    script_numbers: Collection[int],
    settings: SimulationSettings = SimulationSettings(),
    *,
    task_labels: Collection[str] = (),
    where: Where = (),
    by: Sequence[str] = (),
) -> Objective:
    """Return the mean over tasks of the distance from the people who took `script_numbers`.

    It is that of Likeness, with a cell for each lag in each group of `by`, or for drift that of the scorecard.
    Raise UserError if no task has an included answer with a lag that matches `where`.
    """
    results = load_study_results(study_name)
    factors = FactorTable(results.study, results.responses, results.question_answers)
    terms: list[Term] = []
    for name, surrogate in iterate_surrogates(study_name, script_numbers, settings, task_labels=task_labels):
        if results.responses.empty:
            break
        rows = factors.select_rows(surrogate.task.label, where, by).rows
        rows = rows[(rows["population"] == "human") & rows["script"].isin(surrogate.rows["script"].unique())]
        if not rows.empty and (term := _build_people_term(study_name, surrogate, rows)).has_people:
            term.name = name
            terms.append(term)
    if not terms:
        raise UserError(
            f"The study {study_name!r} has no included answer by a person to compare with, among the selected scripts, "
            "tasks and values; select more of them."
        )
    return Objective(terms)


def _match_targets(surrogate: Surrogate, targets: pd.DataFrame) -> np.ndarray:
    """Return which rows of `surrogate` are in `targets`. Their `index`, if any, separates a probe's equal targets."""
    keys = targets.filter(["task", *TARGET_KEY, "index"]).drop_duplicates()
    matches = surrogate.rows[list(keys)].merge(keys, how="left", indicator=True)
    return (matches["_merge"] == "both").to_numpy()


def build_accuracy_objective(
    study_name: str,
    script_numbers: Collection[int],
    settings: SimulationSettings = SimulationSettings(),
    *,
    mean_tokens: float,
    wording: str,
    is_exact: bool = True,
    task_labels: Collection[str] = (),
    targets: pd.DataFrame | None = None,
    drift_loss: DriftLoss = DriftLoss.ERROR_RATE,
) -> Objective:
    """Return the mean error rate over tasks, with a budget of `mean_tokens` for each prompt in `wording`.

    If `targets` is given, only its rows count, by `task` and TARGET_KEY, and a task with none of them is omitted.
    """
    if not 0 < mean_tokens < math.inf:
        raise UserError(f"The budget must be a positive number of tokens; got {mean_tokens}.")
    templates = get_study(study_name).study.get_templates(wording)
    terms = []
    for name, surrogate in iterate_surrogates(
        study_name, script_numbers, settings, task_labels=task_labels, apply_stops=False
    ):
        is_selected = None if targets is None else _match_targets(surrogate, targets)
        if is_selected is None or is_selected.any():
            terms.append(AccuracyTerm(surrogate, study_name, is_selected=is_selected, drift_loss=drift_loss))
            terms[-1].name = name
    if not terms:
        raise UserError(f"The study {study_name!r} has no scored probe among the selected scripts and tasks.")
    counters = [TokenCounter(term.surrogate, templates[term.surrogate.task.label]) for term in terms]
    return Objective(terms, TokenBudget(mean_tokens, counters, is_exact))
