"""Searching each family on the tuning half, and choosing among the finalists by the model's own responses."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from forgetlab.analysis.reply_counts import VerdictStatus
from forgetlab.core.errors import UserError
from forgetlab.datasets.catalog import DATASETS
from forgetlab.memory.registry import parse_memory
from forgetlab.services.memory_search.datasets import Half
from forgetlab.services.memory_search.families import MemoryFamily
from forgetlab.services.memory_search.objectives import Evaluation, Objective, Term, TokenBudget
from forgetlab.services.memory_search.search import SearchResult
from forgetlab.services.memory_search.surrogate import Calibration, Simulation
from forgetlab.services.memory_tuning.calibration import (
    CalibrationSource,
    TargetCalibration,
    calibrate_to_responses,
    list_scored_labels,
)
from forgetlab.services.memory_tuning.model_runs import RunResponses
from forgetlab.services.memory_tuning.planning import TargetScripts, TuningPlan
from forgetlab.services.memory_tuning.request import DEFAULT_BUDGET_MEMORY

MIN_SIMULATED_PARTICIPANTS = 150
"""Few scripts are each simulated with several seeds, so that the search does not fit one set of random draws."""
MAX_SEED_COUNT = 20
BUDGET_TOLERANCE = 0.05
"""A memory of k events can meet a budget only to the nearest event."""
LOSS_DECIMALS = 12
"""Losses that agree to this many decimals tie, whatever the order of their summation."""


@dataclass(frozen=True)
class Candidate:
    """A family's best setting, or another finalist."""

    search: SearchResult
    predicted: Evaluation
    is_finalist: bool = False
    confirmed_loss: float = math.nan
    is_withheld: bool = False

    @property
    def memory(self) -> str:
        return self.predicted.memory

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """The winner has the lowest."""
        loss = self.confirmed_loss
        if math.isnan(loss):
            loss = math.inf if self.is_withheld else self.predicted.loss
        return not self.is_finalist, self.is_withheld, loss


@dataclass(frozen=True)
class JointObjective:
    objective: Objective
    terms_by_target: Sequence[Sequence[Term]]
    """In the order of `TuningPlan.scripts`."""


def _combine_budgets(plan: TuningPlan, objectives: Sequence[Objective]) -> TokenBudget | None:
    counters = [*objective.budget.counters for objective in objectives if objective.budget]
    if not counters:
        return None
    budget = TokenBudget(1, counters, tolerance=BUDGET_TOLERANCE)
    mean_tokens = plan.request.budget or budget.compute_mean_tokens(parse_memory(DEFAULT_BUDGET_MEMORY))
    return replace(budget, mean_tokens=mean_tokens)


def build_joint_objective(plan: TuningPlan, calibrations: Sequence[TargetCalibration]) -> JointObjective:
    """Each study has the same weight, which its tasks share. So do the data sets of one source."""
    objectives = []
    for scripts in plan.scripts:
        seed_count = min(math.ceil(MIN_SIMULATED_PARTICIPANTS / len(scripts.tuning)), MAX_SEED_COUNT)
        objectives.append(scripts.target.build_objective(Half.TUNING, scripts.tuning, seed_count))
    targets = [scripts.target for scripts in plan.scripts]
    sources = [DATASETS[target.name].source if target.is_dataset else target.name for target in targets]
    source_counts, calibrations_by_term = Counter(sources), {}
    for target, source, objective, calibration in zip(targets, sources, objectives, calibrations, strict=True):
        for term in objective.terms:
            term.name, term.weight = f"{target.name}/{term.name}", 1 / source_counts[source] / len(objective.terms)
            if term_calibration := calibration.find_calibration(term):
                calibrations_by_term[term.name] = term_calibration
    terms = [*objective.terms for objective in objectives]
    joint = Objective(terms, _combine_budgets(plan, objectives), calibrations_by_term)
    return JointObjective(joint, [objective.terms for objective in objectives])


def _get_capacity_sign(family: MemoryFamily, objective: Objective) -> int:
    """Return -1 if a higher value of the capacity parameter keeps fewer events, as a threshold does, and else 1."""
    low_count, high_count = (
        objective.terms[0].surrogate.count_kept_evidence(
            family.create_policy([fraction if name == family.capacity_parameter else 0.5 for name in family.ranges])
        )
        for fraction in (0, 1)
    )
    return -1 if high_count < low_count else 1


def _get_tie_key(evaluation: Evaluation) -> tuple[float, float]:
    return evaluation.budget_violation, round(evaluation.loss, LOSS_DECIMALS)


