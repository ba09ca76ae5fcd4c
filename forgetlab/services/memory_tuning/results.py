"""The tables that tuning returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forgetlab.analysis.proportions import bin_times, compute_proportions
from forgetlab.memory.registry import parse_memory
from forgetlab.services.intervals import list_interval_columns
from forgetlab.services.memory_search.surrogate import Surrogate
from forgetlab.services.memory_tuning.request import TuningObjective, TuningRequest

MAX_SURVIVAL_LAGS = 15
LEADING_COLUMNS = ("study", "task", "condition", "model", "wording", "family", "memory", "is_winner", "is_finalist")
SEARCH_COLUMNS = ("tried_count", "tied_count", "edge_parameters", "tuning_scripts", "confirmation_scripts")
OBJECTIVE_COLUMNS = frozendict(
    {
        TuningObjective.HUMANS: (
            *("searched_distance", "tuning_distance", "measure", "predicted_distance"),
            *[*list_interval_columns(name) for name in ("distance", "level", "shape")],
            *("verdict", "human_likeness", "ceiling", "ceiling_p95", "constant", "reader_distance", "people"),
        ),
        TuningObjective.ACCURACY: (
            *("searched_accuracy", "tuning_accuracy", "budget", "prompt_tokens", "meets_budget", "measure"),
            *("predicted_accuracy", *list_interval_columns("accuracy")),
            *(*list_interval_columns("difference_from_winner"), "reader_accuracy"),
        ),
    }
)
RUN_COLUMNS = (
    *("held_out_scripts", "run", "replies", "refused", "truncated", "unparsed", "excluded_share", "verdict_status"),
    *("calibration_source", "calibration_memory", "calibration_scripts", "accuracy_kept", "accuracy_dropped"),
)


def list_result_columns(objective: TuningObjective) -> list[str]:
    return [*LEADING_COLUMNS, *SEARCH_COLUMNS, *OBJECTIVE_COLUMNS[objective], *RUN_COLUMNS]


@dataclass(frozen=True)
class GroupResult:
    label: str
    """Such as "group = delay"; empty without a split."""
    table: pd.DataFrame
    """A row for each candidate and task, the winner first. Only the reported candidates have held-out values."""
    survival: pd.DataFrame
    """The columns of `tabulate_survival`, with `study` and `task`."""
    warnings: Sequence[str]
    """Reasons to distrust the winner."""


@dataclass(frozen=True)
class TuningResult:
    request: TuningRequest
    groups: Sequence[GroupResult]

    def to_frame(self) -> pd.DataFrame:
        return pd.concat([group.table for group in self.groups], ignore_index=True)


def _tabulate_event_survival(surrogate: Surrogate, memory: str) -> pd.DataFrame:
    """An estimate has no target, so this is the survival of each event at the end of the first script."""
    event_count = sum(bool(event.show) and not event.practice for event in surrogate.scripts[0].events)
    lags = np.unique(np.geomspace(1, max(event_count, 1), MAX_SURVIVAL_LAGS).round().astype(int)) - 1
    survival = parse_memory(memory).compute_survival(max(event_count, 1))[::-1][lags]
    return pd.DataFrame({"memory": memory, "x": lags, "value": survival, "low": survival, "high": survival, "n": 1})


def tabulate_survival(surrogate: Surrogate, memory: str) -> pd.DataFrame:
    """Return `memory`, the lag `x`, and the share of targets kept as `value`, with `low`, `high` and `n`."""
    simulation = surrogate.simulate_responses(parse_memory(memory))
    rows = surrogate.rows[["script", "lag"]].assign(memory=memory, is_kept=simulation.has_target)
    rows = rows[rows["lag"].notna() & ~np.isnan(simulation.correct)]
    if rows.empty:
        return _tabulate_event_survival(surrogate, memory)
    return compute_proportions(rows.assign(x=bin_times(rows["lag"].astype(float))), ["memory", "x"], "is_kept")
