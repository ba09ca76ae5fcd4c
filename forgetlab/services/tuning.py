"""The setting of each memory policy that is closest to participants, selected and scored on separate scripts."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from forgetlab.analysis.equivalence import Difference
from forgetlab.analysis.reply_counts import REPLY_SUMMARY_COLUMNS
from forgetlab.analysis.selection import GROUP_COLUMN, HUMAN_GROUP_COLUMN
from forgetlab.memory.registry import split_memory_name
from forgetlab.services.comparison import (
    MAIN_MEASURES,
    RUN_ATTRIBUTES,
    SeriesProbes,
    extract_measures,
    get_verdict,
    group_probes_by_series,
    mark_active_runs,
)
from forgetlab.services.intervals import list_interval_columns
from forgetlab.services.memory_tuning.splits import MIN_HALF_SCRIPTS, ScriptSplit, split_study_scripts
from forgetlab.services.reply_counts import get_reply_summary, list_withheld_series, summarize_task_replies
from forgetlab.services.results import (
    ALL_SERIES,
    SeriesFilter,
    StudyResults,
    apply_factors,
    get_group_values,
    list_run_identity_columns,
    memoize,
)
from forgetlab.services.run_status import map_script_selections

MIN_TUNING_SCRIPTS = 2 * MIN_HALF_SCRIPTS
WINNER_COLUMNS = (
    "task",
    "learner",
    *RUN_ATTRIBUTES,
    "tried_count",
    "edge_parameters",
    "tuning_distance",
    *[*list_interval_columns(name) for name in MAIN_MEASURES],
    "verdict",
    "tuning_scripts",
    "held_out_scripts",
    *REPLY_SUMMARY_COLUMNS,
)


@dataclass(frozen=True)
class Winner:
    """The run that is closest to participants, among those of one memory family."""

    series: str
    tried_count: int
    edge_parameters: tuple[str, ...]
    """The parameters whose best value is the least or the greatest of several that were tried."""
    tuning_distance: float
    tuning_script_count: int
    held_out_difference: Difference


def _get_memory_family(memory: str, version: str) -> Hashable:
    """Policies are tuned together if they agree in kind, `version` and each categorical parameter, such as `kernel`."""
    kind, parameters = split_memory_name(memory)
    return kind, version, *(value for value in parameters.values() if isinstance(value, str))


def _list_edge_parameters(best_memory: str, tried_memories: list[str]) -> tuple[str, ...]:
    """A plug-in's name omits a parameter at its default, whose value is then unknown: such a parameter is skipped."""
    tried_parameters = [split_memory_name(memory)[1] for memory in tried_memories]
    names = []
    for name, best_value in split_memory_name(best_memory)[1].items():
        if not all(name in parameters for parameters in tried_parameters):
            continue
        values: list[Any] = [parameters[name] for parameters in tried_parameters]
        if min(values) < max(values) and best_value in (min(values), max(values)):
            names.append(name)
    return tuple(names)


def _select_winners(probes: SeriesProbes, runs: pd.DataFrame, split: ScriptSplit) -> Iterator[Winner]:
    """Tune on one half of `split` and score on the other, of the scripts that participants and all `runs` completed."""
    human_rows = probes.find_human_rows(runs["condition"].iloc[0], runs[HUMAN_GROUP_COLUMN].iloc[0])
    human_scripts = set() if human_rows is None else set(human_rows["script"].unique())
    shared_scripts = human_scripts.intersection(*(probes.rows[series]["script"].unique() for series in runs.index))
    tuning_scripts = pd.Index(sorted(shared_scripts.intersection(split.tuning)))
    held_out_scripts = pd.Index(sorted(shared_scripts.intersection(split.held_out)))
    if min(len(tuning_scripts), len(held_out_scripts)) < MIN_HALF_SCRIPTS:
        return
    families: dict[Hashable, dict[str, str]] = {}
    for series, memory, version in runs[["memory", "memory_version"]].itertuples():
        families.setdefault(_get_memory_family(memory, version), {})[series] = memory
    for memories in families.values():
        distances = {
            series: difference.get_interval("distance")[0]
            for series in memories
            if (difference := probes.compute_human_difference(series, tuning_scripts))
        }
        if not distances:
            continue
        best = min(distances, key=distances.__getitem__)
        if held_out_difference := probes.compute_human_difference(best, held_out_scripts):
            edge_parameters = _list_edge_parameters(memories[best], list(memories.values()))
            yield Winner(
                best, len(memories), edge_parameters, distances[best], len(tuning_scripts), held_out_difference
            )


def list_ineligible_series(results: StudyResults, task: str) -> list[str]:
    """Return the runs that take no part in a search: those that are outdated, and those that get no verdict."""
    summary = summarize_task_replies(results, task)
    return list(summary.index[(summary["outdated"] != "") | summary.index.isin(list_withheld_series(results, task))])


@memoize
def list_winners(results: StudyResults, task: str) -> list[Winner]:
    """Return the winners of each search in which some memory family had several settings."""
    probes = group_probes_by_series(results, task)
    search_columns = ["condition", GROUP_COLUMN, *list_run_identity_columns(without=["memory", "seed"])]
    winners = []
    eligible_runs = probes.select_runs().drop(index=list_ineligible_series(results, task), errors="ignore")
    # A search's runs have only a few scripts each, which would leave the grid none that all runs share.
    selections = map_script_selections(results.study)
    searched_ids = [run.id for run in results.runs if selections[run.plan.compute_key()].limit == 0]
    eligible_runs = eligible_runs[~eligible_runs["run"].isin(searched_ids)]
    for _, runs in eligible_runs.groupby(search_columns, sort=False):
        if runs["memory"].nunique() > 1:
            search_winners = list(_select_winners(probes, runs, split_study_scripts(results)))
            if any(winner.tried_count > 1 for winner in search_winners):
                winners += search_winners
    return winners


def tabulate_winners(
    results: StudyResults, task: str, series_filter: SeriesFilter = ALL_SERIES
) -> list[dict[str, object]]:
    """Return WINNER_COLUMNS and the group for each winner. The measures and verdict are of the held-out scripts."""
    results = apply_factors(results, task, series_filter)
    attributes = group_probes_by_series(results, task).attributes
    return [
        {
            "task": task,
            "learner": winner.series,
            **{name: attributes.at[winner.series, name] or None for name in RUN_ATTRIBUTES},
            **get_group_values(results, str(attributes.at[winner.series, GROUP_COLUMN]), {*WINNER_COLUMNS, "active"}),
            "tried_count": winner.tried_count,
            "edge_parameters": winner.edge_parameters,
            "tuning_distance": winner.tuning_distance,
            **extract_measures(winner.held_out_difference),
            "verdict": get_verdict(results, task, winner.series, winner.held_out_difference),
            "tuning_scripts": winner.tuning_script_count,
            "held_out_scripts": winner.held_out_difference.scripts,
            **get_reply_summary(results, task, winner.series),
        }
        for winner in list_winners(results, task)
    ]


def select_best_memories(results: StudyResults, series_filter: SeriesFilter = ALL_SERIES) -> pd.DataFrame:
    """Return the rows of `tabulate_winners` for every task. The table is empty if no search has enough scripts."""
    rows = [*tabulate_winners(results, task, series_filter) for task in results.study.get_tasks_by_label()]
    return mark_active_runs(results, pd.DataFrame(rows) if rows else pd.DataFrame(columns=list(WINNER_COLUMNS)))
