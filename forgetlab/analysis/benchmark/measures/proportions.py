"""The base class of the measures whose cells are proportions, and whose effects are contrasts of proportions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, starmap

import numpy as np
import pandas as pd
lazy from scipy import special

from forgetlab.analysis.benchmark.intervals import compute_half_widths
from forgetlab.analysis.benchmark.measures.base import Cell, EffectDefinition, Measure, Panel, format_bin
from forgetlab.analysis.benchmark.results import Estimate
from forgetlab.analysis.benchmark.samples import MIN_UNIT_COUNT, Sample, compute_ratios
from forgetlab.analysis.equivalence import compute_difference, select_probes
from forgetlab.analysis.proportions import compute_wilson_intervals
from forgetlab.analysis.retention.curves import Array

type Selection = Mapping[str, str | int | range]
"""Selects the rows in which each column has the given value, or one in the given range."""

UNBOUNDED = 1_000_000
"""The stop of a range that has no upper limit."""


@dataclass(frozen=True)
class ProportionCell(Cell):
    selection: Selection


@dataclass(frozen=True, kw_only=True)
class Contrast(EffectDefinition):
    """The sum of the proportions in `added`, minus the sum of those in `subtracted`."""

    added: Sequence[Selection]
    subtracted: Sequence[Selection]


def build_binned_cells(panel: Panel, column: str, edges: Sequence[int], **selection: str | int) -> list[ProportionCell]:
    """Return a cell for the values of `column` from each of `edges` up to the next, among the rows of `selection`."""
    return [
        ProportionCell(
            panel,
            format_bin(values, is_open_ended=values.stop == UNBOUNDED),
            values.start,
            selection | {column: values},
        )
        for values in starmap(range, pairwise(edges))
    ]


def _match_rows(rows: pd.DataFrame, selections: Sequence[Selection]) -> list[np.ndarray]:
    """Return the positions of the rows of each selection. Selections share conditions, which are tested once."""

    @cache
    def match_condition(column: str, value: str | int | range) -> np.ndarray:
        matches = rows[column].between(value.start, value[-1]) if isinstance(value, range) else rows[column] == value
        return matches.to_numpy(bool, na_value=False)

    return [np.flatnonzero(np.all(list(starmap(match_condition, selection.items())), 0)) for selection in selections]


class ProportionMeasure(Measure):
    """The statistics are the hits and then the trials of each cell, followed by those of each term of each effect."""

    cells: Sequence[ProportionCell]
    effects: Sequence[Contrast]

    def find_scored_rows(self, rows: pd.DataFrame) -> pd.Series:
        return rows["excluded"].isna() & rows["correct"].notna()

    def tabulate_counts(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return a table with `unit`, `hits`, `trials` and the columns that the selections name."""
        scored_rows = rows[self.find_scored_rows(rows)]
        return scored_rows.assign(hits=scored_rows["correct"], trials=1)

    def build_sample(self, rows: pd.DataFrame, unit_count: int) -> Sample:
        selections = [cell.selection for cell in self.cells]
        selections += [*(*effect.added, *effect.subtracted) for effect in self.effects]
        if not unit_count:
            return Sample(np.zeros((0, 2 * len(selections))))
        counts = self.tabulate_counts(rows)
        units, matches = counts["unit"].to_numpy(int), _match_rows(counts, selections)
        columns = [
            np.bincount(units[positions], values[positions], unit_count)
            for values in (counts["hits"].to_numpy(float), counts["trials"].to_numpy(float))
            for positions in matches
        ]
        return Sample(np.column_stack(columns).astype(float))

    def compute_profile(self, totals: Array) -> Array:
        return compute_ratios(totals)[..., : len(self.cells)]

    def estimate_profile(self, sample: Sample) -> list[Estimate]:
        variances = (compute_half_widths(sample, self.compute_profile) / special.ndtri(0.975)) ** 2
        trial_counts = np.split(sample.totals, 2)[1][: len(self.cells)]
        values = self.compute_profile(sample.totals)
        intervals = compute_wilson_intervals(pd.Series(values), pd.Series(variances), pd.Series(trial_counts))
        bounds = np.where(np.isnan(variances), np.nan, intervals[["low", "high"]].to_numpy().T.clip(0, 1))
        lows, highs = np.minimum(bounds[0], values), np.maximum(bounds[1], values)
        return list(map(Estimate.from_floats, values, lows, highs, strict=True))

    def _sum_terms(self, values: Array, subtracted_sign: int) -> Array:
        """Sum `values`, which has an entry for each selection, over the terms of each effect."""
        signs = [[1] * len(effect.added) + [subtracted_sign] * len(effect.subtracted) for effect in self.effects]
        effect_starts = np.cumsum([0, *map(len, signs[:-1])])
        signed_terms: Array = values[..., len(self.cells) :] * np.concatenate(signs)
        return np.asarray(np.add.reduceat(signed_terms, effect_starts, axis=-1))

    def compute_effect_sizes(self, totals: Array) -> Array:
        return self._sum_terms(compute_ratios(totals), subtracted_sign=-1)

    def compute_min_half_widths(self, totals: Array) -> Array:
        """Treat the trials as independent, with one hit and one miss added to each term (Agresti & Caffo, 2000)."""
        hits, trial_counts = np.split(totals, 2)
        proportions = (hits + 1) / (trial_counts + 2)
        variances = self._sum_terms(proportions * (1 - proportions) / (trial_counts + 2), subtracted_sign=1)
        return np.asarray(special.ndtri(0.975) * np.sqrt(variances))

    def estimate_agreement(self, people_rows: pd.DataFrame, model_rows: pd.DataFrame) -> Estimate:
        rows = pd.concat([people_rows.assign(is_model=False), model_rows.assign(is_model=True)], ignore_index=True)
        probes = select_probes(rows[self.find_scored_rows(rows)])
        difference = compute_difference(probes[~probes["is_model"]], probes[probes["is_model"]])
        if difference is None:
            return Estimate()
        value, low, high = difference.get_interval("agreement")
        return (
            Estimate.from_floats(value, low, high)
            if difference.scripts >= MIN_UNIT_COUNT
            else Estimate.from_floats(value)
        )