def break_ties(search: SearchResult, objective: Objective) -> SearchResult:
    """Order the settings of equal loss by their capacity, the smallest first."""
    name = search.family.capacity_parameter
    if not name:
        return search
    sign = _get_capacity_sign(search.family, objective)

    def get_rank(evaluation: Evaluation) -> tuple[float, ...]:
        return *_get_tie_key(evaluation), sign * float(parse_memory(evaluation.memory).parameters[name])

    return replace(search, evaluations=sorted(search.evaluations, key=get_rank))


def count_ties(candidate: Candidate, candidates: Sequence[Candidate]) -> int:
    """Count the other settings, of any family of `candidates`, whose loss in the search is that of `candidate`."""
    key = _get_tie_key(candidate.predicted)
    evaluations = [*other.search.evaluations for other in candidates]
    return len({evaluation.memory for evaluation in evaluations if _get_tie_key(evaluation) == key}) - 1


def select_candidates(searches: Sequence[SearchResult], finalist_count: int, *, max_per_family: int) -> list[Candidate]:
    """Return each family's best, and the finalists: the best of each family, then the second best, and so on.

    Raise UserError if no setting meets the budget.
    """
    ranked = sorted(
        (
            (rank, Candidate(search, evaluation))
            for search in searches
            for rank, evaluation in enumerate(search.evaluations[:max_per_family])
        ),
        key=lambda pair: (pair[0], pair[1].predicted.loss),
    )
    candidates: dict[str, Candidate] = {}
    for rank, candidate in ranked:
        has_room = sum(other.is_finalist for other in candidates.values()) < finalist_count
        is_finalist = has_room and not candidate.predicted.budget_violation
        if is_finalist or not rank:
            candidates.setdefault(candidate.memory, replace(candidate, is_finalist=is_finalist))
    if not any(candidate.is_finalist for candidate in candidates.values()):
        closest = min((search.best for search in searches), key=lambda evaluation: evaluation.budget_violation)
        raise UserError(
            f"No setting comes within {BUDGET_TOLERANCE:.0%} of the budget. The closest is {closest.memory}, with "
            f"{closest.mean_tokens:,.0f} tokens a prompt, instructions included; choose a budget near that."
        )
    return list(candidates.values())


def _merge_simulations(real: Simulation, predicted: Simulation, is_real: np.ndarray) -> Simulation:
    def tabulate_scores() -> pd.DataFrame:
        real_scores, predicted_scores = real.tabulate_scores(), predicted.tabulate_scores()
        return pd.concat([real_scores, predicted_scores[~is_real[predicted_scores.index]]]).sort_index()

    return Simulation(
        np.where(is_real, real.correct, predicted.correct),
        np.where(is_real, real.is_answered, predicted.is_answered),
        is_real & real.is_excluded,
        predicted.has_target,
        tabulate_scores,
    )


def _complete_calibration(own: Calibration | None, initial: Calibration | None) -> Calibration | None:
    """Take from `initial` each class of probe that the finalist's own run lacks."""
    if not (own and initial):
        return own or initial
    return replace(initial, **{name: value for name, value in vars(own).items() if value is not None})


def confirm_candidate(
    candidate: Candidate, joint: JointObjective, runs: Sequence[tuple[TargetScripts, Mapping[str, RunResponses]]]
) -> Candidate:
    """Score the whole tuning half: the model where it answered, and elsewhere the reader, calibrated to those answers.

    The confirmation scripts alone have so few people that their noise would decide the choice.
    """
    if not all(responses_by_memory[candidate.memory].has_answers for _, responses_by_memory in runs):
        return replace(candidate, is_withheld=True)
    policy, losses, statuses = parse_memory(candidate.memory), [], set()
    for (scripts, responses_by_memory), terms in zip(runs, joint.terms_by_target, strict=True):
        responses, own = responses_by_memory[candidate.memory], TargetCalibration()
        statuses.add(responses.count_replies()["verdict_status"])
        if list_scored_labels(scripts):
            own = calibrate_to_responses(scripts, responses, CalibrationSource.CALIBRATION_RUN)
        for term in terms:
            surrogate = term.surrogate
            calibration = _complete_calibration(own.find_calibration(term), joint.objective.calibrations.get(term.name))
            is_real = surrogate.rows["script"].isin(responses.script_numbers).to_numpy()
            real, predicted = (
                surrogate.convert_responses(responses.rows),
                surrogate.simulate_responses(policy, calibration),
            )
            losses.append(term.compute_loss(_merge_simulations(real, predicted, is_real)))
    loss = float(np.average(losses, weights=[term.weight for term in joint.objective.terms]))
    return replace(candidate, confirmed_loss=loss, is_withheld=VerdictStatus.WITHHELD in statuses)
