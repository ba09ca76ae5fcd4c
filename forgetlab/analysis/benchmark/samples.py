"""Samples of additive statistics, and their bootstrap."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
lazy from scipy import special

from forgetlab.analysis.quantiles import compute_t_quantile
from forgetlab.analysis.retention.curves import Array
from forgetlab.core.rng import create_rng

type StatisticFunction = Callable[[Array], Array]
"""Maps summed statistics, on the last axis, to values on the last axis. A value without data is NaN."""

RESAMPLE_COUNT = 1000
MIN_UNIT_COUNT = 3
"""Fewer people or scripts give no interval and no verdict."""


@dataclass(frozen=True)
class Sample:
    """One series' data, as a row of additive statistics for each unit: a person, or a script that a model took."""

    statistics: Array
    """(unit, statistic)."""
    strata: np.ndarray | None = None
    """Each unit's between-person group, as an integer from 0. Resampling keeps the size of each group."""
    scores: Array | None = None
    """Each unit's scaled score by Wang et al.'s definition; NaN if it is missing."""
    script_statistics: tuple[Array, ...] | None = None
    """Each unit's `statistics` split into (script, statistic), if a person took several scripts."""

    def __len__(self) -> int:
        return len(self.statistics)

    @property
    def totals(self) -> Array:
        return np.asarray(self.statistics.sum(0))

    @property
    def stratum_ids(self) -> np.ndarray:
        return np.zeros(len(self), int) if self.strata is None else self.strata

    @property
    def stratum_sizes(self) -> tuple[int, ...]:
        return tuple(np.bincount(self.stratum_ids).tolist())

    @property
    def degrees_of_freedom(self) -> int:
        return len(self) - sum(size > 0 for size in self.stratum_sizes)

    @property
    def supports_intervals(self) -> bool:
        """Whether the variance between units can be estimated, which a stratum of one unit prevents."""
        return len(self) >= MIN_UNIT_COUNT and 1 not in self.stratum_sizes

    def select_units(self, indices: ArrayLike) -> Sample:
        """Return the sample of the units at `indices`."""
        positions = np.asarray(indices, int)
        scripts = self.script_statistics
        return Sample(
            self.statistics[positions],
            None if self.strata is None else self.strata[positions],
            None if self.scores is None else self.scores[positions],
            None if scripts is None else tuple(scripts[position] for position in positions),
        )

    def draw_single_scripts(self, rng: Generator) -> Sample:
        """Return the sample in which each unit has one of its scripts, drawn at random, as a model's unit has one."""
        if not self.script_statistics:
            return self
        statistics = np.array([rng.choice(scripts) for scripts in self.script_statistics])
        return Sample(statistics, self.strata, self.scores)

    def split_into_scripts(self) -> Sample:
        """Return the sample whose units are this one's scripts."""
        if self.script_statistics is None:
            return self
        script_counts = [len(scripts) for scripts in self.script_statistics]
        return Sample(np.concatenate(self.script_statistics), self.stratum_ids.repeat(script_counts))


def compute_ratios(totals: Array) -> Array:
    """Divide the first half of the last axis, the hits, by the second half, the trials. No trials give NaN."""
    hits, trial_counts = np.split(totals, 2, axis=-1)
    return np.asarray(hits / np.where(trial_counts > 0, trial_counts, np.nan))


@lru_cache(maxsize=64)
def draw_resample_weights(pool_size: int, draw_count: int, purpose: str) -> Array:
    """Return how often each of `pool_size` units is in each resample of `draw_count`, as (resample, unit)."""
    rng = create_rng("benchmark bootstrap", purpose, pool_size, draw_count)
    weights = rng.multinomial(draw_count, np.full(pool_size, 1 / pool_size), RESAMPLE_COUNT).astype(float)
    weights.flags.writeable = False
    return weights


def resample_totals(sample: Sample, purpose: str, stratum_sizes: tuple[int, ...] | None = None) -> Array:
    """Return the totals of bootstrap resamples, as (resample, statistic). `purpose` seeds them.

    A resample has `stratum_sizes` units from each stratum, by default as many as `sample`.
    """
    totals = np.zeros((RESAMPLE_COUNT, sample.statistics.shape[1]))
    for stratum, draw_count in enumerate(sample.stratum_sizes if stratum_sizes is None else stratum_sizes):
        pool = sample.statistics[sample.stratum_ids == stratum]
        if len(pool):
            totals += draw_resample_weights(len(pool), draw_count, f"{purpose} {stratum}") @ pool
    return totals


def compute_bessel_correction(sample: Sample) -> float:
    """Return the factor by which resamples spread less than samples of the population do."""
    return math.sqrt(len(sample) / sample.degrees_of_freedom)


def compute_expansion(sample: Sample) -> float:
    """Return the ratio of a Student-t interval to a percentile bootstrap's, which is too narrow for few units."""
    t_quantile = float(compute_t_quantile(sample.degrees_of_freedom))
    return compute_bessel_correction(sample) * t_quantile / float(special.ndtri(0.975))
