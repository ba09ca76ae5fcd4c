"""Running the filter at every Chebyshev node, and summing the terms from which all fits are computed.

The steps are cut into short segments, which advance together. Arrays have the axes (face, step in the segment, node,
segment), so that NumPy's inner loops are long although the filter is recursive.
"""

import math
from dataclasses import dataclass

import numpy as np

from forgetlab.analysis.drift.batches import SequenceBatch
from forgetlab.analysis.drift.filters import (
    accumulate_evidence,
    build_evidence,
    compute_kl_divergence,
    convert_to_beliefs,
)
from forgetlab.analysis.drift.interpolation import CHEBYSHEV_NODES, map_to_gamma
from forgetlab.analysis.jackknife import find_group_starts

MAX_SEGMENT_LENGTH = 32
CHUNK_SEGMENT_COUNT = 256
"""The arrays of this many segments fit the CPU's cache."""
NODE_GAMMAS = map_to_gamma(CHEBYSHEV_NODES)

# Indices on the first axis of the result of `compute_node_sums`. The sums of each face follow these terms.
COUNT, KL, PREDICTION_LOSS, CROSS_PRODUCTS, BELIEF_SQUARES = range(5)
SCALAR_TERM_COUNT = 5


@dataclass(frozen=True)
class _Segments:
    """Consecutive ranges of a batch's steps, each within one sequence and one unit."""

    starts: np.ndarray
    lengths: np.ndarray

    def pack_values(self, values: np.ndarray, *, is_reversed: bool = False) -> np.ndarray:
        """Replace the last axis of `values`, the steps, by (step in the segment, segment), padded with zeros."""
        offsets = np.arange(self.lengths.max())[:, None]
        indices = self.starts + (self.lengths - 1 - offsets if is_reversed else offsets)
        return np.asarray(values.take(indices, -1, mode="clip") * (offsets < self.lengths))


def _cut_segments(batch: SequenceBatch) -> _Segments:
    """Choose a length that divides the typical sequence, since padding costs as much as steps."""
    indices = np.arange(len(batch.steps))
    is_boundary = (batch.steps == 0) | (np.diff(batch.unit_ids, prepend=-1) != 0)
    typical_length = np.median(np.diff(indices[is_boundary], append=len(indices)))
    length = math.ceil(typical_length / math.ceil(typical_length / MAX_SEGMENT_LENGTH))
    starts = np.flatnonzero((indices - np.maximum.accumulate(indices * is_boundary)) % length == 0)
    return _Segments(starts, np.diff(starts, append=len(indices)))


def _compute_initial_totals(evidence: np.ndarray, steps: np.ndarray, segments: _Segments) -> np.ndarray:
    """Return the discounted totals before each segment, as (row of `evidence`, node, segment)."""
    powers = NODE_GAMMAS[:, None] ** np.arange(segments.lengths.max() + 1)
    own_totals = np.einsum("nl,fls->nfs", powers[:, :-1], segments.pack_values(evidence, is_reversed=True))
    continues_sequence = steps[segments.starts] > 0
    discounts = powers[:, segments.lengths] * continues_sequence
    final_totals = np.stack(list(map(accumulate_evidence, own_totals, discounts, strict=True)), axis=1)
    return np.asarray(np.roll(final_totals, 1, -1) * continues_sequence)


