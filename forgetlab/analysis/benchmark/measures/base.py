"""What the scorecard needs from each family of data sets."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from forgetlab.analysis.benchmark.results import Estimate
from forgetlab.analysis.benchmark.samples import Sample
from forgetlab.analysis.clustering import get_sampling_units
from forgetlab.analysis.retention.curves import Array


@dataclass(frozen=True)
class Panel:
    title: str
    x_title: str
    y_title: str = "Proportion correct"


@dataclass(frozen=True)
class Cell:
    """One value of a profile, and its position in a chart."""

    panel: Panel
    label: str
    x: float


@dataclass(frozen=True)
class EffectDefinition:
    name: str
    description: str
    prerequisite: str | None = None
    """The name of an earlier effect, without which this one is not present."""


def format_bin(values: range, *, is_open_ended: bool = False) -> str:
    if is_open_ended:
        return f"{values.start}+"
    return str(values.start) if len(values) == 1 else f"{values.start}–{values[-1]}"


class Measure(ABC):
    """Turns responses into additive statistics, and their totals into a profile and the sizes of effects."""

    cells: Sequence[Cell]
    effects: Sequence[EffectDefinition]
    wang_scale: float | None = None
    """What Wang et al. divide a person's score by, if they define one."""

    def summarize_responses(self, responses: pd.DataFrame, scores: pd.DataFrame | None = None) -> Sample:
        """Return a unit for each person or script that has a scored response, in order of participant or script.

        `responses` holds one series' whole attempts, with their excluded rows. `scores` is their table from
        `compute_task_scores`, without which there is no score by Wang et al.'s definition.
        """
        unit_ids = get_sampling_units(responses)
        units = pd.Index(unit_ids[self.find_scored_rows(responses)].unique()).sort_values()
        rows = responses.assign(unit=units.get_indexer(pd.Index(unit_ids)))
        sample = self.build_sample(rows[rows["unit"] >= 0], len(units))
        if scores is None or self.wang_scale is None:
            return sample
        unit_scores = scores["score"].set_axis(pd.Index(get_sampling_units(scores))).reindex(units)
        return replace(sample, scores=unit_scores.to_numpy(float, na_value=np.nan) / self.wang_scale)

    @abstractmethod
    def find_scored_rows(self, rows: pd.DataFrame) -> pd.Series:
        """Return which of `rows` have an answer that counts."""

    @abstractmethod
    def build_sample(self, rows: pd.DataFrame, unit_count: int) -> Sample:
        """`rows` includes excluded ones, and has the column `unit`, an index below `unit_count`."""

    @abstractmethod
    def compute_profile(self, totals: Array) -> Array:
        """Return a value for each of `cells`, on the last axis."""

    @abstractmethod
    def estimate_profile(self, sample: Sample) -> list[Estimate]:
        """Return the value of each of `cells`, with its interval."""

    @abstractmethod
    def compute_effect_sizes(self, totals: Array) -> Array:
        """Return a value for each of `effects`, on the last axis."""

    @abstractmethod
    def compute_min_half_widths(self, totals: Array) -> Array:
        """Return a lower bound on the half-width of each effect's interval, since units may agree exactly."""

    @abstractmethod
    def estimate_agreement(self, people_rows: pd.DataFrame, model_rows: pd.DataFrame) -> Estimate:
        """Return the correlation of the two series' answers to the same probes, beyond what lag explains."""
