"""Reasons to distrust the winner of a search."""

from collections.abc import Iterator

import pandas as pd

from forgetlab.services.factors import describe_pooled_factors
from forgetlab.services.memory_tuning.planning import TuningPlan
from forgetlab.services.memory_tuning.request import TuningObjective
from forgetlab.services.results import SeriesFilter

MIN_CALIBRATION_GAP = 0.1
"""The least gain in accuracy from keeping the target at which the memory is taken to affect the model's answers."""


def _describe_pooled_groups(plan: TuningPlan) -> Iterator[str]:
    """A public data set's profile has cells for its own factors, so it pools none."""
    for target in (scripts.target for scripts in plan.scripts):
        if target.objective is TuningObjective.HUMANS and not target.is_dataset:
            remedy = f"tune each group of {target.name!r} separately, or filter to one"
            yield describe_pooled_factors(target.results, SeriesFilter(where=target.where), remedy)


def _describe_flat_calibrations(table: pd.DataFrame) -> Iterator[str]:
    for row in table[table["accuracy_kept"] - table["accuracy_dropped"] < MIN_CALIBRATION_GAP].to_dict("records"):
        yield (
            f"In the task {row['task']!r} of {row['study']!r}, the model's accuracy is {row['accuracy_kept']:.2f} with "
            f"the target kept and {row['accuracy_dropped']:.2f} with it dropped, so that task can hardly tell memories "
            "apart."
        )


def list_warnings(plan: TuningPlan, table: pd.DataFrame) -> list[str]:
    """`table` is that of the plan's GroupResult."""
    return list(dict.fromkeys(filter(None, [*_describe_pooled_groups(plan), *_describe_flat_calibrations(table)])))
