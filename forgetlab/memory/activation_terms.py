"""The activation memory for many scripts at once. What does not depend on its parameters is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from forgetlab.memory.activation import ActivationMemory
from forgetlab.memory.histories import ScriptHistory
from forgetlab.memory.items import ItemIndex

type Indices = NDArray[np.intp]


@dataclass(frozen=True)
class _Sums:
    """Several activations, each of one item at one time, with their terms concatenated."""

    items: Indices
    starts: Indices
    terms: Indices
    ages: Indices


class ActivationTerms:
    """Answers whether events are kept. Each query is a history, times, and an earlier event index for each time."""

    def __init__(self, queries: Sequence[tuple[ScriptHistory, Indices, Indices]]) -> None:
        self._time_count = 1 + max(len(history.events) for history, _, _ in queries)
        terms: list[tuple[int, int, bool]] = []
        noises, abilities, query_keys, item_count = [], [], [], 0
        for history, times, event_indices in queries:
            index = ItemIndex()
            for time, event in enumerate(history.events):
                terms += [(item_count + item, time, True) for item in index.list_tested_items(event)]
                terms.append((item_count + index.add_event(event), time, False))
            context = history.create_first_context()
            noises.append(context.script_rng.logistic(size=index.item_count))
            abilities.append(np.full(index.item_count, context.participant_rng.standard_normal()))
            query_keys.append((item_count + np.array(index.event_items)[event_indices]) * self._time_count + times)
            item_count += index.item_count
        self._noises, self._abilities = np.concatenate(noises), np.concatenate(abilities)

        items, times, is_test = np.array(terms).T
        order = np.argsort(items, kind="stable")
        self._keys = (items * self._time_count + times)[order]
        """Each term's item and time, in ascending order."""
        # A test's weight depends on the item's earlier tests, so round n decides the n-th test of every item.
        tests = np.flatnonzero(is_test[order])
        tested_items = items[order][tests]
        rounds = np.arange(len(tests)) - np.searchsorted(tested_items, tested_items)
        round_tests = [tests[rounds == number] for number in np.unique(rounds)]
        self._rounds = [(indices, self._collect_terms(self._keys[indices])) for indices in round_tests]
        distinct_keys, self._query_indices = np.unique(np.concatenate(query_keys), return_inverse=True)
        self._query_sums = self._collect_terms(distinct_keys)

    def _collect_terms(self, keys: Indices) -> _Sums:
        """Find the terms of each key's item that precede its time. There is at least the first presentation."""
        items = keys // self._time_count
        first_terms = np.searchsorted(self._keys, items * self._time_count)
        term_counts = np.searchsorted(self._keys, keys) - first_terms
        starts = np.cumsum(term_counts) - term_counts
        terms = np.arange(term_counts.sum()) + np.repeat(first_terms - starts, term_counts)
        return _Sums(items, starts, terms, np.repeat(keys, term_counts) - self._keys[terms])

    def find_kept(self, policy: ActivationMemory) -> NDArray[np.bool_]:
        thresholds = policy.threshold - policy.noise * self._noises - policy.ability_sd * self._abilities
        decays = np.arange(self._time_count, dtype=float).clip(min=1) ** -policy.decay
        weights = np.ones(len(self._keys))

        def exceeds_threshold(sums: _Sums) -> NDArray[np.bool_]:
            strengths = np.add.reduceat(weights[sums.terms] * decays[sums.ages], sums.starts)
            return np.asarray(np.log(strengths) > thresholds[sums.items])

        for tests, sums in self._rounds:
            weights[tests] = policy.test_weight * exceeds_threshold(sums)
        return exceeds_threshold(self._query_sums)[self._query_indices]
