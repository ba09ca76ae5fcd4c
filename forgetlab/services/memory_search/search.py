"""Searching a family of memories for the setting with the lowest loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy import optimize

from forgetlab.analysis.retention.curves import Array
from forgetlab.analysis.search import get_default_evaluation_count, minimize_in_unit_cube
from forgetlab.core.errors import UserError
from forgetlab.memory.policies import MemoryPolicy
from forgetlab.memory.registry import parse_memory
from forgetlab.services.memory_search.families import MemoryFamily
from forgetlab.services.memory_search.objectives import Evaluation, Objective, TokenBudget
from forgetlab.services.progress import Progress, ProgressCallback

VIOLATION_PENALTY = 1e6
"""It exceeds any loss, so that every setting that meets a budget ranks before those that do not."""
CAPACITY_TOLERANCE = 0.0005


@dataclass(frozen=True)
class SearchResult:
    family: MemoryFamily
    evaluations: Sequence[Evaluation]
    """Each distinct setting that was tried, the best first. If the first violates the budget, all do."""

    @property
    def best(self) -> Evaluation:
        return self.evaluations[0]

    @property
    def edge_parameters(self) -> tuple[str, ...]:
        return self.family.list_edge_parameters(parse_memory(self.best.memory))


def _penalize_loss(evaluation: Evaluation) -> float:
    return VIOLATION_PENALTY * (1 + evaluation.budget_violation) if evaluation.budget_violation else evaluation.loss


class _CapacitySolver:
    """Sets the family's capacity parameter so that the prompts meet a budget."""

    def __init__(self, family: MemoryFamily, budget: TokenBudget) -> None:
        self._family, self._budget = family, budget
        self._index = list(family.ranges).index(family.capacity_parameter)
        self._tokens_by_memory: dict[str, float] = {}

    def _count_tokens(self, policy: MemoryPolicy) -> float:
        if str(policy) not in self._tokens_by_memory:
            self._tokens_by_memory[str(policy)] = self._budget.compute_mean_tokens(policy)
        return self._tokens_by_memory[str(policy)]

    def create_policy(self, point: Array) -> MemoryPolicy:
        """For an exact budget, `point` lacks the capacity. Otherwise its capacity is changed only if it is too high."""
        budget = self._budget
        if not budget.is_exact:
            policy = self._family.create_policy(point.tolist())
            if not budget.compute_violation(self._count_tokens(policy)):
                return policy
            point = np.delete(point, self._index)
        candidates: list[MemoryPolicy] = []

        def compute_excess(fraction: float) -> float:
            candidates.append(self._family.create_policy(np.insert(point, self._index, fraction).tolist()))
            excess = self._count_tokens(candidates[-1]) / budget.mean_tokens - 1
            return 0.0 if abs(excess) < budget.tolerance / 4 else float(np.log1p(excess))

        def get_rank(policy: MemoryPolicy) -> tuple[float, float]:
            tokens = self._count_tokens(policy)
            return budget.compute_violation(tokens), abs(tokens - budget.mean_tokens)

        if compute_excess(0) * compute_excess(1) < 0:
            optimize.brentq(compute_excess, 0, 1, xtol=CAPACITY_TOLERANCE)
        return min(candidates, key=get_rank)


def search_memory(
    family: MemoryFamily,
    objective: Objective,
    seed: int = 0,
    *,
    max_evaluations: int | None = None,
    on_progress: ProgressCallback | None = None,
) -> SearchResult:
    """Minimize `objective` over the free parameters of `family`. The same arguments give the same result.

    `seed` chooses the settings to try. The memories' own draws come from the surrogates' seeds, and are the same for
    every setting. `max_evaluations` defaults to 40, 100 and 400 for 1, 2 and 5 free parameters.
    """
    if max_evaluations is not None and max_evaluations < 1:
        raise UserError(f"A search needs at least 1 evaluation; got {max_evaluations}.")
    budget = objective.budget
    solver = _CapacitySolver(family, budget) if budget and family.capacity_parameter else None
    dimension = len(family.ranges) - bool(solver and budget and budget.is_exact)
    max_count = max_evaluations or get_default_evaluation_count(dimension)
    evaluations: dict[str, Evaluation] = {}
    call_count = 0

    def compute_loss(point: Array) -> float:
        nonlocal call_count
        policy = solver.create_policy(point) if solver else family.create_policy(point.tolist())
        if on_progress:
            on_progress(Progress(call_count, max_count, f"Searching {family.name}"))
        call_count += 1
        if str(policy) not in evaluations:
            evaluations[str(policy)] = objective.evaluate_policy(policy)
        return _penalize_loss(evaluations[str(policy)])

    minimize_in_unit_cube(compute_loss, dimension, max_count, seed)
    return SearchResult(family, sorted(evaluations.values(), key=_penalize_loss))
