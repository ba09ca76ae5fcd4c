"""What a search minimizes: a weighted mean of losses, each on one task, and optionally a budget of prompt tokens."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from forgetlab.memory.policies import MemoryPolicy
from forgetlab.services.memory_search.surrogate import Calibration, Simulation, Surrogate
from forgetlab.services.memory_search.tokens import TokenCounter

MAX_LOSS = 1.0
"""The distance of a simulation that shares no answered probe with people."""


class Term(ABC):
    """One loss of an objective. Lower is better."""

    def __init__(self, name: str, study_name: str, surrogate: Surrogate, weight: float = 1.0) -> None:
        self.name, self.surrogate, self.weight = name, surrogate, weight
        self.study_name = study_name
        """The study that has the surrogate's scripts, on which a real model confirms a setting."""

    @abstractmethod
    def compute_loss(self, simulation: Simulation) -> float: ...

    def evaluate_policy(self, policy: MemoryPolicy, calibration: Calibration | None) -> float:
        return self.compute_loss(self.surrogate.simulate_responses(policy, calibration))


@dataclass(frozen=True)
class TokenBudget:
    mean_tokens: float
    counters: Sequence[TokenCounter]
    """One for each task. Their means count equally."""
    is_exact: bool = True
    """If true, a setting must use the budget. Otherwise it may use less, which in drift can be better."""
    tolerance: float = 0.02
    """The relative deviation that still meets the budget."""

    def compute_mean_tokens(self, policy: MemoryPolicy) -> float:
        return float(np.mean([counter.compute_mean_tokens(policy) for counter in self.counters]))

    def compute_violation(self, mean_tokens: float) -> float:
        """Return the relative deviation beyond `tolerance`, which is 0 if `mean_tokens` meets the budget."""
        deviation = mean_tokens / self.mean_tokens - 1
        return max((abs(deviation) if self.is_exact else deviation) - self.tolerance, 0.0)


@dataclass(frozen=True)
class Evaluation:
    memory: str
    """The canonical name."""
    loss: float
    losses: Mapping[str, float]
    """By the name of each term."""
    mean_tokens: float | None = None
    """None without a budget."""
    budget_violation: float = 0.0


@dataclass(frozen=True)
class Objective:
    terms: Sequence[Term]
    budget: TokenBudget | None = None
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)
    """By the name of each term. The others use the perfect reader as it is."""

    def _average_losses(self, losses: Sequence[float]) -> tuple[float, dict[str, float]]:
        mean = float(np.average(losses, weights=[term.weight for term in self.terms]))
        return mean, {term.name: loss for term, loss in zip(self.terms, losses, strict=True)}

    def evaluate_policy(self, policy: MemoryPolicy) -> Evaluation:
        losses = [term.evaluate_policy(policy, self.calibrations.get(term.name)) for term in self.terms]
        if not self.budget:
            return Evaluation(str(policy), *self._average_losses(losses))
        tokens = self.budget.compute_mean_tokens(policy)
        return Evaluation(str(policy), *self._average_losses(losses), tokens, self.budget.compute_violation(tokens))

    def evaluate_responses(self, memory: str, responses_by_study: Mapping[str, pd.DataFrame]) -> Evaluation:
        """Score a real model: one run's rows of `load_responses` for each term's `study_name`."""
        losses = [
            term.compute_loss(term.surrogate.convert_responses(responses_by_study[term.study_name]))
            for term in self.terms
        ]
        return Evaluation(memory, *self._average_losses(losses))