def _advance_totals(initial_totals: np.ndarray, evidence: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    """Return the discounted totals after each step of each segment, in the memory of `buffer`."""
    shape = (*evidence.shape[:2], *initial_totals.shape[1:])
    totals, previous_totals = buffer[: math.prod(shape)].reshape(shape), initial_totals
    gammas = np.broadcast_to(NODE_GAMMAS[:, None], initial_totals.shape).copy()
    for offset in range(evidence.shape[1]):
        previous_totals = np.multiply(previous_totals, gammas, out=totals[:, offset])
        previous_totals += evidence[:, offset, None]
    return totals


def _sum_products(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sum over faces and steps. `weights` has no axis for the nodes."""
    return np.asarray(np.einsum("fls,flns->ns", weights, values))


def _build_targets(batch: SequenceBatch) -> np.ndarray:
    """Return what the filter should predict at each step with an estimate: the truth, or else the next outcome."""
    has_estimate = batch.has_estimate
    has_truth = ~np.isnan(batch.compute_group_means(np.where(has_estimate, batch.truths[0], np.nan)))
    targets = batch.truths
    if not has_truth.all():
        next_outcomes = np.where(np.roll(batch.steps, -1) > 0, np.roll(batch.outcomes, -1, 1), np.nan)
        targets = np.where(has_truth[batch.group_ids], targets, next_outcomes)
    return np.where(has_estimate, targets, np.nan)


def compute_node_sums(batch: SequenceBatch) -> np.ndarray:
    """Return sums over each unit's steps that have an estimate, as (term, Chebyshev node, unit).

    With e the estimate and f the filter's belief, the terms are 1, KL(e ‖ f), the filter's loss on the truth (or else
    on the next outcome), e·f and f·f, and then each face of e and each face of f.
    """
    face_count, segments = len(batch.outcomes), _cut_segments(batch)
    is_categorical = face_count > 1
    # Subtracting a constant from each group's means keeps the squares small, and changes no covariance.
    offsets = 0 if is_categorical else batch.outcomes[:, find_group_starts(batch.group_ids)][:, batch.group_ids]
    evidence = build_evidence(batch.outcomes - offsets)
    initial_totals = _compute_initial_totals(evidence, batch.steps, segments)
    evidence = segments.pack_values(evidence)

    def pack_with_mask(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_present = ~np.isnan(values[:1])
        return segments.pack_values(np.where(is_present, values - offsets, 0)), segments.pack_values(1.0 * is_present)

    estimates, estimate_mask = pack_with_mask(batch.estimates)
    targets, target_mask = pack_with_mask(_build_targets(batch))
    first_belief_term = SCALAR_TERM_COUNT + face_count
    sums = np.empty((first_belief_term + face_count, len(NODE_GAMMAS), len(segments.starts)))
    sums[COUNT] = estimate_mask.sum((0, 1))
    sums[SCALAR_TERM_COUNT:first_belief_term] = estimates.sum(1)[:, None]
    buffer = np.empty(math.prod(evidence.shape[:2]) * len(NODE_GAMMAS) * CHUNK_SEGMENT_COUNT)
    for start in range(0, len(segments.starts), CHUNK_SEGMENT_COUNT):
        chunk = np.s_[..., start : start + CHUNK_SEGMENT_COUNT]
        totals = _advance_totals(initial_totals[chunk], evidence[chunk], buffer)
        beliefs, chunk_sums = convert_to_beliefs(totals, is_categorical=is_categorical), sums[chunk]
        chunk_sums[CROSS_PRODUCTS] = _sum_products(estimates[chunk], beliefs)
        is_complete = estimate_mask[chunk].all()
        masked_beliefs = beliefs if is_complete else beliefs * estimate_mask[chunk][:, :, None]
        chunk_sums[BELIEF_SQUARES] = np.einsum("flns,flns->ns", masked_beliefs, beliefs)
        chunk_sums[first_belief_term:] = masked_beliefs.sum(1)
        if is_categorical:
            log_beliefs = np.log(beliefs, out=beliefs)
            chunk_sums[KL] = -_sum_products(estimates[chunk], log_beliefs)
            chunk_sums[PREDICTION_LOSS] = -_sum_products(targets[chunk], log_beliefs)
        else:
            for term, values, mask in ((KL, estimates, estimate_mask), (PREDICTION_LOSS, targets, target_mask)):
                divergences = compute_kl_divergence(values[chunk][:, :, None], beliefs)
                chunk_sums[term] = _sum_products(mask[chunk], divergences[None])
    if is_categorical:  # The negative entropy, which is the part of the KL that does not depend on γ.
        sums[KL] += (estimates * np.log(estimates + (1 - estimate_mask))).sum((0, 1))
    return np.add.reduceat(sums, find_group_starts(batch.unit_ids[segments.starts]), axis=-1)
