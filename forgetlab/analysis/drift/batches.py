"""Converting validated rows of outcomes and estimates to arrays, in batches of whole groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from forgetlab.analysis.jackknife import find_group_starts
from forgetlab.core.tables import (
    require_cells,
)

MIN_PROBABILITY = 0.001
"""Probabilities are clipped to this distance from 0 and 1, so that every divergence is finite."""
JACKKNIFE_BLOCK_COUNT = 5
"""A group with one sequence is resampled in this many contiguous blocks."""
BATCH_STEP_COUNT = 200_000
"""Whole groups are fitted in batches of about this many steps, which bounds memory use."""


@dataclass(frozen=True)
class SequenceBatch:
    """Arrays with an entry for each step, sorted by group, participant, sequence and step.

    `outcomes`, `estimates` and `truths` have the layout that the module `filters` describes.
    """

    labels: pd.DataFrame
    """The grouping columns, with a row for each group."""
    table_index: pd.Index
    group_ids: np.ndarray
    unit_ids: np.ndarray
    """The resampling units: a group's participants, or else its sequences, or else blocks of its one sequence."""
    steps: np.ndarray
    outcomes: np.ndarray
    estimates: np.ndarray
    truths: np.ndarray
    invalid_mass: np.ndarray
    """The column `outside`: the probability that a model gave to invalid answers."""
    noise_sds: np.ndarray
    """For each group, the unit of its means. NaN for a die."""
    timing_warning: str | None

    @property
    def has_estimate(self) -> np.ndarray:
        return np.asarray(~np.isnan(self.estimates[0]))

    @property
    def unit_group_ids(self) -> np.ndarray:
        return np.asarray(self.group_ids[find_group_starts(self.unit_ids)])

    def sum_units_by_group(self, values: np.ndarray) -> np.ndarray:
        """Return each group's sum along the last axis of `values`, which runs over units."""
        return np.add.reduceat(values, find_group_starts(self.unit_group_ids), axis=-1)

    def compute_group_means(self, values: np.ndarray) -> np.ndarray:
        """Return each group's mean along the last axis of `values`, ignoring NaN."""
        is_present, group_starts = ~np.isnan(values), find_group_starts(self.group_ids)
        with np.errstate(invalid="ignore"):
            totals = np.add.reduceat(np.where(is_present, values, 0), group_starts, axis=-1)
            return np.asarray(totals / np.add.reduceat(is_present, group_starts, axis=-1, dtype=float))


def split_batches(rows: pd.DataFrame, face_counts: np.ndarray) -> Iterator[pd.DataFrame]:
    """Yield whole groups that have one of `face_counts`, about BATCH_STEP_COUNT rows at a time."""
    if not len(rows):
        return
    group_starts = find_group_starts(rows["group"].to_numpy())
    batch_starts = group_starts[find_group_starts(group_starts // BATCH_STEP_COUNT)]
    for face_count in np.unique(face_counts[group_starts]):
        for start, stop in pairwise([*batch_starts, len(rows)]):
            is_selected = face_counts[start:stop] == face_count
            if is_selected.any():
                yield rows.iloc[start:stop][is_selected]


def _normalize_probabilities(probabilities: np.ndarray) -> np.ndarray:
    clipped = probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.asarray(clipped / clipped.sum(0))


def build_batch(rows: pd.DataFrame, family: str, labels: pd.DataFrame, timing_warning: str | None) -> SequenceBatch:
    group_ids, label_index = pd.factorize(rows["group"])
    face_count = rows["face_count"].max()
    steps = (rows["step"] - rows["step"].min()).to_numpy(int)
    estimates, truths = (
        np.array([rows[f"{role}_{face_index}"].to_numpy() for face_index in range(face_count)])
        for role in ("estimate", "truth")
    )
    if family == "gaussian":
        noise_sds = _estimate_noise_sds(rows, steps)
        outcomes, estimates, truths = (
            values / noise_sds[group_ids] for values in (rows["outcome"].to_numpy()[None], estimates, truths)
        )
    else:
        noise_sds = np.full(len(label_index), np.nan)
        first_face = 1 if family == "die" else 0
        outcomes = (rows["outcome"].to_numpy() == np.arange(face_count)[:, None] + first_face).astype(float)
        require_cells(rows["outcome"], pd.Series(outcomes.any(0), rows.index), f"the faces are 1 to {face_count}")
        estimates, truths = _normalize_probabilities(estimates), _normalize_probabilities(truths)
    return SequenceBatch(
        labels=labels.loc[label_index],
        table_index=rows.index,
        group_ids=group_ids,
        unit_ids=_assign_unit_ids(rows, group_ids),
        steps=steps,
        outcomes=outcomes,
        estimates=estimates,
        truths=truths,
        invalid_mass=rows["outside"].to_numpy(),
        noise_sds=noise_sds,
        timing_warning=timing_warning,
    )


def _estimate_noise_sds(rows: pd.DataFrame, steps: np.ndarray) -> np.ndarray:
    """Return each group's `sd`, or else its RMS deviation from the truth, or else an estimate from its outcomes.

    The last uses the median absolute difference of successive outcomes, which is robust to change points.
    """
    groups = rows["group"]
    sds = rows["sd"].groupby(groups).mean()
    sds = sds.fillna(((rows["outcome"] - rows["truth_0"]) ** 2).groupby(groups).mean() ** 0.5)
    if sds.isna().any():  # The median of |X − Y| is 0.9539 σ.
        sds = sds.fillna(rows["outcome"].diff().abs().where(steps > 0).groupby(groups).median() / 0.9539)
    return sds.where(sds > 0, 1.0).to_numpy()


def _assign_unit_ids(rows: pd.DataFrame, group_ids: np.ndarray) -> np.ndarray:
    first_indices = find_group_starts(group_ids)
    last_indices = np.r_[first_indices[1:], len(group_ids)] - 1
    has_estimate = rows["face_count"].to_numpy() > 0
    cumulative_counts = has_estimate.cumsum()
    counts_before_group = (cumulative_counts - has_estimate)[first_indices]
    ranks_in_group = np.maximum(cumulative_counts - counts_before_group[group_ids] - 1, 0)
    unit_ids = ranks_in_group * JACKKNIFE_BLOCK_COUNT // (ranks_in_group[last_indices] + 1)[group_ids]
    for level in ("sequence", "participant"):
        level_ids = rows[level].to_numpy()
        has_several = level_ids[first_indices] != level_ids[last_indices]
        unit_ids = np.where(has_several[group_ids], level_ids, unit_ids)
    return np.r_[0, (np.diff(unit_ids) != 0) | (np.diff(group_ids) != 0)].cumsum()
